"""Findings as a reader goes through them on screen: their order, a row each, and the details."""

from collections.abc import Sequence
from html import escape

import numpy as np

from LungCADLib.findings.conclusion import confidence, doubt_words
from LungCADLib.findings.doubt import hidden_marks
from LungCADLib.findings.proposals import confirmed_traits, open_proposals
from LungCADLib.findings.types import Findings, Nodule, Opacity, PriorNodule
from LungCADLib.guidelines.lung_rads import rank
from LungCADLib.reports import wording

Listed = Nodule | Opacity
COLUMNS = ("", "Mark", "Cat.", "Conf.", "Score", "Lobe", "mm", "Change", "Type")
_SIGNS = {"proposed": "?", "accepted": "✓", "rejected": "✗"}


def reading_order(findings: Findings, shown: Sequence[str] = ()) -> list[Listed]:
    """Dense lung, and then the confident, doubtful and rejected marks, by category and score.

    Those that are `shown` already keep their order, so that no step moves a row under the reader.
    """
    nodules = sorted(
        findings.nodules,
        key=lambda nodule: (nodule.doubtful, -rank(nodule.lung_rads or "0"), -nodule.suspicion),
    )
    rows: list[Listed] = [*findings.opacities, *nodules, *findings.rejected]
    places = {id: place for place, id in enumerate(shown)}
    return sorted(rows, key=lambda row: places.get(row.id, len(places)))


def is_undecided(row: Listed, findings: Findings) -> bool:
    if isinstance(row, Opacity):
        return not (findings.exam.lungs_read or findings.exam.incomplete)
    return row.decision.state == "proposed"


def next_undecided(findings: Findings, after: str | None, shown: Sequence[str] = ()) -> str | None:
    """The next row that waits for a decision, going round to the start for nodules.

    Dense lung has one decision for all its regions, so from one of them the next is always shown.
    """
    rows = reading_order(findings, shown)
    at = next((place for place, row in enumerate(rows) if row.id == after), -1)
    later, earlier = rows[at + 1 :], [row for row in rows[: max(at, 0)] if isinstance(row, Nodule)]
    if at >= 0 and later and isinstance(rows[at], Opacity) and isinstance(later[0], Opacity):
        return later[0].id
    return next((row.id for row in (*later, *earlier) if is_undecided(row, findings)), None)


def left_to_do(findings: Findings) -> str:
    """What a reader must still do before the read is complete, or nothing."""
    undecided = [nodule.name for nodule in findings.nodules if nodule.decision.state == "proposed"]
    if undecided:
        return f"Accept or reject {', '.join(undecided)}."
    if hidden := hidden_marks(findings):
        return f"{hidden}; lower it."
    if not findings.exam.lungs_read:
        return "Confirm that you have read the lungs in full."
    look_at = findings.conclusion.look_at
    if proposed := [nodule.name for nodule in findings.nodules if nodule.id in look_at]:
        return f"Confirm or turn down what is proposed for {', '.join(proposed)}."
    if look_at:
        return f"Pair the {', '.join(look_at)} with a nodule, or confirm that it is gone."
    return ""


def axis_ends(nodule: Nodule) -> dict[str, np.ndarray]:
    """The two ends, in LPS mm, of the "long" and the "short" axis that the nodule is rated by."""
    ends = {}
    for axis, length_mm in (("long", nodule.size.long_mm), ("short", nodule.size.short_mm)):
        name = f"{axis}_ends_lps_mm"
        points = np.array(getattr(nodule.decision, name) or getattr(nodule.calipers, name))
        middle, drawn_mm = points.mean(axis=0), np.linalg.norm(points[1] - points[0])
        # A typed length lies along the measured axis.
        is_typed = abs(drawn_mm - length_mm) > 0.1 and drawn_mm > 0
        ends[axis] = middle + (points - middle) * length_mm / drawn_mm if is_typed else points
    return ends


def axes_words(nodule: Nodule) -> str:
    """Such as "12.0 x 9.5 mm (set by hand)"."""
    return wording.axes(nodule) + " (set by hand)" * nodule.decision.corrects_axes


def short_place(nodule: Nodule | PriorNodule) -> str:
    """Such as "RUL"."""
    if nodule.side and nodule.lobe:
        return f"{nodule.side[0]}{nodule.lobe[0]}L".upper()
    return nodule.side or ""


def cells(row: Listed, findings: Findings) -> tuple[str, ...]:
    """A text for each of `COLUMNS`."""
    if isinstance(row, Opacity):
        sign = "?" if is_undecided(row, findings) else "✓"
        return sign, row.id, "", "", "", row.side, "", "", f"dense lung, {row.volume_ml:.0f} ml"
    proposed = (f"{trait}?" for trait in open_proposals(row))
    return (
        _SIGNS[row.decision.state],
        row.name,
        row.lung_rads or "",
        confidence(row) if row.origin in ("detected", "followed") else "",
        f"{row.suspicion:.2f}",
        short_place(row),
        f"{row.size.mean_mm:.1f}",
        row.change or "",
        ", ".join([row.density, *confirmed_traits(row.decision), *proposed]),
    )


def prior_cells(before: PriorNodule, findings: Findings) -> tuple[str, ...]:
    """Name, lobe, mean diameter, and what it is now."""
    match = next((nodule for nodule in findings.nodules if nodule.prior_id == before.id), None)
    if match:
        now = f"{match.name}, {match.size.mean_mm:.1f} mm, {match.change}"
    elif before.settled:
        now = "confirmed gone"
    elif before.in_current and not before.in_current.covered:
        now = "beyond this scan"
    else:
        now = "not found"
    return before.name, short_place(before), f"{before.size.mean_mm:.1f}", now


def details(row: Listed) -> str:
    """HTML: what was measured, and why the category and the score are what they are."""
    if isinstance(row, Opacity):
        return (
            f"<b>{row.id}:</b> {row.volume_ml:.0f} ml of the {row.side} lung holds no air, and may "
            "hide or be a tumour. If it can't be read, the exam is incomplete. If it can, add what "
            "you see there, and confirm that you have read the lungs."
        )
    part = f", solid part {row.size.solid_mm:.1f} mm" * (row.density == "part-solid")
    lines = {
        row.name: f"{axes_words(row)}{part}, {row.volume_mm3:.0f} mm³, "
        f"{row.mean_hu:.0f} HU; {wording.where(row)}",
        "Doubtful": f"{doubt_words(row)}; it counts once you accept it" if row.doubtful else "",
        "Marked by": row.source or "",
        "Change": wording.change(row),
        f"Lung-RADS {row.lung_rads}" if row.lung_rads else "Advice": " ".join(
            filter(None, (row.fleischner, row.bts, row.rule))
        ),
        "Brock risk": row.brock_rule if row.brock is None else f"{row.brock:.1%}",
    }
    html = [f"<b>{escape(title)}:</b> {escape(text)}" for title, text in lines.items() if text]
    html.append(f"<b>Suspicion {row.suspicion:.2f}</b>, which is not a probability of cancer:")
    reasons = (*row.score_flags, *(reason.text for reason in row.reasons))
    return "<br>".join([*html, *(f"• {escape(reason)}" for reason in reasons)])

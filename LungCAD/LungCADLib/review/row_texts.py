"""What the screen says of a row of the list: its cells, and its details when it is selected."""

from html import escape
from textwrap import shorten

import numpy as np

from LungCADLib.findings.conclusion import confidence, doubt_words
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.priors import PriorNodule
from LungCADLib.findings.proposals import confirmed_traits, open_proposals
from LungCADLib.findings.types import Findings
from LungCADLib.other_findings.shape import OtherFinding
from LungCADLib.reports import wording
from LungCADLib.review.listing import (
    DoubtfulMarks,
    Listed,
    WarningRow,
    WholeLungs,
    is_undecided,
    state_of,
)

COLUMNS = ("", "Mark", "Cat.", "Lobe", "Image", "mm", "mm³", "Change", "Type")
# Behind black text, by Lung-RADS category.
CATEGORY_COLORS = {
    **dict.fromkeys(("1", "2"), "#b7e4c0"),
    "3": "#ffe9a0",
    "4A": "#ffc48c",
    **dict.fromkeys(("4B", "4X"), "#ff9c9c"),
}
_SIGNS = {"accepted": "✓", "rejected": "✗"}


def cells(row: Listed) -> tuple[str, ...]:
    """A text for each of `COLUMNS`."""
    texts = {"": "?" if is_undecided(row) else _SIGNS.get(state_of(row), "")}
    if isinstance(row, Nodule):
        proposed = (f"{trait}?" for trait in open_proposals(row))
        texts |= {
            "Mark": row.name,
            "Cat.": row.lung_rads or "",
            "Lobe": short_place(row),
            "Image": str(row.image_number or ""),
            "mm": f"{row.size.mean_mm:.1f}",
            "mm³": f"{row.volume_mm3:.0f}",
            "Change": row.change or "",
            "Type": ", ".join(
                [
                    row.density + " mass" * row.size.is_mass,
                    *confirmed_traits(row.decision),
                    *proposed,
                ]
            ),
        }
    elif isinstance(row, DoubtfulMarks):
        largest_mm = max(nodule.size.mean_mm for nodule in row.nodules)
        texts |= {"mm": f"≤ {largest_mm:.1f}", "Type": f"{len(row.nodules)} doubtful marks"}
    elif isinstance(row, WarningRow):
        texts |= {"": "✗" if row.is_rejected else "!", "Type": shorten(row.id, 40, placeholder="…")}
    elif isinstance(row, WholeLungs):
        texts["Type"] = "The whole lungs"
    elif row.is_graded:
        texts["Type"] = f"{row.title}: {row.grade or 'not graded'}"
    else:
        texts["Type"] = row.label
    return tuple(texts.get(column, "") for column in COLUMNS)


def details(row: Listed) -> str:
    """HTML: what was measured, what follows from it, and what the reader can do about it."""
    if isinstance(row, Nodule):
        return _nodule_details(row)
    if isinstance(row, DoubtfulMarks):
        lines = [
            "Press X if none of these marks is a nodule, or A to decide on them one by one.",
            "Each mark is in the middle of its pictures. Click one to see it in the views.",
        ]
    elif isinstance(row, WholeLungs) and row.is_read:
        lines = ["You have confirmed that you read the lungs in full."]
    elif isinstance(row, WholeLungs):
        lines = [
            "LungCAD can miss a nodule. Scroll through the lungs with the mouse wheel. To add a "
            "nodule, press C and click it.",
            "Then press L to confirm that you have read them. Once you have scrolled from the apex "
            "to the base, S both confirms that and signs.",
        ]
    elif isinstance(row, WarningRow):
        lines = [row.id, "Press A if this is true, or X to keep it out of the report."]
    else:
        lines = [row.sentence, _advice_on(row)]
    return "<br>".join(map(escape, lines))


def _advice_on(other: OtherFinding) -> str:
    if other.is_graded and other.grade is None:
        return "You can give a grade of your own."
    if other.is_graded:
        return "Press A to confirm it, or X to keep it out of the report. You can give your grade."
    keys = "Press A if it is real, or X if it is not."
    hiding = " If it is real and hides no nodule, also reject the warning that it then gets."
    return keys + hiding * bool(other.warning)


def _nodule_details(nodule: Nodule) -> str:
    part = f", solid part {nodule.size.solid_mm:.1f} mm" * (nodule.density == "part-solid")
    is_marked = nodule.origin in ("detected", "followed")
    lines = {
        nodule.name: f"{axes_words(nodule)}{part}, {nodule.volume_mm3:.0f} mm³, "
        f"{nodule.mean_hu:.0f} HU; {wording.where(nodule)}",
        "Doubtful": f"{doubt_words(nodule)}; it counts once you accept it" * nodule.doubtful,
        "Marked by": nodule.source or "",
        "Change": wording.change(nodule),
        f"Lung-RADS {nodule.lung_rads}" if nodule.lung_rads else "Advice": " ".join(
            filter(None, (nodule.advice, nodule.rule))
        ),
        "Brock risk": nodule.brock_rule if nodule.brock is None else f"{nodule.brock:.1%}",
        f"Confidence {confidence(nodule)}": "how sure the detector is that this is a nodule at all"
        * is_marked,
        f"Suspicion {nodule.suspicion:.2f}": "how suspicious it looks, from 0 to 1; not a "
        f"probability of cancer{'; unsure, see Why this score' * bool(nodule.score_flags)}",
    }
    html = [f"<b>{escape(title)}:</b> {escape(text)}" for title, text in lines.items() if text]
    return "<br>".join(html)


def reasons(nodule: Nodule) -> str:
    """HTML: why the nodule's suspicion score may not hold, and what raises and lowers it."""
    texts = (*nodule.score_flags, *(reason.text for reason in nodule.reasons))
    return "<br>".join(f"• {escape(text)}" for text in texts)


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

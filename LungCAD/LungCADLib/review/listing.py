"""Findings as a reader goes through them on screen: their order, a row each, and the details."""

from html import escape

from LungCADLib.findings.types import Findings, Nodule, PriorNodule
from LungCADLib.guidelines.lung_rads import rank
from LungCADLib.reports import wording


def reading_order(findings: Findings) -> list[Nodule]:
    """By category and then by score, with the rejected ones last."""
    nodules = sorted(
        findings.nodules, key=lambda one: (-rank(one.lung_rads or "0"), -one.suspicion)
    )
    return [*nodules, *findings.rejected]


def next_undecided(findings: Findings, after: str | None) -> str | None:
    """The next that is neither accepted nor rejected, going round to the start."""
    order = reading_order(findings)
    at = next((n for n, one in enumerate(order) if one.id == after), -1)
    others = [*order[at + 1 :], *order[: max(at, 0)]]
    return next((one.id for one in others if one.decision.state == "proposed"), None)


def short_place(nodule: Nodule | PriorNodule) -> str:
    """Such as "RUL"."""
    if nodule.side and nodule.lobe:
        return f"{nodule.side[0]}{nodule.lobe[0]}L".upper()
    return nodule.side or ""


def nodule_cells(nodule: Nodule) -> tuple[str, ...]:
    """Name, category, score, lobe, mean diameter, type and change."""
    return (
        nodule.name,
        nodule.lung_rads or "",
        f"{nodule.suspicion:.2f}",
        short_place(nodule),
        f"{nodule.size.mean_mm:.1f}",
        nodule.density,
        nodule.change or "",
    )


def prior_cells(before: PriorNodule, findings: Findings) -> tuple[str, ...]:
    """Name, lobe, mean diameter, and what it is now."""
    match = next((one for one in findings.nodules if one.prior_id == before.id), None)
    if match:
        now = f"{match.name}, {match.size.mean_mm:.1f} mm, {match.change}"
    elif before.settled:
        now = "confirmed gone"
    elif before.in_current and not before.in_current.covered:
        now = "beyond this scan"
    else:
        now = "not found"
    return before.name, short_place(before), f"{before.size.mean_mm:.1f}", now


def nodule_details(nodule: Nodule) -> str:
    """HTML: what was measured, and why the category and the score are what they are."""
    part = f", solid part {nodule.size.solid_mm:.1f} mm" * (nodule.density == "part-solid")
    rows = {
        nodule.name: f"{wording.axes(nodule)}{part}, {nodule.volume_mm3:.0f} mm³, "
        f"{nodule.mean_hu:.0f} HU; {wording.where(nodule)}",
        "Change": wording.change(nodule),
        f"Lung-RADS {nodule.lung_rads}" if nodule.lung_rads else "Advice": " ".join(
            filter(None, (nodule.fleischner, nodule.rule))
        ),
        "Brock risk": "" if nodule.brock is None else f"{nodule.brock:.1%}",
    }
    if nodule.origin == "detected":
        rows["Detector's confidence"] = f"{nodule.confidence:.1%}"
    lines = [f"<b>{escape(title)}:</b> {escape(text)}" for title, text in rows.items() if text]
    lines.append(f"<b>Suspicion {nodule.suspicion:.2f}</b>, which is not a probability of cancer:")
    reasons = (*nodule.score_flags, *(reason.text for reason in nodule.reasons))
    return "<br>".join([*lines, *(f"• {escape(reason)}" for reason in reasons)])

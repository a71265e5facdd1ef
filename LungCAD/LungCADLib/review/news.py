"""Telling the reader what a step did that they might not expect: a new size, category or number."""

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.types import Findings


def before_and_after(before: Analysis, after: Analysis) -> str:
    """Such as "N1: 11.8 mm, Lung-RADS 4A → 16.2 mm, Lung-RADS 4B.", for each nodule edited.

    A new outline is always told, and a correction where it changes the size or the rating.
    """
    earlier, lines = {nodule.id: nodule for nodule in before.findings.nodules}, []
    for nodule in after.findings.nodules:
        if (was := earlier.get(nodule.id)) is None:
            continue
        then, now = _rated(was), _rated(nodule)
        is_redrawn = after.masks[nodule.id] is not before.masks[nodule.id]
        is_corrected = (
            nodule.decision.model_copy(update={"state": was.decision.state}) != was.decision
        )
        if then != now and (is_redrawn or is_corrected):
            lines.append(f"{nodule.name}: {then} → {now}.")
        elif is_redrawn:
            lines.append(f"{nodule.name}: {was.volume_mm3:.0f} → {nodule.volume_mm3:.0f} mm³.")
    exam_then, exam_now = _category(before.findings), _category(after.findings)
    if lines and exam_then and exam_now and exam_then != exam_now:
        lines.append(f"The exam: Lung-RADS {exam_then} → {exam_now}.")
    return " ".join(lines)


def new_numbers(before: Analysis, after: Analysis) -> str:
    """Say which nodules have another id than before, or nothing if none has."""
    ids = {mask: id for id, mask in after.masks.items()}
    moves = [
        f"{id} is now {ids[mask]}" for id, mask in before.masks.items() if ids.get(mask, id) != id
    ]
    return f"The nodules are numbered as in the prior: {', '.join(moves)}." if moves else ""


def _rated(nodule: Nodule) -> str:
    advice = (nodule.advice or "").removesuffix(".")
    rating = f"Lung-RADS {nodule.lung_rads}" if nodule.lung_rads else advice and f"“{advice}”"
    return ", ".join(filter(None, (f"{nodule.size.mean_mm:.1f} mm", rating)))


def _category(findings: Findings) -> str | None:
    return findings.conclusion.likely_lung_rads

"""Telling the reader what a step did that they might not expect: a new size, category or number."""

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.proposals import open_proposals, trait_words
from LungCADLib.findings.types import Findings


def before_and_after(before: Analysis, after: Analysis) -> str:
    """Such as "N1: 11.8 mm, Lung-RADS 4A → 16.2 mm, Lung-RADS 4B.", for each nodule edited.

    A new outline is always told, and a correction where it changes the size or the rating. So is
    a nodule that the reader added, and a proposed trait that accepting its nodule leaves open.
    """
    earlier, lines = {nodule.id: nodule for nodule in before.findings.nodules}, []
    rejected = {nodule.id: nodule for nodule in before.findings.rejected}
    for nodule in after.findings.nodules:
        if (was := earlier.get(nodule.id)) is None:
            if nodule.origin in ("given", "drawn") and nodule.id not in rejected:
                lines.append(f"Added {nodule.name}, {nodule.density}: {_rated(nodule)}.")
            elif nodule.id in rejected and after.masks[nodule.id] is not before.masks.get(
                nodule.id
            ):
                then = (
                    f"You had rejected {nodule.name}, of {rejected[nodule.id].size.mean_mm:.1f} mm."
                )
                lines.append(f"{then} It is outlined anew, and accepted: {_rated(nodule)}.")
            continue
        is_accepted_now = nodule.decision.state == "accepted" != was.decision.state
        if is_accepted_now and (traits := open_proposals(nodule)):
            lines.append(f"Proposed for {nodule.name}, and not confirmed: {trait_words(traits)}.")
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
    part = f"solid part {nodule.size.solid_mm:.1f} mm" * (nodule.density == "part-solid")
    return ", ".join(filter(None, (f"{nodule.size.mean_mm:.1f} mm", part, rating)))


def _category(findings: Findings) -> str | None:
    return findings.conclusion.likely_lung_rads

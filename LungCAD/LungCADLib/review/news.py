"""Telling the reader what a step did that they might not expect: a new size, category or number."""

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.proposals import open_proposals, trait_words
from LungCADLib.findings.types import Findings


def before_and_after(before: Analysis, after: Analysis) -> str:
    """Say what a step changed, such as "N1: 11.8 mm, Lung-RADS 4A → 16.2 mm, Lung-RADS 4B.".

    It names each nodule that was added or redrawn, and each whose size or rating was corrected. It
    also says if a nodule was accepted without the trait that is proposed for it.
    """
    earlier, lines = {nodule.id: nodule for nodule in before.findings.nodules}, []
    for nodule in after.findings.nodules:
        if (was := earlier.get(nodule.id)) is None:
            if nodule.origin in ("given", "drawn"):
                lines += _added(nodule, before, after)
            continue
        is_accepted_now = nodule.decision.state == "accepted" and was.decision.state != "accepted"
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


def _added(nodule: Nodule, before: Analysis, after: Analysis) -> list[str]:
    """Tell of a nodule that the reader added. One that is only taken back as it was is no news."""
    rejected = next((one for one in before.findings.rejected if one.id == nodule.id), None)
    if rejected is None:
        return [f"Added {nodule.name}, {nodule.density}: {_rated(nodule)}."]
    if after.masks[nodule.id] is before.masks.get(nodule.id):
        return []
    then = f"You had rejected {nodule.name}, of {rejected.size.mean_mm:.1f} mm."
    return [f"{then} It is outlined anew, and accepted: {_rated(nodule)}."]


def _rated(nodule: Nodule) -> str:
    advice = (nodule.advice or "").removesuffix(".")
    rating = f"Lung-RADS {nodule.lung_rads}" if nodule.lung_rads else advice and f"“{advice}”"
    part = f"solid part {nodule.size.solid_mm:.1f} mm" * (nodule.density == "part-solid")
    return ", ".join(filter(None, (f"{nodule.size.mean_mm:.1f} mm", part, rating)))


def _category(findings: Findings) -> str | None:
    return findings.conclusion.likely_lung_rads

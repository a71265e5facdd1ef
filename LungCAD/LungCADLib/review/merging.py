"""Bringing a new analysis of a scan into one that is under review."""

from dataclasses import replace
from typing import TypeVar

from LungCADLib.analysis.assessment import id_at, next_id
from LungCADLib.findings.analysis import Analysis
from LungCADLib.followup.numbering import keep_numbers
from LungCADLib.guidelines.facts import Frozen
from LungCADLib.other_findings.shape import OtherDecision
from LungCADLib.review.reassessing import Reassessor, is_untouched

_Facts = TypeVar("_Facts", bound=Frozen)


def merged(tools: Reassessor, old: Analysis, new: Analysis) -> Analysis:
    """Bring `new` into `old`, keeping all that a clinician touched, and each nodule's id.

    A new search replaces the old one's untouched marks. Given points only add to them.
    """
    before, now = old.findings, new.findings
    searched = now.operating_point is not None
    same_prior = before.prior and now.prior and before.prior.scan == now.prior.scan
    prior_from = new if now.prior and not same_prior else old
    if prior_from is new:
        old = tools.drop_prior(old)
    kept = [
        nodule for nodule in old.findings.every_nodule if not (searched and is_untouched(nodule))
    ]
    both = _with_decided_kinds(new, old) if searched else old
    both = replace(both, masks=old.masks, prior=prior_from.prior).with_nodules(kept)
    both = both.updated(
        patient=_overlaid(before.patient, now.patient),
        exam=_overlaid(before.exam, now.exam),
        prior=prior_from.findings.prior,
        unused_prior=prior_from.findings.unused_prior,
        reviewed=before.reviewed or now.reviewed,
        signed=before.signed,
        amending=before.amending,
        comment=before.comment or now.comment,
        rejected_warnings=before.rejected_warnings,
        # Missing slices are known from the scan's files, which a later search may not have read.
        scan_warnings=tuple(dict.fromkeys((*before.scan_warnings, *now.scan_warnings))),
    )
    if before.versions.get("suspicion") != now.versions.get("suspicion"):
        both = both.updated(versions=both.findings.versions | {"suspicion": ""})

    number, held, taken = int(next_id(old)[1:]), {nodule.id: nodule for nodule in kept}, set()
    for nodule in now.every_nodule:
        mask = new.masks.get(nodule.id)
        id = id_at(old, mask) if mask else None
        if id in held and (is_untouched(nodule) or not is_untouched(held[id])):
            continue
        if id is None or id in taken:  # One old outline may have spanned two nodules.
            id, number = f"N{number}", number + 1
        taken.add(id)
        place = nodule.in_prior if prior_from is new else None
        both = both.with_nodule(nodule.model_copy(update={"id": id, "in_prior": place}), mask)
    both = tools.follow(both)
    return tools.finish(keep_numbers(both) if prior_from is new else both)


def _with_decided_kinds(new: Analysis, old: Analysis) -> Analysis:
    """`new` with the old findings of each kind, such as dense lung, that a reader decided on.

    A kind is kept whole, since a new search may give its ids to other regions.
    """
    others = old.findings.other_findings
    kinds = {other.kind for other in others if other.decision != OtherDecision()}
    replaced = {other.id for other in new.findings.other_findings if other.kind in kinds}
    kept = {other.id for other in others if other.kind in kinds}
    masks = {id: mask for id, mask in new.other_masks.items() if id not in replaced}
    masks |= {id: mask for id, mask in old.other_masks.items() if id in kept}
    fields = {kind: getattr(old.findings, kind) for kind in kinds}
    return replace(new, other_masks=masks).updated(**fields)


def _overlaid(old: _Facts, new: _Facts) -> _Facts:
    return old.model_copy(update=new.model_dump(exclude_defaults=True))

"""Bringing a new analysis of a scan into one that is under review."""

from dataclasses import replace
from typing import TypeVar

from LungCADLib.analysis.assessment import id_at, next_id
from LungCADLib.findings.types import Analysis
from LungCADLib.followup.numbering import keep_numbers
from LungCADLib.guidelines.facts import Frozen
from LungCADLib.review.steps import Review, is_untouched

_Facts = TypeVar("_Facts", bound=Frozen)


def merge(review: Review, old: Analysis, new: Analysis) -> Analysis:
    """Bring `new` into `old`, keeping all that a clinician touched, and each nodule's id.

    A new search replaces the old one's untouched marks. Given points only add to them.
    """
    before, now = old.findings, new.findings
    searched = now.operating_point is not None
    same_prior = before.prior and now.prior and before.prior.scan == now.prior.scan
    prior_from = new if now.prior and not same_prior else old
    if prior_from is new:
        old = review.drop_prior(old)
    kept = [
        nodule for nodule in old.findings.every_nodule if not (searched and is_untouched(nodule))
    ]
    merged = replace(
        new if searched else old, masks=old.masks, prior=prior_from.prior
    ).with_nodules(kept)
    merged = merged.updated(
        patient=_overlaid(before.patient, now.patient),
        exam=_overlaid(before.exam, now.exam),
        prior=prior_from.findings.prior,
        reviewed=before.reviewed or now.reviewed,
        # Missing slices are known from the scan's files, which a later search may not have read.
        scan_warnings=tuple(dict.fromkeys((*before.scan_warnings, *now.scan_warnings))),
    )
    if before.versions.get("suspicion") != now.versions.get("suspicion"):
        merged = merged.updated(versions=merged.findings.versions | {"suspicion": ""})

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
        merged = merged.with_nodule(nodule.model_copy(update={"id": id, "in_prior": place}), mask)
    merged = review.follow(merged)
    return review.finish(keep_numbers(merged) if prior_from is new else merged)


def _overlaid(old: _Facts, new: _Facts) -> _Facts:
    return old.model_copy(update=new.model_dump(exclude_defaults=True))

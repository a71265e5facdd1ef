"""A nodule beside its prior: how it changed, and the history that Lung-RADS asks for."""

from dataclasses import replace

from LungCADLib.findings.types import Findings, Nodule, Outlined, Prior, PriorNodule
from LungCADLib.guidelines import growth
from LungCADLib.guidelines.facts import Category
from LungCADLib.guidelines.lung_rads import History, has_grown, rank, rate_nodule
from LungCADLib.guidelines.size import Size


def with_change(nodule: Nodule, prior: Prior | None, prior_id: str | None) -> Nodule:
    """One whose place the prior does not cover has no change, unless the clinician gave one."""
    compared = grown = None
    change: growth.Change | None = None
    if prior and prior_id:
        earlier, now = _like_for_like(prior.nodule(prior_id), nodule)
        compared = growth.compare(earlier, now, prior.interval_days)
        grown = has_grown(earlier.size.mean_mm, now.size.mean_mm, prior.interval_days)
        change = compared.change
    elif prior and nodule.in_prior and nodule.in_prior.covered:
        change = "new"
    change = nodule.decision.history or change
    return nodule.model_copy(
        update={
            "prior_id": prior_id,
            "change": change,
            "growth": compared,
            "doubling_days": compared.doubling_days if compared and change == "growing" else None,
            "grown_by_lung_rads": grown,
        }
    )


def history_of(nodule: Nodule, findings: Findings) -> History:
    """`nodule` has been through `with_change`."""
    prior, said = findings.prior, nodule.decision.history
    if nodule.change is None or nodule.change == "new":
        return History("new" if nodule.change else "baseline")
    category = nodule.decision.prior_category
    if not (prior and nodule.prior_id):
        category = category or _category_without_prior(nodule, findings)
        return History("seen", category=category, growing=said == "growing")
    before = prior.nodule(nodule.prior_id)
    category = category or _prior_category(before, prior, findings.exam.prior_category)
    earlier, now = _like_for_like(before, nodule)
    size = earlier.size
    if not growth.solid_part_sign(earlier, now) and size.density != now.size.density:
        # The type is borderline and nothing changed, so no solid part is new.
        size = replace(size, density=now.size.density, solid_part_mm=now.size.solid_mm)
    return History("seen", None if said else size, prior.interval_days, category, said == "growing")


def _prior_category(before: PriorNodule, prior: Prior, exam: Category | None) -> Category | None:
    """The prior exam's category was its worst nodule's, and a ceiling for the others."""
    if exam is None or not before.marked or rank(exam) < rank("2"):
        return None

    def own(one: PriorNodule) -> Category:
        return one.lung_rads or rate_nodule(one.size).category

    marked = [one for one in prior.nodules if one.marked]
    worst = max(marked, key=lambda one: (rank(own(one)), one.size.solid_mm, one.size.mean_mm))
    return exam if before is worst else min(exam, own(before), key=rank)


def _category_without_prior(nodule: Nodule, findings: Findings) -> Category | None:
    """The same, where the clinician compared the exams and only today's sizes are known."""
    exam = findings.exam.prior_category
    if exam is None:
        return None
    own = {one.id: rate_nodule(one.size).category for one in findings.nodules}
    seen = [one for one in findings.nodules if one.decision.history in ("stable", "growing")]
    worst = max(seen, key=lambda one: (rank(own[one.id]), one.size.solid_mm, one.size.mean_mm))
    return exam if nodule.id == worst.id else min(exam, own[nodule.id], key=rank)


def _like_for_like(before: Outlined, now: Outlined) -> tuple[growth.Measured, growth.Measured]:
    """Both, with the earlier size such that the difference is one between equal planes."""
    size = Size(before.density, before.long_axis_mm, before.short_axis_mm, before.size.solid_mm)
    if now.calipers.plane != "axial":
        if before.largest and not before.decision.corrects_axes:
            long_mm, short_mm = before.largest.long_mm, before.largest.short_mm
        else:
            long_mm = size.long_mm + now.size.long_mm - now.long_axis_mm
            short_mm = size.short_mm + now.size.short_mm - now.short_axis_mm
        size = replace(size, long_mm=long_mm, short_mm=short_mm)
    return _measured(before, size), _measured(now, now.size)


def _measured(nodule: Outlined, size: Size) -> growth.Measured:
    said = nodule.decision.density or nodule.decision.solid_part_mm
    dense_mm3 = None if said else nodule.dense_volume_mm3
    return growth.Measured(size, nodule.volume_mm3, dense_mm3, nodule.decision.corrects_axes)

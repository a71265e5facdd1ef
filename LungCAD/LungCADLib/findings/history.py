"""A nodule beside its prior: how it changed, and the history that the guidelines ask for."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from LungCADLib.findings.doubt import was_likely
from LungCADLib.findings.nodule import Nodule, Outlined, Visit
from LungCADLib.findings.priors import LikeForLike, Prior, PriorNodule
from LungCADLib.findings.timeline import earlier_visits, like_for_like
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines import growth
from LungCADLib.guidelines.advice import History
from LungCADLib.guidelines.facts import Category
from LungCADLib.guidelines.lung_rads import GROWTH_MM, has_grown, rank, rate_nodule
from LungCADLib.guidelines.size import Size


def with_change(nodule: Nodule, prior: Prior | None, prior_id: str | None) -> Nodule:
    """The nodule with its change since the prior.

    Where the prior could not have shown it, it has none, unless the clinician gave one.
    """
    compared = grown = None
    change: growth.Change | None = None
    if prior and prior_id:
        before = prior.nodule(prior_id)
        earlier, now = _comparable(before, nodule)
        compared = growth.compare(earlier, now, prior.days_since(before))
        grown = has_grown(earlier.size.mean_mm, now.size.mean_mm, prior.days_since(before))
        change = compared.change
    elif prior and nodule.in_prior and nodule.in_prior.covered and nodule.in_prior.visible:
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
    """What the guidelines need to know of earlier exams. `with_change` must have run."""
    prior, said = findings.prior, nodule.decision.history
    if nodule.change is None or nodule.change == "new":
        return History("new" if nodule.change else "baseline")
    category, growing = nodule.decision.prior_category, nodule.change == "growing"
    if not (prior and nodule.prior_id):
        category = category or _category_without_prior(nodule, findings)
        return History("seen", category=category, growing=growing)
    before = prior.nodule(nodule.prior_id)
    category = category or _prior_category(before, prior, findings.exam.prior_category)
    visits = _since_cleared(earlier_visits(nodule, prior))
    days, known_days = prior.days_since(before), visits[0].days_ago
    history = History("seen", None, days, category, growing, known_days=known_days)
    if said == "stable":
        return replace(history, stable_days=known_days)
    earlier, now = _comparable(before, nodule)
    size = earlier.size
    if not growth.solid_part_sign(earlier, now) and size.density != now.size.density:
        # The type is borderline and nothing changed, so no solid part is new.
        size = replace(size, density=now.size.density, solid_part_mm=now.size.solid_mm)
    doubling_days = {
        past.days_ago: growth.doubling_days(past.volume_mm3, nodule.volume_mm3, past.days_ago)
        for past in visits
    }
    rises_mm = {past.days_ago: growth.rise_mm(_as_measured(past), now) for past in visits}
    course = (
        *(growth.Sighting(past.days_ago, _as_measured(past)) for past in visits[:-1]),
        growth.Sighting(days, earlier),
        growth.Sighting(0, now),
    )

    def is_steady(past: Visit) -> bool:
        return not doubling_days[past.days_ago] and rises_mm[past.days_ago] <= GROWTH_MM

    steady = list(takewhile(is_steady, reversed(visits)))
    if is_interrupted(nodule, before):
        history, steady = replace(history, interrupted=True, known_days=0), []
    unchanged = takewhile(lambda past: past.lung_rads == category, steady)
    return replace(
        history,
        earlier=None if said else size,
        course=course,
        stable_days=0 if growing else max((past.days_ago for past in steady), default=0),
        category_days=max((past.days_ago for past in unchanged), default=0),
        doubling_days=min(filter(None, doubling_days.values()), default=None),
    )


def is_interrupted(nodule: Nodule, before: PriorNodule) -> bool:
    """Whether a nodule was missing from the prior, and is paired with an exam before that.

    It may have gone and come back. A reader's own pairing or judgement ends that doubt.
    """
    return not (before.measured or nodule.decision.history or nodule.decision.match)


def _since_cleared(visits: Sequence[Visit]) -> Sequence[Visit]:
    """The visits from the last one at which a clinician called the nodule stable or benign."""
    return visits[max((at for at, past in enumerate(visits) if past.cleared), default=0) :]


def _as_measured(past: Visit) -> growth.Measured:
    size = Size(past.density, past.long_axis_mm, past.short_axis_mm, past.solid_part_mm)
    return growth.Measured(size, past.volume_mm3)


def _prior_category(before: PriorNodule, prior: Prior, exam: Category | None) -> Category | None:
    """A nodule's category at the prior: that in the prior's result, unless the exam's is given."""
    if exam is None or rank(exam) < rank("2") or not before.marked or before.missed:
        return before.lung_rads
    marked = [nodule for nodule in prior.nodules if nodule.marked and not nodule.missed]
    return _category_within(
        exam, before, [nodule for nodule in marked if was_likely(nodule)] or marked
    )


def _category_without_prior(nodule: Nodule, findings: Findings) -> Category | None:
    """A nodule's category at the prior, where a clinician compared the exams by eye."""
    exam = findings.exam.prior_category
    seen = [other for other in findings.nodules if other.decision.history in ("stable", "growing")]
    return exam and _category_within(exam, nodule, seen)


def _category_within(
    exam: Category, nodule: Nodule | PriorNodule, among: Sequence[Nodule | PriorNodule]
) -> Category:
    """A nodule's category, worked out from the category of its whole exam.

    The most suspicious nodule `among` the exam's has that category, and no other has a higher one.
    """

    def own(rated: Nodule | PriorNodule) -> Category:
        return rated.lung_rads or rate_nodule(rated.size).category

    worst = max(
        among, key=lambda other: (rank(own(other)), other.size.solid_mm, other.size.mean_mm)
    )
    return exam if nodule.id == worst.id else min(exam, own(nodule), key=rank)


def _comparable(before: PriorNodule, now: Nodule) -> tuple[growth.Measured, growth.Measured]:
    """The measurements of both visits, like for like.

    Without the prior's outline, its stored size is taken in the most comparable plane.
    """
    if like := like_for_like(before, now):
        size = Size(like.density, like.long_axis_mm, like.short_axis_mm, like.solid_part_mm)
        return _measured(before, size, like), _measured(now, now.size, now)
    size = Size(before.density, before.long_axis_mm, before.short_axis_mm, before.size.solid_mm)
    if now.calipers.plane != "axial":
        if before.largest and not before.decision.corrects_axes:
            long_mm, short_mm = before.largest.long_mm, before.largest.short_mm
        else:
            long_mm = size.long_mm + now.size.long_mm - now.long_axis_mm
            short_mm = size.short_mm + now.size.short_mm - now.short_axis_mm
        size = replace(size, long_mm=long_mm, short_mm=short_mm)
    return _measured(before, size, before), _measured(now, now.size, now)


def _measured(nodule: Outlined, size: Size, volumes: Outlined | LikeForLike) -> growth.Measured:
    said = nodule.decision.density or nodule.decision.solid_part_mm
    dense_mm3 = None if said else volumes.dense_volume_mm3
    return growth.Measured(size, volumes.volume_mm3, dense_mm3, nodule.decision.corrects_axes)

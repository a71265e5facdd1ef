"""A nodule through the years: its measurements at each visit, and its lasting identity."""

import hashlib
import uuid
from datetime import date
from typing import Any

from LungCADLib.findings.nodule import Nodule, Outlined, Visit
from LungCADLib.findings.priors import LikeForLike, Prior, PriorNodule
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines.size import Size

# A small edit of the outline moves the centre by less, so the UID stays.
_PLACE_MM = 10
_BASIS: dict[str, Any] = {
    **dict.fromkeys(("center_lps_mm", "volume_mm3", "long_axis_mm", "short_axis_mm"), True),
    "decision": {"outline_edited", "density", "solid_part_mm", "long_axis_mm", "short_axis_mm"},
}


def earlier_visits(nodule: Nodule, prior: Prior | None) -> tuple[Visit, ...]:
    """The visits before this one, the oldest first, with sizes that compare with today's.

    If the prior's size was corrected for another protocol, model or plane, older sizes get the
    same correction.
    """
    if not (prior and nodule.prior_id):
        return ()
    before = prior.nodule(nodule.prior_id)
    visits, like = visits_of(before, prior), like_for_like(before, nodule)
    return tuple(_rescaled(past, visits[-1], like) for past in visits) if like else visits


def like_for_like(before: PriorNodule, now: Outlined) -> LikeForLike | None:
    """The earlier nodule's comparable size, if that was worked out for these two outlines."""
    like = before.like_for_like
    return like if like and like.basis == basis_of(before, now) else None


def basis_of(before: Outlined, now: Outlined) -> str:
    """A digest of two outlines and their corrections, to notice when either has changed."""
    facts = [
        nodule.model_dump_json(include=_BASIS, exclude_defaults=True) for nodule in (before, now)
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def visits_of(before: PriorNodule, prior: Prior) -> tuple[Visit, ...]:
    """The visits at which a nodule of the prior was measured, counted back from this exam."""
    days = prior.interval_days
    older = tuple(
        earlier.model_copy(update={"days_ago": earlier.days_ago + days})
        for earlier in before.earlier_visits
    )
    return (*older, visit(before, days, prior.scan.study_date)) if before.measured else older


def visit(nodule: Nodule | PriorNodule, days_ago: int, study_date: date | None) -> Visit:
    size, decision = nodule.size, nodule.decision
    return Visit(
        days_ago=days_ago,
        study_date=study_date,
        density=nodule.density,
        long_axis_mm=size.long_mm,
        short_axis_mm=size.short_mm,
        mean_diameter_mm=size.mean_mm,
        solid_part_mm=size.solid_mm,
        volume_mm3=nodule.volume_mm3,
        lung_rads=nodule.lung_rads,
        cleared=decision.benign == "work-up" or decision.history == "stable",
    )


def _rescaled(past: Visit, last: Visit, like: LikeForLike) -> Visit:
    """A visit, changed by as much as the `last` one differs from its like-for-like size."""
    is_alike = past.density == last.density
    size = Size(
        like.density if is_alike else past.density,
        round(max(past.long_axis_mm + like.long_axis_mm - last.long_axis_mm, 1), 1),
        round(max(past.short_axis_mm + like.short_axis_mm - last.short_axis_mm, 1), 1),
        max(past.solid_part_mm + is_alike * (like.solid_part_mm - last.solid_part_mm), 0),
    )
    return past.model_copy(
        update={
            "density": size.density,
            "long_axis_mm": size.long_mm,
            "short_axis_mm": size.short_mm,
            "mean_diameter_mm": size.mean_mm,
            "solid_part_mm": size.solid_mm,
            "volume_mm3": round(max(past.volume_mm3 * like.volume_mm3 / last.volume_mm3, 0.1), 1),
        }
    )


def tracking_uid(nodule: Nodule, findings: Findings) -> str:
    """The DICOM tracking UID: the prior's, or else one made from this scan and this place."""
    if findings.prior and nodule.prior_id:
        inherited = findings.prior.nodule(nodule.prior_id).tracking_uid
        if inherited:
            return inherited
    place = [round(mm / _PLACE_MM) for mm in nodule.center_lps_mm]
    return derived_uid(f"{findings.scan.signature} {nodule.id} {place}")


def derived_uid(name: str) -> str:
    """A DICOM UID that is always the same for one name."""
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, name).int}"

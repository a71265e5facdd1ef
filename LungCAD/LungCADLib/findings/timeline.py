"""A nodule through the years: its measurements at each visit, and its lasting identity."""

import uuid
from datetime import date

from LungCADLib.findings.types import Findings, Nodule, Prior, PriorNodule, Visit

# A small edit of the outline moves the centre by less, so the UID stays.
_PLACE_MM = 10


def earlier_visits(nodule: Nodule, prior: Prior | None) -> tuple[Visit, ...]:
    """The visits before this one, the oldest first."""
    return visits_of(prior.nodule(nodule.prior_id), prior) if prior and nodule.prior_id else ()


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

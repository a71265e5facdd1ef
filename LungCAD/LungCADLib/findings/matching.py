"""Which nodule of the prior is which of today's, once their places are known."""

from collections.abc import Sequence

import numpy as np

from LungCADLib.findings.types import Nodule, PriorNodule

# How far a centre may be off, besides half the larger diameter.
SURE_SLACK_MM = 2.0
UNSURE_SLACK_MM = 8.0


def match_nodules(nodules: Sequence[Nodule], priors: Sequence[PriorNodule]) -> dict[str, str]:
    """The prior's id by each matched nodule's: a clinician's pairs first, then the nearest."""
    known = {prior.id for prior in priors}
    matches = {one.id: match for one in nodules if (match := one.decision.match) and match in known}
    pairs = [
        (distance_mm, nodule.id, prior.id)
        for nodule in nodules
        if nodule.decision.history != "new"
        for prior in priors
        if (distance_mm := _distance_mm(nodule, prior)) is not None
    ]
    for _, id, prior_id in sorted(pairs):
        if id not in matches and prior_id not in matches.values():
            matches[id] = prior_id
    return matches


def _distance_mm(nodule: Nodule, prior: PriorNodule) -> float | None:
    """None where they are too far apart to be one nodule."""
    place = nodule.in_prior
    if place is None:
        return None
    distance_mm = float(np.linalg.norm(np.subtract(place.center_lps_mm, prior.center_lps_mm)))
    limit_mm = max(nodule.equivalent_diameter_mm, prior.equivalent_diameter_mm) / 2
    limit_mm += SURE_SLACK_MM if place.sure else UNSURE_SLACK_MM
    return distance_mm if distance_mm <= limit_mm else None

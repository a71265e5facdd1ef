"""Which nodule of the prior is which of today's, once their places are known."""

from collections.abc import Iterator, Sequence

import numpy as np

from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.priors import PriorNodule

# How far a centre may be off, besides half the larger diameter.
SURE_SLACK_MM = 2.0
UNSURE_SLACK_MM = 8.0


def match_nodules(nodules: Sequence[Nodule], priors: Sequence[PriorNodule]) -> dict[str, str]:
    """The prior's id by each matched nodule's: a clinician's pairs first, then the nearest."""
    known = {prior.id for prior in priors}
    matches = {n.id: match for n in nodules if (match := n.decision.match) and match in known}
    taken = set(matches.values())
    for _, id, prior_id in sorted(_near_pairs(nodules, priors)):
        if id not in matches and prior_id not in taken:
            matches[id] = prior_id
            taken.add(prior_id)
    return matches


def _near_pairs(
    nodules: Sequence[Nodule], priors: Sequence[PriorNodule]
) -> Iterator[tuple[float, str, str]]:
    """The distance and the two ids of each pair that is close enough to be one nodule."""
    centers = np.reshape([prior.center_lps_mm for prior in priors], (-1, 3))
    diameters_mm = np.array([prior.equivalent_diameter_mm for prior in priors])
    for nodule in nodules:
        if (place := nodule.in_prior) and nodule.decision.history != "new":
            distances_mm = np.linalg.norm(centers - place.center_lps_mm, axis=1)
            limits_mm = np.maximum(diameters_mm, nodule.equivalent_diameter_mm) / 2
            limits_mm += SURE_SLACK_MM if place.sure else UNSURE_SLACK_MM
            for at in np.flatnonzero(distances_mm <= limits_mm).tolist():
                yield float(distances_mm[at]), nodule.id, priors[at].id

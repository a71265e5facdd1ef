"""What a reader needs to look at a nodule beside the prior."""

import numpy as np
from numpy.typing import ArrayLike

from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.priors import PriorNodule
from LungCADLib.findings.types import Findings
from LungCADLib.review.doubts import MAX_PAIR_MM, distance_in_prior_mm


def shift_to_prior_mm(findings: Findings, lps_mm: ArrayLike) -> np.ndarray:
    """The step from a place in this scan to the same place in the prior.

    It is exact at each nodule, and blends the nearest nodules' steps elsewhere.
    """
    prior = findings.prior
    assert prior
    pairs = [
        (nodule.center_lps_mm, then.center_lps_mm)
        for nodule in findings.every_nodule
        if (then := prior.nodule(nodule.prior_id) if nodule.prior_id else nodule.in_prior)
    ]
    pairs += [
        (before.in_current.center_lps_mm, before.center_lps_mm)
        for before in map(prior.nodule, prior.not_found)
        if before.in_current
    ]
    pairs = pairs or [(findings.scan.center_lps_mm, prior.scan.center_lps_mm)]
    today, earlier = np.array(pairs).swapaxes(0, 1)
    weights = (np.linalg.norm(today - lps_mm, axis=1) + 0.1) ** -4
    return np.average(earlier - today, axis=0, weights=weights)


def partners(findings: Findings, before: PriorNodule) -> list[tuple[Nodule, float]]:
    """Today's nodules, each with its distance in mm from one of the prior's, the nearest first."""
    apart = [(nodule, distance_in_prior_mm(nodule, before)) for nodule in findings.nodules]
    return sorted(apart, key=lambda pair: (pair[0].prior_id != before.id, pair[1]))


def likely_partner(findings: Findings, before: PriorNodule) -> Nodule | None:
    """The nodule that a prior's is matched to, or else an unmatched one close to its place."""
    for nodule, apart_mm in partners(findings, before):
        if nodule.prior_id == before.id or (apart_mm <= MAX_PAIR_MM and not nodule.prior_id):
            return nodule
    return None

"""Stage 3: the places that might be nodules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial import KDTree


@dataclass(frozen=True, eq=False)
class Candidate:
    """`response` ranks the candidates of one filter; it is not a probability."""

    center_lps_mm: np.ndarray
    diameter_mm: float
    response: float
    filter: Literal["blob", "mass"] = "blob"


def strongest(candidates: Sequence[Candidate], limit: int) -> list[Candidate]:
    """The best `limit`, without those that repeat a stronger one of about their size.

    A much smaller or larger neighbour stays: it may be a nodule's solid core, or its halo.
    """
    ranked = sorted(candidates, key=lambda candidate: -candidate.response)
    if not ranked:
        return []
    centers = np.array([candidate.center_lps_mm for candidate in ranked])
    diameters_mm = np.array([candidate.diameter_mm for candidate in ranked])
    tree, repeated = KDTree(centers), np.zeros(len(ranked), dtype=bool)
    kept: list[Candidate] = []
    for index, candidate in enumerate(ranked):
        if len(kept) == limit:
            break
        if not repeated[index]:
            kept.append(candidate)
            near = np.array(tree.query_ball_point(centers[index], 0.45 * diameters_mm[index]))
            ratio = diameters_mm[near] / diameters_mm[index]
            repeated[near[(ratio > 0.35) & (ratio < 2)]] = True
    return kept

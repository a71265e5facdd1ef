"""Neighbouring grey tone difference (Amadasun and King), over the 26 neighbours."""

import numpy as np

from LungCADLib.radiomics.counting import Levels, pairs_within
from LungCADLib.radiomics.neighbours import Neighbours

NAMES = ("Busyness", "Coarseness", "Complexity", "Contrast", "Strength")

_FLAT_COARSENESS = 1e6


def ngtdm_features(levels: Levels, neighbours: Neighbours) -> dict[str, np.ndarray]:
    bins, voxels, present = levels.bins, levels.voxels, levels.bins.widths
    sums = neighbours.sum_around(np.concatenate([levels.values, np.ones((1, voxels), np.int16)]))
    around, count = sums[:-1], sums[-1]
    difference = np.where(count > 0, np.abs(levels.values - around / count), 0)
    differences = np.bincount(levels.column.ravel(), difference.ravel())
    shares = levels.counts / voxels
    weighted = shares * differences
    total, weighted_total = bins.sums(differences), bins.sums(weighted)

    # Sums over all pairs of levels that occur, listed image by image.
    i, j = pairs_within(present)
    starts = (present**2).cumsum() - present**2
    level, mass = bins.value, bins.value * levels.counts
    gap, both = np.abs(level[i] - level[j]), shares[i] + shares[j]
    imbalance = np.add.reduceat(np.abs(mass[i] - mass[j]), starts) / voxels
    complexity = 2 * np.add.reduceat(gap * weighted[i] / both, starts) / voxels
    strength = np.add.reduceat(both * gap * gap, starts)
    contrast = 2 * bins.sums(shares * bins.deviations(shares)[1] ** 2) * total / voxels
    return {
        "Busyness": np.where(imbalance > 0, weighted_total / imbalance, 0),
        "Coarseness": np.where(weighted_total > 0, 1 / weighted_total, _FLAT_COARSENESS),
        "Complexity": complexity,
        "Contrast": np.where(present > 1, contrast / (present * (present - 1)), 0),
        "Strength": np.where(total > 0, strength / total, 0),
    }

"""Neighbouring grey tone difference (Amadasun and King), over the 26 neighbours."""

import numpy as np

from LungCADLib.radiomics.counting import histograms, mean_and_variance, pairs_within
from LungCADLib.radiomics.neighbours import Neighbours

NAMES = ("Busyness", "Coarseness", "Complexity", "Contrast", "Strength")

_FLAT_COARSENESS = 1e6


def ngtdm_features(levels: np.ndarray, neighbours: Neighbours) -> dict[str, np.ndarray]:
    images, voxels = levels.shape
    sums = neighbours.sum_around(np.vstack([levels, np.ones(voxels)]))
    around, count = sums[:-1], sums[-1]
    difference = np.where(count > 0, np.abs(levels - around / count), 0)
    image = np.arange(images)[:, None]
    counts = histograms(image, levels, images)
    shares = counts / voxels
    differences = histograms(image, levels, images, difference.ravel())
    weighted = shares * differences
    total, weighted_total = differences.sum(axis=1), weighted.sum(axis=1)
    present = np.count_nonzero(counts, axis=1)

    # Sums over all pairs of levels that occur, listed image by image.
    image_of, level = np.nonzero(counts)
    i, j = pairs_within(present)
    starts = (present**2).cumsum() - present**2
    share, weight = shares[image_of, level], weighted[image_of, level]
    mass = level * counts[image_of, level]
    gap, both = np.abs(level[i] - level[j]), share[i] + share[j]
    imbalance = np.add.reduceat(np.abs(mass[i] - mass[j]), starts) / voxels
    complexity = np.add.reduceat(gap * (weight[i] + weight[j]) / both, starts) / voxels
    strength = np.add.reduceat(both * gap**2, starts)
    contrast = 2 * mean_and_variance(shares)[1] * total / voxels
    return {
        "Busyness": np.where(imbalance > 0, weighted_total / imbalance, 0),
        "Coarseness": np.where(weighted_total > 0, 1 / weighted_total, _FLAT_COARSENESS),
        "Complexity": complexity,
        "Contrast": np.where(present > 1, contrast / (present * (present - 1)), 0),
        "Strength": np.where(total > 0, strength / total, 0),
    }

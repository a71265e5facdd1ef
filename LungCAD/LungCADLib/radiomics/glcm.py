"""Grey level co-occurrence (Haralick): symmetric, at one step, averaged over directions."""

import numpy as np

from LungCADLib.radiomics.counting import (
    entropy,
    filled_cells,
    histograms,
    mean_and_variance,
    surprise,
)
from LungCADLib.radiomics.neighbours import Neighbours

NAMES = (
    "Autocorrelation",
    "ClusterProminence",
    "ClusterShade",
    "ClusterTendency",
    "Contrast",
    "Correlation",
    "DifferenceAverage",
    "DifferenceEntropy",
    "DifferenceVariance",
    "Id",
    "Idm",
    "Idmn",
    "Idn",
    "Imc1",
    "Imc2",
    "InverseVariance",
    "JointAverage",
    "JointEnergy",
    "JointEntropy",
    "MCC",
    "MaximumProbability",
    "SumAverage",
    "SumEntropy",
    "SumSquares",
)


def glcm_features(levels: np.ndarray, neighbours: Neighbours) -> dict[str, np.ndarray]:
    """`levels` has a row per image. Where no two voxels touch, only a flat image's MCC is set."""
    if not len(neighbours.first):
        return {"MCC": np.where(levels.max(axis=1) > 1, np.nan, 1)}
    pairs = np.bincount(neighbours.direction)
    pairs = pairs[pairs > 0]
    images, directions = len(levels), len(pairs)
    groups = images * directions
    first, second = (levels.take(voxel, axis=1) for voxel in (neighbours.first, neighbours.second))
    group, low, high, count = filled_cells(
        np.arange(groups, dtype=np.int32).reshape(images, directions).repeat(pairs, axis=1),
        np.minimum(first, second),
        np.maximum(first, second),
    )
    total = np.tile(pairs, images)[:, None]
    sums = histograms(group, low + high, groups, count) / total
    differences = histograms(group, high - low, groups, count) / total
    marginal = histograms(np.tile(group, 2), np.r_[low, high], groups, np.tile(count, 2))
    marginal = marginal / (2 * total)

    # Only one triangle is listed, so a cell off the diagonal stands for two.
    share = count / total[group, 0]
    cell = np.where(low == high, share, share / 2)
    starts = np.searchsorted(group, np.arange(groups))
    joint_entropy = np.add.reduceat(share * surprise(cell), starts)
    largest_level = levels.max(axis=1).repeat(directions)
    mean, variance = mean_and_variance(marginal)
    features = {
        **_difference_features(differences, largest_level),
        **_sum_features(sums, mean),
        **_information_features(entropy(marginal), joint_entropy),
        "Autocorrelation": np.add.reduceat(share * (low * high), starts),
        "JointAverage": mean,
        "JointEnergy": np.add.reduceat(share * cell, starts),
        "JointEntropy": joint_entropy,
        "MaximumProbability": np.maximum.reduceat(cell, starts),
        "MCC": np.where(
            largest_level > 1, _maximal_correlation(group, low, high, cell, marginal), 1
        ),
        "SumSquares": variance,
    }
    covariance = (features["ClusterTendency"] - features["Contrast"]) / 4
    features["Correlation"] = np.where(variance > 0, covariance / variance, 1)
    means = np.array(list(features.values())).reshape(-1, images, directions).mean(axis=2)
    return dict(zip(features, means, strict=True))


def _difference_features(shares: np.ndarray, largest_level: np.ndarray) -> dict[str, np.ndarray]:
    step = np.arange(shares.shape[1], dtype=float)
    relative = step / largest_level[:, None]
    mean, variance = mean_and_variance(shares)
    return {
        "Contrast": shares @ step**2,
        "DifferenceAverage": mean,
        "DifferenceEntropy": entropy(shares),
        "DifferenceVariance": variance,
        "Id": shares @ (1 / (1 + step)),
        "Idm": shares @ (1 / (1 + step**2)),
        "Idmn": (shares / (1 + relative**2)).sum(axis=1),
        "Idn": (shares / (1 + relative)).sum(axis=1),
        "InverseVariance": shares[:, 1:] @ step[1:] ** -2,
    }


def _sum_features(shares: np.ndarray, mean_level: np.ndarray) -> dict[str, np.ndarray]:
    deviation = np.arange(shares.shape[1]) - 2 * mean_level[:, None]
    squares = deviation**2
    weighted = shares * squares
    return {
        "ClusterProminence": np.einsum("ij,ij->i", weighted, squares),
        "ClusterShade": np.einsum("ij,ij->i", weighted, deviation),
        "ClusterTendency": weighted.sum(axis=1),
        "SumAverage": 2 * mean_level,
        "SumEntropy": entropy(shares),
    }


def _information_features(marginal: np.ndarray, joint: np.ndarray) -> dict[str, np.ndarray]:
    """From the entropies. Haralick's HXY1 and HXY2 both equal twice the marginal one."""
    mutual = 2 * marginal - joint
    mutual[mutual < 1e-13] = 0
    return {
        "Imc1": np.where(mutual > 0, -mutual / marginal, 0),
        "Imc2": np.sqrt(-np.expm1(-2 * mutual)),
    }


def _maximal_correlation(
    group: np.ndarray, low: np.ndarray, high: np.ndarray, cell: np.ndarray, marginal: np.ndarray
) -> np.ndarray:
    """The root of the second eigenvalue of Haralick's Q, for each group.

    Q is similar to the square of the symmetric matrix p(i, j) / sqrt(p(i) p(j)), so this is the
    second largest magnitude among that matrix's eigenvalues. The largest is always 1.
    """
    is_present = marginal > 0
    sizes = is_present.sum(axis=1)
    rank = is_present.cumsum(axis=1) - 1
    row, column = rank[group, high], rank[group, low]
    entry = cell / np.sqrt(marginal[group, low] * marginal[group, high])

    # An entry of 1 is a pair of levels that meet no others, which makes the answer 1 as well.
    # That settles most directions of a small nodule.
    result = (sizes > 1).astype(float)
    is_open = np.bincount(group[entry > 1 - 1e-12], minlength=len(sizes)) == 0
    # Matrices of nearly one size are solved together; padding only adds eigenvalues of 0.
    padded = np.where(is_open, (sizes + 3) // 4 * 4, 0)
    padded_of_cell = padded[group]
    for size in set(padded[is_open].tolist()):
        is_member, cells = padded == size, np.flatnonzero(padded_of_cell == size)
        matrices = np.zeros((is_member.sum(), size, size))
        matrices[is_member.cumsum()[group[cells]] - 1, row[cells], column[cells]] = entry[cells]
        eigenvalues = np.linalg.eigvalsh(matrices, UPLO="L")
        result[is_member] = np.maximum(eigenvalues[:, -2], -eigenvalues[:, 0])
    return result

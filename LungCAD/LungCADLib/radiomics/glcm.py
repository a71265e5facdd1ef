"""Grey level co-occurrence (Haralick): symmetric, at one step, averaged over directions."""

import numpy as np

from LungCADLib.radiomics.counting import Bins, Levels, surprise, tally
from LungCADLib.radiomics.maximal_correlation import maximal_correlation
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


def glcm_features(levels: Levels, neighbours: Neighbours, with_mcc: bool) -> dict[str, np.ndarray]:
    """Each feature by image. Where no two voxels touch, only a flat image's MCC is set."""
    bins, images, is_flat = levels.bins, levels.images, levels.bins.widths == 1
    if not len(neighbours.first):
        return {"MCC": np.where(is_flat, 1, np.nan)}
    pairs = np.bincount(neighbours.direction)
    pairs = pairs[pairs > 0]
    directions = len(pairs)
    direction, low, high, count = _filled_cells(levels, neighbours, pairs)
    image, low_level, high_level = bins.image[low], bins.value[low], bins.value[high]

    # Only one triangle is listed, so a cell off the diagonal stands for two.
    share = count / pairs[direction]
    cell = np.where(low == high, share, share / 2)
    group = direction * images + image
    starts = group.searchsorted(np.arange(directions * images))

    def of_cells(terms: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
        return reduce.reduceat(terms, starts).reshape(directions, images)

    def shares_of(values: np.ndarray, widths: np.ndarray) -> tuple[Bins, np.ndarray]:
        own = Bins(widths)
        column = own.starts[image] + values.astype(np.intp)
        return own, own.count(direction, column, directions, count) / pairs[:, None]

    marginal = sum(bins.count(direction, end, directions, count) for end in (low, high))
    marginal = marginal / (2 * pairs[:, None])
    mean, deviation = bins.deviations(marginal)
    variance = bins.sums(marginal * deviation * deviation)
    joint_entropy = of_cells(share * surprise(cell))
    features = {
        **_difference_features(*shares_of(high_level - low_level, levels.largest)),
        **_sum_features(*shares_of(high_level + low_level - 2, 2 * levels.largest - 1)),
        **_information_features(bins.entropy(marginal), joint_entropy),
        "JointAverage": mean,
        "JointEnergy": of_cells(share * cell),
        "JointEntropy": joint_entropy,
        "MaximumProbability": of_cells(cell, np.maximum),
        "SumAverage": 2 * mean,
        "SumSquares": variance,
    }
    covariance = (features["ClusterTendency"] - features["Contrast"]) / 4
    features["Autocorrelation"] = covariance + mean * mean
    features["Correlation"] = np.where(variance > 0, covariance / variance, 1)
    if with_mcc:
        ends = direction * bins.size + low, direction * bins.size + high
        mcc = maximal_correlation(marginal, bins, group, *ends, cell)
        features["MCC"] = np.where(is_flat, 1, mcc)
    means = np.array(list(features.values())).sum(axis=1) / directions
    return dict(zip(features, means, strict=True))


def _filled_cells(
    levels: Levels, neighbours: Neighbours, pairs: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The direction, the lower and the higher level's column, and the count of each such cell.

    The matrices are nearly empty, so sorting the pairs is far less work than filling them.
    """
    bits = levels.bins.size.bit_length()
    kind: type = np.int32 if 2 * bits + 4 < 32 else np.int64  # Sorts faster.
    column = levels.column.astype(kind, copy=False)
    first, second = (column.take(end, axis=1) for end in (neighbours.first, neighbours.second))
    codes = np.minimum(first, second) << bits
    codes |= np.maximum(first, second)
    codes |= (np.arange(len(pairs), dtype=kind) << 2 * bits).repeat(pairs)
    cells, count = tally(codes.ravel())
    cells, last = cells.astype(np.intp), (1 << bits) - 1
    return cells >> 2 * bits, cells >> bits & last, cells & last, count.astype(float)


def _difference_features(bins: Bins, shares: np.ndarray) -> dict[str, np.ndarray]:
    step = bins.value
    relative, squares = step / bins.widths[bins.image], step * step
    weights = {
        "Contrast": squares,
        "Id": 1 / (1 + step),
        "Idm": 1 / (1 + squares),
        "Idmn": 1 / (1 + relative * relative),
        "Idn": 1 / (1 + relative),
        "InverseVariance": (step > 0) / np.maximum(squares, 1),
    }
    mean, deviation = bins.deviations(shares)
    return {name: bins.sums(shares * weight) for name, weight in weights.items()} | {
        "DifferenceAverage": mean,
        "DifferenceEntropy": bins.entropy(shares),
        "DifferenceVariance": bins.sums(shares * deviation * deviation),
    }


def _sum_features(bins: Bins, shares: np.ndarray) -> dict[str, np.ndarray]:
    _, deviation = bins.deviations(shares)
    second = shares * deviation * deviation
    third = second * deviation
    return {
        "ClusterProminence": bins.sums(third * deviation),
        "ClusterShade": bins.sums(third),
        "ClusterTendency": bins.sums(second),
        "SumEntropy": bins.entropy(shares),
    }


def _information_features(marginal: np.ndarray, joint: np.ndarray) -> dict[str, np.ndarray]:
    """Imc1 and Imc2 from the entropies. HXY1 and HXY2 both equal twice the marginal one."""
    mutual = 2 * marginal - joint
    mutual[mutual < 1e-13] = 0
    return {
        "Imc1": np.where(mutual > 0, -mutual / marginal, 0),
        "Imc2": np.sqrt(-np.expm1(-2 * mutual)),
    }

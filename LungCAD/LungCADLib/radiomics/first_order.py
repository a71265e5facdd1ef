"""First-order features: the distribution of a nodule's values, wherever they lie."""

import numpy as np

from LungCADLib.radiomics.counting import Levels

NAMES = (
    "10Percentile",
    "90Percentile",
    "Energy",
    "Entropy",
    "InterquartileRange",
    "Kurtosis",
    "Maximum",
    "MeanAbsoluteDeviation",
    "Mean",
    "Median",
    "Minimum",
    "Range",
    "RobustMeanAbsoluteDeviation",
    "RootMeanSquared",
    "Skewness",
    "TotalEnergy",
    "Uniformity",
    "Variance",
)
_QUANTILES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])


def first_order_features(
    values: np.ndarray, levels: Levels, voxel_mm3: float, shift: np.ndarray
) -> dict[str, np.ndarray]:
    """Each feature by image. `values` and the energies' `shift` have a row per image."""
    count = values.shape[1]
    values = np.sort(values, axis=1)
    lowest, highest = values[:, 0], values[:, -1]
    p10, p25, median, p75, p90 = _quantiles(values).T
    mean = np.where(lowest == highest, lowest, values.sum(axis=1) / count)
    deviations = values - mean[:, None]
    squares, shifted = deviations * deviations, values + shift
    variance = squares.sum(axis=1) / count
    spread = np.where(variance > 0, variance, 1)
    energy = (shifted * shifted).sum(axis=1)
    shares = levels.counts / count

    central = (values >= p10[:, None]) & (values <= p90[:, None])
    central_count = central.sum(axis=1)
    central_mean = (deviations * central).sum(axis=1) / central_count
    central_deviations = np.abs(deviations - central_mean[:, None]) * central
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": energy,
        "Entropy": levels.bins.entropy(shares),
        "InterquartileRange": p75 - p25,
        "Kurtosis": (squares * squares).sum(axis=1) / (count * spread**2),
        "Maximum": highest,
        "MeanAbsoluteDeviation": np.abs(deviations).sum(axis=1) / count,
        "Mean": mean,
        "Median": median,
        "Minimum": lowest,
        "Range": highest - lowest,
        "RobustMeanAbsoluteDeviation": central_deviations.sum(axis=1) / central_count,
        "RootMeanSquared": np.sqrt(energy / count),
        "Skewness": (squares * deviations).sum(axis=1) / (count * spread**1.5),
        "StandardDeviation": np.sqrt(variance),
        "TotalEnergy": energy * voxel_mm3,
        "Uniformity": levels.bins.sums(shares * shares),
        "Variance": variance,
    }


def _quantiles(ordered: np.ndarray) -> np.ndarray:
    """Each sorted row's quantiles, rounded as by `np.quantile`, which would sort them again."""
    part, index = np.modf((ordered.shape[1] - 1) * _QUANTILES)
    below = index.astype(int)
    low, high = ordered[:, below], ordered[:, below + (part > 0)]
    return np.where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))

"""First-order features: the distribution of a nodule's values, wherever they lie."""

import numpy as np

from LungCADLib.radiomics.counting import entropy, histograms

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


def first_order_features(
    values: np.ndarray, levels: np.ndarray, voxel_mm3: float
) -> dict[str, np.ndarray]:
    """`values` and their grey `levels` have a row per image, and so has each result."""
    images, count = values.shape
    values = np.sort(values, axis=1)
    lowest, highest = values[:, 0], values[:, -1]
    p10, p25, median, p75, p90 = np.percentile(values, [10, 25, 50, 75, 90], axis=1)
    mean = np.where(lowest == highest, lowest, values.mean(axis=1))
    deviations = values - mean[:, None]
    squares = deviations**2
    variance = squares.mean(axis=1)
    spread = np.where(variance > 0, variance, 1)
    energy = (values**2).sum(axis=1)
    shares = histograms(np.arange(images)[:, None], levels, images) / count

    central = (values >= p10[:, None]) & (values <= p90[:, None])
    central_count = central.sum(axis=1)
    central_mean = (deviations * central).sum(axis=1) / central_count
    central_deviations = np.abs(deviations - central_mean[:, None]) * central
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": energy,
        "Entropy": entropy(shares),
        "InterquartileRange": p75 - p25,
        "Kurtosis": (squares**2).mean(axis=1) / spread**2,
        "Maximum": highest,
        "MeanAbsoluteDeviation": np.abs(deviations).mean(axis=1),
        "Mean": mean,
        "Median": median,
        "Minimum": lowest,
        "Range": highest - lowest,
        "RobustMeanAbsoluteDeviation": central_deviations.sum(axis=1) / central_count,
        "RootMeanSquared": np.sqrt(energy / count),
        "Skewness": (squares * deviations).mean(axis=1) / spread**1.5,
        "TotalEnergy": energy * voxel_mm3,
        "Uniformity": (shares**2).sum(axis=1),
        "Variance": variance,
    }

"""The three matrices that count things by grey level and size.

GLRLM counts runs along a line, GLSZM connected zones, and GLDM voxels by how many neighbours
share their level. Their features are the same sixteen formulas under different names.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from LungCADLib.radiomics.counting import filled_cells, histograms, mean_and_variance, surprise
from LungCADLib.radiomics.neighbours import Neighbours


def _names(thing: str, small: str, large: str, size: str, **others: str) -> dict[str, str]:
    """Feature names in alphabetical order, each with its formula."""
    names = {
        f"{small}Emphasis": "small",
        f"{large}Emphasis": "large",
        f"{small}LowGrayLevelEmphasis": "small_low",
        f"{small}HighGrayLevelEmphasis": "small_high",
        f"{large}LowGrayLevelEmphasis": "large_low",
        f"{large}HighGrayLevelEmphasis": "large_high",
        f"{size}NonUniformity": "size_nonuniformity",
        f"{size}NonUniformityNormalized": "size_uniformity",
        f"{thing}Entropy": "entropy",
        f"{thing}Variance": "size_variance",
        "GrayLevelNonUniformity": "level_nonuniformity",
        "GrayLevelVariance": "level_variance",
        **others,
    }
    return dict(sorted(names.items()))


GLRLM_NAMES = _names(
    "Run",
    "ShortRun",
    "LongRun",
    "RunLength",
    LowGrayLevelRunEmphasis="low",
    HighGrayLevelRunEmphasis="high",
    GrayLevelNonUniformityNormalized="level_uniformity",
    RunPercentage="percentage",
)
GLSZM_NAMES = _names(
    "Zone",
    "SmallArea",
    "LargeArea",
    "SizeZone",
    LowGrayLevelZoneEmphasis="low",
    HighGrayLevelZoneEmphasis="high",
    GrayLevelNonUniformityNormalized="level_uniformity",
    ZonePercentage="percentage",
)
GLDM_NAMES = _names(
    "Dependence",
    "SmallDependence",
    "LargeDependence",
    "Dependence",
    LowGrayLevelEmphasis="low",
    HighGrayLevelEmphasis="high",
)


def glrlm_features(levels: np.ndarray, neighbours: Neighbours) -> dict[str, np.ndarray]:
    """Averaged over directions. There are no features if no line holds two voxels."""
    directions, voxels = neighbours.walks.shape
    if not directions:
        return {}
    walked = levels.take(neighbours.walks, axis=1)
    is_start = np.ones(walked.shape, dtype=bool)
    is_start[..., 1:] = (walked[..., 1:] != walked[..., :-1]) | ~neighbours.continues
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=walked.size)
    formulas = _formulas(starts // voxels, walked.take(starts), lengths, voxels)
    means = np.array([formulas[formula] for formula in GLRLM_NAMES.values()])
    means = means.reshape(-1, len(levels), directions).mean(axis=2)
    return dict(zip(GLRLM_NAMES, means, strict=True))


def glszm_features(levels: np.ndarray, neighbours: Neighbours) -> dict[str, np.ndarray]:
    voxels = levels.shape[1]
    edges = _equal_pairs(levels, neighbours)
    graph = sparse.coo_array((np.ones(len(edges[0])), edges), shape=(levels.size, levels.size))
    zones, zone = connected_components(graph, directed=False)
    member = np.empty(zones, dtype=np.intp)
    member[zone] = np.arange(levels.size)
    formulas = _formulas(member // voxels, levels.take(member), np.bincount(zone), voxels)
    return {name: formulas[formula] for name, formula in GLSZM_NAMES.items()}


def gldm_features(levels: np.ndarray, neighbours: Neighbours) -> dict[str, np.ndarray]:
    voxels = levels.shape[1]
    ends = np.concatenate(_equal_pairs(levels, neighbours))
    dependence = 1 + np.bincount(ends, minlength=levels.size)
    formulas = _formulas(np.arange(levels.size) // voxels, levels.ravel(), dependence, voxels)
    return {name: formulas[formula] for name, formula in GLDM_NAMES.items()}


def _equal_pairs(levels: np.ndarray, neighbours: Neighbours) -> tuple[np.ndarray, np.ndarray]:
    """Neighbours of one level, as indices into the flattened `levels`."""
    is_equal = levels.take(neighbours.first, axis=1) == levels.take(neighbours.second, axis=1)
    image, pair = np.divmod(np.flatnonzero(is_equal), max(is_equal.shape[1], 1))
    offset = image * levels.shape[1]
    return offset + neighbours.first[pair], offset + neighbours.second[pair]


def _formulas(
    group: np.ndarray, level: np.ndarray, size: np.ndarray, voxels: int
) -> dict[str, np.ndarray]:
    """Each formula for each group, from the level and size of every thing counted."""
    group, level, size, count = filled_cells(group, level, size)
    groups = int(group[-1]) + 1
    starts = np.searchsorted(group, np.arange(groups))
    total = np.add.reduceat(count, starts)
    share = count / total[group]
    by_level = histograms(group, level, groups, count) / total[:, None]
    by_size = histograms(group, size, groups, count) / total[:, None]
    level_uniformity, size_uniformity = (by_level**2).sum(axis=1), (by_size**2).sum(axis=1)
    high, large = level.astype(float) ** 2, size.astype(float) ** 2
    terms = {
        "small": 1 / large,
        "large": large,
        "low": 1 / high,
        "high": high,
        "small_low": 1 / (large * high),
        "small_high": high / large,
        "large_low": large / high,
        "large_high": large * high,
        "entropy": surprise(share),
    }
    return {
        **{name: np.add.reduceat(share * term, starts) for name, term in terms.items()},
        "level_uniformity": level_uniformity,
        "level_nonuniformity": level_uniformity * total,
        "level_variance": mean_and_variance(by_level)[1],
        "size_uniformity": size_uniformity,
        "size_nonuniformity": size_uniformity * total,
        "size_variance": mean_and_variance(by_size)[1],
        "percentage": total / voxels,
    }

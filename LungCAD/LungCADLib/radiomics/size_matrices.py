"""The three matrices that count things by grey level and size.

GLRLM counts runs along a line, GLSZM connected zones, and GLDM voxels by how many neighbours
share their level. Their features are the same sixteen formulas under different names.
"""

import numpy as np

from LungCADLib.radiomics.counting import Levels, run_edges, surprise
from LungCADLib.radiomics.neighbours import Neighbours

_CERTAIN = surprise(np.ones(1))  # pyradiomics' entropy of a single cell: not quite 0.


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


class EqualPairs:
    """The neighbours that share a grey level, as indices into all images' voxels end to end."""

    def __init__(self, levels: Levels, neighbours: Neighbours) -> None:
        self.levels, self.directions = levels, neighbours.directions
        ends = neighbours.first, neighbours.second
        is_equal = np.equal(*(levels.values.take(end, axis=1) for end in ends))
        (found,) = is_equal.ravel().nonzero()
        image = found // max(is_equal.shape[1], 1)
        pair, offset = found - image * is_equal.shape[1], image * levels.voxels
        self.first, self.second = (offset + end[pair] for end in ends)
        self.direction = neighbours.direction[pair]


def glrlm_features(pairs: EqualPairs) -> dict[str, np.ndarray]:
    """Run-length features, averaged over directions. None if no line holds two voxels."""
    levels, direction = pairs.levels, pairs.direction
    if not pairs.directions:
        return {}
    # A run of several voxels is a chain of equal pairs. All other voxels are runs of one.
    is_break = (pairs.first[1:] != pairs.second[:-1]) | (direction[1:] != direction[:-1])
    edges = run_edges(is_break) if len(direction) else np.zeros(1, int)
    starts, links = edges[:-1], edges[1:] - edges[:-1]
    longest = int(links.max(initial=0)) + 1
    column = levels.column.take(pairs.first[starts])
    row, lengths = direction[starts] * longest + links, np.arange(1, longest + 1)
    counts = levels.bins.count(row, column, pairs.directions * longest).astype(float)
    counts = counts.reshape(pairs.directions, longest, -1)
    counts[:, 0] = levels.counts - lengths @ counts
    return _features(GLRLM_NAMES, counts, lengths, levels)


def glszm_features(pairs: EqualPairs) -> dict[str, np.ndarray]:
    levels = pairs.levels
    voxels = np.bincount(_zones(pairs.first, pairs.second, levels.column.size))
    (roots,) = voxels.nonzero()
    size = voxels[roots]
    occurs = np.bincount(size) > 0
    (sizes,) = occurs.nonzero()
    counts = levels.bins.count(occurs.cumsum()[size] - 1, levels.column.take(roots), len(sizes))
    return _features(GLSZM_NAMES, counts[None].astype(float), sizes, levels)


def gldm_features(pairs: EqualPairs) -> dict[str, np.ndarray]:
    levels = pairs.levels
    alike = np.bincount(np.concatenate([pairs.first, pairs.second]), minlength=levels.column.size)
    sizes = np.arange(1, alike.max() + 2)
    counts = levels.bins.count(alike, levels.column.ravel(), len(sizes))
    return _features(GLDM_NAMES, counts[None].astype(float), sizes, levels)


def _zones(lower: np.ndarray, higher: np.ndarray, voxels: int) -> np.ndarray:
    """For each voxel, the first of all that the pairs join it to.

    SciPy's connected components take longer to check their input than this takes on a nodule.
    """
    root = np.arange(voxels)
    while len(lower):
        np.minimum.at(root, higher, lower)
        while ((above := root[root]) != root).any():
            root = above[above]
        lower, higher = root[lower], root[higher]
        (apart,) = (lower != higher).nonzero()
        lower, higher = lower[apart], higher[apart]
        lower, higher = np.minimum(lower, higher), np.maximum(lower, higher)
    return root


def _features(
    names: dict[str, str], counts: np.ndarray, sizes: np.ndarray, levels: Levels
) -> dict[str, np.ndarray]:
    """The named formulas, averaged over directions. `counts` is by direction, size and level."""
    directions, bins = len(counts), levels.bins
    by_column = (sizes ** np.array([[0.0], [1], [2], [-2]])) @ counts
    # By the power of the size, the power of the level, direction and image.
    sums = (by_column.reshape(-1, bins.size) @ levels.powers).reshape(directions, 4, 4, -1)
    sums = sums.transpose(1, 2, 0, 3)
    total = sums[0, 0]
    plain, _, large, small = sums / total
    by_size = counts @ levels.powers[:, : levels.images]
    level_nonuniformity = bins.sums(by_column[:, 0] ** 2) / total
    size_nonuniformity = (by_size * by_size).sum(axis=1) / total
    crowding = bins.sums((counts * np.log2(np.maximum(counts, 1))).sum(axis=1))
    entropy = np.log2(total) - crowding / total
    formulas = {
        "small": small[0],
        "large": large[0],
        "low": plain[3],
        "high": plain[2],
        "small_low": small[3],
        "small_high": small[2],
        "large_low": large[3],
        "large_high": large[2],
        "entropy": np.where(entropy > 1e-12, entropy, _CERTAIN),
        "level_uniformity": level_nonuniformity / total,
        "level_nonuniformity": level_nonuniformity,
        "level_variance": (total * sums[0, 2] - sums[0, 1] ** 2) / total**2,
        "size_uniformity": size_nonuniformity / total,
        "size_nonuniformity": size_nonuniformity,
        "size_variance": (total * sums[2, 0] - sums[1, 0] ** 2) / total**2,
        "percentage": total / levels.voxels,
    }
    means = np.array([formulas[formula] for formula in names.values()]).sum(axis=1) / directions
    return dict(zip(names, means, strict=True))

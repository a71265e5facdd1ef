"""LungCAD's own engine.

All images share one mask, so they are rows of one array, and each feature class treats them
together. For a nodule of a few hundred voxels, that is where the speed comes from.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.radiomics.counting import Levels
from LungCADLib.radiomics.filters import filtered_values
from LungCADLib.radiomics.first_order import first_order_features
from LungCADLib.radiomics.glcm import glcm_features
from LungCADLib.radiomics.names import image_names, planned_features
from LungCADLib.radiomics.neighbours import Neighbours
from LungCADLib.radiomics.ngtdm import ngtdm_features
from LungCADLib.radiomics.plan import Binning, Plan
from LungCADLib.radiomics.region import Region
from LungCADLib.radiomics.shape import shape_features
from LungCADLib.radiomics.size_matrices import (
    EqualPairs,
    gldm_features,
    glrlm_features,
    glszm_features,
)

MAX_LEVELS = 4096

# Larger nodules take fewer images at a time, which bounds memory and stays in the cache.
_BATCH_VOXELS = 20_000
_SIZE_MATRICES = {"gldm": gldm_features, "glrlm": glrlm_features, "glszm": glszm_features}


@np.errstate(divide="ignore", invalid="ignore")
def compute(region: Region, plan: Plan) -> np.ndarray:
    """A value for each of the plan's columns, NaN where it is undefined."""
    shapes, others = planned_features(plan)
    shape = shape_features(region.outline, region.spacing_mm) if shapes else {}
    kinds = plan.image_types if others else ()
    binnings = [kind.binning for kind in kinds for _ in image_names(kind, plan.slice_axis)]
    table = np.full((len(binnings), len(others)), np.nan)
    if binnings:
        values = np.concatenate([filtered_values(region, kind, plan.slice_axis) for kind in kinds])
        (defined,) = np.isfinite(values).all(axis=1).nonzero()
        neighbours = Neighbours(region.positions, plan.slice_axis)
        step, voxel_mm3 = max(_BATCH_VOXELS // values.shape[1], 1), region.spacing_mm.prod()
        for rows in (defined[start : start + step] for start in range(0, len(defined), step)):
            own = [binnings[row] for row in rows.tolist()]
            table[rows] = _feature_table(values[rows], own, neighbours, others, voxel_mm3)
    return np.concatenate([[shape[name.removeprefix("shape_")] for name in shapes], table.ravel()])


def _feature_table(
    values: np.ndarray,
    binnings: Sequence[Binning],
    neighbours: Neighbours,
    names: tuple[str, ...],
    voxel_mm3: float,
) -> np.ndarray:
    """A row of the named features for each row of `values`."""
    wanted, classes = _by_class(names)
    levels = Levels(_grey_levels(values, binnings))
    shifts = np.array([binning.shift for binning in binnings])[:, None]
    found = {"firstorder": first_order_features(values, levels, voxel_mm3, shifts)}
    if "glcm" in classes:
        found["glcm"] = glcm_features(levels, neighbours, with_mcc="glcm_MCC" in names)
    if "ngtdm" in classes:
        found["ngtdm"] = ngtdm_features(levels, neighbours)
    if size_matrices := classes & _SIZE_MATRICES.keys():
        pairs = EqualPairs(levels, neighbours)
        found |= {kind: _SIZE_MATRICES[kind](pairs) for kind in size_matrices}
    missing = np.full(len(values), np.nan)
    return np.array([found[kind].get(name, missing) for kind, name in wanted]).T


@cache
def _by_class(names: tuple[str, ...]) -> tuple[list[tuple[str, str]], set[str]]:
    """Each name as its class and its feature, and the classes that occur."""
    pairs = [name.partition("_")[::2] for name in names]
    return pairs, {kind for kind, _ in pairs}


def _grey_levels(values: np.ndarray, binnings: Sequence[Binning]) -> np.ndarray:
    widths = np.array([binning.width for binning in binnings])[:, None]
    bins = np.floor(values / widths)
    bins -= bins * widths > values  # The quotient was rounded up to a whole number.
    bins -= bins.min(axis=1, keepdims=True) - 1
    for row, binning in enumerate(binnings):
        if binning.count:  # The largest value belongs to the last bin.
            edges = np.histogram_bin_edges(values[row], binning.count)
            bins[row] = edges[:-1].searchsorted(values[row], "right")
    if bins.max() > MAX_LEVELS:
        raise InputError(
            f"A bin width of {widths[bins.max(axis=1).argmax(), 0]:g} gives {bins.max():,.0f} grey "
            f"levels, over the limit of {MAX_LEVELS:,}; check that the image is in HU, or use "
            "wider bins"
        )
    return bins.astype(np.int16)

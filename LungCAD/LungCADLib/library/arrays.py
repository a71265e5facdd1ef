"""From a numpy array to an image, without a guess about its axes."""

from collections.abc import Mapping, Sequence

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume

_TOWARD_LPS = {
    "left": (1, 0, 0),
    "right": (-1, 0, 0),
    "back": (0, 1, 0),
    "front": (0, -1, 0),
    "head": (0, 0, 1),
    "feet": (0, 0, -1),
}


def from_array(
    voxels: ArrayLike,
    steps_mm: Mapping[str, float] | None = None,
    *,
    origin_lps_mm: Sequence[float] = (0, 0, 0),
    like: sitk.Image | None = None,
) -> sitk.Image:
    """Make a SimpleITK image of a CT in HU, or of a mask.

    `steps_mm` says for each axis of the array, in order, toward which side of the patient it runs
    and how far in one step. Axial DICOM slices stacked from the feet up are
    `{"head": 2.5, "back": 0.7, "left": 0.7}`. `origin_lps_mm` is the first voxel's centre.

    Or give `like`, an image whose `sitk.GetArrayFromImage` has the same axes as `voxels`.
    """
    voxels = np.asarray(voxels)
    if voxels.ndim != 3 or voxels.dtype.kind not in "biuf":
        raise InputError(
            f"`voxels` must be numbers on three axes, not {voxels.dtype}{voxels.shape}"
        )
    if (steps_mm is None) == (like is None):
        raise InputError("Give either `steps_mm` or `like`, since an array has no axes of its own")
    if like is None:
        grid = _grid(voxels.shape, steps_mm, origin_lps_mm)
    elif (grid := Grid.from_sitk(like)).shape != voxels.shape:
        raise InputError(f"`voxels` has the shape {voxels.shape}, but `like` has {grid.shape}")
    # SimpleITK takes neither half floats nor another byte order.
    dtype = np.float32 if voxels.dtype == np.float16 else voxels.dtype.newbyteorder("=")
    return Volume(voxels.astype(dtype, copy=False), grid).to_sitk()


def _grid(shape: tuple[int, ...], steps_mm: object, origin_lps_mm: Sequence[float]) -> Grid:
    steps = steps_mm if isinstance(steps_mm, Mapping) else {}
    direction = np.array([_TOWARD_LPS.get(side, (0, 0, 0)) for side in steps]).T
    if len(steps) != 3 or not np.linalg.det(direction) or not all(mm > 0 for mm in steps.values()):
        raise InputError(
            "`steps_mm` must give, in the order of the array's axes, a step above 0 toward 'head' "
            "or 'feet', one toward 'back' or 'front' and one toward 'left' or 'right', "
            f"not {steps_mm}"
        )
    return Grid(shape, np.array(list(steps.values())), np.array(origin_lps_mm), direction)

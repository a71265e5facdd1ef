"""Fusing one nodule's readers into one mask.

Each method takes the readers as a stack of axial boolean arrays with a clear border.
"""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from numpy import fft
from scipy import ndimage

from LungCADLib.errors import InputError
from LungCADLib.fusion.outlines import fuse_outlines
from LungCADLib.fusion_methods import DEFAULT_METHOD, DEFAULT_THRESHOLDS, METHOD_TITLES
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import overlay
from LungCADLib.geometry.volume import Mask, bounding_box

METHODS = tuple(METHOD_TITLES)

_MARGIN = 2
_SMOOTHING_MM = 0.5
_TOLERANCE = 1e-6


def check_method(method: str, threshold: float | None = None) -> None:
    if method not in METHODS:
        raise InputError(f"There is no fusion method '{method}'; choose from {', '.join(METHODS)}")
    if threshold is None:
        return
    if method not in DEFAULT_THRESHOLDS:
        raise InputError(
            f"The method '{method}' takes no threshold; {', '.join(DEFAULT_THRESHOLDS)} do"
        )
    if not 0 < threshold <= 1:
        raise InputError(f"The threshold must be above 0 and at most 1, not {threshold:g}")


def fuse_masks(
    masks: Sequence[Mask],
    method: str = DEFAULT_METHOD,
    threshold: float | None = None,
    lattice: Grid | None = None,
) -> Mask:
    """Fuse one mask per reader. The result is trimmed, and stored axially.

    Its voxels are those of `lattice`, normally the CT's grid, or else of the finest mask. Where
    a method leaves nothing, which the default never does, this raises InputError.
    """
    check_method(method, threshold)
    if not masks or any(mask.is_empty for mask in masks):
        raise InputError("A reader's mask is empty")
    stack, grid = overlay([mask.trimmed() for mask in masks], lattice, _MARGIN)
    readers = [Mask(voxels, grid).reoriented() for voxels in stack]
    stack, grid = np.stack([reader.voxels for reader in readers]), readers[0].grid
    level = (threshold or DEFAULT_THRESHOLDS.get(method, 0)) * (1 - _TOLERANCE)

    if (stack == stack[0]).all():
        voxels = stack[0]
    elif method == "spectrum":
        voxels = _mean_spectrum(stack) >= max(level, _TOLERANCE)
    elif method == "majority":
        voxels = stack.mean(axis=0) >= level
    elif method == "staple":
        voxels = _staple_probability(stack) >= level
    elif method == "contour":
        voxels = fuse_outlines(stack, grid.spacing_mm[1:])
    else:
        mean_mm3 = float(np.mean([mask.volume_mm3 for mask in masks]))
        # Two readers' mean often ends in a half, which must round up despite rounding errors.
        voxels = _mean_shape(stack, grid.spacing_mm, int(mean_mm3 / grid.voxel_mm3 + 0.501))
    if not voxels.any():
        raise InputError(
            f"The readers overlap too little for '{method}', whose result is empty; "
            f"the method '{DEFAULT_METHOD}' always gives one"
        )
    return Mask(voxels, grid).trimmed()


def _mean_shape(stack: np.ndarray, spacing_mm: np.ndarray, count: int) -> np.ndarray:
    """The `count` voxels that lie deepest in the readers' mean signed distance.

    What every reader drew is kept, and nothing is added that none drew.
    """
    depth_mm = np.mean([_depth_mm(voxels, spacing_mm) for voxels in stack], axis=0)
    depth_mm = ndimage.gaussian_filter(depth_mm, _SMOOTHING_MM / spacing_mm, mode="nearest")
    fused = np.logical_and.reduce(stack)
    disputed = np.flatnonzero(stack.any(axis=0) & ~fused)
    # Rounding keeps the order of the readers from deciding between equal depths.
    deepest = np.argsort(-depth_mm.flat[disputed].round(9), kind="stable")
    wanted = max(max(count, 1) - np.count_nonzero(fused), 0)
    fused.flat[disputed[deepest[:wanted]]] = True
    return fused


def _depth_mm(voxels: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """How far inside the mask each voxel lies. Outside it, the distance is negative."""
    depth_mm, box = -ndimage.distance_transform_edt(~voxels, spacing_mm), bounding_box(voxels, 1)
    depth_mm[box] += ndimage.distance_transform_edt(voxels[box], spacing_mm)
    return depth_mm


def _mean_spectrum(stack: np.ndarray) -> np.ndarray:
    """The paper's equation 1, slice by slice. As the FFT is linear, it is the share of readers."""
    return np.abs(fft.ifft2(sum(fft.fft2(voxels) for voxels in stack) / len(stack)))


def _staple_probability(stack: np.ndarray) -> np.ndarray:
    images = [sitk.GetImageFromArray(voxels.astype(np.uint8)) for voxels in stack]
    staple = sitk.STAPLEImageFilter()
    staple.SetMaximumIterations(200)
    return sitk.GetArrayFromImage(staple.Execute(images))

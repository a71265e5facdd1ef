"""The crop that both engines see.

Several filters depend on the largest value in the image or wrap around its edges, and
resampling depends on where its lattice starts. So the crop and the lattice are set by the
nodule's bounding box alone, and nothing beyond the margin is read.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample_mask
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.radiomics.binary_patterns import cubic_b_spline
from LungCADLib.radiomics.settings import RadiomicsSettings

MAX_CROP_VOXELS = 50_000_000
MAX_MASK_VOXELS = 3_000_000  # Each takes about 2 kB.

# In voxels. Keeps rounding in a file's spacing from deciding a tie.
_TOLERANCE = 1e-3


def preprocess(volume: Volume, mask: Mask, settings: RadiomicsSettings) -> tuple[Volume, Mask]:
    """The nodule and its margin on one axial grid, as int32 if the scan holds whole numbers.

    Positions are relative to the crop.
    """
    volume, inside = _crop(volume.reoriented(), mask, settings.margin_mm)
    voxels = volume.voxels
    if not np.isfinite(voxels).all():
        raise InputError("The image has values that are not numbers in or beside the mask")
    is_whole = np.array_equal(voxels, np.rint(voxels)) and np.abs(voxels).max() < 2**31
    spacing_mm = volume.grid.spacing_mm
    if settings.spacing_mm:
        voxels, inside = _resample(voxels, inside, settings.spacing_mm / spacing_mm.round(6))
        spacing_mm = np.full(3, settings.spacing_mm)
    if (count := np.count_nonzero(inside)) > MAX_MASK_VOXELS:
        raise InputError(
            f"The mask has {count:,} voxels, over the limit of {MAX_MASK_VOXELS:,}; "
            "check that it outlines one nodule, or use a coarser spacing"
        )
    grid = Grid(voxels.shape, spacing_mm)
    # Interpolated HU are rounded, as IBSI asks for CT. Exact halves go up.
    voxels = np.rint(voxels + 1e-7).astype(np.int32) if is_whole else voxels.astype(np.float64)
    return Volume(np.ascontiguousarray(voxels), grid), Mask(inside, grid)


def _crop(volume: Volume, mask: Mask, margin_mm: float) -> tuple[Volume, np.ndarray]:
    if mask.is_empty:
        raise InputError("The mask is empty")
    mask = mask.trimmed()
    spacing_mm = volume.grid.spacing_mm
    reach_mm = margin_mm + spacing_mm.max()
    volume = volume.cropped(volume.grid.box_around(mask.grid.corners_lps_mm(), reach_mm))
    _check_size(volume.grid.shape)
    inside = _placed(mask, volume.grid)
    if not inside.any():
        raise InputError("The mask lies outside the image, or between its voxels")
    margins = np.ceil(margin_mm / spacing_mm - _TOLERANCE).astype(int).tolist()
    box = tuple(
        slice(max(edge.start - margin, 0), min(edge.stop + margin, size))
        for edge, margin, size in zip(bounding_box(inside), margins, inside.shape, strict=True)
    )
    return volume.cropped(box), inside[box]


def _placed(mask: Mask, grid: Grid) -> np.ndarray:
    """The mask's voxels on `grid`. Most masks were drawn on it, and need only a copy."""
    start = np.rint(grid.to_index(mask.grid.origin_lps_mm)).astype(int)
    box = tuple(map(slice, start, start + mask.grid.shape))
    inside = np.zeros(grid.shape, dtype=bool)
    fits = (start >= 0).all() and inside[box].shape == mask.grid.shape
    if not (fits and grid.cropped(box).matches(mask.grid)):
        return resample_mask(mask, grid).voxels
    inside[box] = mask.voxels
    return inside


def _resample(
    voxels: np.ndarray, inside: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`steps` is the new voxel size in old voxels.

    It works in indices and float64, so that where the nodule lies cannot change a rounding.
    The mask becomes the voxels that it fills most, as many as keep its volume: by nearest
    neighbour, a small nodule's volume is often off by a third or more.
    """
    lattice = list(map(_positions, bounding_box(inside), inside.shape, steps))
    _check_size(tuple(map(len, lattice)))
    filled = _along_each_axis(inside, map(_overlap_weights, inside.shape, lattice, steps))
    touched = np.flatnonzero(filled > 0)
    fullest = np.argsort(-filled.take(touched).round(6), kind="stable")
    count = max(round(np.count_nonzero(inside) / steps.prod()), 1)
    resampled = np.zeros(filled.shape, dtype=bool)
    resampled.put(touched[fullest[:count]], True)
    return _along_each_axis(voxels, map(_spline_weights, voxels.shape, lattice)), resampled


def _along_each_axis(voxels: np.ndarray, matrices: Iterable[np.ndarray]) -> np.ndarray:
    """Each matrix has a row per old voxel and a column per new one."""
    for matrix in matrices:  # The first axis is used up, and comes back last.
        voxels = (voxels.reshape(len(voxels), -1).T @ matrix).reshape(*voxels.shape[1:], -1)
    return voxels


def _overlap_weights(size: int, positions: np.ndarray, step: float) -> np.ndarray:
    distance = np.abs(np.arange(size)[:, None] - positions)
    return np.clip((1 + step) / 2 - distance, 0, min(step, 1)) / step


def _positions(nodule: slice, size: int, step: float) -> np.ndarray:
    """The fewest voxels that cover the nodule, centred on it and continued to the crop's edges."""
    count = max(math.ceil((nodule.stop - nodule.start) / step - _TOLERANCE), 1)
    start = (nodule.start + nodule.stop - 1 - step * (count - 1)) / 2
    first = math.ceil((-0.5 - start) / step - _TOLERANCE)
    last = math.floor((size - 0.5 - start) / step + _TOLERANCE)
    return start + step * np.arange(first, last + 1)


def _spline_weights(size: int, positions: np.ndarray) -> np.ndarray:
    """Cubic B-spline interpolation, with mirrored edges."""
    knots = np.arange(-2, size + 2)
    mirrored = np.abs((knots + size - 1) % max(2 * size - 2, 1) - (size - 1))
    coefficients = ndimage.spline_filter1d(np.eye(size), mode="mirror")
    return coefficients[:, mirrored] @ cubic_b_spline(knots[:, None] - positions)


def _check_size(shape: tuple[int, ...]) -> None:
    if (size := math.prod(shape)) > MAX_CROP_VOXELS:
        raise InputError(
            f"The mask and its margin span {size:,} voxels, over the limit of "
            f"{MAX_CROP_VOXELS:,}; check that it outlines one nodule, or use a coarser spacing"
        )

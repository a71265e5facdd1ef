"""The crop that both engines see.

Several filters depend on the largest value in the image or wrap around its edges, and
resampling depends on where its lattice starts. So the crop and the lattice are set by the
nodule's bounding box alone, and nothing beyond the margin is read.
"""

import math

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Box, Grid
from LungCADLib.geometry.resampling import resample_mask
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.radiomics.region import Region, moved, widened, within
from LungCADLib.radiomics.settings import RadiomicsSettings
from LungCADLib.radiomics.splines import along_each_axis, spline_weights

MAX_CROP_VOXELS = 50_000_000
MAX_MASK_VOXELS = 3_000_000  # Each takes about 2 kB.

# In voxels. Keeps rounding in a file's spacing from deciding a tie.
_TOLERANCE = 1e-3


def preprocess(volume: Volume, mask: Mask, settings: RadiomicsSettings) -> Region:
    """The nodule and its margin on axial voxels, as int32 if the scan holds whole numbers."""
    volume = volume.reoriented()
    box, inside = locate(mask, volume.grid)
    spacing_mm = volume.grid.spacing_mm
    margins = np.ceil(settings.margin_mm / spacing_mm - _TOLERANCE).astype(int).tolist()
    outer = widened(box, margins, volume.grid.shape)
    voxels, box = volume.voxels[outer], within(box, outer)
    check_size(voxels.shape)
    check_numbers(voxels)
    is_whole = np.can_cast(voxels.dtype, np.int32) or (
        np.array_equal(voxels, np.rint(voxels)) and np.abs(voxels).max() < 2**31
    )
    if settings.spacing_mm:
        steps = (settings.spacing_mm / spacing_mm.round(6)).tolist()
        voxels, box, inside = _resample(voxels, box, inside, steps)
        spacing_mm = np.full(3, float(settings.spacing_mm))
    check_mask_size(inside)
    # Interpolated HU are rounded, as IBSI asks for CT. Exact halves go up.
    voxels = np.rint(voxels + 1e-7).astype(np.int32) if is_whole else voxels.astype(np.float64)
    return Region(np.ascontiguousarray(voxels), spacing_mm, box, inside, inside)


def locate(mask: Mask, grid: Grid) -> tuple[Box, np.ndarray]:
    """The mask's bounding box on `grid`, and its voxels there."""
    if mask.is_empty:
        raise InputError("The mask is empty")
    if (offset := grid.offset_of(mask.grid)) is not None:  # Most masks were drawn on it.
        inner = bounding_box(mask.voxels)
        if (box := moved(inner, offset)) == widened(box, [0, 0, 0], grid.shape):
            return box, mask.voxels[inner]
    outer = grid.box_around(mask.trimmed().grid.corners_lps_mm())
    check_size(grid.cropped(outer).shape)
    inside = resample_mask(mask, grid.cropped(outer)).voxels
    if not inside.any():
        raise InputError("The mask lies outside the image, or between its voxels")
    box = bounding_box(inside)
    return moved(box, [edge.start for edge in outer]), inside[box]


def check_numbers(voxels: np.ndarray) -> None:
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        raise InputError("The image has values that are not numbers in or beside the mask")


def check_size(shape: tuple[int, ...]) -> None:
    if (size := math.prod(shape)) > MAX_CROP_VOXELS:
        raise InputError(
            f"The mask and its margin span {size:,} voxels, over the limit of "
            f"{MAX_CROP_VOXELS:,}; check that it outlines one nodule, or use a coarser spacing"
        )


def check_mask_size(inside: np.ndarray) -> None:
    if (count := np.count_nonzero(inside)) > MAX_MASK_VOXELS:
        raise InputError(
            f"The mask has {count:,} voxels, over the limit of {MAX_MASK_VOXELS:,}; "
            "check that it outlines one nodule, or use a coarser spacing"
        )


def _resample(
    voxels: np.ndarray, box: Box, inside: np.ndarray, steps: list[float]
) -> tuple[np.ndarray, Box, np.ndarray]:
    """Resample the crop and its mask. `steps` is the new voxel size in old voxels.

    It works in indices and float64, so that where the nodule lies cannot change a rounding.
    The mask becomes the voxels that it fills most, as many as keep its volume: by nearest
    neighbour, a small nodule's volume is often off by a third or more.
    """
    lattice = list(map(_positions, box, voxels.shape, steps))
    check_size(tuple(map(len, lattice)))
    filled = along_each_axis(inside, map(_overlap_weights, box, lattice, steps))
    (touched,) = (filled > 0).ravel().nonzero()
    fullest = (-filled.take(touched).round(6)).argsort(kind="stable")
    count = max(round(np.count_nonzero(inside) / math.prod(steps)), 1)
    resampled = np.zeros(filled.shape, dtype=bool)
    resampled.put(touched[fullest[:count]], True)
    box = bounding_box(resampled)
    return along_each_axis(voxels, map(spline_weights, voxels.shape, lattice)), box, resampled[box]


def _overlap_weights(nodule: slice, positions: np.ndarray, step: float) -> np.ndarray:
    distance = np.abs(np.arange(nodule.start, nodule.stop)[:, None] - positions)
    return np.minimum(np.maximum((1 + step) / 2 - distance, 0), min(step, 1)) / step


def _positions(nodule: slice, size: int, step: float) -> np.ndarray:
    """The fewest voxels that cover the nodule, centred on it and continued to the crop's edges."""
    count = max(math.ceil((nodule.stop - nodule.start) / step - _TOLERANCE), 1)
    start = (nodule.start + nodule.stop - 1 - step * (count - 1)) / 2
    first = math.ceil((-0.5 - start) / step - _TOLERANCE)
    last = math.floor((size - 0.5 - start) / step + _TOLERANCE)
    return start + step * np.arange(first, last + 1)

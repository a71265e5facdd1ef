"""The crop that both engines see.

Several filters depend on the largest value in the image or wrap around its edges, and
resampling depends on where its lattice starts. So the crop and the lattice are set by the
nodule's bounding box alone, and nothing beyond the margin is read.
"""

import math
from dataclasses import replace

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.imaging.grid import Grid
from LungCADLib.imaging.resampling import resample, resample_mask
from LungCADLib.imaging.volume import Mask, Volume, bounding_box
from LungCADLib.radiomics.settings import RadiomicsSettings

MAX_CROP_VOXELS = 100_000_000

# In voxels. Keeps rounding in a file's spacing from deciding a tie.
_TOLERANCE = 1e-3


def preprocess(volume: Volume, mask: Mask, settings: RadiomicsSettings) -> tuple[Volume, Mask]:
    """The nodule and its margin on one axial grid, as int32 if the scan holds whole numbers.

    Positions are relative to the crop. The mask is empty if it falls between the new voxels.
    """
    volume, inside = _crop(volume.reoriented(), mask, settings.margin_mm)
    voxels = volume.voxels
    if not np.isfinite(voxels).all():
        raise InputError("The image has values that are not numbers in or beside the mask")
    is_whole = np.array_equal(voxels, np.rint(voxels)) and np.abs(voxels).max() < 2**31
    grid = Grid(voxels.shape, volume.grid.spacing_mm)
    if settings.spacing_mm:
        source = Volume(voxels, replace(grid, spacing_mm=grid.spacing_mm.round(6)))
        grid = _lattice(source.grid, inside, settings.spacing_mm)
        voxels = resample(source, grid, "cubic").voxels
        inside = _nearest(inside, source.grid, grid)
    # Interpolated HU are rounded, as IBSI asks for CT.
    voxels = np.rint(voxels).astype(np.int32) if is_whole else voxels.astype(np.float64)
    return Volume(np.ascontiguousarray(voxels), grid), Mask(inside, grid)


def _crop(volume: Volume, mask: Mask, margin_mm: float) -> tuple[Volume, np.ndarray]:
    if mask.is_empty:
        raise InputError("The mask is empty")
    mask = mask.trimmed()
    spacing_mm = volume.grid.spacing_mm
    reach_mm = margin_mm + spacing_mm.max()
    volume = volume.cropped(volume.grid.box_around(mask.grid.corners_lps_mm(), reach_mm))
    _check_size(volume.grid)
    inside = resample_mask(mask, volume.grid).voxels
    if not inside.any():
        raise InputError("The mask lies outside the image, or between its voxels")
    margins = np.ceil(margin_mm / spacing_mm - _TOLERANCE).astype(int).tolist()
    box = tuple(
        slice(max(edge.start - margin, 0), min(edge.stop + margin, size))
        for edge, margin, size in zip(bounding_box(inside), margins, inside.shape, strict=True)
    )
    return volume.cropped(box), inside[box]


def _lattice(source: Grid, inside: np.ndarray, spacing_mm: float) -> Grid:
    """Cubic voxels centred on the nodule's box, continued to the edges of `source`."""
    nodule = source.cropped(bounding_box(inside)).with_spacing(spacing_mm)
    corners = nodule.to_index(source.corners_lps_mm())
    first = np.ceil(corners.min(axis=0) - _TOLERANCE).astype(int)
    last = np.floor(corners.max(axis=0) + _TOLERANCE).astype(int)
    lattice = nodule.cropped(tuple(map(slice, first, last + 1)))
    _check_size(lattice)
    return lattice


def _nearest(inside: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    start = source.to_index(target.origin_lps_mm)
    steps = target.spacing_mm / source.spacing_mm
    for axis, size in enumerate(target.shape):
        index = np.floor(start[axis] + steps[axis] * np.arange(size) + 0.5 + _TOLERANCE)
        inside = inside.take(index.astype(int), axis, mode="clip")
    return inside


def _check_size(grid: Grid) -> None:
    if (size := math.prod(grid.shape)) > MAX_CROP_VOXELS:
        raise InputError(
            f"The mask and its margin span {size:,} voxels, over the limit of "
            f"{MAX_CROP_VOXELS:,}; check that it outlines one nodule, or use a coarser spacing"
        )

"""A network's view of a nodule: nine windowed slices, side by side or stacked."""

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Mask, Volume, bounding_box

TILES = 3
SIDE = 64
PATCH_SHAPE = (TILES * TILES, SIDE, SIDE)
MOSAIC_SIDE = TILES * SIDE
WINDOW_LEVEL_HU, WINDOW_WIDTH_HU = -600.0, 1500.0

_BLACK_HU = WINDOW_LEVEL_HU - WINDOW_WIDTH_HU / 2


def lung_window(hu: np.ndarray) -> np.ndarray:
    """HU as grey levels from 0 to 255."""
    return np.rint(((hu - _BLACK_HU) / WINDOW_WIDTH_HU).clip(0, 1) * 255).astype(np.uint8)


def nodule_patch(
    crop: Volume, mask: Mask, spacing_mm: float, field_mm: float | None, spread: bool = False
) -> Volume:
    """The windowed patch about the mask's centre. `crop` and `mask` share an axial grid.

    It shows a square `field_mm` wide, and is black outside that: the same frame for every nodule,
    so the padding says nothing. With `spread`, the nine slices run from the nodule's first to its
    last, and need no image above or below it. A spacing of 0 keeps the scan's own voxels.

    Models saved by 0.1.0 have no field: their patch is black wherever the crop ends.
    """
    own_mm = crop.grid.spacing_mm
    steps_mm = np.full(3, spacing_mm) if spacing_mm else own_mm.copy()
    half = (np.array(PATCH_SHAPE) - 1) / 2
    first = np.argwhere(mask.voxels).mean(axis=0) - half * steps_mm / own_mm
    first = first if spacing_mm else np.rint(first)
    if spread:
        # Each tile lies in the middle of its ninth of the nodule's height.
        slices = bounding_box(mask.voxels)[0]
        step = (slices.stop - slices.start) / PATCH_SHAPE[0]
        first[0], steps_mm[0] = slices.start - 0.5 + step / 2, step * own_mm[0]
    grid = Grid(PATCH_SHAPE, steps_mm, crop.grid.to_lps(first), crop.grid.direction)
    if field_mm is None:
        return Volume(lung_window(resample(crop, grid, "cubic", outside=_BLACK_HU).voxels), grid)
    grey = lung_window(resample(crop, grid, "cubic").voxels)
    for axis in (1, 2):
        offsets_mm = np.abs(np.arange(SIDE) - half[axis]) * steps_mm[axis]
        grey.swapaxes(0, axis)[offsets_mm > field_mm / 2] = 0
    return Volume(grey, grid)


def to_mosaic(patches: np.ndarray) -> np.ndarray:
    """(..., 9, 64, 64) as (..., 192, 192), the lowest slice first. Works on torch tensors too."""
    batch = patches.shape[:-3]
    tiles = patches.reshape(*batch, TILES, TILES, SIDE, SIDE)
    return tiles.swapaxes(-3, -2).reshape(*batch, MOSAIC_SIDE, MOSAIC_SIDE)


def from_mosaic(mosaic: np.ndarray) -> np.ndarray:
    return mosaic.reshape(TILES, SIDE, TILES, SIDE).swapaxes(1, 2).reshape(PATCH_SHAPE)

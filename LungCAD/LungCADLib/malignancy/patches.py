"""A network's view of a nodule: nine windowed slices, side by side or stacked."""

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Mask, Volume

TILES = 3
SIDE = 64
PATCH_SHAPE = (TILES * TILES, SIDE, SIDE)
MOSAIC_SIDE = TILES * SIDE
WINDOW_LEVEL_HU, WINDOW_WIDTH_HU = -600.0, 1500.0

_BLACK_HU = WINDOW_LEVEL_HU - WINDOW_WIDTH_HU / 2


def lung_window(hu: np.ndarray) -> np.ndarray:
    """HU as grey levels from 0 to 255."""
    return np.rint(((hu - _BLACK_HU) / WINDOW_WIDTH_HU).clip(0, 1) * 255).astype(np.uint8)


def nodule_patch(crop: Volume, mask: Mask, spacing_mm: float) -> Volume:
    """The windowed patch about the mask's centre. Beyond the crop it is black, darker than air.

    `crop` and `mask` share an axial grid. A spacing of 0 keeps the scan's own voxels.
    """
    steps_mm = np.full(3, spacing_mm) if spacing_mm else crop.grid.spacing_mm
    center = np.argwhere(mask.voxels).mean(axis=0)
    first = center - (np.array(PATCH_SHAPE) - 1) / 2 * steps_mm / crop.grid.spacing_mm
    origin_lps_mm = crop.grid.to_lps(first if spacing_mm else np.rint(first))
    grid = Grid(PATCH_SHAPE, steps_mm, origin_lps_mm, crop.grid.direction)
    return Volume(lung_window(resample(crop, grid, "cubic", outside=_BLACK_HU).voxels), grid)


def to_mosaic(patches: np.ndarray) -> np.ndarray:
    """(..., 9, 64, 64) as (..., 192, 192), the lowest slice first. Works on torch tensors too."""
    batch = patches.shape[:-3]
    tiles = patches.reshape(*batch, TILES, TILES, SIDE, SIDE)
    return tiles.swapaxes(-3, -2).reshape(*batch, MOSAIC_SIDE, MOSAIC_SIDE)


def from_mosaic(mosaic: np.ndarray) -> np.ndarray:
    return mosaic.reshape(TILES, SIDE, TILES, SIDE).swapaxes(1, 2).reshape(PATCH_SHAPE)

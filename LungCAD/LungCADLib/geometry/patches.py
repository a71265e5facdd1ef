"""Cubes around a point, as the networks see them in training and in use."""

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume

DENSEST_HU = 500.0
# Beyond the scan's edge: below any real HU, so a network can tell "unknown" from air.
UNSEEN_HU = -1400.0
# HU as bytes: 0 is beyond the scan, and 1 to 255 span air to bone.
_LOWEST_HU = -1100
_HU_PER_CODE = (DENSEST_HU - _LOWEST_HU) / 254
HU_OF_CODE = np.array([UNSEEN_HU, *(_LOWEST_HU + _HU_PER_CODE * np.arange(255))], dtype=np.float32)


def patch_grid(source: Grid, center_lps_mm: np.ndarray, step_mm: float, size: int) -> Grid:
    """A cube of `size` voxels a side, parallel to `source`."""
    origin = center_lps_mm - source.direction @ np.full(3, step_mm * (size - 1) / 2)
    return Grid((size,) * 3, np.full(3, step_mm), origin, source.direction)


def cut_patch(volume: Volume, center_lps_mm: np.ndarray, step_mm: float, size: int) -> Volume:
    grid = patch_grid(volume.grid, center_lps_mm, step_mm, size)
    return resample(volume, grid, "area", outside=UNSEEN_HU)


def encode_hu(hu: np.ndarray) -> np.ndarray:
    """The bytes that HU_OF_CODE turns back into HU."""
    codes = ((hu - np.float32(_LOWEST_HU)) / np.float32(_HU_PER_CODE) + 1.5).clip(1, 255)
    return (codes * (hu > UNSEEN_HU)).astype(np.uint8)


def network_input(hu: np.ndarray) -> np.ndarray:
    """HU to about -1 for lung and +1 for soft tissue. Works on torch tensors too."""
    return (hu.clip(UNSEEN_HU, DENSEST_HU) + 400) / 450

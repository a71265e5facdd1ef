"""Shapes for the tests of contours and fusion."""

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import overlay
from LungCADLib.geometry.volume import Mask

GRID = Grid((24, 60, 70), (2.0, 0.7, 0.8), (-27.3, -20.1, -23.4))


def ball(center_lps_mm=(0, 0, 0), radius_mm=5.0, grid=GRID):
    """An ellipsoid, if `radius_mm` gives x, y and z."""
    positions = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    return Mask((((positions - center_lps_mm) / radius_mm) ** 2).sum(axis=-1) <= 1, grid)


def same_voxels(first, second):
    """Whether two masks fill the same space, however they are cropped and stored."""
    (ours, theirs), _ = overlay([first, second])
    return np.array_equal(ours, theirs) and np.isclose(first.volume_mm3, second.volume_mm3, 1e-3)

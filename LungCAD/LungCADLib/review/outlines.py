"""Growing or shrinking an outline, and packing one as text."""

import base64
import io

import numpy as np
from scipy import ndimage

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import place
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours.contour import compact


def resized(mask: Mask, steps: int, ct_grid: Grid) -> Mask:
    """The outline moved outward by `steps` pixels, or inward if that is negative.

    It moves into the next slice only where slices are as thin as that distance.
    """
    by_mm = 1.05 * abs(steps) * float(np.sort(ct_grid.spacing_mm)[1])
    margin_mm = by_mm + float(ct_grid.spacing_mm.max())
    grid = ct_grid.cropped(ct_grid.box_around(mask.grid.corners_lps_mm(), margin_mm))
    inside = place(mask, grid).voxels
    if steps > 0:
        return compact(ndimage.distance_transform_edt(~inside, grid.spacing_mm) <= by_mm, grid)
    smaller = compact(ndimage.distance_transform_edt(inside, grid.spacing_mm) > by_mm, grid)
    if smaller.is_empty:
        raise InputError("The outline can't be made smaller; reject it if it is no nodule")
    return smaller


def packed(mask: Mask) -> str:
    """The outline as text that `unpacked` reads."""
    file, grid = io.BytesIO(), mask.grid
    np.savez_compressed(file, mask.voxels, grid.spacing_mm, grid.origin_lps_mm, grid.direction)
    return base64.b64encode(file.getvalue()).decode()


def unpacked(text: str) -> Mask:
    voxels, *geometry = np.load(io.BytesIO(base64.b64decode(text))).values()
    return Mask(voxels, Grid(voxels.shape, *geometry))

"""Noticing that an array was saved with its axes in the wrong order.

nibabel's arrays run x, y, z and SimpleITK's z, y, x, so an array that passes from one to the
other unturned shows the body lying across the slices. No network can be trusted on such an image.
"""

import numpy as np
import scipy  # It imports ndimage on first use, and DICOM series are read without it.

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import AERATED_HU, Volume, bounding_box
from LungCADLib.imaging.lost_geometry import has_scanner_matrix

_SAMPLES_PER_AXIS = 64
_SMALLEST_BODY_MM = 150
# The tissue in a body's first and last plane along an axis, as a share of the median plane's.
# A scan cuts through the body above and below, whereas the body tapers off to each side.
_CUT_THROUGH, _TAPERS_OFF = 0.75, 0.65


def check_matrix_order(grid: Grid, source: object) -> None:
    """Refuse an image whose square pixels lie on other axes than its scanner's square matrix."""
    slices, rows, columns = grid.shape
    slice_mm, row_mm, column_mm = grid.spacing_mm
    has_square_pixels = np.isclose(row_mm, column_mm) and not np.isclose(slice_mm, row_mm)
    if has_scanner_matrix(grid) and slices == rows != columns and has_square_pixels:
        raise _exchanged(source, f"it has {slices} slices of {columns} x {rows} pixels")


def check_body_axis(axial: Volume, source: object) -> None:
    """Refuse a CT, stored axially, whose body does not run through its slices. A crop passes."""
    steps = [max(size // _SAMPLES_PER_AXIS, 1) for size in axial.grid.shape]
    tissue = axial.voxels[:: steps[0], :: steps[1], :: steps[2]] > AERATED_HU
    body = scipy.ndimage.binary_opening(tissue)  # Without the table, clothes and cables.
    if not body.any():
        return
    tissue = tissue[bounding_box(body)]
    if np.median(axial.grid.spacing_mm * steps * tissue.shape) < _SMALLEST_BODY_MM:
        return
    along_slices, *across = (_ends(tissue, axis) for axis in range(3))
    if along_slices.max() < _TAPERS_OFF and any(ends.min() > _CUT_THROUGH for ends in across):
        raise _exchanged(source, "the body lies across the slices instead of running through them")


def _ends(tissue: np.ndarray, axis: int) -> np.ndarray:
    areas = np.moveaxis(tissue, axis, 0).sum(axis=(1, 2))
    return areas[[0, -1]] / max(np.median(areas), 1)


def _exchanged(source: object, sign: str) -> InputError:
    return InputError(
        f"{source} has axes that seem to be exchanged: {sign}. This happens when an array in "
        "nibabel's order (x, y, z) is saved as if in SimpleITK's (z, y, x). Transpose the array, "
        "or convert the original series again"
    )

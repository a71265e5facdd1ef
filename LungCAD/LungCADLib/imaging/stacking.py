"""Stacking parallel slices into one volume, also where they are tilted or unevenly spaced."""

from dataclasses import replace

import numpy as np
import scipy  # It imports ndimage on first use, which few series need.

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.hounsfield import AIR_HU, store_hounsfield
from LungCADLib.imaging.limits import check_voxel_count

# Some scanners round positions to a tenth of a millimetre.
POSITION_TOLERANCE_MM = 0.101
_MAX_FIELD_SHIFT_MM = 50.0


def plane_grid(shape: tuple[int, ...], pixel_mm: np.ndarray, axes: np.ndarray) -> Grid:
    """The grid of one slice at the origin, on which a position's first index is its height in mm.

    The two columns of `axes` point to the next row and to the next column.
    """
    axes = axes / np.linalg.norm(axes, axis=0)
    normal = np.cross(axes[:, 1], axes[:, 0])
    direction = np.column_stack([normal / np.linalg.norm(normal), axes])
    return Grid((1, *shape), np.array([1.0, *pixel_mm]), direction=direction)


def is_evenly_spaced(heights_mm: np.ndarray) -> bool:
    even = np.linspace(heights_mm[0], heights_mm[-1], len(heights_mm))
    return bool(np.abs(heights_mm - even).max() <= POSITION_TOLERANCE_MM)


def stack_slices(
    slices_hu: np.ndarray, origins_lps_mm: np.ndarray, plane: Grid
) -> tuple[Volume, list[str]]:
    """Stack int16 slices, given in rising order. Each resampling that it takes gives a warning."""
    index = plane.to_index(origins_lps_mm)
    heights_mm, shifts = index[:, 0], index[:, 1:] - index[0, 1:]
    origin_lps_mm, warnings = origins_lps_mm[0], []

    drift_mm = np.linalg.norm(shifts * plane.spacing_mm[1:], axis=1).max()
    # No gantry tilts by 45 degrees.
    if drift_mm > max(np.ptp(heights_mm), _MAX_FIELD_SHIFT_MM):
        raise InputError(
            f"The series' slices do not lie above each other, but up to {drift_mm:.3g} mm to "
            "the side. Export it again."
        )
    # Rounded direction cosines alone make a long stack drift a little.
    if drift_mm > POSITION_TOLERANCE_MM + 1e-3 * np.ptp(heights_mm):
        corner = np.floor(shifts.min(axis=0) + 1e-3)
        slices_hu = _aligned(slices_hu, shifts - corner)
        origin_lps_mm = origin_lps_mm + plane.steps_lps_mm[:, 1:] @ corner
        tilt = np.degrees(np.arctan2(drift_mm, np.ptp(heights_mm)))
        warnings.append(
            f"The slices are sheared by {tilt:.1f} degrees (gantry tilt), and were resampled "
            "onto a rectangular grid."
        )
    if not is_evenly_spaced(heights_mm):
        gaps_mm = np.diff(heights_mm)
        slices_hu = _evenly_spaced(slices_hu, heights_mm)
        warnings.append(
            f"The slice spacing is uneven ({gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm), "
            "and the slices were resampled to an even one."
        )
    spacing_mm = np.array([np.ptp(heights_mm) / (len(slices_hu) - 1), *plane.spacing_mm[1:]])
    grid = replace(plane, shape=slices_hu.shape, spacing_mm=spacing_mm, origin_lps_mm=origin_lps_mm)
    return Volume(slices_hu, grid), warnings


def _aligned(slices_hu: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Move each slice within its own plane, on a canvas that holds them all."""
    count, rows, columns = slices_hu.shape
    whole = np.floor(shifts + 1e-3).astype(int)
    shape = (count, *(whole.max(axis=0) + np.array([rows, columns])))
    check_voxel_count(shape, "The tilted scan")
    result = np.full(shape, AIR_HU, dtype=np.int16)
    for source, target, (row, column), fractions in zip(
        slices_hu, result, whole, shifts - whole, strict=True
    ):
        for axis in np.flatnonzero(fractions > 1e-3):
            weights = _cubic_weights(np.arange(-2, 3) + fractions[axis])
            source = scipy.ndimage.correlate1d(
                source, weights, int(axis), np.float32, mode="nearest"
            )
        store_hounsfield(source, target[row : row + rows, column : column + columns])
    return result


def _cubic_weights(offsets: np.ndarray) -> np.ndarray:
    """The Catmull-Rom kernel, which blurs small nodules less than linear interpolation."""
    x = np.minimum(np.abs(offsets), 2)
    return np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)


def _evenly_spaced(slices_hu: np.ndarray, heights_mm: np.ndarray) -> np.ndarray:
    # The finest spacing in real use: one short step between two slabs does not set it.
    step_mm = np.quantile(np.diff(heights_mm), 0.1, method="higher")
    shape = (round(np.ptp(heights_mm) / step_mm) + 1, *slices_hu.shape[1:])
    check_voxel_count(shape, "The unevenly spaced scan")
    result = np.empty(shape, dtype=np.int16)
    even_mm = np.linspace(heights_mm[0], heights_mm[-1], len(result))
    positions = np.interp(even_mm, heights_mm, np.arange(len(heights_mm)))
    for position, target in zip(positions, result, strict=True):
        below = min(int(position), len(slices_hu) - 2)
        weight = float(position - below)
        store_hounsfield((1 - weight) * slices_hu[below] + weight * slices_hu[below + 1], target)
    return result

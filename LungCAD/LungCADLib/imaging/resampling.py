"""Moving voxels to another grid.

Between parallel grids the work is one banded matrix product per axis, which is some thirty
times faster than interpolating voxel by voxel and gives the same values.
"""

from typing import Literal

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungCADLib.imaging.grid import Grid
from LungCADLib.imaging.volume import Mask, Volume

# "area" is linear interpolation, widened when shrinking so that no voxel is skipped.
Interpolation = Literal["area", "linear", "cubic"]

_BAND_ROWS = 32
_SITK = {"area": sitk.sitkLinear, "linear": sitk.sitkLinear, "cubic": sitk.sitkBSpline}


def resample_isotropic(
    volume: Volume, spacing_mm: float, interpolation: Interpolation = "cubic"
) -> Volume:
    return resample(volume, volume.grid.with_spacing(spacing_mm), interpolation)


def resample(
    volume: Volume,
    grid: Grid,
    interpolation: Interpolation = "cubic",
    outside: float | None = None,
) -> Volume:
    """`volume` on `grid`, as float32. Beyond its edge is `outside`, or else the edge's value."""
    if not np.allclose(volume.grid.direction, grid.direction, atol=1e-5):
        volume = volume.reoriented(grid.direction)
        if not np.allclose(volume.grid.direction, grid.direction, atol=1e-5):
            return _resample_oblique(volume, grid, _SITK[interpolation], outside)

    steps = grid.spacing_mm / volume.grid.spacing_mm
    start = volume.grid.to_index(grid.origin_lps_mm)
    positions = [start[axis] + steps[axis] * np.arange(grid.shape[axis]) for axis in range(3)]
    box, weights = zip(
        *(
            _axis_weights(volume.grid.shape[axis], positions[axis], steps[axis], interpolation)
            for axis in range(3)
        ),
        strict=True,
    )
    voxels = volume.voxels[box]
    for axis in np.argsort(-steps, kind="stable"):  # Shrink first, so later axes have less to do.
        voxels = _multiply_along(voxels, weights[axis], axis)
    if outside is not None:
        for axis, size in enumerate(volume.grid.shape):
            beyond = (positions[axis] < -0.5 - 1e-6) | (positions[axis] > size - 0.5 + 1e-6)
            voxels.swapaxes(0, axis)[beyond] = outside
    return Volume(voxels, grid)


def resample_mask(mask: Mask, grid: Grid) -> Mask:
    """`mask` on `grid`, by nearest neighbour. It is false beyond the mask's own grid."""
    voxels = np.zeros(grid.shape, dtype=bool)
    box = grid.box_around(mask.grid.corners_lps_mm())
    if voxels[box].size:
        part = grid.cropped(box)
        voxels[box] = _resample_oblique(mask, part, sitk.sitkNearestNeighbor, 0).voxels
    return Mask(voxels, grid)


def smooth(volume: Volume, sigma_mm: float | np.ndarray) -> Volume:
    """A Gaussian blur, with one width or one per axis. Edges are replicated."""
    voxels = volume.voxels
    for axis, sigma in enumerate(sigma_mm / volume.grid.spacing_mm):
        if sigma > 0:
            identity = np.eye(voxels.shape[axis], dtype=np.float32)
            weights = ndimage.gaussian_filter1d(identity, sigma, axis=0, mode="nearest")
            voxels = _multiply_along(voxels, weights, axis)
    return Volume(voxels.astype(np.float32, copy=False), volume.grid)


def _axis_weights(
    size: int, positions: np.ndarray, step: float, interpolation: Interpolation
) -> tuple[slice, np.ndarray]:
    """The source voxels that matter, and their weights with one row per position."""
    width = max(step, 1.0) if interpolation == "area" else 1.0
    # A cubic spline's weights fall below float32's precision within 14 voxels.
    reach = 14 if interpolation == "cubic" else width
    inside = positions.clip(0, size - 1)
    used = slice(max(int(inside[0] - reach), 0), min(int(inside[-1] + reach) + 2, size))
    if interpolation != "cubic":
        weights = np.maximum(1 - np.abs(inside[:, None] - np.r_[used]) / width, 0)
        return used, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    at = [positions.clip(-0.5, size - 0.5) - used.start]
    impulses = np.eye(used.stop - used.start)
    weights = np.stack([ndimage.map_coordinates(row, at, mode="mirror") for row in impulses], 1)
    return used, np.where(np.abs(weights) > 1e-8, weights, 0).astype(np.float32)


def _multiply_along(voxels: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    shape = list(voxels.shape)
    shape[axis] = len(weights)
    result = np.empty(shape, dtype=np.float32)
    for row in range(0, len(weights), _BAND_ROWS):
        rows = slice(row, row + _BAND_ROWS)
        used = np.flatnonzero(weights[rows].any(axis=0))
        band = slice(used[0], used[-1] + 1)
        block = weights[rows, band]
        source = np.ascontiguousarray(voxels[(slice(None),) * axis + (band,)], dtype=np.float32)
        if axis == 0:
            np.matmul(
                block, source.reshape(len(source), -1), out=result[rows].reshape(len(block), -1)
            )
        elif axis == 1:
            np.matmul(block, source, out=result[:, rows])
        else:
            flat = result.reshape(-1, len(weights))
            np.matmul(source.reshape(len(flat), -1), block.T, out=flat[:, rows])
    return result


def _resample_oblique(
    volume: Volume, grid: Grid, interpolator: int, outside: float | None
) -> Volume:
    image = sitk.Resample(
        volume.to_sitk(),
        size=grid.shape[::-1],
        interpolator=interpolator,
        outputOrigin=grid.origin_lps_mm.tolist(),
        outputSpacing=grid.spacing_mm[::-1].tolist(),
        outputDirection=grid.direction[:, ::-1].ravel().tolist(),
        defaultPixelValue=outside or 0,
        outputPixelType=sitk.sitkFloat32,
        useNearestNeighborExtrapolator=outside is None,
    )
    return Volume(sitk.GetArrayFromImage(image), grid)

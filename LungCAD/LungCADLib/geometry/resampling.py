"""Moving voxels to another grid.

Between parallel grids the work is one banded matrix product per axis, which is some thirty
times faster than interpolating voxel by voxel and gives the same values.
"""

from typing import Literal

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume

# "area" is linear interpolation, widened when shrinking so that no voxel is skipped.
Interpolation = Literal["area", "linear", "cubic"]

_Bands = list[tuple[slice, slice, np.ndarray]]
_BAND_ROWS, _BAND_SLICES = 16, 8
# So many voxels at a time stay in the processor's cache from one axis to the next.
_CACHED_VOXELS = 2**18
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
    voxels = _multiply(volume.voxels[box], *weights)
    if outside is not None:
        for axis, size in enumerate(volume.grid.shape):
            beyond = (positions[axis] < -0.5 - 1e-6) | (positions[axis] > size - 0.5 + 1e-6)
            voxels.swapaxes(0, axis)[beyond] = outside
    return Volume(voxels, grid)


def resample_mask(mask: Mask, grid: Grid) -> Mask:
    """`mask` on `grid`, by nearest neighbour. It is false beyond the mask's own grid."""
    voxels = np.zeros(grid.shape, dtype=bool)
    if (offset := grid.offset_of(mask.grid)) is not None:  # Most masks need only a copy.
        axes = list(zip(offset, mask.grid.shape, grid.shape, strict=True))
        target = tuple(slice(max(at, 0), max(at + own, 0)) for at, own, _ in axes)
        source = tuple(slice(max(-at, 0), max(size - at, 0)) for at, _, size in axes)
        voxels[target] = mask.voxels[source]
        return Mask(voxels, grid)
    box = grid.box_around(mask.grid.corners_lps_mm())
    if voxels[box].size:
        part = grid.cropped(box)
        voxels[box] = _resample_oblique(mask, part, sitk.sitkNearestNeighbor, 0).voxels
    return Mask(voxels, grid)


def resample_labels(labels: Volume, grid: Grid) -> Volume:
    """A label map on `grid`, by nearest neighbour. It is 0 beyond its own grid."""
    voxels = _resample_oblique(labels, grid, sitk.sitkNearestNeighbor, 0).voxels
    return Volume(voxels.astype(labels.voxels.dtype), grid)


def smooth(volume: Volume, sigma_mm: float | np.ndarray) -> Volume:
    """A Gaussian blur, with one width or one per axis. Edges are replicated."""
    weights = [
        ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sigma, axis=0, mode="nearest")
        if sigma > 0
        else np.eye(size, dtype=np.float32)
        for size, sigma in zip(volume.grid.shape, sigma_mm / volume.grid.spacing_mm, strict=True)
    ]
    return Volume(_multiply(volume.voxels, *weights), volume.grid)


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


def _multiply(
    voxels: np.ndarray, slices: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Apply a matrix of weights along each axis.

    It goes a few slices at a time where it can, since fresh memory costs more than the sums.
    """
    result = np.empty((len(slices), len(rows), len(columns)), dtype=np.float32)
    bands = _bands(rows, _BAND_ROWS), _bands(columns, _BAND_ROWS)
    if len(slices) > 1.5 * len(voxels) and result[0].size <= voxels[0].size:
        # Thick slices are made smaller before they are made many.
        halfway = np.empty((len(voxels), *result.shape[1:]), dtype=np.float32)
        _within_slices(voxels, *bands, halfway)
        for target, band, block in _bands(slices, _BAND_SLICES):
            _across_slices(halfway[band], block, result[target])
        return result
    count = max(_CACHED_VOXELS // max(voxels[0].size, result[0].size), _BAND_SLICES)
    halfway = np.empty((min(count, len(slices)), *voxels.shape[1:]), dtype=np.float32)
    for target, band, block in _bands(slices, count):
        _across_slices(voxels[band], block, halfway[: len(block)])
        _within_slices(halfway[: len(block)], *bands, result[target])
    return result


def _across_slices(voxels: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    source = np.ascontiguousarray(voxels, dtype=np.float32).reshape(len(voxels), -1)
    np.matmul(weights, source, out=out.reshape(len(out), -1))


def _within_slices(voxels: np.ndarray, rows: _Bands, columns: _Bands, out: np.ndarray) -> None:
    count = max(_CACHED_VOXELS // voxels[0].size, 1)
    for start in range(0, len(voxels), count):
        source = np.ascontiguousarray(voxels[start : start + count], dtype=np.float32)
        halfway = np.empty((len(source), out.shape[1], source.shape[2]), dtype=np.float32)
        for target, band, block in rows:
            np.matmul(block, source[:, band], out=halfway[:, target])
        lines = halfway.reshape(-1, source.shape[2])
        done = out[start : start + count].reshape(len(lines), -1)
        for target, band, block in columns:
            np.matmul(lines[:, band], block.T, out=done[:, target])


def _bands(weights: np.ndarray, height: int) -> _Bands:
    """Blocks that hold all of a matrix's weights, each after its rows and its columns."""
    bands = []
    for start in range(0, len(weights), height):
        rows = slice(start, start + height)
        used = np.flatnonzero(weights[rows].any(axis=0))
        columns = slice(used[0], used[-1] + 1)
        bands.append((rows, columns, weights[rows, columns]))
    return bands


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

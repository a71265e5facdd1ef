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
from LungCADLib.threads import map_in_threads

# "area" is linear interpolation, widened when shrinking so that no voxel is skipped.
Interpolation = Literal["area", "linear", "cubic"]

_Bands = list[tuple[slice, slice, np.ndarray]]
_BAND_ROWS, _BAND_SLICES = 16, 8
# So many voxels at a time stay in the processor's cache from one axis to the next.
_CACHED_VOXELS = 2**18
# From this size on, which is that of a whole scan, two threads take half of the slices each.
_VOXELS_FOR_THREADS = 2**24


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
    if not _are_parallel(volume.grid, grid):
        volume = volume.reoriented(grid.direction)
        if not _are_parallel(volume.grid, grid):
            return _resample_oblique(volume, grid, interpolation, outside)

    steps, positions = grid.spacing_mm / volume.grid.spacing_mm, _positions(volume.grid, grid)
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
        voxels[box] = resample_labels(mask, grid.cropped(box)).voxels
    return Mask(voxels, grid)


def resample_labels(labels: Volume, grid: Grid) -> Volume:
    """A label map on `grid`, by nearest neighbour. It is 0 beyond its own grid."""
    labels = labels.reoriented(grid.direction)
    voxels = labels.voxels
    if not _are_parallel(labels.grid, grid):
        return Volume(
            _resample_oblique(labels, grid, "nearest", 0).voxels.astype(voxels.dtype), grid
        )
    for axis, positions in enumerate(_positions(labels.grid, grid)):
        # Halfway between two voxels, the later one is taken, whatever the rounding error.
        nearest = np.floor(positions + 0.5 + 1e-6).astype(int)
        is_beyond = (nearest < 0) | (nearest >= voxels.shape[axis])
        voxels = voxels.take(nearest, axis, mode="clip")
        voxels.swapaxes(0, axis)[is_beyond] = 0
    return Volume(voxels, grid)


def smooth(volume: Volume, sigma_mm: float | np.ndarray) -> Volume:
    """A Gaussian blur, with one width or one per axis. Edges are replicated."""
    weights = [
        ndimage.gaussian_filter1d(np.eye(size, dtype=np.float32), sigma, axis=0, mode="nearest")
        if sigma > 0
        else np.eye(size, dtype=np.float32)
        for size, sigma in zip(volume.grid.shape, sigma_mm / volume.grid.spacing_mm, strict=True)
    ]
    return Volume(_multiply(volume.voxels, *weights), volume.grid)


def _are_parallel(first: Grid, second: Grid) -> bool:
    return np.allclose(first.direction, second.direction, atol=1e-5)


def _positions(source: Grid, grid: Grid) -> list[np.ndarray]:
    """For each axis, where the voxels of `grid` lie among those of the parallel `source`."""
    start, steps = source.to_index(grid.origin_lps_mm), grid.spacing_mm / source.spacing_mm
    return [start[axis] + steps[axis] * np.arange(grid.shape[axis]) for axis in range(3)]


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

    def fill(parts: _Bands) -> None:
        halfway = np.empty((min(count, len(slices)), *voxels.shape[1:]), dtype=np.float32)
        for target, band, block in parts:
            _across_slices(voxels[band], block, halfway[: len(block)])
            _within_slices(halfway[: len(block)], *bands, result[target])

    parts = _bands(slices, count)
    if voxels.size < _VOXELS_FOR_THREADS:
        fill(parts)
    else:
        map_in_threads(fill, (parts[: len(parts) // 2], parts[len(parts) // 2 :]))
    return result


def _across_slices(voxels: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    count, flat = max(_CACHED_VOXELS // voxels[:, 0].size, 1), out.reshape(len(out), -1)
    for start in range(0, voxels.shape[1], count):
        source = np.ascontiguousarray(voxels[:, start : start + count], dtype=np.float32)
        pixels = slice(start * voxels.shape[2], (start + count) * voxels.shape[2])
        np.matmul(weights, source.reshape(len(source), -1), out=flat[:, pixels])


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
    volume: Volume, grid: Grid, interpolation: str, outside: float | None
) -> Volume:
    interpolators = {"nearest": sitk.sitkNearestNeighbor, "cubic": sitk.sitkBSpline}
    image = sitk.Resample(
        volume.to_sitk(),
        size=grid.shape[::-1],
        interpolator=interpolators.get(interpolation, sitk.sitkLinear),
        outputOrigin=grid.origin_lps_mm.tolist(),
        outputSpacing=grid.spacing_mm[::-1].tolist(),
        outputDirection=grid.direction[:, ::-1].ravel().tolist(),
        defaultPixelValue=outside or 0,
        outputPixelType=sitk.sitkFloat32,
        useNearestNeighborExtrapolator=outside is None,
    )
    return Volume(sitk.GetArrayFromImage(image), grid)

"""Finding a fissure near the plane where it is expected.

In a sagittal slice a fissure is a thin bright line in a zone without vessels, and it goes on in
the next slices. A band of each slice around the expected line is sampled in 1 mm pixels, with the
axes (along the line, height above it, slice). Both signs are summed over short straight pieces,
and a smooth surface is traced through the best of those. A tile is the stretch of one
piece, and its `share` is how much of it lies in the searched lung.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage, sparse

from LungCADLib.anatomy.fissures_tracing import MAX_TILT, smooth_surface, trace
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume

# The gap between traced slices, and the thickness of each.
_SLICE_GAP_MM, _SLAB_MM = 4.0, 1.6
_REACH_MM = 60
_HEIGHTS_MM = np.arange(-_REACH_MM, _REACH_MM + 1)
# A straight piece is one tile long, and rises by up to so much.
_TILE_MM, _MAX_RISE_MM = 12, 9
_RISES_MM = np.arange(-_MAX_RISE_MM, _MAX_RISE_MM + 1)
# With fewer pieces wholly in the lung, there is no telling what is usual.
_FEWEST_PIECES = 1000
# Above the lung's median: where a pixel starts to count as vessel, and where brightness is cut.
_VESSEL_HU, _BRIGHTEST_HU = 150, 500
# A vessel counts against the pixels this near to it, and so much.
_CLEAR_MM, _VESSEL_WEIGHT = 3, 8
# Pixels score up to `_FULL`. Pieces score `_SPREAD` for a standard deviation of all pieces.
_FULL, _SPREAD = 16, 20
# What each piece in the lung loses, lest a path gain by mere length.
_TOLL = 5
# What a piece loses at the band's edge, and for its rise squared.
_OFF_PLANE_COST, _RISE_COST = 10, 0.05
# In standard errors, on slices that the tracing did not see. Chance seldom gives as much.
_LEAST_CONTRAST = 3


@dataclass(frozen=True)
class Plane:
    """A plane that runs from side to side. Vectors are (up, back), in mm from the first voxel."""

    point_mm: np.ndarray
    along: np.ndarray

    @property
    def axes(self) -> np.ndarray:
        """Unit rows: along the plane, and up from it."""
        up, back = self.along / np.linalg.norm(self.along)
        return np.array([[up, back], [back, -up]])

    def coordinates_mm(self, grid: Grid) -> np.ndarray:
        """How far along and how far above the plane each row of voxels lies."""
        index = np.moveaxis(np.indices(grid.shape[:2]), 0, -1)
        return np.moveaxis((index * grid.spacing_mm[:2] - self.point_mm) @ self.axes.T, -1, 0)


@dataclass(frozen=True)
class Fissure:
    """`above_mm` is each voxel's height over the surface. It `shows` if it is no chance find."""

    above_mm: np.ndarray
    shows: bool


@dataclass(frozen=True)
class SagittalSlices:
    """Thin slabs of the CT in its own pixels, through some `columns` of a lung's `grid`."""

    hu: np.ndarray
    spacing_mm: np.ndarray
    first_index: np.ndarray
    grid: Grid
    columns: np.ndarray

    @classmethod
    def cut(cls, volume: Volume, grid: Grid) -> Self:
        ct = volume.reoriented(grid.direction)
        if not np.allclose(ct.grid.direction, grid.direction, atol=1e-3):
            ct = resample(ct, grid.with_spacing(ct.grid.spacing_mm), "linear")
        ct = ct.cropped(ct.grid.box_around(grid.corners_lps_mm()))
        first, spacing_mm = ct.grid.to_index(grid.origin_lps_mm), ct.grid.spacing_mm
        columns = np.arange(0, grid.shape[2], max(round(_SLICE_GAP_MM / 2 / grid.spacing_mm[2]), 1))
        count = max(round(_SLAB_MM / spacing_mm[2]), 1)
        starts = first[2] + columns * grid.spacing_mm[2] / spacing_mm[2] - (count - 1) / 2
        weights = np.zeros((ct.grid.shape[2], len(columns)), dtype=np.float32)
        for step in range(count):
            taken = np.rint(starts + step).astype(int).clip(0, len(weights) - 1)
            weights[taken, np.arange(len(columns))] += 1 / count
        hu = np.empty((*ct.grid.shape[:2], len(columns)), dtype=np.int16)
        for source, target in zip(ct.voxels, hu, strict=True):
            slabs = source.astype(np.float32) @ weights
            if count > 1:  # Fine pixels are noisy, and the band would skip some of them.
                slabs[1:-1] = slabs[1:-1] / 2 + (slabs[2:] + slabs[:-2]) / 4
            target[:] = slabs.clip(-1200, 200)
        return cls(hu, spacing_mm[:2], first[:2], grid, columns)

    def sample(self, points_mm: np.ndarray) -> np.ndarray:
        """HU at these points of every slice, interpolated to a quarter of a pixel."""
        shape = np.array(self.hu.shape[:2])
        index = (points_mm.reshape(-1, 2) / self.spacing_mm + self.first_index).clip(0, shape - 1)
        low, quarters = np.divmod(np.rint(4 * index).astype(np.int32).T, 4)
        z, y = (np.stack([at, np.minimum(at + 1, n - 1)]) for at, n in zip(low, shape, strict=True))
        by_z, by_y = (np.stack([4 - part, part]).astype(np.int16) for part in quarters)
        weights = sparse.csr_array(
            (
                (by_z[:, None] * by_y).T.ravel(),
                (z[:, None] * shape[1] + y).T.ravel(),
                4 * np.arange(len(index) + 1),
            ),
            shape=(len(index), shape.prod()),
        )
        hu = weights @ self.hu.reshape(shape.prod(), -1)
        hu //= 16
        return hu.reshape(*points_mm.shape[:2], -1)


def find_fissure(slices: SagittalSlices, searched: np.ndarray, expected: Plane) -> Fissure:
    """The likeliest fissure among the `searched` voxels of the slices' grid."""
    grid = slices.grid
    along_mm, above_mm = expected.coordinates_mm(grid)
    unseen = Fissure(np.broadcast_to(above_mm[..., None], grid.shape), shows=False)
    searched = searched[:, :, slices.columns]
    reached_mm = along_mm[searched.any(axis=2) & (np.abs(above_mm) < _REACH_MM)]
    if not reached_mm.size or np.ptp(reached_mm) < 3 * _TILE_MM or len(slices.columns) < 8:
        return unseen

    steps_mm = reached_mm.min() + np.arange(np.ceil(np.ptp(reached_mm) / _TILE_MM) * _TILE_MM)
    band_mm = np.stack(np.meshgrid(steps_mm, _HEIGHTS_MM, indexing="ij"), axis=-1)
    points_mm = expected.point_mm + band_mm @ expected.axes
    z, y = np.moveaxis(np.rint(points_mm / grid.spacing_mm[:2]).astype(int) + 1, -1, 0)
    padded = np.pad(searched, ((1, 1), (1, 1), (0, 0)))
    inside = padded[z.clip(0, padded.shape[0] - 1), y.clip(0, padded.shape[1] - 1)]
    hu = slices.sample(points_mm)
    # Every other slice is kept back, to check the surface.
    traced_hu, traced_inside = hu[..., ::2].copy(), inside[..., ::2].copy()
    share = _tile_means(traced_inside)
    if np.count_nonzero(share == 1) < _FEWEST_PIECES:
        return unseen

    # Thick slices blur a fissure, the more the flatter it lies.
    gap = max(round(1.1 * np.linalg.norm(expected.axes[1] * (slices.spacing_mm[0], 1))), 2)
    pixels = _pixel_scores(traced_hu, traced_inside, share, gap)
    surface_mm = _best_surface(_piece_scores(pixels, share), share).astype(np.float32)

    def surface_at(along_mm: np.ndarray, columns: np.ndarray) -> np.ndarray:
        by_tile = _interpolation(along_mm, steps_mm.reshape(-1, _TILE_MM).mean(axis=1))
        return by_tile @ (surface_mm @ _interpolation(columns, slices.columns[::2]).T)

    between_mm = surface_at(steps_mm, slices.columns[1::2])
    contrast = _contrast(hu[..., 1::2], inside[..., 1::2], between_mm, gap)
    heights_mm = surface_at(along_mm.ravel(), np.arange(grid.shape[2])).reshape(grid.shape)
    np.subtract(above_mm[..., None], heights_mm, out=heights_mm)
    return Fissure(heights_mm, contrast >= _LEAST_CONTRAST)


def _best_surface(scores: np.ndarray, share: np.ndarray) -> np.ndarray:
    """A height for each tile of each slice. Pieces that stand out hold the surface most."""
    deviations = scores.max(axis=1) / np.float32(_SPREAD)
    _favour_plane(scores, share)
    traced = trace(scores)
    in_lung, strength = (
        np.take_along_axis(values, traced[:, None], axis=1)[:, 0] for values in (share, deviations)
    )
    weights = in_lung * (0.1 + (strength / 2.5).clip(0, 1) ** 2) + 0.002
    return smooth_surface(_HEIGHTS_MM[traced], weights, _TILE_MM / _SLICE_GAP_MM)


def _contrast(hu: np.ndarray, inside: np.ndarray, surface_mm: np.ndarray, gap: int) -> float:
    """By how many standard errors a surface is more often brighter than its flanks than darker."""
    heights = np.rint(surface_mm).astype(int)[:, None] + _REACH_MM + [[-gap], [0], [gap]]
    heights = heights.clip(0, 2 * _REACH_MM)
    below, on, above = _blurred(np.take_along_axis(hu, heights, axis=1), (1, 0)).swapaxes(0, 1)
    counted = np.take_along_axis(inside, heights, axis=1)[:, 1]
    tiles = _tile_means((np.sign(on - below) + np.sign(on - above)) * counted)
    return float(tiles.sum() / max(np.linalg.norm(tiles), 1))


def _pixel_scores(hu: np.ndarray, inside: np.ndarray, share: np.ndarray, gap: int) -> np.ndarray:
    """High on a ridge whose flanks lie `gap` away, and where vessels are rarer than around."""

    def percentiles(values: np.ndarray, *percents: int) -> np.ndarray:
        return np.percentile(values[::5, ::3][inside[::5, ::3]], percents)

    lung_hu = int(percentiles(hu, 50)[0])
    hu = _blurred(hu.clip(-1200, lung_hu + _BRIGHTEST_HU), (1, 0))
    vessels = _blurred(hu, (0, 1))
    # A vessel that crosses the slice is brighter than both its sides in every direction.
    sides = np.add(*_neighbours(vessels, (3, 0)))
    for step in ((3, 1), (3, -1), (2, 2), (2, -2), (0, 3)):
        np.maximum(sides, np.add(*_neighbours(vessels, step)), out=sides)
    dots = vessels - sides // 2
    large = _ramp(vessels, lung_hu + _VESSEL_HU, lung_hu + _VESSEL_HU + 100)
    vessels = np.maximum(_ramp(dots, *percentiles(dots, 80, 96)), large) * inside

    below, above = _neighbours(hu, (0, gap))
    ridges = hu - (below + above) // 2 - np.abs(below - above) // 5  # An edge is no ridge.
    low, middle, high = percentiles(ridges, 25, 50, 75)
    noise = max(round(high - low), 7)
    scores = (ridges - round(middle)).clip(-noise, 3 * noise // 2) * _FULL // noise
    scores *= (_FULL - vessels) * inside
    # Each height loses its mean, since a slice that is brighter throughout is no fissure.
    totals, counts = (values.sum(axis=0, dtype=np.int32).sum(axis=1) for values in (scores, inside))
    scores -= (totals // np.maximum(counts, 1)).astype(np.int16)[:, None]

    around = (2, 31, 3)
    usual = ndimage.uniform_filter(_tile_means(vessels), around)
    usual /= ndimage.uniform_filter(share, around).clip(0.05)
    excess = vessels * _VESSEL_WEIGHT - np.rint(usual * _VESSEL_WEIGHT).astype(np.int16).repeat(
        _TILE_MM, axis=0
    )
    excess *= inside
    scores -= excess
    for off_mm in range(1, _CLEAR_MM + 1):
        scores -= np.add(*_neighbours(excess, (0, off_mm)))
    scores //= _FULL
    scores *= inside
    return scores


def _piece_scores(pixels: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Sums over straight pieces, each with its best match in the slices to both sides.

    The axes are (tile, rise, height, slice). A vessel in the plane of a slice has no such match.
    """
    tiles, heights, slices = share.shape
    margin = _MAX_RISE_MM + MAX_TILT
    padded = np.pad(pixels, ((0, 0), (margin, margin), (1, 1)))
    # With slices and heights on one axis, each operation runs over long stretches of memory.
    width = slices + 2
    padded = padded.reshape(tiles, _TILE_MM, -1)
    size, start = heights * width, MAX_TILT * width + 1
    scores = np.empty((tiles, len(_RISES_MM), heights, slices), dtype=np.int16)
    for number, rise in enumerate(_RISES_MM):
        lines = np.zeros((tiles, size + 2 * start), dtype=np.int16)
        for step in range(_TILE_MM):
            shift = round(rise * ((step + 0.5) / _TILE_MM - 0.5))
            first = (_MAX_RISE_MM + shift) * width - 1
            lines += padded[:, step, first : first + lines.shape[1]]
        own = lines[:, start : start + size]
        best = np.full_like(own, -(2**14))
        for tilt in range(-MAX_TILT, MAX_TILT + 1):
            left, right = (
                lines[:, start + way * (tilt * width + 1) :][:, :size] for way in (-1, 1)
            )
            match = np.minimum(np.minimum(left, right), own)
            match += match
            match += left
            match += right
            np.maximum(best, match, out=best)
        scores[:, number] = (best + own).reshape(tiles, heights, width)[:, :, 1:-1]

    level = scores[:, _MAX_RISE_MM][share > 0.9]
    scale = np.float32(_SPREAD / max(level.std(), 1))
    chance = np.float32(level.mean() * scale + _TOLL) * share
    for tile, tile_chance in zip(scores, chance, strict=True):
        tile[:] = np.rint(tile * scale - tile_chance).clip(-3 * _SPREAD, 20 * _SPREAD)
    return scores


def _favour_plane(scores: np.ndarray, share: np.ndarray) -> None:
    """Charge for straying from the expected plane; outside the lung, less."""
    off_plane = _OFF_PLANE_COST * (_HEIGHTS_MM[:, None] / _REACH_MM) ** 2 * (0.3 + 0.7 * share)
    scores -= np.rint(off_plane).astype(np.int16)[:, None]
    rising = _RISE_COST * (0.1 + 0.9 * share)
    for number, rise in enumerate(_RISES_MM.tolist()):
        scores[:, number] -= np.rint(rising * rise**2).astype(np.int16)


def _tile_means(pixels: np.ndarray) -> np.ndarray:
    sums = pixels.reshape(-1, _TILE_MM, *pixels.shape[1:]).sum(axis=1, dtype=np.int16)
    return sums / np.float32(_TILE_MM)


def _neighbours(pixels: np.ndarray, step: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The pixels one `step` before and after each. They wrap around the band's edge."""
    shift = (step[0] * pixels.shape[1] + step[1]) * pixels.shape[2]
    return np.roll(pixels, shift), np.roll(pixels, -shift)


def _blurred(pixels: np.ndarray, step: tuple[int, int]) -> np.ndarray:
    return (np.add(*_neighbours(pixels, step)) + pixels) // 3


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """0 up to `low`, and `_FULL` from `high`."""
    start, span = round(low), max(round(high - low), 1)
    return (values - start).clip(0, span) * _FULL // span


def _interpolation(positions: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The weights of linear interpolation between even knots, with a row for each position."""
    offsets = (positions.clip(knots[0], knots[-1])[:, None] - knots) / (knots[1] - knots[0])
    return (1 - np.abs(offsets)).clip(0).astype(np.float32)

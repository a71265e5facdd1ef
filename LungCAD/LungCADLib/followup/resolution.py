"""How sharp a scan is, and making the sharper of two scans as coarse as the other."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Volume

# Two scans of one protocol differ by less than these.
_SAME_RATIO, _SAME_BLUR_MM = 1.15, 0.45
_TRIED_BLURS_MM = np.linspace(0, 2, 21)
_LUNG_HU, _WALL_HU, _EDGE_HU = -700, -200, -450
_EDGE_REACH_MM = 3.5
_FEWEST_EDGES, _MOST_SLICES = 30, 24


@dataclass(frozen=True, eq=False)
class Resolution:
    """A scan's voxel size, its slices' thickness, and how its kernel draws an edge.

    `edge` is the step from lung to wall along a row, from 0 to 1, or None if the scan shows none.
    """

    spacing_mm: np.ndarray
    thickness_mm: float
    edge: np.ndarray | None

    @classmethod
    def of(cls, volume: Volume, thickness_mm: float) -> "Resolution":
        """The resolution of an axial volume. Slices count as no thinner than their spacing."""
        spacing_mm = volume.grid.spacing_mm
        return cls(spacing_mm, max(thickness_mm, spacing_mm[0]), _wall_edge(volume))

    def is_finer_than(self, other: "Resolution") -> bool:
        """Whether it shows more in any way. Each of two scans may be finer than the other."""
        return bool(self._has_smaller_voxels(other).any() or self._missing_blur_mm(other).any())

    def coarsened(self, part: Volume, other: "Resolution", voxel_lps_mm: ArrayLike) -> Volume:
        """A part of this scan, as the other scan's protocol would have shown it.

        Along an axis that gets larger voxels, one of them is centred on `voxel_lps_mm`.
        """
        grid, is_coarser = part.grid, self._has_smaller_voxels(other)
        blurred = smooth(part, self._missing_blur_mm(other))
        step = np.where(is_coarser, other.spacing_mm / self.spacing_mm, 1)
        first = np.where(is_coarser, grid.to_index(voxel_lps_mm) % step, 0)
        shape = np.maximum((np.array(grid.shape) - 1 - first) // step + 1, 1).astype(int)
        coarse = Grid(tuple(shape), step * grid.spacing_mm, grid.to_lps(first), grid.direction)
        return resample(blurred, coarse, "linear")

    def _has_smaller_voxels(self, other: "Resolution") -> np.ndarray:
        return other.spacing_mm > _SAME_RATIO * self.spacing_mm

    def _missing_blur_mm(self, other: "Resolution") -> np.ndarray:
        across_mm = within_mm = 0.0
        if other.thickness_mm > _SAME_RATIO * self.thickness_mm:
            # A slab of thickness t has the variance t² / 12.
            across_mm = np.sqrt((other.thickness_mm**2 - self.thickness_mm**2) / 12)
        if self.edge is not None and other.edge is not None:
            # A sharp kernel overshoots, so blurs do not add as those of two Gaussians would.
            widths_mm = [self._edge_width_mm(sigma_mm) for sigma_mm in _TRIED_BLURS_MM]
            within_mm = np.interp(other._edge_width_mm(0), widths_mm, _TRIED_BLURS_MM)
        within_mm *= within_mm > _SAME_BLUR_MM
        return np.array([across_mm, within_mm, within_mm])

    def _edge_width_mm(self, blur_mm: float) -> float:
        """The edge's height over its steepest slope, after so much more blur."""
        assert self.edge is not None
        pixel_mm = self.spacing_mm[2]
        edge = ndimage.gaussian_filter1d(self.edge, blur_mm / pixel_mm + 1e-6, mode="nearest")
        return float(pixel_mm / np.diff(edge).max())


def _wall_edge(volume: Volume) -> np.ndarray | None:
    """The typical step from the lung to the chest wall, pixel by pixel along a row.

    A kernel's name says little across makers, and an image file has none. Only walls that stand
    upright and square to the row count, so that thick slices add no blur of their own.
    """
    pixel_mm, (levels, rows, columns) = volume.grid.spacing_mm[2], volume.grid.shape
    reach = int(np.ceil(_EDGE_REACH_MM / pixel_mm))
    apart = np.maximum(np.rint(2 / volume.grid.spacing_mm[:2]), 1).astype(int)
    if levels <= 2 * apart[0] or rows <= 2 * apart[1] or columns <= 2 * reach + 1:
        return None
    chosen = np.unique(np.linspace(apart[0], levels - 1 - apart[0], _MOST_SLICES).astype(int))

    def crossings(level_by: int, row_by: int) -> np.ndarray:
        hu = volume.voxels[chosen + level_by, apart[1] + row_by : rows - apart[1] + row_by]
        return np.diff(hu > _EDGE_HU)[:, :, reach : -reach or None]

    upright = crossings(0, 0)
    for sign in (-1, 1):
        upright &= crossings(sign * apart[0], 0) & crossings(0, sign * apart[1])
    level, row, column = np.nonzero(upright)
    along = column[:, None] + np.arange(2 * reach + 2)
    profiles = volume.voxels[chosen[level, None], row[:, None] + apart[1], along].astype(float)
    low, high = np.sort(profiles[:, [0, -1]]).T
    profiles = profiles[(low < _LUNG_HU) & (high > _WALL_HU) & (high < 150)]
    if len(profiles) < _FEWEST_EDGES:
        return None
    profiles = np.where(profiles[:, :1] < profiles[:, -1:], profiles, profiles[:, ::-1])
    edge = np.median(profiles, axis=0)
    return (edge - edge[0]) / (edge[-1] - edge[0])

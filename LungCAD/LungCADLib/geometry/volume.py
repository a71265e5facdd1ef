"""Voxels that travel with their grid."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np
import SimpleITK as sitk

from LungCADLib.geometry.grid import AXIAL, Box, Grid

# A voxel below this holds more air than tissue.
AERATED_HU = -500


@dataclass(frozen=True, eq=False)
class Volume:
    """A scalar image: a CT in HU, a filter's response or a label map."""

    voxels: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        if self.voxels.shape != self.grid.shape:
            raise ValueError(f"Voxels {self.voxels.shape} do not fit the grid {self.grid.shape}")

    @classmethod
    def from_sitk(cls, image: sitk.Image) -> Self:
        return cls(sitk.GetArrayFromImage(image), Grid.from_sitk(image))

    def to_sitk(self) -> sitk.Image:
        voxels = self.voxels.astype(np.uint8) if self.voxels.dtype == bool else self.voxels
        image = sitk.GetImageFromArray(voxels, isVector=False)
        image.SetSpacing(self.grid.spacing_mm[::-1].tolist())
        image.SetOrigin(self.grid.origin_lps_mm.tolist())
        image.SetDirection(self.grid.direction[:, ::-1].ravel().tolist())
        return image

    def cropped(self, box: Box) -> Self:
        """The part within `box`, as a view of the same voxels."""
        return type(self)(self.voxels[box], self.grid.cropped(box))

    def reoriented(self, direction: np.ndarray = AXIAL) -> Self:
        """A view with its axes swapped and flipped to lie nearest to `direction`."""
        if (self.grid.direction == direction).all():
            return self
        cosines = direction.T @ self.grid.direction
        order = np.array(
            max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        )
        signs = np.where(cosines[range(3), order] < 0, -1, 1)
        voxels = self.voxels.transpose(order)[tuple(slice(None, None, sign) for sign in signs)]
        first = np.zeros(3)
        first[order] = np.where(signs < 0, np.array(voxels.shape) - 1, 0)
        grid = Grid(
            voxels.shape,
            self.grid.spacing_mm[order],
            self.grid.to_lps(first),
            self.grid.direction[:, order] * signs,
        )
        return type(self)(voxels, grid)


class Mask(Volume):
    """A set of voxels, usually cropped. It meets other images in physical space."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "voxels", self.voxels.astype(bool, copy=False))

    @property
    def is_empty(self) -> bool:
        return not self.voxels.any()

    @property
    def volume_mm3(self) -> float:
        return int(np.count_nonzero(self.voxels)) * self.grid.voxel_mm3

    @property
    def center_lps_mm(self) -> np.ndarray:
        return self.grid.to_lps(np.argwhere(self.voxels).mean(axis=0))

    def trimmed(self) -> Self:
        """Cropped to its bounding box. The mask must not be empty."""
        return self.cropped(bounding_box(self.voxels))

    def covers(self, lps_mm: np.ndarray) -> bool:
        return self.grid.contains(lps_mm) and bool(self.voxels[self.grid.nearest_voxel(lps_mm)])


def bounding_box(voxels: np.ndarray, margin: int = 0) -> Box:
    """The box around the true voxels, with a margin as far as the array goes."""
    box = []
    for axis, size in enumerate(voxels.shape):
        others = tuple(other for other in range(voxels.ndim) if other != axis)
        used = np.logical_or.reduce(voxels, others).nonzero()[0]
        box.append(slice(max(int(used[0]) - margin, 0), min(int(used[-1]) + 1 + margin, size)))
    return tuple(box)


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """The overlap of two boolean arrays on one grid."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else 1.0

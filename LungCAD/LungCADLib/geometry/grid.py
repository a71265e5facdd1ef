"""Where voxels lie in the patient."""

from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[slice, ...]

# Array axes that run to the head, the back and the patient's left, as in an axial DICOM series.
AXIAL = np.eye(3)[::-1]
_IDENTITY = np.eye(3)
_CORNERS = np.array(list(product((0.0, 1.0), repeat=3)))


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centres in LPS mm.

    `shape`, `spacing_mm`, indices and the columns of `direction` are all in array order
    (slice, row, column). Only positions are (x, y, z).
    """

    shape: tuple[int, ...]
    spacing_mm: np.ndarray
    origin_lps_mm: np.ndarray = field(default_factory=lambda: np.zeros(3))
    direction: np.ndarray = field(default_factory=AXIAL.copy)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))
        for name in ("spacing_mm", "origin_lps_mm", "direction"):
            object.__setattr__(self, name, np.array(getattr(self, name), dtype=float))

    @classmethod
    def from_sitk(cls, image: Any) -> Self:
        """The grid of a three-dimensional SimpleITK image."""
        direction = np.reshape(image.GetDirection(), (3, 3))[:, ::-1]
        return cls(image.GetSize()[::-1], image.GetSpacing()[::-1], image.GetOrigin(), direction)

    @cached_property
    def voxel_mm3(self) -> float:
        return float(np.prod(self.spacing_mm))

    @cached_property
    def steps_lps_mm(self) -> np.ndarray:
        """One column per array axis: the move from a voxel to the next."""
        return self.direction * self.spacing_mm

    @cached_property
    def _voxels_per_mm(self) -> np.ndarray:
        return np.linalg.inv(self.steps_lps_mm).T

    def offset_of(self, other: "Grid") -> list[int] | None:
        """The index of `other`'s first voxel, if its voxels are these or continue them."""
        start = self.to_index(other.origin_lps_mm)
        whole = np.rint(start)
        drift = np.abs(other.steps_lps_mm.T @ self._voxels_per_mm - _IDENTITY).T @ other.shape
        return whole.astype(int).tolist() if (np.abs(start - whole) + drift).max() < 0.01 else None

    def to_lps(self, index: ArrayLike) -> np.ndarray:
        return np.asarray(index, dtype=float) @ self.steps_lps_mm.T + self.origin_lps_mm

    def to_index(self, lps_mm: ArrayLike) -> np.ndarray:
        """The continuous index of one position, or of one per row."""
        offset_mm = np.asarray(lps_mm, dtype=float) - self.origin_lps_mm
        return offset_mm @ self._voxels_per_mm

    def nearest_voxel(self, lps_mm: ArrayLike) -> tuple[np.ndarray, ...]:
        """An array index for one position or many. A position outside gets the nearest edge."""
        index = np.rint(self.to_index(lps_mm)).astype(int)
        return tuple(np.clip(index, 0, np.array(self.shape) - 1).T)

    def contains(self, lps_mm: ArrayLike) -> bool:
        index = self.to_index(lps_mm)
        return bool(np.all((index >= -0.5) & (index <= np.array(self.shape) - 0.5)))

    def corners_lps_mm(self) -> np.ndarray:
        """The eight outer corners of the voxels."""
        return self.to_lps(_CORNERS * self.shape - 0.5)

    def box_around(self, lps_mm: ArrayLike, margin_mm: float = 0.0) -> Box:
        """The voxels that hold these positions and a margin, as far as the grid goes."""
        index = np.atleast_2d(self.to_index(lps_mm))
        reach = margin_mm / self.spacing_mm
        return tuple(map(slice, *self._edges(index.min(axis=0) - reach, index.max(axis=0) + reach)))

    def boxes_around(self, lps_mm: np.ndarray, margins_mm: np.ndarray) -> list[Box]:
        """A box for each position, with its own margin."""
        index, reach = self.to_index(lps_mm), margins_mm[:, None] / self.spacing_mm
        starts, stops = self._edges(index - reach, index + reach)
        return [tuple(map(slice, *edges)) for edges in zip(starts, stops, strict=True)]

    def _edges(self, low: np.ndarray, high: np.ndarray) -> list[Any]:
        # The tolerance keeps a position on a voxel's face from claiming the next voxel too.
        start = np.floor(low + 0.5 + 1e-4)
        stop = np.maximum(np.ceil(high + 0.5 - 1e-4), start + 1)
        return np.minimum(np.maximum([start, stop], 0), self.shape).astype(int).tolist()

    def cropped(self, box: Box) -> "Grid":
        shape = tuple(int(edge.stop - edge.start) for edge in box)
        part = copy(self)  # It keeps the matrices that are worked out already.
        vars(part).update(shape=shape, origin_lps_mm=self.to_lps([edge.start for edge in box]))
        return part

    def with_spacing(self, spacing_mm: ArrayLike) -> "Grid":
        """A grid with other voxels that covers the same space, about the same centre."""
        spacing = np.broadcast_to(np.asarray(spacing_mm, dtype=float), 3)
        size = np.array(self.shape)
        shape = np.maximum(np.ceil(size * self.spacing_mm / spacing - 1e-3), 1)
        origin = self.to_lps((size - 1) / 2) - self.direction @ (spacing * (shape - 1) / 2)
        return Grid(tuple(shape), spacing, origin, self.direction)

    def matches(self, other: "Grid", tolerance_mm: float = 0.01) -> bool:
        return self.shape == other.shape and np.allclose(
            self.corners_lps_mm(), other.corners_lps_mm(), rtol=0, atol=tolerance_mm
        )

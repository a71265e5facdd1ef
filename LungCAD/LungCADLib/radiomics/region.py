"""A nodule on a preprocessed image, as the filters and the features take it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from LungCADLib.geometry.grid import Box
from LungCADLib.geometry.volume import bounding_box


@dataclass(frozen=True, eq=False)
class Region:
    """An image and its nodule: `inside` marks the nodule within `box`, its bounding box.

    Shape is measured on `outline`, which differs where a range of values has taken voxels out.
    """

    voxels: np.ndarray
    spacing_mm: np.ndarray
    box: Box
    inside: np.ndarray
    outline: np.ndarray

    @classmethod
    def of(cls, voxels: np.ndarray, spacing_mm: np.ndarray, mask: np.ndarray) -> "Region":
        """The region of a mask that is as large as `voxels`, and not empty."""
        box = bounding_box(mask)
        return cls(voxels, spacing_mm, box, mask[box], mask[box])

    @cached_property
    def positions(self) -> np.ndarray:
        """The indices of the nodule's voxels in the image, with a row for each axis."""
        return np.array(self.inside.nonzero()) + [[edge.start] for edge in self.box]

    @cached_property
    def values(self) -> np.ndarray:
        return self.voxels[self.box][self.inside].astype(float)

    @cached_property
    def largest_magnitude(self) -> np.float64:
        return np.float64(max(-float(self.voxels.min()), float(self.voxels.max())))

    def around(self, reach: list[int]) -> tuple[np.ndarray, Box]:
        """The voxels within `reach` of the box along each axis, and the box within those."""
        outer = widened(self.box, reach, self.voxels.shape)
        return self.voxels[outer], within(self.box, outer)


def widened(box: Box, margins: list[int], shape: tuple[int, ...]) -> Box:
    edges = zip(box, margins, shape, strict=True)
    return tuple(slice(max(at.start - by, 0), min(at.stop + by, size)) for at, by, size in edges)


def moved(box: Box, by: list[int]) -> Box:
    return tuple(slice(at.start + n, at.stop + n) for at, n in zip(box, by, strict=True))


def within(box: Box, outer: Box) -> Box:
    """`box`, counted from the corner of `outer`."""
    return moved(box, [-edge.start for edge in outer])

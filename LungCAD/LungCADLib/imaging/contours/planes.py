"""Masks that are stored plane by plane."""

from collections.abc import Callable, Sequence

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours.contour import compact, empty_mask


def fill_polygon(vertices: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The pixels whose centres are inside a polygon of (row, column), by the even-odd rule."""
    return winding_numbers(vertices, shape) % 2 == 1


def winding_numbers(vertices: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """How often a polygon of (row, column) goes around each pixel's centre.

    A centre on the outline is inside on the low side only, so that areas stay unbiased.
    """
    start = vertices.round(6)
    stop = np.roll(start, -1, axis=0)
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((start[:, 0] <= rows) != (stop[:, 0] <= rows))
    start, move = start[edge], (stop - start)[edge]
    column = start[:, 1] + (row - start[:, 0]) / move[:, 0] * move[:, 1]
    crossings = np.zeros((shape[0], shape[1] + 1), dtype=np.int16)
    at = row, np.ceil(column).clip(0, shape[1]).astype(int)
    np.add.at(crossings, at, np.sign(move[:, 0]).astype(np.int16))
    return crossings.cumsum(axis=1, dtype=np.int16)[:, :-1]


def stack_planes(
    heights: np.ndarray, draw: Callable[[int], np.ndarray], reach: float, grid: Grid
) -> Mask:
    """Build a mask in which each slice of `grid` takes the nearest plane within `reach`.

    `heights` and `reach` are in slices, and `draw` gives the pixels of the nth plane.
    """
    if not len(heights):
        return empty_mask(grid)
    voxels = np.zeros(grid.shape, dtype=bool)
    for index in range(grid.shape[0]):
        # The nudge gives a slice halfway between two planes to one of them only.
        offsets = np.abs(heights - index - 1e-3)
        if offsets.min() <= reach:
            voxels[index] = draw(int(offsets.argmin()))
    return compact(voxels, grid)

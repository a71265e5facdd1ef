"""Filling the polygons that one structure has on one plane. Vertices are (row, column)."""

from collections.abc import Sequence

import numpy as np

from LungCADLib.imaging.contours.planes import winding_numbers

# A polygon that fills this much of the one around it was written again, and is no hole.
_REPEAT_SHARE = 0.9
_ON_CENTRE = 0.02


def fill_plane(
    polygons: Sequence[np.ndarray], shape: Sequence[int], *, exclusive: bool
) -> np.ndarray:
    """The pixels inside the polygons.

    One that lies within another is a hole, and one within a hole an island. Those that repeat or
    cross add up, unless they are `exclusive`: then an even number of them cancels out.
    """
    regions = sorted((_inside(polygon, shape) for polygon in polygons), key=lambda r: -r.sum())
    if exclusive:
        return np.logical_xor.reduce(regions)
    nested: list[tuple[np.ndarray, int]] = []  # Each region, and how deep it lies in others.
    for region in filter(np.any, regions):
        around = [(outer, depth) for outer, depth in nested if outer[region].all()]
        if not any(region.sum() >= _REPEAT_SHARE * outer.sum() for outer, _ in around):
            nested.append((region, max((depth + 1 for _, depth in around), default=0)))
    filled = np.zeros(shape, dtype=bool)
    for region, depth in sorted(nested, key=lambda pair: pair[1]):
        filled[region] = depth % 2 == 0
    return filled


def runs_through_centres(polygon: np.ndarray) -> bool:
    """Whether a polygon steps from centre to centre, as one traced on a mask's own pixels does."""
    if np.abs(polygon - np.rint(polygon)).max() > _ON_CENTRE:
        return False
    rows, columns = np.abs(np.diff(np.rint(polygon), axis=0)).T
    return bool(np.all((rows == 0) | (columns == 0) | (rows == columns)))


def traced_pixels(polygon: np.ndarray) -> tuple[np.ndarray, ...]:
    """The index of the pixels that a polygon passes, if it runs through their centres."""
    closed = np.rint(np.vstack([polygon, polygon[:1]]))
    travelled = np.r_[0, np.abs(np.diff(closed, axis=0)).max(axis=1).cumsum()]
    steps = np.arange(travelled[-1] + 1)
    return tuple(np.rint(np.interp(steps, travelled, axis)).astype(int) for axis in closed.T)


def _inside(polygon: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """What a polygon encloses. An inner loop is a hole, but going around twice cancels nothing."""
    turns = winding_numbers(polygon, shape)
    enclosed, odd = turns != 0, turns % 2 == 1
    return enclosed if odd.sum() < (1 - _REPEAT_SHARE) * enclosed.sum() else odd

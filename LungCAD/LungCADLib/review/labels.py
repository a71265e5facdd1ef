"""Placing names beside outlines in a view, where each can be read whole."""

from collections.abc import Sequence

import numpy as np

_GAP_PIXELS = 4
# Up and right is tried first.
_SIDES = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])


def place_labels(
    edges_xy: Sequence[np.ndarray], sizes_xy: Sequence[Sequence[float]], view_xy: Sequence[int]
) -> list[np.ndarray]:
    """The lower left corner of each label, given its outline's pixels and its own size.

    A label goes to the side of its outline where the least of it is cut off by the view or covered
    by an earlier label, so the most important should come first.
    """
    boxes: list[np.ndarray] = []
    view = np.array([(0, 0), view_xy])
    for edge, size in zip(edges_xy, np.array(sizes_xy), strict=True):
        corners = edge[np.argmax(edge @ _SIDES.T, axis=0)] + _GAP_PIXELS * _SIDES
        choices = [np.array([low, low + size]) for low in np.rint(corners - size * (_SIDES < 0))]
        hidden = [sum(_shared(box, o) for o in boxes) - _shared(box, view) for box in choices]
        boxes.append(choices[np.argmin(hidden)])
    return [box[0] for box in boxes]


def _shared(first: np.ndarray, second: np.ndarray) -> float:
    """The area that two boxes have in common."""
    return np.prod((np.minimum(first[1], second[1]) - np.maximum(first[0], second[0])).clip(0))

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

    Each lies within the view, and hides as little as it can of the earlier labels and of its own
    outline. So the most important should come first.
    """
    boxes: list[np.ndarray] = []
    for edge, size in zip(edges_xy, np.array(sizes_xy), strict=True):
        low, high = edge.min(axis=0) - _GAP_PIXELS, edge.max(axis=0) + _GAP_PIXELS
        beside = edge[np.argmax(edge @ _SIDES.T, axis=0)] + _GAP_PIXELS * _SIDES
        over_and_under = [(low[0], high[1]), (low[0], low[1] - size[1])]
        corners = np.vstack([beside - size * (_SIDES < 0), over_and_under])
        corners = np.minimum(corners.round(), np.subtract(view_xy, size)).clip(0)
        choices = np.stack([corners, corners + size], axis=1)
        hidden = [
            sum(_shared(box, other) for other in boxes)
            + np.all((edge >= box[0]) & (edge <= box[1]), axis=1).any() * size.prod() / 2
            for box in choices
        ]
        boxes.append(choices[np.argmin(hidden)])
    return [box[0] for box in boxes]


def _shared(first: np.ndarray, second: np.ndarray) -> float:
    """The area that two boxes have in common."""
    return np.prod((np.minimum(first[1], second[1]) - np.maximum(first[0], second[0])).clip(0))

"""Which of a nodule's voxels touch. It is worked out once, and serves every image."""

from itertools import product

import numpy as np

# One of each opposite pair of steps to the 26 neighbours.
_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
_LEADING_AXES = np.argmax(_DIRECTIONS != 0, axis=1)


class Neighbours:
    """All pairs of voxels that are one step apart. Voxels are numbered in array order.

    Pairs are listed by `direction`, and then line by line in the order of a walk along it.
    """

    def __init__(self, positions: np.ndarray, slice_axis: int | None = None) -> None:
        """`positions` has a row per axis. With a `slice_axis`, no pair crosses slices."""
        wanted = slice(None) if slice_axis is None else _DIRECTIONS[:, slice_axis] == 0
        # A line is named by where it would cross the plane through the origin, and a voxel by
        # its line and its place along it. Sorting those keys walks every line in turn.
        length = int(positions.max()) + 2
        strides = np.array([1, 3 * length, 9 * length**2], dtype=np.int64)
        place = positions[_LEADING_AXES[wanted]]
        lines = strides @ positions - place * (_DIRECTIONS[wanted] @ strides)[:, None]
        keys = lines * length + place
        walks = keys.argsort(axis=1)
        keys.sort(axis=1)
        lines.sort(axis=1)

        # Directions in which no line holds two voxels say nothing about texture.
        is_used = (lines[:, 1:] == lines[:, :-1]).any(axis=1)
        continues = (keys[:, 1:] - keys[:, :-1] == 1)[is_used]
        walks, self.directions = walks[is_used], len(continues)
        self.direction = continues.nonzero()[0]
        self.first, self.second = walks[:, :-1][continues], walks[:, 1:][continues]

    def sum_around(self, values: np.ndarray) -> np.ndarray:
        """For each row of `values`, the sum over each voxel's neighbours."""
        voxels = values.shape[1]
        around = np.full((2, self.directions, voxels), voxels)  # That points at a row of zeros.
        around[0, self.direction, self.first] = self.second
        around[1, self.direction, self.second] = self.first
        columns = np.zeros((voxels + 1, len(values)), np.int32)
        columns[:-1] = values.T
        return columns.take(around.reshape(-1, voxels), axis=0).sum(axis=0, dtype=np.int32).T

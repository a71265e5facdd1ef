"""Which of a nodule's voxels touch. It is worked out once, and serves every image."""

from itertools import product

import numpy as np
from scipy import sparse

# One of each opposite pair of steps to the 26 neighbours.
DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


class Neighbours:
    """Voxels are numbered in array order. A pair is two voxels one step apart."""

    def __init__(self, inside: np.ndarray) -> None:
        positions = np.argwhere(inside)
        count = len(positions)
        # A line is named by where it would cross the plane through the origin, and a voxel by
        # its line and its place along it. Sorting those keys walks every line in turn.
        length = max(inside.shape) + 1
        strides = (3 * length) ** np.arange(3, dtype=np.int64)
        place = positions.T[np.argmax(DIRECTIONS != 0, axis=1)]
        keys = (positions @ strides - place * (DIRECTIONS @ strides)[:, None]) * length + place
        walks = np.argsort(keys, axis=1)
        keys = np.take_along_axis(keys, walks, axis=1)

        # Directions in which no line holds two voxels say nothing about texture.
        is_used = (np.diff(keys // length) == 0).any(axis=1)
        self.walks = walks[is_used]  # The voxels in walking order, a row per direction.
        self.continues = np.diff(keys[is_used]) == 1  # Whether the next one is a neighbour.
        self.direction = np.nonzero(self.continues)[0]  # Of each pair.
        self.first = self.walks[:, :-1][self.continues]
        self.second = self.walks[:, 1:][self.continues]
        self._one_way = sparse.coo_array(
            (np.ones(len(self.first)), (self.first, self.second)), shape=(count, count)
        )

    def sum_around(self, values: np.ndarray) -> np.ndarray:
        """For each row of `values`, the sum over each voxel's neighbours."""
        columns = np.ascontiguousarray(values.T, dtype=float)
        return (self._one_way @ columns + self._one_way.T @ columns).T

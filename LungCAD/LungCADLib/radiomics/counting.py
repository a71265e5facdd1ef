"""Counting for many images and directions at once.

Images differ in their number of grey levels, so their histograms are laid end to end in one row.
"""

from functools import cached_property

import numpy as np

_EPSILON = np.finfo(float).eps


class Bins:
    """The columns of several images' histograms, each with its `image` and its `value`."""

    def __init__(self, widths: np.ndarray, value: np.ndarray | None = None) -> None:
        """Without `value`, each image's columns count 0, 1, 2 and so on."""
        self.widths, self.starts = widths, widths.cumsum() - widths
        self.image = np.arange(len(widths)).repeat(widths)
        self.size = len(self.image)
        if value is None:
            value = np.arange(self.size) - self.starts.repeat(widths)
        self.value = value.astype(float)

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """The sum over each image's columns, which are the last axis."""
        return np.add.reduceat(terms, self.starts, axis=-1)

    def count(
        self, row: np.ndarray, column: np.ndarray, rows: int, weights: np.ndarray | None = None
    ) -> np.ndarray:
        return np.bincount(row * self.size + column, weights, rows * self.size).reshape(rows, -1)

    def deviations(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each image's mean value, and each column's distance from it."""
        mean = self.sums(shares * self.value)
        return mean, self.value - mean.repeat(self.widths, axis=-1)

    def entropy(self, shares: np.ndarray) -> np.ndarray:
        return self.sums(shares * surprise(shares))


class Levels:
    """The grey levels of a nodule's voxels, from 1 up, with a row for each image.

    `bins` has a column for each level that occurs, `column` says which each voxel falls in, and
    `counts` how many do.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.largest = values, values.max(axis=1).astype(np.intp)
        self.images, self.voxels = values.shape
        width = int(self.largest.max()) + 1
        cell = values + np.arange(0, self.images * width, width)[:, None]
        counts = np.bincount(cell.ravel(), minlength=self.images * width)
        is_used = counts > 0
        (used,) = is_used.nonzero()
        self.bins = Bins(is_used.reshape(self.images, -1).sum(axis=1), used % width)
        self.column = (is_used.cumsum(dtype=np.int32) - 1).take(cell)
        self.counts = counts[used]

    @cached_property
    def powers(self) -> np.ndarray:
        """A matrix that sums a row of `bins` by image, times 1, level, level² and level⁻²."""
        level, matrix = self.bins.value, np.zeros((self.bins.size, 4, self.images))
        matrix[np.arange(len(level)), :, self.bins.image] = level[:, None] ** [0, 1, 2, -2]
        return matrix.reshape(len(level), -1)


def tally(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct codes in order, and how often each occurs. It sorts `codes` in place."""
    codes.sort()
    edges = run_edges(codes[1:] != codes[:-1])
    return codes[edges[:-1]], edges[1:] - edges[:-1]


def run_edges(is_break: np.ndarray) -> np.ndarray:
    """Where each run starts, and where the last ends, given whether it breaks after each item."""
    return np.concatenate(([True], is_break, [True])).nonzero()[0]


def pairs_within(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of all ordered pairs within each group, for groups laid end to end."""
    partners = sizes.repeat(sizes)
    first = np.arange(len(partners)).repeat(partners)
    shift = (sizes.cumsum() - sizes).repeat(sizes) - (partners.cumsum() - partners)
    return first, np.arange(len(first)) + shift.repeat(partners)


def surprise(shares: np.ndarray) -> np.ndarray:
    return -np.log2(shares + _EPSILON)

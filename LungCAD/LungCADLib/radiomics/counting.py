"""Counting for many images and directions at once.

Each thing counted carries the number of its group: an image, or a direction in an image.
"""

import numpy as np

_EPSILON = np.finfo(float).eps


def histograms(
    group: np.ndarray, value: np.ndarray, groups: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """A row per group, and a column for each value from 0 to the largest."""
    width = int(value.max(initial=0)) + 1
    counts = np.bincount((group * width + value).ravel(), weights, minlength=groups * width)
    return counts.reshape(groups, width)


def filled_cells(
    group: np.ndarray, row: np.ndarray, column: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The group, row, column and count of each non-zero cell of a matrix per group, in order.

    Texture matrices are nearly empty, so this is far less work than the matrices themselves.
    """
    group_bits, row_bits, column_bits = (
        int(index.max(initial=0)).bit_length() for index in (group, row, column)
    )
    bits = group_bits + row_bits + column_bits
    kind = np.int32 if bits < 32 else np.int64  # Sorts faster.
    codes: np.ndarray = group.astype(kind)
    codes <<= row_bits
    codes |= row
    codes <<= column_bits
    codes |= column
    if 1 << bits <= 8 * codes.size:  # Full enough that counting beats sorting.
        counts = np.bincount(codes.ravel())
        cells = np.flatnonzero(counts > 0)
        counts = counts[cells]
    else:
        cells, counts = np.unique(codes, return_counts=True)
        cells = cells.astype(np.intp)
    return (
        cells >> (row_bits + column_bits),
        (cells >> column_bits) & ((1 << row_bits) - 1),
        cells & ((1 << column_bits) - 1),
        counts.astype(float),
    )


def pairs_within(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of all ordered pairs within each group, for groups laid end to end."""
    partners = sizes.repeat(sizes)
    first = np.arange(len(partners)).repeat(partners)
    shift = (sizes.cumsum() - sizes).repeat(sizes) - (partners.cumsum() - partners)
    return first, np.arange(len(first)) + shift.repeat(partners)


def surprise(shares: np.ndarray) -> np.ndarray:
    return -np.log2(shares + _EPSILON)


def entropy(shares: np.ndarray) -> np.ndarray:
    """In bits, of each row."""
    return np.einsum("ij,ij->i", shares, surprise(shares))


def mean_and_variance(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the column number, for each row of a normalised histogram."""
    value = np.arange(shares.shape[1], dtype=float)
    mean = shares @ value
    return mean, np.einsum("ij,ij->i", shares, (value - mean[:, None]) ** 2)

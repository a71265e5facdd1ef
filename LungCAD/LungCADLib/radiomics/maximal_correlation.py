"""Haralick's maximal correlation coefficient, which needs an eigenvalue of each matrix."""

from itertools import pairwise

import numpy as np
from scipy.linalg.lapack import ssyevx

from LungCADLib.radiomics.counting import Bins, run_edges

_MOST_SMALL = 20


def maximal_correlation(
    marginal: np.ndarray,
    bins: Bins,
    group: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    cell: np.ndarray,
) -> np.ndarray:
    """The root of the second eigenvalue of Haralick's Q, by direction and image.

    Q is similar to the square of the symmetric matrix p(i, j) / sqrt(p(i) p(j)), so this is the
    second largest magnitude among that matrix's eigenvalues. The largest is always 1.

    Each filled `cell` has its matrix's number in `group`, and two places in the flat `marginal`.
    """
    is_present = marginal > 0
    sizes = bins.sums(is_present.astype(np.intp)).ravel()
    rank = is_present.cumsum() - 1
    firsts = sizes.cumsum() - sizes
    first = firsts[group]
    row, column = rank[high] - first, rank[low] - first
    roots = np.sqrt(marginal).ravel()
    entry = cell / (roots[low] * roots[high])

    # An entry of 1 is a pair of levels that meet no others, which makes the answer 1 as well.
    # That settles most directions of a small nodule.
    result = (sizes > 1).astype(float)
    is_open = np.bincount(group[entry > 1 - 1e-12], minlength=len(sizes)) == 0
    (solved,) = is_open.nonzero()

    # All open matrices lie in one buffer, by size. Padding only adds eigenvalues of 0.
    step = np.where(sizes[solved] > _MOST_SMALL, 12, 4)
    padded = -(-sizes[solved] // step) * step
    order = padded.argsort()
    solved, padded = solved[order], padded[order]
    width, start = np.zeros((2, len(sizes)), np.intp)
    width[solved], start[solved] = padded, (padded * padded).cumsum() - padded * padded
    (cells,) = is_open[group].nonzero()
    group, row, column, entry = group[cells], row[cells], column[cells], entry[cells]
    buffer, corner, stride = np.zeros(int(padded @ padded)), start[group], width[group]
    buffer[corner + row * stride + column] = buffer[corner + column * stride + row] = entry
    edges = run_edges(padded[1:] != padded[:-1]).tolist() if len(solved) else []
    present = roots[is_present.ravel()]
    for begin, end in pairwise(edges):
        members, size = solved[begin:end], int(padded[begin])
        matrices = buffer[start[members[0]] :][: len(members) * size**2].reshape(-1, size, size)
        if size <= _MOST_SMALL:
            eigenvalues = np.linalg.eigvalsh(matrices)
            result[members] = np.maximum(eigenvalues[:, -2], -eigenvalues[:, 0])
        else:
            place, own = np.arange(size), sizes[members]
            leading = present.take(firsts[members, None] + place, mode="clip")
            result[members] = _largest_left(matrices, leading * (place < own[:, None]), own)
    return result.reshape(len(marginal), -1)


def _largest_left(matrices: np.ndarray, leading: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The largest magnitude of an eigenvalue, once the `leading` eigenvector is taken out.

    Asking for that one alone, in float32, halves the time, and is right to about 1e-7.
    """
    rest, leading = matrices.astype(np.float32), leading.astype(np.float32)
    rest -= leading[:, :, None] * leading[:, None]
    largest = [
        ssyevx(square[:size, :size].T, compute_v=0, range="I", lower=1, il=size, iu=size)[0][0]
        for square, size in zip(rest @ rest, sizes.tolist(), strict=True)
    ]
    return np.sqrt(np.clip(largest, 0, 1))

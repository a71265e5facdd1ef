"""Cubic B-spline interpolation with mirrored edges, as a matrix for each axis."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

# In voxels. Farther than this, a voxel's weight is below float64's precision.
REACH = 28


def cubic_b_spline(offsets: np.ndarray) -> np.ndarray:
    distance = np.abs(offsets)
    outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    return (outer * outer * outer - 4 * inner * inner * inner) / 6


@lru_cache(maxsize=128)
def coefficient_weights(size: int) -> np.ndarray:
    """The matrix from a line of voxels to its spline's coefficients, two more at each end."""
    mirrored = np.abs((np.arange(-2, size + 2) + size - 1) % max(2 * size - 2, 1) - (size - 1))
    spread = np.eye(size)[mirrored]
    return (spread @ np.linalg.inv((spread[1:-3] + 4 * spread[2:-2] + spread[3:-1]) / 6)).T


def spline_weights(size: int, positions: np.ndarray) -> np.ndarray:
    """The matrix from a line of voxels to its values at `positions`."""
    knots = np.arange(-2, size + 2)[:, None]
    return coefficient_weights(size) @ cubic_b_spline(knots - positions)


def along_each_axis(voxels: np.ndarray, matrices: Iterable[np.ndarray]) -> np.ndarray:
    """Apply a matrix along each axis, with a row per old voxel and a column per new one."""
    voxels = voxels.astype(float)
    for matrix in matrices:  # The first axis is used up, and comes back last.
        voxels = (voxels.reshape(len(voxels), -1).T @ matrix).reshape(*voxels.shape[1:], -1)
    return voxels

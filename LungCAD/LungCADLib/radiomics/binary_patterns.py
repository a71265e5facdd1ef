"""Local binary patterns: how a voxel compares with a ring or a sphere of samples around it."""

import warnings
from functools import cache
from itertools import combinations, product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from skimage.feature import local_binary_pattern

_CHUNK_VOXELS = 4096


def patterns_2d(voxels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The uniform pattern of eight samples at one pixel's distance, slice by slice."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Applying `local_binary_pattern` to floating-point")
        return np.concatenate(
            [
                local_binary_pattern(voxels[index], 8, 1, "uniform")[inside[index]]
                for index in np.flatnonzero(inside.any(axis=(1, 2)))
            ]
        )


def patterns_3d(voxels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Three rows: the pattern's norm in spherical harmonics 0 and 1, and the samples' kurtosis.

    Every voxel has its 42 samples at the same offsets, so cubic interpolation is one matrix
    product with the spline coefficients of its 5 × 5 × 5 neighbourhood.
    """
    coefficients = np.pad(ndimage.spline_filter(voxels, mode="mirror"), 2, mode="reflect")
    neighbourhoods = sliding_window_view(coefficients, (5, 5, 5))
    positions = np.argwhere(inside)
    results = []
    for start in range(0, len(positions), _CHUNK_VOXELS):
        chunk = positions[start : start + _CHUNK_VOXELS]
        samples = neighbourhoods[tuple(chunk.T)].reshape(-1, 125) @ _spline_weights()
        # As in pyradiomics, samples have the image's type, and are 0 beyond its last voxels.
        if voxels.dtype.kind != "f":
            samples = np.trunc(samples + np.copysign(0.5, samples))
        at_edge = np.hstack([chunk == 0, chunk == np.array(voxels.shape) - 1])
        samples[at_edge @ np.vstack([_sphere().T < 0, _sphere().T > 0])] = 0
        results.append(_describe(samples, voxels[tuple(chunk.T)]))
    return np.hstack(results)


def cubic_b_spline(offsets: np.ndarray) -> np.ndarray:
    outer, inner = np.maximum(2 - np.abs(offsets), 0), np.maximum(1 - np.abs(offsets), 0)
    return (outer * outer * outer - 4 * inner * inner * inner) / 6


def _describe(samples: np.ndarray, centres: np.ndarray) -> np.ndarray:
    pattern = (samples >= centres[:, None]).astype(float)
    degree_0 = pattern.sum(axis=1) * (len(_sphere()) ** 0.5 / (4 * np.pi))
    # Rounded, so that patterns with one norm tie exactly at a percentile.
    degree_1 = np.linalg.norm(pattern @ _degree_1_kernel(), axis=1).round(11)
    squares = (samples - samples.mean(axis=1, keepdims=True)) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):  # Equal samples have no kurtosis.
        kurtosis = (squares**2).mean(axis=1) / squares.mean(axis=1) ** 2 - 3
    return np.stack([degree_0, degree_1, kurtosis])


@cache
def _sphere() -> np.ndarray:
    """The corners and edge midpoints of an icosahedron on the unit sphere, in array order."""
    golden = (1 + 5**0.5) / 2
    corners = [
        np.roll([a, b * golden, 0], shift)
        for a, b, shift in product((-1, 1), (-1, 1), range(3))
    ]  # fmt: skip
    midpoints = [a + b for a, b in combinations(corners, 2) if a @ b > 1]
    points = np.array(corners + midpoints)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@cache
def _spline_weights() -> np.ndarray:
    cubic = cubic_b_spline(_sphere().T[:, None, :] - np.arange(-2, 3)[:, None])
    return np.einsum("as,bs,cs->abcs", *cubic).reshape(125, -1)


@cache
def _degree_1_kernel() -> np.ndarray:
    """The sum over m of Y(1, m) at one sample times Y(1, m) at another, which is real.

    pyradiomics swaps the two angles and takes no conjugate. Its values need the same.
    """
    first, second, third = _sphere().T
    azimuth, polar = np.arccos(third), np.arctan2(second, first)
    sine, cosine = np.abs(np.sin(polar)), np.cos(polar)
    kernel = np.outer(cosine, cosine) + np.outer(sine, sine) * np.cos(azimuth[:, None] + azimuth)
    return kernel * 3 / (4 * np.pi)

"""Local binary patterns: how a voxel compares with a ring or a sphere of samples around it."""

from functools import cache
from itertools import combinations, product

import numpy as np

from LungCADLib.radiomics import splines
from LungCADLib.radiomics.region import Region

_CHUNK_VOXELS = 4096
_ANGLES = 2 * np.pi * np.arange(8) / 8
# By row or column, sample and voxel; rounded as by scikit-image, which pyradiomics calls.
_RING = np.round([-np.sin(_ANGLES), np.cos(_ANGLES)], 5)[:, :, None]
_CUBE = np.indices((5, 5, 5)).reshape(3, -1)


def patterns_2d(region: Region, slice_axis: int) -> np.ndarray:
    """The uniform pattern of eight samples at one pixel's distance, within each slice.

    The samples are bilinear, and 0 beyond the image. They are summed in scikit-image's order,
    since a rounding decides where a sample equals the centre.
    """
    near, box = region.around([1, 1, 1])
    padded = np.zeros([size + 2 for size in near.shape])
    padded[1:-1, 1:-1, 1:-1] = near
    strides = np.array(padded.strides) // padded.itemsize
    corner = [[at.start - own.start - 1] for at, own in zip(region.box, box, strict=True)]
    plane = [[1, 2], [0, 2], [1, 0]][slice_axis]
    place = region.positions[plane][:, None] + _RING
    down, right = place - np.floor(place)
    steps = np.floor(_RING).astype(int) * strides[plane][:, None, None]
    first = strides @ (region.positions - corner) + steps[0] + steps[1]
    top, bottom = (
        (1 - right) * padded.take(at) + right * padded.take(at + strides[plane[1]], mode="clip")
        for at in (first, np.minimum(first + strides[plane[0]], padded.size - 1))
    )
    is_above = (1 - down) * top + down * bottom >= region.values
    return np.where((is_above[1:] != is_above[:-1]).sum(axis=0) <= 2, is_above.sum(axis=0), 9.0)


def patterns_3d(region: Region) -> np.ndarray:
    """Three rows: the pattern's norm in spherical harmonics 0 and 1, and the samples' kurtosis.

    Every voxel has its 42 samples at the same offsets, so cubic interpolation is one matrix
    product with the spline coefficients of its 5 × 5 × 5 neighbourhood.
    """
    near, box = region.around([splines.REACH] * 3)
    coefficients = splines.along_each_axis(
        near,
        (
            splines.coefficient_weights(size)[:, edge.start : edge.stop + 4]
            for size, edge in zip(near.shape, box, strict=True)
        ),
    )
    strides = np.array(coefficients.strides) // coefficients.itemsize
    corners, offsets = strides @ np.array(region.inside.nonzero()), strides @ _CUBE
    last = [[size - 1] for size in region.voxels.shape]
    at_edge = np.concatenate([region.positions == 0, region.positions == last]).T
    results = []
    for chunk in (slice(at, at + _CHUNK_VOXELS) for at in range(0, len(corners), _CHUNK_VOXELS)):
        samples = coefficients.take(corners[chunk, None] + offsets) @ _spline_weights()
        # As in pyradiomics, samples have the image's type, and are 0 beyond its last voxels.
        if region.voxels.dtype.kind != "f":
            samples = np.trunc(samples + np.copysign(0.5, samples))
        samples[at_edge[chunk].astype(float) @ _outward() > 0] = 0
        results.append(_describe(samples, region.values[chunk]))
    return np.concatenate(results, axis=1)


def _describe(samples: np.ndarray, centres: np.ndarray) -> np.ndarray:
    pattern = (samples >= centres[:, None]).astype(float)
    degree_0 = pattern.sum(axis=1) * (len(_sphere()) ** 0.5 / (4 * np.pi))
    # Rounded, so that patterns with one norm tie exactly at a percentile.
    harmonics = pattern @ _degree_1_kernel()
    degree_1 = np.sqrt((harmonics * harmonics).sum(axis=1)).round(11)
    squares = (samples - samples.sum(axis=1, keepdims=True) / samples.shape[1]) ** 2
    # Equal samples have no kurtosis.
    kurtosis = samples.shape[1] * (squares * squares).sum(axis=1) / squares.sum(axis=1) ** 2 - 3
    return np.array([degree_0, degree_1, kurtosis])


@cache
def _outward() -> np.ndarray:
    """For the image's three lower and three upper faces, 1 for each sample that lies beyond."""
    return np.vstack([_sphere().T < 0, _sphere().T > 0]).astype(float)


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
    cubic = splines.cubic_b_spline(_sphere().T[:, None, :] - np.arange(-2, 3)[:, None])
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

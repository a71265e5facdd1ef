"""The Laplacian of Gaussian and the gradient, with the values that ITK's filters give.

ITK's pipeline takes longer to start than a nodule takes to filter. Its roundings to float32 are
kept, since they can decide which bin a value falls in.
"""

import math
from functools import lru_cache

import numpy as np

from LungCADLib.radiomics.region import Region

# Deriche's fit of a Gaussian and of its second derivative by two damped waves, with the
# constants that ITK uses: each wave is (a cos + b sin)(frequency x) exp(-decay x).
_FREQUENCIES = np.array([0.6681, 2.0787])
_DECAYS = np.array([1.3932, 1.3732])
_COSINES = np.array([[1.3530, -0.3531], [-1.3563, 0.3446]])
_SINES = np.array([[1.8151, 0.0902], [5.2318, -2.2355]])
_REACH_SIGMAS = 32  # By then the waves are below float64's precision.
_SEEN_SIGMAS = 16  # And by then, well below float32's.


def log_fits(region: Region, sigma_mm: float) -> bool:
    """Whether the image is large enough for this scale, by pyradiomics' rule."""
    axes = zip(region.voxels.shape, region.spacing_mm.tolist(), strict=True)
    return all(size >= max(math.ceil(sigma_mm / step_mm) + 1, 4) for size, step_mm in axes)


def laplacian_of_gaussian(region: Region, sigma_mm: float) -> np.ndarray:
    """The scale-normalised filter at the nodule's voxels. NaN where the image is too small."""
    if not log_fits(region, sigma_mm):
        return np.full(len(region.values), np.nan)
    spacing_mm = region.spacing_mm.tolist()
    source, box = region.around([math.ceil(_SEEN_SIGMAS * sigma_mm / mm) for mm in spacing_mm])
    weights = [
        _line_weights(size, step_mm, sigma_mm)[:, :, edge]
        for size, step_mm, edge in zip(source.shape, spacing_mm, box, strict=True)
    ]
    source, total = source.astype(float), np.zeros(1)
    for derived in (2, 1, 0):
        voxels = source
        for axis in (derived, *(other for other in (2, 1, 0) if other != derived)):
            matrix, (slices, rows, columns) = weights[axis][int(axis == derived)], voxels.shape
            if axis == 2:
                voxels = (voxels.reshape(-1, columns) @ matrix).reshape(slices, rows, -1)
            elif axis == 1:
                voxels = matrix.T @ voxels
            else:
                voxels = (matrix.T @ voxels.reshape(slices, -1)).reshape(-1, rows, columns)
            voxels = _rounded(voxels)
        total = _rounded(total + voxels / spacing_mm[derived] ** 2)
    return total[region.inside]


def gradient_magnitude(region: Region) -> np.ndarray:
    """The gradient's length at the nodule's voxels, by central differences with edges repeated."""
    voxels, position, squares = region.voxels, region.positions, 0
    for axis in (2, 1, 0):
        before, after = list(position), list(position)
        before[axis] = np.maximum(position[axis] - 1, 0)
        after[axis] = np.minimum(position[axis] + 1, voxels.shape[axis] - 1)
        change = voxels[tuple(after)].astype(float) - voxels[tuple(before)]
        squares += (change * (0.5 / region.spacing_mm[axis])) ** 2
    return _rounded(np.sqrt(squares))


def _rounded(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32).astype(float)


@lru_cache(maxsize=128)
def _line_weights(size: int, spacing_mm: float, sigma_mm: float) -> np.ndarray:
    """The blur and its second derivative, by source and target voxel. Edges are repeated."""
    sigma = sigma_mm / spacing_mm
    reach = int(_REACH_SIGMAS * sigma) + size
    offsets = np.arange(-reach, reach + 1)
    waves = np.exp(np.outer(1j * _FREQUENCIES - _DECAYS, np.abs(offsets) / sigma))
    blur, curvature = _COSINES @ waves.real + _SINES @ waves.imag
    blur /= blur.sum()
    curvature -= curvature.sum() * blur
    curvature *= 2 * sigma_mm**2 / (curvature @ offsets**2)

    kernels = np.stack([blur, curvature])
    lags = np.arange(size)[:, None] - np.arange(size) + reach
    weights = kernels[:, lags]
    tails = kernels.cumsum(axis=1)[:, lags[0]]
    weights[:, 0], weights[:, -1] = tails, tails[:, ::-1]
    return weights

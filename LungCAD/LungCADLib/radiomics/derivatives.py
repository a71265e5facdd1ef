"""The Laplacian of Gaussian and the gradient, with the values that ITK's filters give.

ITK's pipeline takes longer to start than a nodule takes to filter. Its roundings to float32 are
kept, since they can decide which bin a value falls in.
"""

from functools import lru_cache

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume, bounding_box

# Deriche's fit of a Gaussian and of its second derivative by two damped waves, with the
# constants that ITK uses: each wave is (a cos + b sin)(frequency x) exp(-decay x).
_FREQUENCIES = np.array([0.6681, 2.0787])
_DECAYS = np.array([1.3932, 1.3732])
_COSINES = np.array([[1.3530, -0.3531], [-1.3563, 0.3446]])
_SINES = np.array([[1.8151, 0.0902], [5.2318, -2.2355]])
_REACH_SIGMAS = 32  # By then the waves are below float64's precision.


def log_fits(grid: Grid, sigma_mm: float) -> bool:
    """Whether the image is large enough for this scale, by pyradiomics' rule."""
    needed = np.maximum(np.ceil(sigma_mm / grid.spacing_mm) + 1, 4)
    return bool(np.all(grid.shape >= needed))


def laplacian_of_gaussian(crop: Volume, inside: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Normalised across scale, at the voxels of `inside`."""
    box = bounding_box(inside)
    spacing_mm = crop.grid.spacing_mm.tolist()
    source = crop.voxels.astype(float)
    total = np.zeros(1)
    for derived in (2, 1, 0):
        voxels = source
        for axis in (derived, *(other for other in (2, 1, 0) if other != derived)):
            weights = _line_weights(source.shape[axis], spacing_mm[axis], sigma_mm)
            voxels = voxels.swapaxes(axis, 2) @ weights[int(axis == derived), :, box[axis]]
            voxels = _rounded(voxels).swapaxes(axis, 2)
        total = _rounded(total + voxels / spacing_mm[derived] ** 2)
    return total[inside[box]]


def gradient_magnitude(crop: Volume, inside: np.ndarray) -> np.ndarray:
    """From central differences with edges repeated, at the voxels of `inside`."""
    position = np.nonzero(inside)
    squares = np.zeros(len(position[0]))
    for axis in (2, 1, 0):
        before, after = list(position), list(position)
        before[axis] = np.maximum(position[axis] - 1, 0)
        after[axis] = np.minimum(position[axis] + 1, inside.shape[axis] - 1)
        change = crop.voxels[tuple(after)].astype(float) - crop.voxels[tuple(before)]
        squares += (change * (0.5 / crop.grid.spacing_mm[axis])) ** 2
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

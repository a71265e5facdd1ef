"""The images that features are taken from. Each is kept only at the nodule's voxels."""

from itertools import product

import numpy as np

from LungCADLib.geometry.volume import Volume, bounding_box
from LungCADLib.radiomics.binary_patterns import patterns_2d, patterns_3d
from LungCADLib.radiomics.derivatives import gradient_magnitude, laplacian_of_gaussian, log_fits

# In pyradiomics' order. The letters stand for x, y and z.
_WAVELETS = ("LLH", "LHL", "LHH", "HLL", "HLH", "HHL", "HHH", "LLL")
_RESCALINGS = ("square", "squareroot", "logarithm", "exponential")
_PATTERNS_3D = ("lbp-3D-m1", "lbp-3D-m2", "lbp-3D-k")

# The first coiflet: (-3 + r, 1 - r, 14 - 2r, 14 + 2r, 5 + r, 1 - r) / 32, where r is the root of 7.
_LOW_PASS = np.sqrt(2) * np.array(
    [
        -0.011070271529231544,
        -0.05142972847076845,
        0.2721405430584631,
        0.6028594569415369,
        0.23892972847076846,
        -0.05142972847076845,
    ]
)
_TAPS = np.column_stack([_LOW_PASS, _LOW_PASS[::-1] * [-1, 1, -1, 1, -1, 1]])


def image_names(log_sigmas_mm: tuple[float, ...]) -> list[str]:
    return [
        "original",
        *(f"wavelet-{bands}" for bands in _WAVELETS),
        *map(log_name, log_sigmas_mm),
        *_RESCALINGS,
        "gradient",
        "lbp-2D",
        *_PATTERNS_3D,
    ]


def log_name(sigma_mm: float) -> str:
    return f"log-sigma-{str(sigma_mm).replace('.', '-')}-mm-3D"


def filtered_values(
    crop: Volume, inside: np.ndarray, log_sigmas_mm: tuple[float, ...]
) -> dict[str, np.ndarray]:
    """The nodule's voxels in each image. A LoG scale that does not fit is left out."""
    values = crop.voxels[inside].astype(float)
    largest = np.float64(np.abs(crop.voxels).max())
    return {
        "original": values,
        **_wavelets(crop.voxels, inside),
        **{
            log_name(sigma_mm): laplacian_of_gaussian(crop, inside, sigma_mm)
            for sigma_mm in log_sigmas_mm
            if log_fits(crop.grid, sigma_mm)
        },
        **dict(zip(_RESCALINGS, _rescalings(values, largest), strict=True)),
        "gradient": gradient_magnitude(crop, inside),
        "lbp-2D": patterns_2d(crop.voxels, inside),
        **dict(zip(_PATTERNS_3D, patterns_3d(crop.voxels, inside), strict=True)),
    }


def _wavelets(voxels: np.ndarray, inside: np.ndarray) -> dict[str, np.ndarray]:
    """One level of the stationary transform.

    Taps are added one by one, along x first, so that values round as PyWavelets' do. In a thin
    crop many are equal but for rounding, which then decides their side of a percentile.
    """
    box = bounding_box(inside)
    # The image is periodic, after an odd size is made even by repeating the first voxel.
    reached = [
        np.arange(edge.start - 2, edge.stop + 3) % (size + size % 2) % size
        for edge, size in zip(box, voxels.shape, strict=True)
    ]
    bands = voxels[np.ix_(*reached)].astype(float)[None]
    for edge, size in zip(box[::-1], voxels.shape[::-1], strict=True):
        source = np.ascontiguousarray(np.moveaxis(bands, 3, 1))
        bands = _convolve(source, (0, 1, 2, 3, 4, 5))
        if edge.stop == size and size % 2 == 0:  # PyWavelets takes the wrapped taps backwards.
            bands[:, -1:] = _convolve(source[:, -6:], (2, 1, 0, 3, 4, 5))
    names = (f"wavelet-{''.join(letters)}" for letters in product("LH", repeat=3))
    return dict(zip(names, bands[:, inside[box]], strict=True))


def _convolve(source: np.ndarray, lags: tuple[int, ...]) -> np.ndarray:
    """Both bands of each image along its first axis, which loses five voxels."""
    size = source.shape[1] - 5
    bands = np.zeros((len(source), 2, size, *source.shape[2:]))
    for lag in lags:
        bands += _TAPS[lag, :, None, None, None] * source[:, None, 5 - lag : 5 - lag + size]
    return bands.reshape(-1, *bands.shape[2:])


def _rescalings(values: np.ndarray, largest: np.float64) -> list[np.ndarray]:
    """Four curves, each scaled so that the crop's largest magnitude maps to itself."""
    sign, magnitude = np.sign(values), np.abs(values)
    with np.errstate(divide="ignore", invalid="ignore"):  # An image of zeros has no scale.
        return [
            (values * (1 / np.sqrt(largest))) ** 2,
            sign * np.sqrt(magnitude * largest),
            sign * np.log(magnitude + 1) * (largest / np.log(largest + 1)),
            np.exp(values * (np.log(largest) / largest)),
        ]

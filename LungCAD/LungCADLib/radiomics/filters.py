"""The images that features are taken from. Each is kept only at the nodule's voxels."""

import numpy as np

from LungCADLib.radiomics.binary_patterns import patterns_2d, patterns_3d
from LungCADLib.radiomics.derivatives import gradient_magnitude, laplacian_of_gaussian
from LungCADLib.radiomics.plan import ImageType
from LungCADLib.radiomics.region import Region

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


def filtered_values(region: Region, kind: ImageType, slice_axis: int | None) -> np.ndarray:
    """A row for each of this type's images, in the order of their names. NaN where undefined."""
    match kind.filter:
        case "Original":
            return region.values[None]
        case "Wavelet":
            return _wavelets(region, slice_axis)
        case "LoG":
            return np.array([laplacian_of_gaussian(region, mm) for mm in kind.sigmas_mm])
        case "Gradient":
            return gradient_magnitude(region)[None]
        case "LBP2D":
            return patterns_2d(region, slice_axis or 0)[None]
        case "LBP3D":
            return patterns_3d(region)
    return _rescaled(region.values, region.largest_magnitude, kind.filter)[None]


def _wavelets(region: Region, slice_axis: int | None) -> np.ndarray:
    """One level of the stationary transform.

    Taps are added one by one, along x first, so that values round as PyWavelets' do. In a thin
    crop many are equal but for rounding, which then decides their side of a percentile.
    """
    edges, bands = list(zip(region.box, region.voxels.shape, strict=True)), region.voxels
    for axis, (edge, size) in enumerate(edges):
        # The image is periodic, after an odd size is made even by repeating the first voxel.
        reached = np.arange(edge.start - 2, edge.stop + 3) % (size + size % 2) % size
        bands = bands.take(reached[2:-3] if axis == slice_axis else reached, axis)
    bands = bands[None]
    for axis, (edge, size) in reversed(list(enumerate(edges))):
        bands = source = np.ascontiguousarray(bands.transpose(0, 3, 1, 2), float)
        if axis != slice_axis:
            bands = _convolve(source, (0, 1, 2, 3, 4, 5))
            if edge.stop == size and size % 2 == 0:  # PyWavelets takes the wrapped taps backwards.
                bands[:, -1:] = _convolve(source[:, -6:], (2, 1, 0, 3, 4, 5))
    values = bands[:, region.inside]
    return np.concatenate([values[1:], values[:1]])


def _convolve(source: np.ndarray, lags: tuple[int, ...]) -> np.ndarray:
    """Both bands of each image along its first axis, which loses five voxels."""
    size = source.shape[1] - 5
    bands = np.zeros((len(source), 2, size, *source.shape[2:]))
    for lag in lags:
        bands += _TAPS[lag, :, None, None, None] * source[:, None, 5 - lag : 5 - lag + size]
    return bands.reshape(-1, *bands.shape[2:])


def _rescaled(values: np.ndarray, largest: np.float64, curve: str) -> np.ndarray:
    """The values through one curve, scaled so that the image's largest magnitude maps to itself."""
    match curve:
        case "Square":
            return (values * (1 / np.sqrt(largest))) ** 2
        case "SquareRoot":
            return np.sign(values) * np.sqrt(np.abs(values) * largest)
        case "Logarithm":
            return np.sign(values) * np.log(np.abs(values) + 1) * (largest / np.log(largest + 1))
    return np.exp(values * (np.log(largest) / largest))

"""The multi-scale Hessian blob filter."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np

from LungCADLib.anatomy.lungs import Lungs
from LungCADLib.detection.paper.candidates import Candidate, strongest
from LungCADLib.geometry.morphology import dilate, erode
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Mask, Volume, bounding_box

LUNG_HU = -850.0
# Calcium and contrast would outshine soft tissue.
TISSUE_HU = 50.0
# Each Gaussian width, with the voxel size that it is worked out at.
SCALES_MM = ((1.2, 1.0), (1.8, 1.0), (2.8, 1.5), (4.3, 2.0), (6.5, 3.0), (10.0, 4.0))
# A ball answers most at a Gaussian width of its diameter over 2 sqrt(3).
DIAMETER_PER_SIGMA = 2 * 3**0.5
# The paper's cut-off on the largest eigenvalue. Above it only shape counts, not contrast. A fixed
# value, unlike a share of the scan's maximum, treats a nodule alike in every scan.
CUTOFF_HU = 200.0
MIN_CURVATURE_HU = 6.0
MIN_RESPONSE = 0.002
_CLOSING_STEPS = 4


@dataclass(frozen=True)
class _Responses:
    """The blob response at one scale, where it is not zero. `voxels` are rising flat indices."""

    level: Volume
    sigma_mm: float
    voxels: np.ndarray
    values: np.ndarray

    def dense(self) -> Volume:
        response = np.zeros(self.level.grid.shape, dtype=np.float32)
        response.flat[self.voxels] = self.values
        return Volume(response, self.level.grid)


def lung_only(chest: Volume, repaired: Lungs) -> Volume:
    """The lungs' box, with plain lung in place of all that is outside them."""
    lungs = repaired.both
    # A nodule that fills a thin corner of the lung parts it, and leaves no pit to repair.
    closed = erode(dilate(lungs.voxels, _CLOSING_STEPS), _CLOSING_STEPS)
    lungs = Mask(closed, lungs.grid)
    extent = lungs.grid.cropped(bounding_box(lungs.voxels)).corners_lps_mm()
    chest = chest.cropped(chest.grid.box_around(extent, 6))
    hu = resample(lungs, chest.grid, "linear").voxels
    for share, plane in zip(hu, chest.voxels, strict=True):  # In place, to need no second volume.
        share *= np.minimum(plane, TISSUE_HU) - LUNG_HU
        share += LUNG_HU
    return Volume(hu, chest.grid)


def find_blobs(lungs_hu: Volume, limit: int) -> list[Candidate]:
    """The best peaks of the response over all scales."""
    with ThreadPoolExecutor(2) as pool:
        scales = pool.map(lambda level: _peaks(_responses(*level), limit), _levels(lungs_hu))
        return strongest([blob for blobs in scales for blob in blobs], limit)


def blob_response(lungs_hu: Volume) -> Volume:
    """The strongest response over the scales, from 0 to 1, to look at."""
    best = np.zeros(lungs_hu.grid.shape, dtype=np.float32)
    for level in _levels(lungs_hu):
        scale = _responses(*level)
        np.maximum(best, resample(scale.dense(), lungs_hu.grid, "linear").voxels, out=best)
    return Volume(best, lungs_hu.grid)


def blobness(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """The paper's equation 17, from the least and the most curvature of a bright spot."""
    bounded = np.maximum(most, CUTOFF_HU)
    least = np.maximum(least, 0)
    return least**2 * bounded * (3 / (2 * least + bounded)) ** 3


def _levels(lungs_hu: Volume) -> Iterator[tuple[Volume, float]]:
    """The image at each scale, with that scale's Gaussian width."""
    level, blurred_mm = lungs_hu, 0.0
    for sigma_mm, spacing_mm in SCALES_MM:
        if spacing_mm > level.grid.spacing_mm[0]:
            level = resample(level, level.grid.with_spacing(spacing_mm), "linear")
        level, blurred_mm = smooth(level, np.sqrt(sigma_mm**2 - blurred_mm**2)), sigma_mm
        yield level, sigma_mm


def _responses(level: Volume, sigma_mm: float) -> _Responses:
    gain = float(sigma_mm / level.grid.spacing_mm[0]) ** 2
    voxels, hessian = _bright_spots(level.voxels, gain)
    return _Responses(level, sigma_mm, voxels, blobness(*_extreme_eigenvalues(*hessian)))


def _peaks(scale: _Responses, limit: int) -> list[Candidate]:
    is_strong, strides = scale.values > MIN_RESPONSE, _strides(scale.level.voxels)
    voxels, response = scale.voxels[is_strong], scale.values[is_strong]
    peaks = np.arange(len(voxels))
    for step in product((0, 1, -1), repeat=3):
        neighbours = voxels[peaks] + strides @ step
        at = np.searchsorted(voxels, neighbours).clip(max=len(voxels) - 1)
        peaks = peaks[(voxels[at] != neighbours) | (response[peaks] >= response[at])]
    peaks = peaks[np.argsort(-response[peaks], kind="stable")[:limit]]
    index = np.transpose(np.unravel_index(voxels[peaks], scale.level.grid.shape))
    diameter_mm = DIAMETER_PER_SIGMA * scale.sigma_mm
    # Small peaks are far the commonest, and the least often nodules.
    weight = min(diameter_mm / 15, 1)
    return [
        Candidate(center, diameter_mm, weight * float(value))
        for center, value in zip(scale.level.grid.to_lps(index), response[peaks], strict=True)
    ]


def _bright_spots(hu: np.ndarray, gain: float) -> tuple[np.ndarray, list[np.ndarray]]:
    """The few voxels that curve down along every axis, and their negated Hessian times `gain`."""
    flat, (z, y, x) = hu.ravel(), _strides(hu)
    least = MIN_CURVATURE_HU / gain
    found = []
    for level in range(1, len(hu) - 1):  # Slice by slice, which stays in the processor's cache.
        plane = hu[level]
        bound = 2 * plane[1:-1, 1:-1] - least
        spots = np.zeros(plane.shape, dtype=bool)
        spots[1:-1, 1:-1] = (
            (plane[1:-1, 2:] + plane[1:-1, :-2] < bound)
            & (plane[2:, 1:-1] + plane[:-2, 1:-1] < bound)
            & (hu[level + 1, 1:-1, 1:-1] + hu[level - 1, 1:-1, 1:-1] < bound)
        )
        found.append(np.flatnonzero(spots) + level * z)
    at = np.concatenate(found) if found else np.zeros(0, dtype=int)
    diagonal = [gain * (2 * flat[at] - flat[at + a] - flat[at - a]) for a in (z, y, x)]
    mixed = [
        gain / 4 * (flat[at + a - b] + flat[at - a + b] - flat[at + a + b] - flat[at - a - b])
        for a, b in ((z, y), (z, x), (y, x))
    ]
    return at, diagonal + mixed


def _extreme_eigenvalues(*hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest eigenvalue of symmetric 3 × 3 matrices, in closed form."""
    zz, yy, xx, zy, zx, yx = hessian
    mean = (zz + yy + xx) / 3
    zz, yy, xx = zz - mean, yy - mean, xx - mean
    spread = np.sqrt((zz**2 + yy**2 + xx**2 + 2 * (zy**2 + zx**2 + yx**2)) / 6) + 1e-6
    determinant = zz * (yy * xx - yx**2) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
    angle = np.arccos(np.clip(determinant / (2 * spread**3), -1, 1)) / 3
    return mean + 2 * spread * np.cos(angle + 2 * np.pi / 3), mean + 2 * spread * np.cos(angle)


def _strides(voxels: np.ndarray) -> np.ndarray:
    return np.array([voxels.shape[1] * voxels.shape[2], voxels.shape[2], 1])

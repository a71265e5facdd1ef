"""A nodule's long and short axis, as calipers on one slice would give them."""

from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator
from scipy import ndimage
from scipy.spatial import ConvexHull, distance

from LungCADLib.geometry.islands import split_far_islands
from LungCADLib.geometry.volume import Mask

_SMOOTHING = 0.33
_LEVEL_MARGIN = 0.02


@dataclass(frozen=True, eq=False)
class Axes:
    """A long and a short axis: their lengths, and their end points as 2 × 3 arrays."""

    long_mm: float
    short_mm: float
    long_ends_lps_mm: np.ndarray
    short_ends_lps_mm: np.ndarray


def axes_in_plane(mask: Mask, axis: int = 0) -> Axes:
    """The longest diameter on any slice, and the longest chord at right angles on that slice.

    `axis` is 0 for axial slices, 1 for coronal and 2 for sagittal, however the mask is stored.
    Nearby islands are measured as one; a stray one, far from the bulk, is left out. The mask
    must not be empty.
    """
    mask = split_far_islands(mask.reoriented())[0]
    slices = np.moveaxis(mask.voxels, axis, 0)
    pixel_mm = np.delete(mask.grid.spacing_mm, axis)
    areas_mm2 = np.count_nonzero(slices, axis=(1, 2)) * pixel_mm.prod()
    # Of slices with equal diameters the largest wins, and of those the most central.
    filled = sorted(
        np.flatnonzero(areas_mm2), key=lambda k: (-areas_mm2[k], abs(2 * k + 1 - len(slices)))
    )
    bounds_mm = {k: _widest_possible_mm(slices[k], pixel_mm) for k in filled}
    outlines, diameters, longest_mm = {}, {}, 0.0
    for k in sorted(filled, key=lambda k: -bounds_mm[k]):
        if bounds_mm[k] < longest_mm:
            break
        outlines[k] = [line * pixel_mm for line in _outlines(slices[k])]
        diameters[k] = _longest_diameter(outlines[k])
        longest_mm = max(longest_mm, _length(diameters[k]))
    measured = (k for k in filled if k in diameters)
    best = max(measured, key=lambda k: round(_length(diameters[k]), 6))

    # The outline of a pixel or two hugs their centres, so their area sets a floor.
    long_ends = _at_least(diameters[best], 2 * np.sqrt(areas_mm2[best] / np.pi))
    long_mm = _length(long_ends)
    short_ends = _longest_chord_across(outlines[best], long_ends)
    short_ends = _at_least(short_ends, max(areas_mm2[best] / long_mm, pixel_mm.min()))
    long_lps, short_lps = (
        mask.grid.to_lps(np.insert(ends / pixel_mm, axis, best, axis=1))
        for ends in (long_ends, short_ends)
    )
    return Axes(long_mm, min(_length(short_ends), long_mm), long_lps, short_lps)


def _widest_possible_mm(pixels: np.ndarray, pixel_mm: np.ndarray) -> float:
    """A quick bound on a slice's diameter. Its outline stays within a pixel of its pixels."""
    rows = np.flatnonzero(pixels.any(axis=1))
    first, last = (
        pixels[rows].argmax(axis=1),
        pixels.shape[1] - 1 - pixels[rows, ::-1].argmax(axis=1),
    )
    ends_mm = np.c_[np.r_[rows, rows], np.r_[first, last]] * pixel_mm
    return float(distance.pdist(ends_mm).max() + 2 * pixel_mm.max())


def _outlines(pixels: np.ndarray) -> list[np.ndarray]:
    """Closed lines of (row, column) that pass between the pixels inside and those outside.

    A staircase's corners would lengthen every diameter, so the line follows a blurred mask.
    Adding back what a second blur takes away undoes the blur's shrinking of curved edges.
    """
    # The stairs of a digitised circle grow as the square root of its diameter.
    sigma = _SMOOTHING * np.count_nonzero(pixels) ** 0.25
    padding = int(3 * sigma) + 1
    pixels = np.pad(pixels, padding)
    blurred = ndimage.gaussian_filter(pixels.astype(float), sigma, mode="constant")
    height = 2 * blurred - ndimage.gaussian_filter(blurred, sigma, mode="constant")
    height = np.where(
        pixels, np.maximum(height, 0.5 + _LEVEL_MARGIN), np.minimum(height, 0.5 - _LEVEL_MARGIN)
    )
    lines = contour_generator(z=height, line_type="Separate").lines(0.5)
    return [np.asarray(line)[:, ::-1] - padding for line in lines]


def _longest_diameter(outlines: list[np.ndarray]) -> np.ndarray:
    points = np.concatenate(outlines)
    hull = points[ConvexHull(points).vertices]
    return hull[list(divmod(int(distance.cdist(hull, hull).round(6).argmax()), len(hull)))]


def _longest_chord_across(outlines: list[np.ndarray], long_ends: np.ndarray) -> np.ndarray:
    """The ends of the widest cut at right angles to the long axis. It passes through a vertex."""
    along = (long_ends[1] - long_ends[0]) / _length(long_ends)
    frame = np.array([along, [-along[1], along[0]]])
    start = np.concatenate([line[:-1] for line in outlines]) @ frame.T
    stop = np.concatenate([line[1:] for line in outlines]) @ frame.T
    cuts = start[:, :1]
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (cuts - start[:, 0]) / (stop[:, 0] - start[:, 0])
        across = start[:, 1] + share * (stop[:, 1] - start[:, 1])
    crosses = (share >= -1e-9) & (share <= 1 + 1e-9)
    low = np.where(crosses, across, np.inf).min(axis=1)
    high = np.where(crosses, across, -np.inf).max(axis=1)
    widest = np.argmax(high - low)
    return np.array([[cuts[widest, 0], low[widest]], [cuts[widest, 0], high[widest]]]) @ frame


def _length(ends: np.ndarray) -> float:
    return float(np.linalg.norm(ends[1] - ends[0]))


def _at_least(ends: np.ndarray, length_mm: float) -> np.ndarray:
    middle = ends.mean(axis=0)
    return middle + (ends - middle) * max(length_mm / _length(ends), 1)

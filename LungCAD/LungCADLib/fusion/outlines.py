"""The paper's 1D form: the mean of the Fourier series of the readers' outlines."""

from dataclasses import dataclass

import numpy as np
import scipy
from contourpy import contour_generator
from numpy import fft
from scipy import ndimage

from LungCADLib.imaging.contours.planes import fill_polygon

_SAMPLES = 256


@dataclass(frozen=True, eq=False)
class _Region:
    """An island with its holes filled, and those holes."""

    reader: int
    filled: np.ndarray
    holes: np.ndarray


def fuse_outlines(stack: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """Fuse slice by slice. `stack` is (reader, slice, row, column), with a clear border."""
    return np.stack([_fuse_slice(readers, pixel_mm) for readers in stack.swapaxes(0, 1)])


def _fuse_slice(readers: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """Fuse each group of islands that overlap, and then their holes in the same way."""
    fused = np.zeros(readers.shape[1:], dtype=bool)
    regions = [region for n, pixels in enumerate(readers) for region in _regions(n, pixels)]
    for group in _overlapping(regions):
        filled, holes = np.zeros((2, *readers.shape), dtype=bool)
        for region in group:
            filled[region.reader] |= region.filled
            holes[region.reader] |= region.holes
        drew = filled.any(axis=(1, 2))
        if 2 * drew.sum() < len(readers):
            continue
        if len(group) == drew.sum():
            shape = _mean_outline([region.filled for region in group], pixel_mm, drew.mean())
        else:  # One reader's island is another's two, so the outlines do not correspond.
            shape = 2 * filled.sum(axis=0) >= len(readers)
        fused |= shape & ~_fuse_slice(holes[drew], pixel_mm)
    return fused


def _regions(reader: int, pixels: np.ndarray) -> list[_Region]:
    if not pixels.any():
        return []
    labels, count = ndimage.label(ndimage.binary_fill_holes(pixels), np.ones((3, 3)))
    islands = (labels == label for label in range(1, count + 1))
    return [_Region(reader, island, island & ~pixels) for island in islands]


def _overlapping(regions: list[_Region]) -> list[list[_Region]]:
    if not regions:
        return []
    pixels = np.array([region.filled.ravel() for region in regions], dtype=np.float32)
    count, group_of = scipy.sparse.csgraph.connected_components(
        pixels @ pixels.T > 0, directed=False
    )
    return [[regions[n] for n in np.flatnonzero(group_of == group)] for group in range(count)]


def _mean_outline(islands: list[np.ndarray], pixel_mm: np.ndarray, share: float) -> np.ndarray:
    """Average the islands' outlines, and scale the area by the `share` of readers who drew it."""
    spectra = [_spectrum(island, pixel_mm) for island in sorted(islands, key=_largest_first)]
    mean = spectra[0]
    for _ in range(2):
        mean = np.mean([_started_like(spectrum, mean) for spectrum in spectra], axis=0)
    mean[1:] *= np.sqrt(share)
    outline_mm = fft.ifft(mean)
    vertices = np.column_stack([outline_mm.imag, outline_mm.real]) / pixel_mm
    return fill_polygon(vertices, islands[0].shape)


def _largest_first(island: np.ndarray) -> tuple[int, bytes]:
    return -int(np.count_nonzero(island)), island.tobytes()


def _spectrum(island: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The Fourier series of the outline x + iy, run anticlockwise at an even pace."""
    # Just under a half, so that pixels which meet at a corner share one outline.
    lines = contour_generator(z=island.astype(float), line_type="Separate").lines(0.499)
    line = max((np.asarray(line) for line in lines), key=np.size)
    outline = line[:, 0] * pixel_mm[1] + 1j * line[:, 1] * pixel_mm[0]
    if np.sum(outline[:-1].conj() * outline[1:]).imag < 0:
        outline = outline[::-1]
    travelled = np.r_[0, np.cumsum(np.abs(np.diff(outline)))]
    even = np.linspace(0, travelled[-1], _SAMPLES, endpoint=False)
    return fft.fft(np.interp(even, travelled, outline))


def _started_like(spectrum: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Move an outline's starting point to where it best matches the reference."""
    shift = np.argmax(fft.ifft(spectrum * reference.conj()).real)
    return spectrum * np.exp(2j * np.pi * fft.fftfreq(_SAMPLES) * shift)

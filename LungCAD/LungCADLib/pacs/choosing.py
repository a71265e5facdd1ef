"""Choosing the one series of a study that is best for finding and measuring nodules."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import AERATED_HU
from LungCADLib.imaging.dicom.headers import PASS_LABELS
from LungCADLib.imaging.dicom.pixels import read_slices_hu
from LungCADLib.imaging.dicom.series import Series, find_series, heights_mm

# Breaths differ, and so do the samples, so nearly as much lung counts as the same.
_LEAST_SHARE_OF_LUNG = 0.85
_SAMPLED_SLICES, _SAMPLED_PIXEL_MM = 24, 3.0
# Thinner slices than this add only noise.
_THIN_ENOUGH_MM = 1.25
# Edge-enhancing kernels, as GE, Siemens, Canon and Philips name them.
_SHARP = re.compile(
    r"LUNG|BONE|EDGE|SHARP|^[BHIQ][A-Z]?[5-9]\d|^(FC|FL)[358]\d|^(Y[A-F]|[DEL])$", re.IGNORECASE
)


class Choice(NamedTuple):
    """The series to analyse, if there is one, and an account of that which is fit for a log."""

    series: Series | None
    account: str


def choose(folder: Path) -> Choice:
    """Choose among the series of a study's folder."""
    found = find_series(folder).series if folder.exists() else ()
    if chests := [series for series in found if not series.passed_over]:
        best = _best(chests)
        return Choice(best, f"chose {_describe(best)}, of {len(found)} series")
    if damaged := [series for series in found if series.problems]:
        # It is analysed all the same, so that its failure is listed among the cases.
        return Choice(damaged[0], "its images are damaged")
    reasons = sorted({str(series.passed_over) for series in found})
    return Choice(None, f"it holds no chest CT, only: {'; '.join(reasons)}")


def _best(candidates: Sequence[Series]) -> Series:
    """The series that shows the most lung, then has the thinnest slices, then the softest kernel.

    Anatomy is judged from the pixels, since every series of a study often names the same body
    part. Of equals, the one that arrived last is taken: it may be a corrected copy.
    """
    if len(candidates) > 1:
        lungs_ml = [_lung_ml(series) for series in candidates]
        least_ml = _LEAST_SHARE_OF_LUNG * max(lungs_ml)
        candidates = [one for one, ml in zip(candidates, lungs_ml, strict=True) if ml >= least_ml]
    return min(
        candidates,
        key=lambda series: (
            bool(series.problems),
            max(_thickness_mm(series), _THIN_ENOUGH_MM),
            bool(_SHARP.search(_kernel(series))),
            abs(_thickness_mm(series) - 1),
            -max(image.file.path.stat().st_mtime for image in series.slices),
        ),
    )


def _describe(series: Series) -> str:
    """A series in words, but without its description, which is free text."""
    number = "" if series.header.number is None else f" {series.short_key}"
    kernel = f", kernel {_kernel(series)[:16]!r}" if _kernel(series) else ""
    return f"series{number} ({len(series.slices)} slices of {_thickness_mm(series):g} mm{kernel})"


def _kernel(series: Series) -> str:
    return series.slices[0].pass_values[PASS_LABELS.index("kernel")]


def _thickness_mm(series: Series) -> float:
    """The slices' thickness, or their spacing if that is more."""
    spacing_mm = np.median(np.diff(np.sort(heights_mm(series.slices))))
    return round(max(series.slices[0].thickness_mm or 0, float(spacing_mm)), 2)


def _lung_ml(series: Series) -> float:
    """Roughly, the air that the body encloses, from a sample of the slices."""
    heights = heights_mm(series.slices)
    length_mm = np.ptp(heights)
    wanted = heights.min() + length_mm * (np.arange(_SAMPLED_SLICES) + 0.5) / _SAMPLED_SLICES
    sample = [series.slices[np.abs(heights - height).argmin()] for height in wanted]
    pixel_mm = np.array(sample[0].pixel_mm)
    step = max(round(_SAMPLED_PIXEL_MM / pixel_mm.mean()), 1)
    try:
        bodies = read_slices_hu(sample)[:, ::step, ::step] > AERATED_HU
    except InputError:
        return 0.0
    pixels = np.mean([(ndimage.binary_fill_holes(body) & ~body).sum() for body in bodies])
    return float(pixels * np.prod(pixel_mm * step) * length_mm / 1000)

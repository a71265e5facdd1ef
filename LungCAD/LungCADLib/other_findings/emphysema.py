"""Emphysema: how much of the lung is nearly as dark as air, whatever the scan's kernel.

A sharp kernel and a low dose both widen the lung's histogram, and so push healthy lung under the
threshold. The CT is therefore averaged to 2 mm, which removes most of the noise, and what is left
of its fine detail is scaled to that of a standard kernel.
"""

from bisect import bisect
from typing import Self

import numpy as np
from scipy import ndimage, special

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.morphology import dilate, erode
from LungCADLib.geometry.resampling import resample_mask, smooth
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.guidelines.facts import Frozen, Lobe, Patient, Side
from LungCADLib.other_findings.shape import ChestImages, Grade, Measurement, OtherFinding

THRESHOLD_HU = -950
# Mild, moderate and severe emphysema start at these shares of the lung. They are about 5, 10 and
# 20% by a plain count on a standard kernel, which takes some noise for emphysema.
GRADE_PERCENTS = (3, 7, 15)
# With less lung than this, a share says nothing of the patient.
MIN_LUNG_ML = 200

_GRADES: tuple[Grade, ...] = ("none", "mild", "moderate", "severe")
# Two blurs within each slice, which part fine detail from coarser detail.
_FINE_MM, _COARSE_MM = np.array([0, 1.5, 1.5]), np.array([0, 2.6, 2.6])
# Fine over coarser detail is about 0.9 with a soft kernel, 1.05 with a standard one, and 1.35
# with a lung kernel.
_REFERENCE_SHARPNESS = 1.0
# Detail that a soft kernel has lost can't be brought back: more gain only makes dark halos.
_MAX_GAIN = 1.35
# Noise adds more to the fine detail than to the histogram's width, so the whole gain overshoots.
_DAMPING = 0.85
# Sharpness is judged on every so many slices, and percentiles on every so many voxels.
_SLICE_STEP, _VOXEL_STEP = 8, 2
_SAMPLED = (slice(None, None, _VOXEL_STEP),) * 3
_AIR_HU = -1000


class LobeDensity(Frozen):
    """The emphysema of one lobe or, where `lobe` is None, of a lung whose lobes are unknown."""

    side: Side
    lobe: Lobe | None
    percent: float
    perc15_hu: float

    @property
    def name(self) -> str:
        return f"{self.side} {self.lobe} lobe" if self.lobe else f"{self.side} lung"


class Emphysema(OtherFinding):
    """`percent` of the scanned lung is under -950 HU, and 15% of it is under `perc15_hu`."""

    kind = "emphysema"
    title = "Emphysema"
    code = "SCT^87433001^Pulmonary emphysema"
    color = (0.25, 0.6, 1.0)
    is_graded = True

    id: str = "emphysema"
    percent: float | None = None
    perc15_hu: float | None = None
    lobes: tuple[LobeDensity, ...] = ()

    @classmethod
    def find(cls, chest: ChestImages) -> list[tuple[Self, Mask | None]]:
        lungs = _lungs_without_airways(chest)
        if lungs.volume_mm3 < 1000 * MIN_LUNG_ML:
            return []
        box = bounding_box(lungs.voxels, margin=2)
        lungs, opaque = lungs.cropped(box), chest.opaque.voxels[box]
        hu = _with_reference_kernel(chest.coarse_hu.cropped(box), lungs.voxels & ~opaque)
        true_hu, stored_hu = _clipping_curve(chest.scan.volume, hu, lungs)
        low = lungs.voxels & (hu < float(np.interp(THRESHOLD_HU, true_hu, stored_hu)))
        low = _with_edges_of_bullae(low, hu, lungs.voxels)

        def percent(part: np.ndarray) -> float:
            return round(float(100 * np.count_nonzero(low & part) / np.count_nonzero(part)), 1)

        def perc15_hu(part: np.ndarray) -> float:
            as_stored_hu = np.percentile(hu[_SAMPLED][part[_SAMPLED]], 15)
            return round(float(np.interp(as_stored_hu, stored_hu, true_hu)))

        lobes = tuple(
            LobeDensity(side=side, lobe=lobe, percent=percent(part), perc15_hu=perc15_hu(part))
            for (side, lobe), mask in _lobes_or_lungs(chest).items()
            if (part := resample_mask(mask, lungs.grid).voxels & lungs.voxels)[_SAMPLED].any()
        )
        shown = Mask(low, lungs.grid) if low.any() else lungs
        found = cls(
            center_lps_mm=tuple(_fullest_point(shown)),
            percent=percent(lungs.voxels),
            perc15_hu=perc15_hu(lungs.voxels),
            lobes=lobes,
        )
        return [(found, shown.trimmed() if low.any() else None)]

    @property
    def measured_grade(self) -> Grade | None:
        return None if self.percent is None else _GRADES[bisect(GRADE_PERCENTS, self.percent)]

    @property
    def sentence(self) -> str:
        if self.grade is None:
            return "Emphysema was not measured."
        verdict = f"{self.grade.capitalize()} emphysema"
        if self.grade == "none":
            # Density misses the slight emphysema that a reader can see.
            verdict = "No emphysema" if self.decision.grade else "No emphysema by density"
        if self.percent is None:
            return f"{verdict}, by eye."
        if self.grade != self.measured_grade:
            verdict += ", by eye"
        facts = (
            f"{self.percent:.1f}% of the scanned lung is under {THRESHOLD_HU} HU "
            f"(15th percentile {self.perc15_hu:.0f} HU)"
        )
        worst = max(self.lobes, key=lambda lobe: lobe.percent, default=None)
        if worst and worst.percent >= GRADE_PERCENTS[0]:
            facts += f", most in the {worst.name} ({worst.percent:.0f}%)"
        return f"{verdict}: {facts}."

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        if self.percent is None or self.perc15_hu is None:
            return ()
        parts = [("lungs", self.percent, self.perc15_hu)]
        parts += [(lobe.name, lobe.percent, lobe.perc15_hu) for lobe in self.lobes]
        return tuple(
            measurement
            for name, percent, perc15_hu in parts
            for measurement in (
                Measurement(f"Share under {THRESHOLD_HU} HU, {name}", percent, "%"),
                Measurement(f"15th percentile, {name}", perc15_hu, "[hnsf'U]"),
            )
        )

    @property
    def patient_facts(self) -> Patient:
        return Patient(emphysema=None if self.grade is None else self.grade != "none")


def _lungs_without_airways(chest: ChestImages) -> Mask:
    grid = chest.coarse_hu.grid
    voxels = np.zeros(grid.shape, dtype=bool)
    for lung in chest.lungs.values():
        voxels |= lung.voxels
    airways = chest.organs.get("airways")
    if airways is not None and not airways.is_empty:
        voxels &= ~dilate(resample_mask(airways.trimmed(), grid).voxels)
    return Mask(voxels, grid)


def _lobes_or_lungs(chest: ChestImages) -> dict[tuple[Side, Lobe | None], Mask]:
    parts: dict[tuple[Side, Lobe | None], Mask] = {}
    for side, lung in chest.lungs.items():
        lobes = [(key, mask) for key, mask in chest.lobes.items() if key[0] == side]
        parts.update(lobes)
        if not lobes:
            parts[side, None] = lung
    return parts


def _with_reference_kernel(hu: Volume, clear_lung: np.ndarray) -> np.ndarray:
    """The voxels, with their fine detail scaled until the lung is as sharp as the reference."""
    gain = _gain_of_detail(hu, erode(clear_lung, 3)) ** _DAMPING
    voxels = smooth(hu, _FINE_MM).voxels
    voxels *= 1 - gain
    for plane, source in zip(voxels, hu.voxels, strict=True):
        plane += gain * source
    return voxels


def _gain_of_detail(hu: Volume, inner_lung: np.ndarray) -> float:
    """The factor on fine detail that gives the vessels of the inner lung the reference's look."""
    slices, inner_lung = hu.voxels[::_SLICE_STEP], inner_lung[::_SLICE_STEP]
    if not inner_lung.any():
        return 1.0
    grid = Grid(slices.shape, hu.grid.spacing_mm)

    def bands(voxels: np.ndarray) -> np.ndarray:
        blurred = smooth(Volume(voxels, grid), _FINE_MM)
        fine, coarse = voxels - blurred.voxels, blurred.voxels - smooth(blurred, _COARSE_MM).voxels
        return np.stack([fine[inner_lung], coarse[inner_lung]])

    # The bands overlap, so a gain changes both. They are linear in it, which makes a trial cheap.
    detail = slices - smooth(Volume(slices, grid), _FINE_MM).voxels
    of_detail, of_rest = bands(detail), bands(slices - detail)
    gains = np.linspace(0, _MAX_GAIN, 8, dtype=np.float32)
    fine, coarse = np.transpose([np.abs(of_rest + gain * of_detail).mean(axis=1) for gain in gains])
    return float(np.interp(_REFERENCE_SHARPNESS, fine / np.maximum(coarse, 1e-6), gains))


def _clipping_curve(scan: Volume, hu: np.ndarray, lungs: Mask) -> tuple[np.ndarray, np.ndarray]:
    """True densities, and the mean that each has in this scan.

    A CT stores nothing under about -1024 HU. That cuts off the dark half of the noise, so in a
    noisy scan the darkest lung averages too bright.
    """
    sample = hu[_SAMPLED]
    darker = lungs.voxels[_SAMPLED] & (sample <= np.percentile(sample[lungs.voxels[_SAMPLED]], 33))
    points = lungs.grid.to_lps(_VOXEL_STEP * np.argwhere(darker))
    scanned_hu = scan.voxels[scan.grid.nearest_voxel(points)]
    # The bright half of the noise is whole, and its 84th percentile is one deviation up.
    median_hu, upper_hu = np.percentile(scanned_hu - sample[darker], [50, 84])
    noise_hu, floor_hu = max(upper_hu - median_hu, 1), min(int(scanned_hu.min()), _AIR_HU)
    true_hu = np.arange(floor_hu, 200.0)
    above = (true_hu - floor_hu) / noise_hu
    excess = above * special.ndtr(above) + np.exp(-(above**2) / 2) / np.sqrt(2 * np.pi)
    return true_hu, floor_hu + noise_hu * excess


def _with_edges_of_bullae(low: np.ndarray, hu: np.ndarray, lungs: np.ndarray) -> np.ndarray:
    """Add the rim that averaging takes from each air space of a centimetre or more.

    Such a space ends halfway between its own density and that of the lung around it.
    """
    cores = erode(low, 2)
    if not cores.any():
        return low
    near = dilate(cores, 4) & lungs
    around_hu = hu[dilate(near) & lungs & ~near]
    if not around_hu.size:
        return low
    return low | (near & (hu < (np.median(hu[cores]) + np.median(around_hu)) / 2))


def _fullest_point(mask: Mask) -> np.ndarray:
    """A voxel deep in the mask, on the slice that holds most of it."""
    level = int(np.argmax([np.count_nonzero(plane) for plane in mask.voxels]))
    section = mask.voxels[level]
    fill = ndimage.uniform_filter(section.astype(np.float32), 9) * section
    return mask.grid.to_lps([level, *np.unravel_index(fill.argmax(), fill.shape)])

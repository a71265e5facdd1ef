"""Coronary calcium: an estimate of the Agatston score from a chest CT without contrast."""

from bisect import bisect
from typing import Self

import numpy as np
from scipy import ndimage

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Box, Grid
from LungCADLib.geometry.resampling import resample_mask, smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.facts import Frozen, Point
from LungCADLib.other_findings.shape import Grade, Measurement, OtherFinding

# A lesion's area counts once, twice, three or four times by the highest of these that it reaches.
WEIGHT_STEPS_HU = (130, 200, 300, 400)
CALCIUM_HU = WEIGHT_STEPS_HU[0]
MIN_LESION_MM2 = 1.0
# The score is defined on slices of this thickness.
SLICE_MM = 3.0
# Mild, moderate and severe start at these scores, as in CAC-DRS.
GRADE_SCORES = (1, 100, 300)

_GRADES: tuple[Grade, ...] = ("none", "mild", "moderate", "severe")
# A click may miss a plaque by the first distance, and adds nothing beyond the second.
_CLICK_MM, _ADDED_MM = 3.0, 20.0
_CORNERS_TOUCH = np.ones((3, 3, 3), dtype=bool)


class Plaque(Frozen):
    """One connected piece of calcium: its densest point, and its share of the score."""

    center_lps_mm: Point
    agatston: float


class CoronaryCalcium(OtherFinding):
    """`agatston` is the sum over `plaques`. They were scored after a blur of `blur_mm`."""

    kind = "coronary_calcium"
    title = "Coronary calcium"
    code = "SCT^29483008^Calcified atheromatous plaque"
    site_code = "SCT^41801008^Coronary artery"
    color = (1.0, 0.55, 0.1)
    window_hu = (500, 100)
    is_graded = True

    id: str = "calcium"
    agatston: float | None = None
    plaques: tuple[Plaque, ...] = ()
    blur_mm: float | None = None

    @property
    def measured_grade(self) -> Grade | None:
        return None if self.agatston is None else _GRADES[bisect(GRADE_SCORES, self.agatston)]

    @property
    def sentence(self) -> str:
        if self.grade is None:
            return "Coronary calcium was not measured."
        verdict = f"{'No' if self.grade == 'none' else self.grade.capitalize()} coronary calcium"
        if self.grade != self.measured_grade:
            return f"{verdict}, by eye."
        if self.grade == "none":
            return f"{verdict} was found, but a chest CT can miss small plaques."
        return f"{verdict}: estimated Agatston score {self.agatston:.0f}."

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        if self.agatston is None:
            return ()
        return (Measurement("Estimated Agatston score", self.agatston, "1"),)

    def clicked(
        self, volume: Volume, mask: Mask | None, point_lps_mm: Point
    ) -> tuple[Self, Mask | None]:
        """Drop the plaque at the point if it is counted, and else add it."""
        if self.agatston is None:
            raise InputError("This scan has no calcium score to correct. Choose a grade instead")
        if mask is not None and (dropped := _piece_near(mask, point_lps_mm)):
            kept = [one for one in self.plaques if not dropped.covers(np.array(one.center_lps_mm))]
            rest = Mask(mask.voxels & ~dropped.voxels, mask.grid)
            return self._with_plaques(kept), None if rest.is_empty else rest.trimmed()
        plaque, added = _plaque_at(volume.reoriented(), point_lps_mm, self.blur_mm or 0, mask)
        joined = _union([added, *([mask] if mask else [])], volume.grid)
        return self._with_plaques([*self.plaques, plaque]), joined

    def _with_plaques(self, plaques: list[Plaque]) -> Self:
        plaques = sorted(plaques, key=lambda plaque: -plaque.agatston)
        return self.model_copy(
            update={
                "plaques": tuple(plaques),
                "agatston": float(round(sum(plaque.agatston for plaque in plaques))),
                "center_lps_mm": plaques[0].center_lps_mm if plaques else self.center_lps_mm,
            }
        )


def _scoring_slices(scan: Volume, box: Box) -> Volume:
    """The part of an axial scan within `box`, with thin slices averaged to about 3 mm."""
    count = max(round(SLICE_MM / scan.grid.spacing_mm[0] - 0.01), 1)
    # The same slices are joined whatever the box, so that a click scores as the search did.
    first = box[0].start // count
    last = min(-(-box[0].stop // count), scan.grid.shape[0] // count)
    part = scan.cropped((slice(first * count, last * count), *box[1:]))
    voxels = part.voxels.reshape(-1, count, *part.grid.shape[1:]).mean(axis=1, dtype=np.float32)
    origin_lps_mm = part.grid.to_lps([(count - 1) / 2, 0, 0])
    spacing_mm = part.grid.spacing_mm * [count, 1, 1]
    return Volume(voxels, Grid(voxels.shape, spacing_mm, origin_lps_mm, part.grid.direction))


def _blurred(slices: Volume, blur_mm: float) -> Volume:
    return smooth(slices, np.array([0, blur_mm, blur_mm])) if blur_mm else slices


def _scored(hu: Volume, lesion: np.ndarray) -> Plaque:
    """Agatston's sum over the parts of a lesion in each slice: area times a weight for the peak."""
    slice_mm, row_mm, column_mm = hu.grid.spacing_mm
    score = 0.0
    for plane, section in zip(hu.voxels, lesion, strict=True):
        parts, count = ndimage.label(section, _CORNERS_TOUCH[0])
        for part in range(1, count + 1):
            values_hu = plane[parts == part]
            area_mm2 = values_hu.size * row_mm * column_mm
            if area_mm2 >= MIN_LESION_MM2:
                score += area_mm2 * bisect(WEIGHT_STEPS_HU, values_hu.max())
    peak = np.argwhere(lesion)[hu.voxels[lesion].argmax()]
    return Plaque(
        center_lps_mm=tuple(hu.grid.to_lps(peak)), agatston=round(score * slice_mm / SLICE_MM, 1)
    )


def _plaque_at(
    scan: Volume, point_lps_mm: Point, blur_mm: float, counted: Mask | None
) -> tuple[Plaque, Mask]:
    """The calcium at a click, less what is counted already."""
    if scan.grid.contains(point_lps_mm):
        box = scan.grid.box_around(point_lps_mm, _ADDED_MM)
        hu = _blurred(_scoring_slices(scan, box), blur_mm)
        dense = hu.voxels >= CALCIUM_HU
        if counted is not None:
            dense &= ~resample_mask(counted, hu.grid).voxels
        lesion = _piece_near(Mask(dense, hu.grid), point_lps_mm)
        if lesion and (plaque := _scored(hu, lesion.voxels)).agatston:
            return plaque, lesion.trimmed()
    raise InputError(
        f"There is no calcium at this point: a plaque has {CALCIUM_HU} HU or more over at least "
        f"{MIN_LESION_MM2:g} mm²"
    )


def _piece_near(mask: Mask, point_lps_mm: Point) -> Mask | None:
    """The connected piece that is nearest to a click, if there is one within its reach."""
    box = mask.grid.box_around(point_lps_mm, _CLICK_MM)
    near = np.argwhere(mask.voxels[box]) + [edge.start for edge in box]
    apart_mm = np.linalg.norm(mask.grid.to_lps(near) - point_lps_mm, axis=1)
    if not (apart_mm <= _CLICK_MM + mask.grid.spacing_mm.max() / 2).any():
        return None
    pieces, _ = ndimage.label(mask.voxels, _CORNERS_TOUCH)
    return Mask(pieces == pieces[tuple(near[apart_mm.argmin()])], mask.grid)


def _union(masks: list[Mask], scan: Grid) -> Mask:
    """The masks as one, on the scan's own voxels."""
    grid = scan.cropped(scan.box_around(np.vstack([mask.grid.corners_lps_mm() for mask in masks])))
    voxels = np.zeros(grid.shape, dtype=bool)
    for mask in masks:
        voxels |= resample_mask(mask, grid).voxels
    return Mask(voxels, grid)

"""Coronary calcium: an estimate of the Agatston score from a chest CT without contrast.

Everything of 130 HU or more is a candidate. It counts if it lies where a coronary artery can run,
and has fat around it.
"""

from bisect import bisect
from collections.abc import Mapping
from typing import Self

import numpy as np
from scipy import ndimage

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Box, Grid
from LungCADLib.geometry.morphology import dilate, erode
from LungCADLib.geometry.resampling import resample, resample_mask, smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.facts import Frozen, Point
from LungCADLib.other_findings.shape import ChestImages, Grade, Measurement, OtherFinding

# A lesion's area counts once, twice, three or four times by the highest of these that it reaches.
WEIGHT_STEPS_HU = (130, 200, 300, 400)
CALCIUM_HU = WEIGHT_STEPS_HU[0]
MIN_LESION_MM2 = 1.0
# The score is defined on slices of this thickness.
SLICE_MM = 3.0
# Mild, moderate and severe start at these scores, as in CAC-DRS.
GRADE_SCORES = (1, 100, 300)

_GRADES: tuple[Grade, ...] = ("none", "mild", "moderate", "severe")
# A heart is cut off if its section on the scan's last slice has this share of its largest.
_MIN_HEART_ML, _MAX_CUT_SHARE = 200, 0.6
# Blood has 30 to 50 HU without contrast, and over 90 even minutes after it.
_ENHANCED_HU = 70
_METAL_HU = 2000
# Noise in the blood. A noisy scan has bright edges too, so it is blurred until it is quieter still.
_QUIET_HU, _BLURRED_NOISE_HU = 25, 18
_BLURS_MM = (0.5, 0.7, 1.0, 1.4)
# A blur of this width fills the grooves between the chambers.
_GROOVE_MM = 8.0
# Calcium this near the large airways is cartilage or a lymph node.
_BY_AIRWAYS_MM = 20
# A lesion is judged by a ring of this width. On thick slices, thin fat reads nearly as water.
_RING_MM, _AIR_HU, _FAT_HU, _MUSCLE_HU = 5.0, -300, 0, 55
_MIN_FAT_SHARE, _MAX_BY_AIR_SHARE = 0.1, 0.25
# A plaque peaks above the noise and above the tissue around it. No artefact reaches the last.
_MIN_PEAK_HU, _MIN_RISE_HU, _SURE_HU = 150, 100, 600
# A click may miss a plaque by the first distance, and adds nothing beyond the second.
_CLICK_MM, _ADDED_MM = 3.0, 20.0
# An artery that is calcified all along that reach holds less than this.
_MAX_ADDED_MM3 = 2000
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

    @classmethod
    def find(cls, chest: ChestImages) -> list[tuple[Self, Mask | None]]:
        """The score, or nothing: with contrast, metal in the heart, or too little of it in view."""
        scan, heart = chest.scan.volume.reoriented(), chest.organs.get("heart")
        if heart is None or "aorta" not in chest.organs:
            return []
        if not _is_whole(heart, scan.grid) or _has_contrast(chest):
            return []
        bed = _coronary_bed(chest.organs, chest.coarse_hu)
        hu = _scoring_slices(scan, scan.grid.box_around(bed.grid.corners_lps_mm(), _RING_MM))
        blur_mm = _blur_against_noise(hu, heart.center_lps_mm)
        if blur_mm is None:
            return []
        hu = _blurred(hu, blur_mm)
        if _has_metal(hu, bed):
            return []
        scored = [
            (plaque, lesion)
            for lesion in _lesions_in(bed, hu)
            if (plaque := _scored(hu, lesion)).agatston and _looks_coronary(hu, lesion)
        ]
        found = cls(center_lps_mm=tuple(heart.center_lps_mm), blur_mm=blur_mm)
        lesions = [lesion for _, lesion in scored]
        mask = _union(lesions, chest.scan.volume.grid) if lesions else None
        return [(found._with_plaques([plaque for plaque, _ in scored]), mask)]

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


def _is_whole(heart: Mask, scan: Grid) -> bool:
    """Whether the heart has a plausible size, and tapers before the scan ends above and below."""
    if heart.volume_mm3 < 1000 * _MIN_HEART_ML:
        return False
    trimmed = heart.trimmed()
    areas = trimmed.voxels.sum(axis=(1, 2))
    _, row, column = np.array(trimmed.grid.shape) / 2
    return all(
        area < _MAX_CUT_SHARE * areas.max() or scan.contains(trimmed.grid.to_lps([at, row, column]))
        for area, at in ((areas[0], -1.5), (areas[-1], len(areas) + 0.5))
    )


def _has_contrast(chest: ChestImages) -> bool:
    """Whether the header records contrast, or the blood shows it: headers are often silent."""
    if chest.scan.series and chest.scan.series.technique.contrast:
        return True
    scan = chest.scan.volume
    for organ in (chest.organs["heart"], chest.organs["aorta"]):
        points = organ.grid.to_lps(np.argwhere(erode(organ.voxels)))
        if len(points) and np.median(scan.voxels[scan.grid.nearest_voxel(points)]) > _ENHANCED_HU:
            return True
    return False


def _coronary_bed(organs: Mapping[str, Mask], hu: Volume) -> Mask:
    """Where a coronary artery can run: in the heart's outline, with its grooves filled."""
    own = organs["heart"].trimmed().grid
    margin = round(_BY_AIRWAYS_MM / own.spacing_mm[0])
    shape = tuple(size + 2 * margin for size in own.shape)
    grid = Grid(shape, own.spacing_mm, own.to_lps([-margin] * 3), own.direction)
    heart, aorta, airways, bone = (
        resample_mask(organs[name], grid).voxels if name in organs else np.zeros(shape, dtype=bool)
        for name in ("heart", "aorta", "airways", "bone")
    )
    x, y, z = np.moveaxis(grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0)
    middle_x, middle_y = x[heart].mean(), y[heart].mean()
    front_y = np.percentile(y[heart], 1)
    ascending = aorta & (y < middle_y + 15)
    nearness = smooth(Volume(heart | ascending, grid), _GROOVE_MM).voxels
    # The right artery's groove is the widest.
    outline = nearness > np.where((x < middle_x) & (y < middle_y), 0.08, 0.15)

    def within(organ: np.ndarray, reach_mm: float) -> np.ndarray:
        return dilate(organ, round(reach_mm / grid.spacing_mm[0]))

    # The network's aorta can spill into the fat in which both arteries start. Its wall has
    # blood on one side, and so at most half its surroundings are fat.
    is_fat = resample(hu, grid, "area").voxels < _FAT_HU
    in_fat = smooth(Volume(is_fat, grid), _RING_MM).voxels > 0.6
    elsewhere = within(aorta, 4) & within(erode(aorta & ~is_fat), 12) & ~in_fat
    elsewhere |= within(aorta & ~ascending, 12) | within(airways, _BY_AIRWAYS_MM)
    elsewhere |= within(bone, 4) | (y < front_y)  # In front lies the ribs' cartilage.
    elsewhere |= z > np.percentile(z[heart], 98)  # The pulmonary trunk.
    # No artery runs behind the atria, where the right hilum and the oesophagus lie.
    elsewhere |= (z > z[heart].mean()) & (x < middle_x - 15) & (y > middle_y + 10)
    return Mask(outline & ~elsewhere, grid).trimmed()


def _blur_against_noise(slices: Volume, heart_lps_mm: np.ndarray) -> float | None:
    """The least blur after which noise no longer reaches 130 HU. None if there is none."""
    middle = slices.cropped(slices.grid.box_around(heart_lps_mm, 20))
    for blur_mm in (0.0, *_BLURS_MM):
        # The upper half of the values is free of fat, and its 84th percentile is one deviation up.
        median_hu, upper_hu = np.percentile(_blurred(middle, blur_mm).voxels, [50, 84])
        if upper_hu - median_hu <= (_BLURRED_NOISE_HU if blur_mm else _QUIET_HU):
            return blur_mm
    return None


def _has_metal(hu: Volume, bed: Mask) -> bool:
    """Whether there is a lead, a clip or a valve, whose streaks look like calcium."""
    metal = np.unravel_index(np.flatnonzero(hu.voxels > _METAL_HU), hu.grid.shape)
    return bool(_are_in(bed, hu.grid.to_lps(np.transpose(metal))).any())


def _are_in(mask: Mask, points_lps_mm: np.ndarray) -> np.ndarray:
    index = mask.grid.to_index(points_lps_mm).T
    filled = mask.voxels.astype(np.float32)
    return ndimage.map_coordinates(filled, index, order=1, mode="grid-constant") > 0.5


def _lesions_in(bed: Mask, hu: Volume) -> list[Mask]:
    """The connected pieces of 130 HU or more that lie mostly in the bed."""
    dense = hu.voxels >= CALCIUM_HU
    pieces, _ = ndimage.label(dense, _CORNERS_TOUCH)
    voxels = np.transpose(np.unravel_index(np.flatnonzero(dense), dense.shape))
    piece_of = pieces[tuple(voxels.T)]
    inside = np.bincount(piece_of, _are_in(bed, hu.grid.to_lps(voxels)))
    lesions = []
    for piece in np.flatnonzero(inside > np.bincount(piece_of) / 2):
        own = voxels[piece_of == piece]
        box = tuple(map(slice, own.min(axis=0), own.max(axis=0) + 1))
        lesions.append(Mask(pieces[box] == piece, hu.grid.cropped(box)))
    return lesions


def _looks_coronary(hu: Volume, lesion: Mask) -> bool:
    """Whether a lesion stands out from fat around it, as a plaque in a coronary artery does.

    A valve lies in blood, and cartilage in muscle. The bright rim that the heartbeat or a sharp
    kernel leaves on the heart's border lies against lung.
    """
    part = hu.cropped(hu.grid.box_around(lesion.grid.corners_lps_mm(), _RING_MM + 2))
    own = resample_mask(lesion, part.grid).voxels

    def within(voxels: np.ndarray, reach_mm: float) -> np.ndarray:
        reach = np.rint(reach_mm / part.grid.spacing_mm * [0, 1, 1]).astype(int)
        return ndimage.maximum_filter(voxels, 2 * reach + 1)

    ring = within(own, _RING_MM) & ~within(own, 1.5)
    # Tissue and air blur into the density of fat.
    by_air = within(part.voxels < _AIR_HU, 2)
    fat = (part.voxels < _FAT_HU) & ~by_air
    peak_hu = part.voxels[own].max()
    usual_hu, bright_hu = np.percentile(part.voxels[ring].clip(max=CALCIUM_HU), [50, 80])
    is_in_fat = fat[ring].mean() >= _MIN_FAT_SHARE and usual_hu <= _MUSCLE_HU
    stands_out = peak_hu >= max(bright_hu + _MIN_RISE_HU, _MIN_PEAK_HU)
    is_by_lung = by_air[own].mean() >= _MAX_BY_AIR_SHARE or by_air[ring].sum() > fat[ring].sum()
    return bool(is_in_fat and stands_out and (peak_hu >= _SURE_HU or not is_by_lung))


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


def _scored(hu: Volume, lesion: Mask) -> Plaque:
    """Agatston's sum over the parts of a lesion in each slice: area times a weight for the peak."""
    slice_mm, row_mm, column_mm = hu.grid.spacing_mm
    voxels, score = hu.voxels[hu.grid.box_around(lesion.grid.corners_lps_mm())], 0.0
    for plane, section in zip(voxels, lesion.voxels, strict=True):
        parts, count = ndimage.label(section, _CORNERS_TOUCH[0])
        for part in range(1, count + 1):
            values_hu = plane[parts == part]
            area_mm2 = values_hu.size * row_mm * column_mm
            if area_mm2 >= MIN_LESION_MM2:
                score += area_mm2 * bisect(WEIGHT_STEPS_HU, values_hu.max())
    peak = np.argwhere(lesion.voxels)[voxels[lesion.voxels].argmax()]
    return Plaque(
        center_lps_mm=tuple(lesion.grid.to_lps(peak)),
        agatston=round(score * slice_mm / SLICE_MM, 1),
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
        if lesion and lesion.volume_mm3 > _MAX_ADDED_MM3:
            raise InputError("That is too large for a plaque in an artery. Is it bone?")
        if lesion and (plaque := _scored(hu, lesion)).agatston:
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

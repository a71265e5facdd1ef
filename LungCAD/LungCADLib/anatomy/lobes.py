"""Dividing the lungs into lobes, and telling which one a point is in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

import numpy as np

from LungCADLib.anatomy.fissures import Plane, SagittalSlices, find_fissure
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.measures import Lobe, Side
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.morphology import erode
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.imaging.thickness import THICK_SLICE_MM

Lobes = Mapping[tuple[Side, Lobe], Mask]
LobeSource = Literal["fissures", "position", "segmentation"]
_Key = TypeVar("_Key")

# In a lung's box, with depth from the apex and reach from the back both running from 0 to 1, the
# oblique fissure lies at depth = start + slope × reach, and the horizontal one at one depth.
_OBLIQUE = {"right": (0.2, 0.72), "left": (0.15, 0.78)}
_HORIZONTAL_DEPTH = 0.48
# A whole lung's usual height over its length from front to back.
_HEIGHT_OVER_LENGTH = 1.4
# A lung that meets the scan's edge with less than this is only grazed.
_MAX_GRAZED_MM2 = 300
# The horizontal fissure is sought this far above the oblique one, lest it follow that.
_OFF_OBLIQUE_MM = 5
_IN_VIEW_MM = 40
MAX_OFF_LOBE_MM = 20


@dataclass(frozen=True)
class FoundLobes:
    """The lobes that hold any voxel, and what each lung's lobes rest on."""

    masks: dict[tuple[Side, Lobe], Mask]
    sources: dict[Side, LobeSource]


def find_lobes(
    volume: Volume, lungs_by_side: Mapping[Side, Mask], slice_thickness_mm: float
) -> FoundLobes:
    """Divide each lung along its fissures or, where they don't show, where they usually run.

    The lungs are axial masks of about 2 mm, and their lobes come on the same grid. A lung whose
    apex or base is cut off gets lobes only if its fissures show: its shape says too little.
    """
    found = FoundLobes({}, {})
    thin = max(slice_thickness_mm, *volume.grid.spacing_mm) <= THICK_SLICE_MM + 0.05
    for side, uncropped in lungs_by_side.items():
        if uncropped.is_empty:
            continue
        box = bounding_box(uncropped.voxels)
        lung = uncropped.cropped(box)
        cut_ends = _cut_ends(lung, volume.grid)
        planes = _usual_planes(side, lung.grid, cut_ends)
        above = _above_fissures(volume, lung, planes) if thin else []
        if not above and any(cut_ends):
            continue
        found.sources[side] = "fissures" if above else "position"
        above = above or [plane.coordinates_mm(lung.grid)[1][..., None] > 0 for plane in planes]
        parts: dict[Lobe, np.ndarray] = {
            "upper": above[0] & above[-1],
            "middle": above[0] & ~above[-1],
            "lower": ~above[0],
        }
        for lobe, part in parts.items():
            voxels = np.zeros(uncropped.grid.shape, dtype=bool)
            if np.logical_and(lung.voxels, part, out=voxels[box]).any():
                found.masks[side, lobe] = Mask(voxels, uncropped.grid)
    return found


def locate_lobe(lobes: Lobes, lps_mm: Sequence[float]) -> tuple[Side, Lobe] | None:
    """The lobe that holds a point, or else the nearest within `MAX_OFF_LOBE_MM`."""
    for key, mask in lobes.items():
        if mask.covers(np.asarray(lps_mm)):
            return key
    return _nearest(lobes, lps_mm, MAX_OFF_LOBE_MM)


def _cut_ends(lung: Mask, scan: Grid) -> tuple[bool, bool]:
    """Whether the scan's edge passes through the base, and the apex, of a trimmed lung."""

    def is_cut(level: int, outward: int) -> bool:
        section = np.argwhere(lung.voxels[level])
        area_mm2 = len(section) * lung.grid.spacing_mm[1:].prod()
        beyond = lung.grid.to_lps([level + 2.5 * outward, *section.mean(axis=0)])
        return bool(area_mm2 > _MAX_GRAZED_MM2) and not scan.contains(beyond)

    return is_cut(0, -1), is_cut(lung.grid.shape[0] - 1, 1)


def _usual_planes(side: Side, box: Grid, cut_ends: tuple[bool, bool]) -> list[Plane]:
    """Where the oblique fissure and, on the right, the horizontal one usually run."""
    height_mm, length_mm, _ = box.spacing_mm * box.shape
    apex_mm = height_mm
    if any(cut_ends):
        missing_mm = max(_HEIGHT_OVER_LENGTH * length_mm - height_mm, 0)
        apex_mm += missing_mm * cut_ends[1] / sum(cut_ends)
        height_mm += missing_mm
    lines = [_OBLIQUE[side], *([(_HORIZONTAL_DEPTH, 0)] if side == "right" else [])]
    return [
        Plane(
            np.array([apex_mm - start * height_mm, length_mm]),
            np.array([slope * height_mm, length_mm]),
        )
        for start, slope in lines
    ]


def _above_fissures(volume: Volume, lung: Mask, planes: Sequence[Plane]) -> list[np.ndarray]:
    """For each plane, the voxels above the fissure near it. Empty if the fissures don't show."""
    slices = SagittalSlices.cut(volume, lung.grid)
    searched = erode(lung.voxels, 2)
    above: list[np.ndarray] = []
    for plane in planes:
        fissure = find_fissure(slices, searched, plane)
        # The horizontal fissure is often faint or incomplete. Where its usual level is well
        # within the scan, the zone without vessels will do.
        level_mm, height_mm = plane.point_mm[0], lung.grid.shape[0] * lung.grid.spacing_mm[0]
        is_in_view = _IN_VIEW_MM < level_mm < height_mm - _IN_VIEW_MM
        if not fissure.shows and not (above and is_in_view):
            return []
        above.append(fissure.above_mm > 0)
        searched &= fissure.above_mm > _OFF_OBLIQUE_MM
    return above


@dataclass(frozen=True)
class Anatomy:
    """The lungs and lobes that a nodule is placed in, and what each lung's lobes rest on.

    A result of LungCAD 0.1.0 has no lobes. They are then estimated, if its lungs are `whole`.
    """

    lungs: Mapping[Side, Mask]
    whole: bool = False
    lobes: Lobes = field(default_factory=dict)
    sources: Mapping[Side, LobeSource] = field(default_factory=dict)

    @classmethod
    def of(cls, analysis: Analysis) -> "Anatomy":
        findings = analysis.findings
        return cls(analysis.lungs, findings.scan.whole_lungs, analysis.lobes, findings.lobe_sources)

    def locate(self, lps_mm: Sequence[float]) -> tuple[Side | None, Lobe | None, LobeSource | None]:
        """The side, the lobe, and what the lobe rests on."""
        side = _nearest(self.lungs, lps_mm)
        place = locate_lobe(self.lobes, lps_mm)
        # A lung without lobes must not borrow one from the other lung.
        if place and (side in (None, place[0]) or side in self.sources):
            return *place, self.sources.get(place[0], "segmentation")
        if side and self.whole:
            return side, lobe_by_position(side, self.lungs[side], lps_mm), "position"
        return side, None, None


def lobe_by_position(side: Side, lung: Mask, lps_mm: Sequence[float]) -> Lobe:
    """An estimate from where the fissures usually run. It can be wrong near them."""
    box = lung.reoriented().trimmed().grid
    depth, reach, _ = 1 - box.to_index(lps_mm) / box.shape
    start, slope = _OBLIQUE[side]
    if depth > start + slope * reach:
        return "lower"
    return "middle" if side == "right" and depth > _HORIZONTAL_DEPTH else "upper"


def _nearest(
    masks: Mapping[_Key, Mask], lps_mm: Sequence[float], within_mm: float = 1000
) -> _Key | None:
    """The mask nearest to a point. It looks close by first, so far masks cost nothing."""
    for reach_mm in (3, min(30, within_mm), within_mm):
        apart_mm = {}
        for key, mask in masks.items():
            near = mask.cropped(mask.grid.box_around(lps_mm, reach_mm))
            if not near.is_empty:
                points = near.grid.to_lps(np.argwhere(near.voxels))
                apart_mm[key] = np.linalg.norm(points - lps_mm, axis=1).min()
        if min(apart_mm.values(), default=np.inf) <= reach_mm:
            return min(apart_mm, key=apart_mm.__getitem__)
    return None

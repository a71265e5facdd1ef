"""Measuring a nodule at two visits in the same way, so that only the nodule can differ.

Another outliner, thicker slices or a softer kernel each change a size by as much as a year's
growth does. So both visits are outlined by today's model, at the coarser of the two resolutions,
and measured in one plane. The difference is then applied to today's own measurement.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from LungCADLib.findings.nodule import Outlined, Place
from LungCADLib.findings.priors import LikeForLike
from LungCADLib.findings.timeline import basis_of
from LungCADLib.findings.types import Findings
from LungCADLib.followup.resolution import Resolution
from LungCADLib.geometry.axes import axes_in_plane
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.morphology import dilate
from LungCADLib.geometry.resampling import resample, resample_mask
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.growth import VOLUME_NOISE
from LungCADLib.imaging.scan import Scan
from LungCADLib.models.loader import Model
from LungCADLib.nodules.closeup import Closeup
from LungCADLib.nodules.measuring import PLANES, measure_closeup
from LungCADLib.nodules.outlining import outline_nodule

# The outliner looks this far beyond a nodule, besides twice its diameter.
_MARGIN_MM = 15
# A dense volume this small is noise, and must not set a ratio.
_SPECK_MM3 = 8.0
# Of today's density, an unchanged nodule shows nearly all at its place in the prior.
_STILL_THERE_SHARE = 0.8
_FAINTEST_HU = 50
# The least growth that counts, as a share of the grown nodule.
_LEAST_GROWTH = VOLUME_NOISE / (1 + VOLUME_NOISE)

_Voxels = TypeVar("_Voxels", Volume, Mask)


@dataclass(frozen=True)
class Sight:
    """A nodule at one visit, with its outline."""

    nodule: Outlined
    mask: Mask

    @property
    def is_readers(self) -> bool:
        return self.nodule.decision.outline_edited


@dataclass(frozen=True)
class _Image:
    volume: Volume
    resolution: Resolution

    @classmethod
    def of(cls, volume: Volume, thickness_mm: float) -> "_Image":
        volume = volume.reoriented()
        return cls(volume, Resolution.of(volume, thickness_mm))

    def as_coarse_as(
        self, other: "_Image", center: np.ndarray, other_center: np.ndarray, diameter_mm: float
    ) -> Volume:
        """The CT around a nodule, no finer than the other, with slices that cut it as those do."""
        if not self.resolution.is_finer_than(other.resolution):
            return self.volume
        grid = other.volume.grid
        voxel = grid.to_lps(np.rint(grid.to_index(other_center)))
        box = self.volume.grid.box_around(center, 2 * diameter_mm + _MARGIN_MM)
        part = self.volume.cropped(box)
        return self.resolution.coarsened(part, other.resolution, center + voxel - other_center)


class ScanPair:
    """Today's scan and its prior, each of which can be shown as coarsely as the other."""

    def __init__(
        self, scan: Scan, prior_volume: Volume, findings: Findings, outliner: Model
    ) -> None:
        prior = findings.prior
        assert prior
        # Only DICOM records a thickness, which must not make one format seem coarser than another.
        is_known = bool(scan.series and prior.scan.series_uid)
        self._now = now = _Image.of(scan.volume, is_known * scan.slice_thickness_mm)
        self._then = then = _Image.of(prior_volume, is_known * prior.scan.slice_thickness_mm)
        self._outliner = outliner
        self._differ = (
            {prior.outliner, findings.versions.get("outliner")} != {outliner.version}
            or now.resolution.is_finer_than(then.resolution)
            or then.resolution.is_finer_than(now.resolution)
        )

    def like_for_like(self, before: Sight, today: Sight, place: Place | None) -> LikeForLike:
        """The earlier nodule as it would measure today. A reader's outline or axes stand.

        `place` is where today's nodule lies in the prior.
        """
        then = Closeup.of(self._then.volume, before.mask)
        now = Closeup.of(self._now.volume, today.mask)
        if self._differ and not before.is_readers:
            then = self._outlined(self._then, before, self._now, today)
            if not today.is_readers:
                now = self._outlined(self._now, today, self._then, before)
        if place and place.sure and not (before.is_readers or today.is_readers):
            shift_mm = np.subtract(place.center_lps_mm, today.mask.center_lps_mm)
            earlier_ct = self._prior_on(now.ct.grid, today, shift_mm)
            if _only_the_outlines_differ(now, earlier_ct, _moved(then.mask, -shift_mm)):
                then = Closeup(earlier_ct, now.mask)
        return _on_todays_scale(before.nodule, then, today.nodule, now)

    def was_absent(self, today: Sight, place: Place) -> bool:
        """Whether the prior is plainly emptier at a nodule's place, so that the nodule is new.

        It is not if the prior shows something there, or is too coarse to show such a nodule.
        """
        center, there = today.mask.center_lps_mm, np.array(place.center_lps_mm)
        ct = self._now.as_coarse_as(self._then, center, there, today.nodule.equivalent_diameter_mm)
        own = Closeup.of(self._now.volume, today.mask).mask
        pair = resample(ct, own.grid, "linear"), self._prior_on(own.grid, today, there - center)
        now_hu, then_hu = (_excess_hu(one)[own.voxels].mean() for one in pair)
        is_there = place.sure and then_hu > _STILL_THERE_SHARE * now_hu
        return bool(now_hu >= _FAINTEST_HU and not is_there)

    def _outlined(self, image: _Image, own: Sight, other_image: _Image, other: Sight) -> Closeup:
        """A new outline. Both visits start from the larger size, so that they are seen alike."""
        diameter_mm = max(sight.nodule.equivalent_diameter_mm for sight in (own, other))
        center = own.mask.center_lps_mm
        ct = image.as_coarse_as(other_image, center, other.mask.center_lps_mm, diameter_mm)
        return Closeup.of(ct, outline_nodule(ct, center, self._outliner, diameter_mm).mask)

    def _prior_on(self, grid: Grid, today: Sight, shift_mm: np.ndarray) -> Volume:
        """The prior, no finer than today's scan, laid over a grid around today's nodule."""
        center, size_mm = today.mask.center_lps_mm, today.nodule.equivalent_diameter_mm
        ct = self._then.as_coarse_as(self._now, center + shift_mm, center, size_mm)
        return resample(_moved(ct, -shift_mm), grid)


def _only_the_outlines_differ(now: Closeup, earlier_ct: Volume, earlier: Mask) -> bool:
    """Whether two outlines differ beyond measurement noise, though the tissue there does not.

    One of them has then taken in a vessel or a haze that the other left out. The tissue counts as
    unchanged only if it is nearer to that than to the least growth that counts.
    """
    change = now.mask.volume_mm3 / earlier.volume_mm3 - 1
    if abs(change) < VOLUME_NOISE:
        return False
    later, former = now.mask.voxels, resample_mask(earlier, now.mask.grid).voxels
    today_hu, earlier_hu = _excess_hu(now.ct), _excess_hu(earlier_ct)
    within, moved_hu = dilate(later | former), np.sign(change) * (today_hu - earlier_hu)
    # A wall that is slightly misaligned can cancel real growth. The ring around shows by how much.
    cancelled = max(-moved_hu[dilate(within, 2) & ~within].sum(), 0)
    tissue = max(today_hu[later].sum(), earlier_hu[former].sum())
    return bool(moved_hu[within].sum() + cancelled < _LEAST_GROWTH / 2 * tissue)


def _excess_hu(ct: Volume) -> np.ndarray:
    """How much denser each voxel is than the lung. Calcium and contrast count as soft tissue."""
    lung = ct.voxels[ct.voxels < -600]
    return ct.voxels.clip(max=100) - (np.median(lung) if lung.size else -850)


def _moved(image: _Voxels, by_mm: np.ndarray) -> _Voxels:
    return replace(image, grid=replace(image.grid, origin_lps_mm=image.grid.origin_lps_mm + by_mm))


def _on_todays_scale(before: Outlined, then: Closeup, today: Outlined, now: Closeup) -> LikeForLike:
    """Today's measurement, less the change between the two comparable outlines."""
    was, is_now = (
        Outlined(id="", confidence=0, **dict(measure_closeup(closeup, nodule.decision.density)))
        for closeup, nodule in ((then, before), (now, today))
    )
    # Thick slices leave only the axial plane, and a reader's axes are axial.
    has_planes = was.largest and is_now.largest and not before.decision.corrects_axes
    axis = PLANES.index(today.calipers.plane) if has_planes else 0
    earlier, later = (axes_in_plane(closeup.mask, axis) for closeup in (then, now))
    long_mm = today.calipers.long_mm + round(earlier.long_mm, 1) - round(later.long_mm, 1)
    short_mm = today.calipers.short_mm + round(earlier.short_mm, 1) - round(later.short_mm, 1)
    if before.decision.corrects_axes:
        long_mm = before.long_axis_mm + today.calipers.long_mm - today.axial.long_mm
        short_mm = before.short_axis_mm + today.calipers.short_mm - today.axial.short_mm

    is_alike = was.density == is_now.density and not before.decision.density
    solid_mm = was.size.solid_mm
    if is_alike and today.solid_part:
        solid_mm += today.solid_part.mean_mm - is_now.size.solid_mm
    dense_ratio = (was.dense_volume_mm3 + _SPECK_MM3) / (is_now.dense_volume_mm3 + _SPECK_MM3)
    return LikeForLike(
        basis=basis_of(before, today),
        density=today.density if is_alike else was.density,
        long_axis_mm=round(max(long_mm, short_mm, 1), 1),
        short_axis_mm=round(max(min(long_mm, short_mm), 1), 1),
        solid_part_mm=before.decision.solid_part_mm or round(max(solid_mm, 0), 2),
        volume_mm3=round(max(today.volume_mm3 * was.volume_mm3 / is_now.volume_mm3, 0.1), 1),
        dense_volume_mm3=round(
            max((today.dense_volume_mm3 + _SPECK_MM3) * dense_ratio - _SPECK_MM3, 0), 1
        ),
    )

"""Measuring a nodule at two visits in the same way, so that only the nodule can differ.

Another outliner, thicker slices or a softer kernel each change a size by as much as a year's
growth does. So both visits are outlined by today's model, at the coarser of the two resolutions,
and measured in one plane. The difference is then applied to today's own measurement.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from LungCADLib.findings.priors import LikeForLike
from LungCADLib.findings.timeline import basis_of
from LungCADLib.findings.types import Outlined, Prior
from LungCADLib.followup.resolution import Resolution
from LungCADLib.geometry.axes import axes_in_plane
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.scan import Scan
from LungCADLib.models.loader import Model
from LungCADLib.nodules.closeup import Closeup
from LungCADLib.nodules.measuring import PLANES, measure_closeup
from LungCADLib.nodules.outlining import outline_nodule

# The outliner looks this far beyond a nodule, besides twice its diameter.
_MARGIN_MM = 15
# A dense volume this small is noise, and must not set a ratio.
_SPECK_MM3 = 8.0


@dataclass(frozen=True)
class Sight:
    """A nodule at one visit, with its outline."""

    nodule: Outlined
    mask: Mask

    @property
    def is_readers(self) -> bool:
        return self.nodule.decision.outline_edited


class ScanPair:
    """Today's scan and its prior, each of which can be shown as coarsely as the other."""

    def __init__(self, scan: Scan, prior_volume: Volume, prior: Prior, outliner: Model) -> None:
        self.now, self.then = scan.volume.reoriented(), prior_volume.reoriented()
        self.outliner, self._prior, self._scan = outliner, prior, scan

    @cached_property
    def _resolutions(self) -> dict[int, Resolution]:
        # Only DICOM records a thickness, which must not make one format seem coarser than another.
        is_known = bool(self._scan.series and self._prior.scan.series_uid)
        return {
            id(volume): Resolution.of(volume, is_known * facts.slice_thickness_mm)
            for volume, facts in ((self.now, self._scan), (self.then, self._prior.scan))
        }

    def is_finer(self, volume: Volume) -> bool:
        """Whether `now` or `then` shows more than the other."""
        own, other = (self._resolutions[id(one)] for one in (volume, self.other(volume)))
        return own.is_finer_than(other)

    def other(self, volume: Volume) -> Volume:
        return self.then if volume is self.now else self.now

    def as_coarse_as_other(
        self, volume: Volume, center: np.ndarray, other_center: np.ndarray, diameter_mm: float
    ) -> Volume:
        """`now` or `then` around a nodule, with slices that cut it as the other scan's do."""
        if not self.is_finer(volume):
            return volume
        other = self.other(volume)
        voxel = other.grid.to_lps(np.rint(other.grid.to_index(other_center)))
        part = volume.cropped(volume.grid.box_around(center, 2 * diameter_mm + _MARGIN_MM))
        own, theirs = self._resolutions[id(volume)], self._resolutions[id(other)]
        return own.coarsened(part, theirs, center + voxel - other_center)

    def like_for_like(self, before: Sight, today: Sight) -> LikeForLike:
        """The earlier nodule as it would measure today. A reader's outline or axes stand."""
        then, now = Closeup.of(self.then, before.mask), Closeup.of(self.now, today.mask)
        is_remade = self._prior.outliner != self.outliner.version
        if (is_remade or self.is_finer(self.now) or self.is_finer(self.then)) and not (
            before.is_readers
        ):
            then = self._outlined(self.then, before, today)
            now = now if today.is_readers else self._outlined(self.now, today, before)
        return _on_todays_scale(before.nodule, then, today.nodule, now)

    def _outlined(self, volume: Volume, own: Sight, other: Sight) -> Closeup:
        """A new outline. Both visits start from the larger size, so that they are seen alike."""
        diameter_mm = max(sight.nodule.equivalent_diameter_mm for sight in (own, other))
        center = own.mask.center_lps_mm
        ct = self.as_coarse_as_other(volume, center, other.mask.center_lps_mm, diameter_mm)
        return Closeup.of(ct, outline_nodule(ct, center, self.outliner, diameter_mm).mask)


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

"""From marks to outlines, one for each nodule."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from LungCADLib.detection.confidence import MIN_MASS_MM
from LungCADLib.detection.marks import Mark
from LungCADLib.findings.doubt import CONFIDENT
from LungCADLib.geometry.ball import ball_volume_mm3
from LungCADLib.geometry.overlay import shared_mm3
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.nodules.presence import is_plain_lung

_LARGE_MM3 = ball_volume_mm3(MIN_MASS_MM)


def outline_marks(
    volume: Volume, marks: Sequence[Mark], threshold: float, outliner: Model
) -> tuple[list[tuple[Mask, Mark]], list[Mark]]:
    """Each nodule at the threshold with its outline, and the marks below it, surest first.

    Marks on one nodule give one outline, the largest, with the highest confidence, unless
    that outline is of a much less sure mark, and far larger than the surer one's. A doubtful
    mark of ours whose outline is a large piece of plain lung is left out.
    """
    nodules, weak = _Nodules(), []
    for mark in sorted(marks, key=lambda mark: -mark.confidence):
        covering = nodules.covering(mark.center_lps_mm)
        if mark.confidence < threshold:
            weak += [] if covering else [mark]
            continue
        # A much larger mark may be the whole of what was outlined in part.
        least_mm3 = 0.3 * ball_volume_mm3(mark.diameter_mm or 0)
        mask = next((mask for mask in covering if mask.volume_mm3 > least_mm3), mark.outline)
        mask = mask or outline_nodule(volume, mark.center_lps_mm, outliner, mark.diameter_mm).mask
        # A sure mark stays whatever its outline holds. It may be a cyst with a thin wall.
        may_go = not mark.source and mark.confidence < CONFIDENT and mask.volume_mm3 >= _LARGE_MM3
        if not (may_go and is_plain_lung(volume, mask)):
            nodules.add(mask, mark)
    return sorted(nodules.found, key=lambda pair: -pair[1].confidence), weak


def same_nodule(first: Mask, second: Mask) -> bool:
    return shared_mm3(first, second) > 0.3 * min(first.volume_mm3, second.volume_mm3)


class _Nodules:
    """Outlines with their boxes, so that only neighbours are compared in a crowded scan."""

    def __init__(self) -> None:
        self.found: list[tuple[Mask, Mark]] = []
        self._boxes = np.zeros((0, 2, 3))

    def covering(self, lps_mm: np.ndarray) -> list[Mask]:
        masks = (self.found[row][0] for row in self._meeting(np.array([lps_mm, lps_mm])))
        return [mask for mask in masks if mask.covers(lps_mm)]

    def add(self, mask: Mask, mark: Mark) -> None:
        """Add a nodule, or merge it with those that it repeats."""
        same = [row for row in self._meeting(_box(mask)) if same_nodule(mask, self.found[row][0])]
        rivals = [self.found[row] for row in same]
        if any(_would_swallow(mask, mark, *rival) for rival in rivals):
            return
        masks, marks = zip(*[self.found.pop(row) for row in same[::-1]], (mask, mark), strict=True)
        mask = max(masks, key=lambda mask: mask.volume_mm3)
        source = next((mark.source for mark in marks if mark.source), None)
        self.found.append(
            (mask, replace(max(marks, key=lambda mark: mark.confidence), source=source))
        )
        self._boxes = np.concatenate([np.delete(self._boxes, same, axis=0), [_box(mask)]])

    def _meeting(self, box: np.ndarray) -> np.ndarray:
        overlaps = (self._boxes[:, 0] <= box[1]) & (self._boxes[:, 1] >= box[0])
        return np.flatnonzero(overlaps.all(axis=1))


def _would_swallow(mask: Mask, mark: Mark, other_mask: Mask, other_mark: Mark) -> bool:
    """Whether a less sure mark's far larger outline would take a nodule's place and confidence."""
    other = other_mark.confidence
    is_less_sure = mark.confidence < (max(0.5, 0.9 * other) if other > 0.5 else other / 2)
    return is_less_sure and mask.volume_mm3 > 3 * other_mask.volume_mm3


def _box(mask: Mask) -> np.ndarray:
    corners = mask.grid.corners_lps_mm()
    return np.array([corners.min(axis=0), corners.max(axis=0)])

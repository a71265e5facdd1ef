"""From marks to outlines, one for each nodule."""

from collections.abc import Sequence

import numpy as np

from LungCADLib.detection.classifiers import Mark
from LungCADLib.geometry.overlay import shared_mm3
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule


def outline_marks(
    volume: Volume, marks: Sequence[Mark], threshold: float, outliner: Model
) -> tuple[list[tuple[Mask, float]], list[Mark]]:
    """An outline and confidence for each nodule at the threshold, and the marks below it.

    Marks on one nodule give one outline, the largest, with the highest confidence.
    """
    outlined: list[tuple[Mask, float]] = []
    weak = []
    for mark in marks:
        covering = [mask for mask, _ in outlined if mask.covers(mark.center_lps_mm)]
        if mark.confidence < threshold:
            weak += [] if covering else [mark]
            continue
        # A much larger mark may be the whole of what was outlined in part.
        if any(mask.volume_mm3 > 0.3 * np.pi / 6 * mark.diameter_mm**3 for mask in covering):
            continue
        mask = outline_nodule(volume, mark.center_lps_mm, outliner, mark.diameter_mm).mask
        same = [one for one in outlined if same_nodule(mask, one[0])]
        merged = [*same, (mask, mark.confidence)]
        outlined = [one for one in outlined if one not in same]
        outlined.append(
            (max((one for one, _ in merged), key=lambda one: one.volume_mm3), merged[0][1])
        )
        outlined.sort(key=lambda one: -one[1])
    return outlined, weak


def same_nodule(first: Mask, second: Mask) -> bool:
    return shared_mm3(first, second) > 0.3 * min(first.volume_mm3, second.volume_mm3)

"""Looking for a nodule of one scan at its place in another, where nothing was marked.

The outliner outlines something wherever it is pointed, so what it gives has to be doubted. The
limits were set on implanted nodules and empty places in four scans.
"""

import numpy as np

from LungCADLib.findings.matching import UNSURE_SLACK_MM
from LungCADLib.findings.types import Outlined, Place
from LungCADLib.geometry.overlay import place_in_box
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.growth import ball_mm
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import Outline, outline_nodule

MIN_CONTRAST_HU = 80
MIN_CERTAINTY = 0.4
PLAIN_CERTAINTY = 0.85
# This much is enough for something of about the nodule's own size and density.
ALIKE_CERTAINTY = 0.5
_ALIKE_DIAMETER_RATIO, _ALIKE_HU = 0.75, 200


def is_clear(outline: Outline, volume: Volume) -> bool:
    """Whether there is anything at all in the outline."""
    around = volume.voxels[volume.grid.box_around(outline.mask.grid.corners_lps_mm(), 10)]
    lung = around[around < -600]
    contrast_hu = _mean_hu(volume, outline.mask) - (np.median(lung) if lung.size else -850)
    return bool(outline.certainty >= MIN_CERTAINTY and contrast_hu >= MIN_CONTRAST_HU)


def look_for(nodule: Outlined, volume: Volume, place: Place, outliner: Model) -> Mask | None:
    """Its outline in `volume`, if there is a nodule at `place`."""
    if not place.covered:
        return None
    outline = outline_nodule(volume, place.center_lps_mm, outliner, nodule.equivalent_diameter_mm)
    mask = outline.mask
    small_mm, large_mm = sorted((ball_mm(mask.volume_mm3), nodule.equivalent_diameter_mm))
    off_mm = np.linalg.norm(mask.center_lps_mm - place.center_lps_mm)
    if off_mm > large_mm / 4 + (1.5 if place.sure else UNSURE_SLACK_MM):
        return None
    if not is_clear(outline, volume):
        return None
    mean_hu = _mean_hu(volume, mask)
    alike = (
        small_mm >= _ALIKE_DIAMETER_RATIO * large_mm and abs(mean_hu - nodule.mean_hu) < _ALIKE_HU
    )
    return mask if outline.certainty >= (ALIKE_CERTAINTY if alike else PLAIN_CERTAINTY) else None


def _mean_hu(volume: Volume, mask: Mask) -> float:
    box, inside = place_in_box(mask, volume.grid)
    return float(volume.voxels[box][inside].mean())

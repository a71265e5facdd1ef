"""Looking for a nodule of one scan at its place in another, where nothing was marked."""

import numpy as np

from LungCADLib.findings.matching import reach_mm
from LungCADLib.findings.types import Outlined, Place
from LungCADLib.imaging.volume import Mask, Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule

MIN_CERTAINTY = 0.5


def look_for(nodule: Outlined, volume: Volume, place: Place, outliner: Model) -> Mask | None:
    """Its outline in `volume`, if there is a nodule at `place`."""
    if not place.covered:
        return None
    diameter_mm = nodule.equivalent_diameter_mm
    outline = outline_nodule(volume, place.center_lps_mm, outliner, diameter_mm)
    off_mm = np.linalg.norm(outline.mask.center_lps_mm - place.center_lps_mm)
    if outline.certainty < MIN_CERTAINTY or off_mm > reach_mm(place, diameter_mm):
        return None
    return outline.mask

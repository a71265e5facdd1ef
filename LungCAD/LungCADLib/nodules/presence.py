"""Looking for a nodule of one scan at its place in another, where nothing was marked.

The outliner outlines something wherever it is pointed, so what it gives has to be doubted. The
limits were set on implanted nodules and empty places in four scans.
"""

import numpy as np
from scipy import ndimage

from LungCADLib.findings.matching import UNSURE_SLACK_MM
from LungCADLib.findings.nodule import Outlined, Place
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.overlay import place_in_box
from LungCADLib.geometry.patches import UNSEEN_HU, cut_patch
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.closeup import SOLID_HU, Closeup
from LungCADLib.nodules.measuring import inner_hu
from LungCADLib.nodules.outlining import Outline, outline_nodule

MIN_CONTRAST_HU = 80
# Less haze than this can't be seen, and vessels fill less than this share of any lung.
_PLAIN_HU, _VESSEL_SHARE = 40, 0.1
MIN_CERTAINTY = 0.4
PLAIN_CERTAINTY = 0.85
# This much is enough for something of about the nodule's own size and density.
ALIKE_CERTAINTY = 0.5
_ALIKE_DIAMETER_RATIO, _ALIKE_HU = 0.75, 200
_LARGEST_BEND_MM, _STEP_MM = 12, 0.6
# An arm's thickness over the outline's. A vessel tapers, and what is much thicker is a wall.
_ARM_SHARES, _WALL_SHARE = (0.65, 0.45), 1.8


def is_clear(outline: Outline, volume: Volume) -> bool:
    """Whether there is anything at all in the outline."""
    contrast_hu = _inside_hu(volume, outline.mask).mean() - _lung_hu(volume, outline.mask)
    return bool(outline.certainty >= MIN_CERTAINTY and contrast_hu >= MIN_CONTRAST_HU)


def is_plain_lung(volume: Volume, mask: Mask) -> bool:
    """Whether an outline holds the same lung as lies around it, with no more than its vessels."""
    hu = _inside_hu(volume, mask)
    is_as_dense = abs(np.median(hu) - _lung_hu(volume, mask)) < _PLAIN_HU
    return bool(is_as_dense and np.mean(hu > SOLID_HU) < _VESSEL_SHARE)


def look_for(nodule: Outlined, volume: Volume, place: Place, outliner: Model) -> Mask | None:
    """The nodule's outline in another scan, or None if there is none at `place`."""
    if not place.covered:
        return None
    outline = outline_nodule(volume, place.center_lps_mm, outliner, nodule.equivalent_diameter_mm)
    mask = outline.mask
    small_mm, large_mm = sorted((ball_diameter_mm(mask.volume_mm3), nodule.equivalent_diameter_mm))
    off_mm = np.linalg.norm(mask.center_lps_mm - place.center_lps_mm)
    if off_mm > large_mm / 4 + (1.5 if place.sure else UNSURE_SLACK_MM):
        return None
    mean_hu = inner_hu(Closeup.of(volume, mask))
    if not is_clear(outline, volume) or is_vessel(volume, mask):
        return None
    alike = (
        small_mm >= _ALIKE_DIAMETER_RATIO * large_mm and abs(mean_hu - nodule.mean_hu) < _ALIKE_HU
    )
    return mask if outline.certainty >= (ALIKE_CERTAINTY if alike else PLAIN_CERTAINTY) else None


def is_vessel(volume: Volume, mask: Mask) -> bool:
    """Whether an outline is a bend or a fork: two arms leave it that are nearly as thick as it."""
    diameter_mm = ball_diameter_mm(mask.volume_mm3)
    if diameter_mm > _LARGEST_BEND_MM:
        return False
    patch = cut_patch(volume, mask.center_lps_mm, _STEP_MM, int((diameter_mm + 16) / _STEP_MM))
    hu, inside = smooth(patch, 0.5).voxels, resample(mask, patch.grid, "linear", 0.0).voxels > 0.5
    if not inside.any():
        return False
    peak_hu = min(hu[inside].max(), 50)
    dense = hu > (peak_hu + np.quantile(hu[hu > UNSEEN_HU], 0.2)) / 2
    radius_mm = ndimage.distance_transform_edt(dense, _STEP_MM)
    away_mm = ndimage.distance_transform_edt(~inside, _STEP_MM)
    labels, _ = ndimage.label(dense & (away_mm <= 5))
    joined = np.isin(labels, labels[inside & dense])
    arms, count = ndimage.label(joined & (away_mm >= 2.5))
    widths = np.asarray(ndimage.maximum(radius_mm, arms, range(1, count + 1)), dtype=float)
    shares = np.sort(widths / max(radius_mm[inside].max(), _STEP_MM))[::-1]
    shares = shares[shares <= _WALL_SHARE]
    return len(shares) >= 2 and bool(np.all(shares[:2] >= _ARM_SHARES))


def _inside_hu(volume: Volume, mask: Mask) -> np.ndarray:
    box, inside = place_in_box(mask, volume.grid)
    return volume.voxels[box][inside]


def _lung_hu(volume: Volume, mask: Mask) -> float:
    around = volume.voxels[volume.grid.box_around(mask.grid.corners_lps_mm(), 10)]
    lung = around[around < -600]
    return float(np.median(lung)) if lung.size else -850.0

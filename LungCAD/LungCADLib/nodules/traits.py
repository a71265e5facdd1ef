"""What a radiologist would note of a nodule. Each trait is only proposed, never applied."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import ndimage

from LungCADLib.findings.measures import Measurements, Side
from LungCADLib.geometry.morphology import dilate, largest_component
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.facts import Trait
from LungCADLib.guidelines.size import LARGEST_NODULE_MM
from LungCADLib.nodules.appearance import calcium_scale
from LungCADLib.nodules.closeup import Closeup
from LungCADLib.nodules.perifissural import is_perifissural
from LungCADLib.nodules.ratings import estimate_ratings, trait_model

FAT_HU = (-150, -40)
_LEAST_FAT_MM3, _LEAST_FAT_SHARE = 30, 0.15
# Calcium must be this much denser than the blood, with whatever contrast that holds.
_OVER_BLOOD_HU = 100
_BONE_HU, _BLURRED_MM = 700, 10
_COARSE_MM = 4.0


def propose_traits(
    volume: Volume, closeup: Closeup, measured: Measurements, blood_hu: Callable[[], float]
) -> tuple[Trait, ...]:
    """The traits that a nodule seems to have: one that is benign, or else signs of cancer."""
    (ratings, numbers), cuts = estimate_ratings(closeup), trait_model().card.thresholds
    solid = measured.density == "solid"
    calcified = solid and is_calcified(ratings.calcium, numbers, cuts["calcium"])
    if calcified and closeup.hu[closeup.tissue].max() >= blood_hu() + _OVER_BLOOD_HU:
        return ("calcified",)
    if solid and has_fat(closeup):
        return ("fat",)
    signs: dict[Trait, bool] = {
        "spiculated": ratings.spiculation >= cuts["spiculation"],
        "cavity": bool(closeup.cavity.any()),
    }
    if any(signs.values()) or not solid:
        return tuple(trait for trait, seen in signs.items() if seen)
    return ("perifissural",) if is_perifissural(volume, closeup, measured) else ()


def is_calcified(calcium: float, numbers: Mapping[str, float], cut: float) -> bool:
    """Whether the calcium looks benign, from its rating and the nodule's `appearance`.

    Only in a small nodule does blur dilute it. A larger one that is less dense than bone at its
    centre may be a calcifying tumour.
    """
    diameter_mm = np.exp(numbers["log_diameter"])
    like_bone = numbers["dense_centre"] >= calcium_scale(_BONE_HU)
    plausible = diameter_mm < _BLURRED_MM or (like_bone and diameter_mm <= LARGEST_NODULE_MM)
    return bool(calcium >= cut and plausible)


def has_fat(closeup: Closeup) -> bool:
    """Whether its middle holds a patch of fat, and not just tissue that blur has mixed with air."""
    inner = closeup.innermost(0.5)
    if np.mean(closeup.hu[inner] < FAT_HU[1]) < _LEAST_FAT_SHARE:
        return False
    hu = smooth(closeup.ct, 1.0).voxels
    clear_of_air = ~dilate(hu < FAT_HU[0] - 100, 2)
    fat = inner & clear_of_air & (hu > FAT_HU[0]) & (hu < FAT_HU[1])
    patch = Mask(largest_component(closeup.opened(fat, 3)), closeup.mask.grid)
    return bool(
        patch.volume_mm3 >= _LEAST_FAT_MM3 and patch.voxels.sum() >= _LEAST_FAT_SHARE * inner.sum()
    )


def blood_density_hu(volume: Volume, lungs: Mapping[Side, Mask]) -> float:
    """The density of the brightest large vessel between the lungs, or 0 without two lungs."""
    if len(lungs) < 2:
        return 0.0
    volume = volume.reoriented()
    corners = np.concatenate([lung.trimmed().grid.corners_lps_mm() for lung in lungs.values()])
    low, high = corners.min(axis=0), corners.max(axis=0)
    # The middle of the chest, behind the breastbone and before the spine.
    box = volume.grid.box_around(low + [[0.35, 0.15, 0.3], [0.65, 0.55, 0.85]] * (high - low))
    middle = volume.cropped(box)
    if not middle.voxels.size:
        return 0.0
    coarse = resample(middle, middle.grid.with_spacing(_COARSE_MM), "area").voxels
    return float(np.quantile(ndimage.minimum_filter(coarse, 3), 0.999))

"""Noticing a nodule that is unlike those a model was trained on."""

from collections.abc import Mapping, Sequence

import numpy as np

from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.malignancy.cropping import CropRule
from LungCADLib.malignancy.inputs import Scaling

_WORDS = {
    "diameter_mm": ("volume-equivalent diameter", "mm"),
    "mean_hu": ("mean density", "HU"),
    "slice_mm": ("slice spacing", "mm"),
    "pixel_mm": ("pixel size", "mm"),
}
# Among dozens of features, one often lies just past its training range by chance.
_FEATURE_SLACK = 0.25
_MOST_NAMED = 3
_ENCLOSED_PERCENT = 90


def plain_facts(crop: Volume, mask: Mask) -> dict[str, float]:
    """The nodule's size and density, and the voxel size. `crop` and `mask` share an axial grid."""
    facts = {
        "diameter_mm": ball_diameter_mm(mask.volume_mm3),
        "mean_hu": crop.voxels[mask.voxels].mean(),
        "slice_mm": crop.grid.spacing_mm[0],
        "pixel_mm": crop.grid.spacing_mm[1:].max(),
    }
    return {name: round(float(value), 2) for name, value in facts.items()}


def fact_flags(facts: Mapping[str, float], ranges: Mapping[str, tuple[float, float]]) -> list[str]:
    flags = []
    for name, (words, unit) in _WORDS.items():
        low, high = ranges.get(name, (-np.inf, np.inf))
        if not low <= facts[name] <= high:
            seen = f"is outside the training range of {low:g} to {high:g} {unit}"
            if low == high:
                seen = f"differs from the {low:g} {unit} that the model was trained on"
            flags.append(f"The {words}, {facts[name]:g} {unit}, {seen}")
    return flags


def feature_flags(names: Sequence[str], values: np.ndarray, scaling: Scaling) -> list[str]:
    low, high = np.array(scaling.low), np.array(scaling.high)
    slack = _FEATURE_SLACK * (high - low)
    groups = {
        "Far outside the training range": (values < low - slack) | (values > high + slack),
        "Undefined for this nodule, so taken as typical": ~np.isfinite(values),
    }
    flags = []
    for words, chosen in groups.items():
        if found := [names[index] for index in np.flatnonzero(chosen).tolist()]:
            more = f" and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
            flags.append(f"{words}: {', '.join(found[:_MOST_NAMED])}{more}")
    return flags


def enclosure_flags(descriptors: Mapping[str, float]) -> list[str]:
    """Flag an outline with no lung around it: a piece of a mass scores as low as a small nodule."""
    if descriptors["wall_percent"] < _ENCLOSED_PERCENT:
        return []
    return ["No lung surrounds the outline; if it is part of a larger mass, the score is too low"]


def room_flags(room: CropRule, rule: CropRule) -> list[str]:
    if room.in_plane_mm + 0.01 >= rule.in_plane_mm and room.across_mm + 0.01 >= rule.across_mm:
        return []
    return [
        f"The image ends closer to the nodule than in training, which had {rule.in_plane_mm:g} mm "
        f"beside it and {rule.across_mm:g} mm above and below"
    ]

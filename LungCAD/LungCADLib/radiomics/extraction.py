"""A nodule's features, from a scan and a mask."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import compress

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.radiomics import engine, pyradiomics_engine
from LungCADLib.radiomics.derivatives import log_fits
from LungCADLib.radiomics.filters import log_name
from LungCADLib.radiomics.names import feature_names
from LungCADLib.radiomics.preprocessing import preprocess
from LungCADLib.radiomics.settings import RadiomicsSettings


@dataclass(frozen=True)
class Features:
    values: dict[str, float]  # Every feature, in column order. NaN where it is undefined.
    reasons: dict[str, str]  # Why, for each that is NaN.

    @property
    def notes(self) -> list[str]:
        """The reasons, each said once."""
        counts = Counter(self.reasons.values())
        return [f"{count} empty: {reason}" for reason, count in counts.items()]


def extract_features(
    volume: Volume, mask: Mask, settings: RadiomicsSettings | None = None
) -> Features:
    """`volume` is a whole scan or a crop. `mask` may have any grid in the same space."""
    settings = settings or RadiomicsSettings()
    crop, mask = preprocess(volume, mask, settings)
    voxels = int(np.count_nonzero(mask.voxels))
    compute = pyradiomics_engine.compute if settings.engine == "pyradiomics" else engine.compute
    found = compute(crop, mask, settings)
    values = dict.fromkeys(feature_names(settings), math.nan) | found

    by_image = _image_reasons(crop.grid, settings)
    too_small = f"the nodule is too small, with {voxels} voxel{'' if voxels == 1 else 's'}"
    too_small += f" at {settings.spacing_mm:g} mm" if settings.spacing_mm else ""
    was_measured = "original_firstorder_Mean" in found
    reasons = {}
    for name in compress(values, map(math.isnan, values.values())):
        image = name.partition("_")[0]
        if image in by_image:
            reasons[name] = by_image[image]
        elif was_measured and math.isnan(values[f"{image}_firstorder_Mean"]):
            reasons[name] = f"the {image} filter is undefined where the image is uniform"
        else:
            reasons[name] = too_small
    return Features(values, reasons)


def _image_reasons(grid: Grid, settings: RadiomicsSettings) -> dict[str, str]:
    size = " x ".join(map(str, grid.shape[::-1]))
    reason = f"the image around the nodule ({size} voxels) is too small for the LoG filter"
    return {log_name(mm): reason for mm in settings.log_sigmas_mm if not log_fits(grid, mm)}

"""A nodule's features, from a scan and a mask."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np

from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.radiomics import engine, pyradiomics_engine
from LungCADLib.radiomics.derivatives import log_fits
from LungCADLib.radiomics.names import columns, log_name
from LungCADLib.radiomics.parameter_steps import preprocess_as_pyradiomics
from LungCADLib.radiomics.plan import Plan
from LungCADLib.radiomics.preprocessing import preprocess
from LungCADLib.radiomics.region import Region
from LungCADLib.radiomics.settings import Parameters, RadiomicsSettings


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
    volume: Volume, mask: Mask, settings: RadiomicsSettings | Parameters | None = None
) -> Features:
    """Compute all features of one nodule.

    `volume` is a whole scan or a crop. `mask` may have any grid in the same space.
    """
    settings = settings or RadiomicsSettings()
    if isinstance(settings, Parameters):
        region, at = preprocess_as_pyradiomics(volume, mask, settings), ""
    else:
        region = preprocess(volume, mask, settings)
        at = f" at {settings.spacing_mm:g} mm" if settings.spacing_mm else ""
    if settings.engine != "pyradiomics":
        values = engine.compute(region, settings.plan)
    elif isinstance(settings, Parameters):
        values = pyradiomics_engine.compute_by_file(volume, mask, region, settings)
    else:
        values = pyradiomics_engine.compute(region, settings.plan)

    names = columns(settings.plan)
    found = _blank(settings.plan).copy()  # Quicker than growing a dictionary of this size.
    found.update(zip(names, values.tolist(), strict=True))
    empty = [names[column] for column in np.isnan(values).nonzero()[0].tolist()]
    return Features(found, _reasons(empty, found, region, settings.plan, at) if empty else {})


@cache
def _blank(plan: Plan) -> dict[str, float]:
    return dict.fromkeys(columns(plan), np.nan)


def _reasons(
    empty: list[str], values: dict[str, float], region: Region, plan: Plan, at: str
) -> dict[str, str]:
    size = " x ".join(map(str, region.voxels.shape[::-1]))
    too_thin = f"the image around the nodule ({size} voxels) is too small for the LoG filter"
    sigmas_mm = {mm for kind in plan.image_types for mm in kind.sigmas_mm}
    by_image = {log_name(mm): too_thin for mm in sigmas_mm if not log_fits(region, mm)}
    voxels = len(region.values)
    too_small = f"the nodule is too small, with {voxels} voxel{'' if voxels == 1 else 's'}{at}"
    images = [name.partition("_")[0] for name in empty]
    for image in set(images) - by_image.keys():
        # Every image that exists has a mean, unless pyradiomics refused a single voxel.
        is_lost = np.isnan(values.get(f"{image}_firstorder_Mean", 0)) and len(empty) < len(values)
        uniform = f"the {image} filter is undefined where the image is uniform"
        by_image[image] = uniform if is_lost else too_small
    return dict(zip(empty, map(by_image.__getitem__, images), strict=True))

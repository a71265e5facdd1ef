"""The real pyradiomics, on the crop that LungCAD prepares or by a parameter file."""

import json
import logging
import warnings
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Box, Grid
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.radiomics.derivatives import log_fits
from LungCADLib.radiomics.names import columns, log_name
from LungCADLib.radiomics.plan import Plan
from LungCADLib.radiomics.preprocessing import locate
from LungCADLib.radiomics.region import Region
from LungCADLib.radiomics.settings import Parameters

_INSTALL = 'pip install pyradiomics-bhklab trimesh "scipy<1.17"'


def check_installed() -> None:
    """Refuse beforehand where pyradiomics is absent, or would drop its LBP-3D features."""
    import scipy.special

    if find_spec("radiomics") is None:
        raise InputError(f"pyradiomics is not installed. Run: {_INSTALL}")
    if find_spec("trimesh") is None or "sph_harm" not in dir(scipy.special):
        raise InputError(
            "pyradiomics would drop its 279 LBP-3D features, which need trimesh and a SciPy "
            f"below 1.17. Use the default engine, or run: {_INSTALL}"
        )


def compute(region: Region, plan: Plan) -> np.ndarray:
    """The default features of a preprocessed crop, NaN where they are undefined."""
    kinds = {kind.filter: kind for kind in plan.image_types}
    document = {
        "setting": {"binWidth": float(kinds["Original"].binning.width), "minimumROIDimensions": 1},
        "imageType": {name: {"sigma": list(kind.sigmas_mm)} for name, kind in kinds.items()},
    }
    extractor = _extractor(json.dumps(document))
    if len(region.values) == 1:  # pyradiomics refuses a single voxel.
        return np.full(len(columns(plan)), np.nan)
    crop = Volume(region.voxels, Grid(region.voxels.shape, region.spacing_mm))
    return _execute(extractor, crop, region.box, region.inside, region, plan)


def compute_by_file(
    volume: Volume, mask: Mask, region: Region, parameters: Parameters
) -> np.ndarray:
    """Run pyradiomics with its own preprocessing. `region` tells which LoG scales it skips."""
    extractor = _extractor(parameters.document)
    return _execute(extractor, volume, *locate(mask, volume.grid), region, parameters.plan)


def _execute(
    extractor: Any, volume: Volume, box: Box, inside: np.ndarray, region: Region, plan: Plan
) -> np.ndarray:
    mask = Mask(np.zeros(volume.grid.shape, dtype=bool), volume.grid)
    mask.voxels[box] = inside
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = extractor.execute(volume.to_sitk(), mask.to_sitk(), label=1)
    except (ValueError, IndexError, RuntimeError) as error:
        raise InputError(f"pyradiomics failed: {error}") from error
    sigmas_mm = (mm for kind in plan.image_types for mm in kind.sigmas_mm)
    skipped = tuple(log_name(mm) for mm in sigmas_mm if not log_fits(region, mm))
    names = columns(plan)
    if dropped := [name for name in names if name not in result and not name.startswith(skipped)]:
        raise InputError(f"pyradiomics dropped {len(dropped)} features, such as {dropped[0]}")
    return np.array([float(result.get(name, np.nan)) for name in names])


@cache
def _extractor(document: str) -> Any:
    """pyradiomics' extractor for the content of a parameter file, given as JSON."""
    check_installed()
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.ERROR)  # It warns 20 times a nodule.
    return RadiomicsFeatureExtractor(json.loads(document), additionalInfo=False)

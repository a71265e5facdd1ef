"""The real pyradiomics, on the crop that LungCAD prepares."""

import logging
import warnings
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.special

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.radiomics.derivatives import log_fits
from LungCADLib.radiomics.filters import log_name
from LungCADLib.radiomics.names import feature_names
from LungCADLib.radiomics.settings import RadiomicsSettings

_INSTALL = 'pip install pyradiomics-bhklab trimesh "scipy<1.17"'
_PLAIN_FILTERS = ("Square", "SquareRoot", "Logarithm", "Exponential", "Gradient", "LBP2D", "LBP3D")


def check_installed() -> None:
    """Refuse beforehand where pyradiomics is absent, or would drop its LBP-3D features."""
    if find_spec("radiomics") is None:
        raise InputError(f"pyradiomics is not installed. Run: {_INSTALL}")
    if find_spec("trimesh") is None or "sph_harm" not in dir(scipy.special):
        raise InputError(
            "pyradiomics would drop its 279 LBP-3D features, which need trimesh and a SciPy "
            f"below 1.17. Use the default engine, or run: {_INSTALL}"
        )


def compute(crop: Volume, mask: Mask, settings: RadiomicsSettings) -> dict[str, float]:
    """The features of a preprocessed crop. Those that are undefined are NaN or left out."""
    extractor = _extractor(settings)
    if np.count_nonzero(mask.voxels) == 1:  # pyradiomics refuses a single voxel.
        return {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = extractor.execute(crop.to_sitk(), mask.to_sitk())
    except (ValueError, IndexError, RuntimeError) as error:
        raise InputError(f"pyradiomics failed: {error}") from error

    skipped = [log_name(mm) for mm in settings.log_sigmas_mm if not log_fits(crop.grid, mm)]
    expected = [name for name in feature_names(settings) if name.split("_")[0] not in skipped]
    if dropped := [name for name in expected if name not in result]:
        raise InputError(f"pyradiomics dropped {len(dropped)} features, such as {dropped[0]}")
    return {name: float(result[name]) for name in expected}


@cache
def _extractor(settings: RadiomicsSettings) -> Any:
    check_installed()
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.ERROR)  # It warns 20 times a nodule.
    extractor = RadiomicsFeatureExtractor(
        binWidth=settings.bin_width, minimumROIDimensions=1, additionalInfo=False
    )
    extractor.enableImageTypes(
        Wavelet={},
        LoG={"sigma": list(settings.log_sigmas_mm)},
        **{name: {} for name in _PLAIN_FILTERS},
    )
    return extractor

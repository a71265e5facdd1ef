"""LungCAD's own engine.

All images share one mask, so they are rows of one array, and each feature class treats them
together. For a nodule of a few hundred voxels, that is where the speed comes from.
"""

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.radiomics.filters import filtered_values
from LungCADLib.radiomics.first_order import first_order_features
from LungCADLib.radiomics.glcm import glcm_features
from LungCADLib.radiomics.names import CLASSES, names_in_image
from LungCADLib.radiomics.neighbours import Neighbours
from LungCADLib.radiomics.ngtdm import ngtdm_features
from LungCADLib.radiomics.settings import RadiomicsSettings
from LungCADLib.radiomics.shape import shape_features
from LungCADLib.radiomics.size_matrices import gldm_features, glrlm_features, glszm_features

MAX_LEVELS = 4096

# Larger nodules take fewer images at a time, which bounds memory and stays in the cache.
_BATCH_VOXELS = 20_000

_TEXTURES = {
    "glcm": glcm_features,
    "gldm": gldm_features,
    "glrlm": glrlm_features,
    "glszm": glszm_features,
    "ngtdm": ngtdm_features,
}


def compute(crop: Volume, mask: Mask, settings: RadiomicsSettings) -> dict[str, float]:
    """The features of a preprocessed crop. Those that are undefined are NaN or left out."""
    inside = mask.voxels[bounding_box(mask.voxels)]
    shape = shape_features(inside, crop.grid.spacing_mm)
    features = {f"original_shape_{name}": float(value) for name, value in shape.items()}

    neighbours = Neighbours(inside)
    images = filtered_values(crop, mask.voxels, settings.log_sigmas_mm)
    names = [name for name, values in images.items() if np.isfinite(values).all()]
    step = max(_BATCH_VOXELS // len(images["original"]), 1)
    for batch in (names[start : start + step] for start in range(0, len(names), step)):
        values = np.array([images[name] for name in batch])
        table = _feature_table(values, neighbours, settings.bin_width, crop.grid.voxel_mm3)
        for name, row in zip(batch, table.tolist(), strict=True):
            features.update(zip(names_in_image(name), row, strict=True))
    return features


def _feature_table(
    values: np.ndarray, neighbours: Neighbours, bin_width: float, voxel_mm3: float
) -> np.ndarray:
    """A row of features for each row of `values`."""
    bins = values // bin_width
    bins -= bins.min(axis=1, keepdims=True) - 1
    if bins.max() > MAX_LEVELS:
        raise InputError(
            f"A bin width of {bin_width:g} gives {bins.max():,.0f} grey levels, over the limit of "
            f"{MAX_LEVELS:,}; check that the image is in HU, or use wider bins"
        )
    levels = bins.astype(np.int16)
    # Images that fall into a single bin, as most binary patterns do, have the same texture.
    is_flat = levels.max(axis=1) == 1
    distinct, row = np.unique(
        np.where(is_flat, is_flat.argmax(), np.arange(len(levels))), return_inverse=True
    )
    missing = np.full(len(distinct), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        first_order = first_order_features(values, levels, voxel_mm3)
        textures = {kind: of(levels[distinct], neighbours) for kind, of in _TEXTURES.items()}
    texture = [textures[kind].get(name, missing) for kind in _TEXTURES for name in CLASSES[kind]]
    first = [first_order[name] for name in CLASSES["firstorder"]]
    return np.vstack([first, np.array(texture)[:, row]]).T

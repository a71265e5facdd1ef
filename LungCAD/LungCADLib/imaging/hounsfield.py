"""Telling Hounsfield units from other values, and putting them in one form."""

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume

AIR_HU = -1024
# Tissue ends well below this, so a constant above it around the image is padding.
HIGH_PADDING_HU = 3000

_MAX_HU = np.iinfo(np.int16).max
_SAMPLE_PER_AXIS = 64
# An image this wide is no crop around a nodule: it must hold both air and soft tissue.
_BODY_WIDTH_MM = 200.0


def as_hounsfield(volume: Volume, *, overwrite: bool = False) -> Volume:
    """`volume` as int16, with padding and all else below air set to -1024 HU.

    Raises InputError for values that are not HU. With `overwrite`, the voxels given may be reused.
    """
    source = volume.voxels
    is_real = source.dtype.kind in "biuf" and source.size
    low, high = (float(source.min()), float(source.max())) if is_real else (0, 0)
    cause = _why_not_hounsfield(volume, low, high) if is_real else "it holds no real numbers"
    if cause:
        raise InputError(
            f"The image is not in Hounsfield units (HU): {cause}. Use the original CT series."
        )
    corners = source[np.ix_([0, -1], [0, -1], [0, -1])]
    padding = corners.max() if corners.min() == corners.max() > HIGH_PADDING_HU else None
    reuse = overwrite and source.dtype == np.int16
    if reuse and padding is None and low >= AIR_HU:
        return volume
    voxels = source if reuse else np.empty(source.shape, dtype=np.int16)
    for plane, target in zip(source, voxels, strict=True):
        if padding is not None:
            plane = np.where(plane == padding, AIR_HU, plane.astype(float))
        store_hounsfield(plane, target)
    return Volume(voxels, volume.grid)


def store_hounsfield(values_hu: np.ndarray, target: np.ndarray) -> None:
    """Round and clip values of any type into an int16 array."""
    if values_hu.dtype.kind != "i":
        values_hu = np.rint(values_hu, dtype=float)
    bounds = np.array([AIR_HU, _MAX_HU], dtype=np.int16)
    np.clip(values_hu, bounds[0], bounds[1], out=target, casting="unsafe")


def _why_not_hounsfield(volume: Volume, low: float, high: float) -> str | None:
    voxels = volume.voxels
    span = f"its values run from {low:g} to {high:g}"
    if not np.isfinite([low, high]).all():
        return "it holds NaN or infinite values"
    if low == high:
        return f"it is blank, with every voxel {low:g}"
    if voxels.dtype.itemsize == 1:
        return f"it is an 8-bit picture or a label map ({span})"
    if low > -30 and high < 30:
        return f"{span}, as in a normalised image or a label map"
    if low >= 0 and high <= 255:
        return f"{span}, as in an 8-bit picture"

    # Reoriented, so that the verdict does not depend on the order of the axes.
    axial = volume.reoriented()
    steps = [max(size // _SAMPLE_PER_AXIS, 1) for size in axial.grid.shape]
    sample = axial.voxels[:: steps[0], :: steps[1], :: steps[2]].astype(float)

    def share(low_hu: float, high_hu: float) -> float:
        return float(np.mean((sample > low_hu) & (sample < high_hu)))

    whole_body = (axial.grid.spacing_mm * axial.grid.shape)[1:].min() >= _BODY_WIDTH_MM
    # Padding often reads -1024 or -1000 whatever the scale, so neither value counts here.
    no_lung = share(-999, -400) < 0.002
    if no_lung and share(850, 1200) > 0.1:
        return f"soft tissue lies near 1,000, as if offset by 1024 with no rescale applied ({span})"
    if low >= 0 or (whole_body and no_lung and share(-np.inf, -900) < 0.002):
        return f"{span} with no air near -1000, as in an MR, PET, offset or windowed image"
    if whole_body and share(-200, 200) < 0.01:
        return f"{span} with no soft tissue near 0, as if rescaled wrongly or twice"
    return None

"""Label maps as segmentation networks write them: perhaps empty, perhaps with a table of names."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungCADLib.geometry.volume import AERATED_HU, Mask, Volume
from LungCADLib.imaging.contours import Contour, read_contours
from LungCADLib.imaging.image_files import image_suffix, read_image
from LungCADLib.imaging.nifti import open_nifti
from LungCADLib.imaging.scan import Scan

_MAX_HEADER_BYTES = 1 << 22
# TotalSegmentator adds a Caret label table to the NIfTI header, which ITK does not read.
_LABEL = re.compile(rb'<Label Key="(\d+)"[^>]*><!\[CDATA\[(.*?)\]\]>')


def read_labels(
    source: Path | sitk.Image, scan: Scan, warn: Callable[[str], None]
) -> list[Contour]:
    """The contours of a segmentation, named by its label table. An empty image has none."""
    if isinstance(source, Path) and not (image_suffix(source) or _is_dicom_image(source)):
        return read_contours(source, scan, warn)
    image = read_image(source, warn) if isinstance(source, Path) else source
    if not sitk.GetArrayViewFromImage(image).any():
        return []
    if not isinstance(source, Path):
        return read_contours(image, scan, warn)
    names = _label_names(source, image) if image_suffix(source).startswith(".nii") else {}
    return [
        replace(contour, name=names.get(contour.key, contour.name))
        for contour in read_contours(image, scan, warn, source=str(source))
    ]


def air_share(mask: Mask, ct: Volume) -> float:
    """How much of a mask is aerated on the CT, from a sample of its voxels."""
    return float(np.mean(values_under(mask, ct) < AERATED_HU))


def values_under(mask: Mask, image: Volume) -> np.ndarray:
    """The image's values at up to 2,000 voxels, spread evenly over a mask."""
    filled = np.flatnonzero(mask.voxels)
    sample = np.unravel_index(filled[:: len(filled) // 2000 + 1], mask.grid.shape)
    return image.voxels[image.grid.nearest_voxel(mask.grid.to_lps(np.transpose(sample)))]


def _is_dicom_image(path: Path) -> bool:
    """lungmask writes its labels to DICOM as the frames of a plain image."""
    # pydicom is slow to import, so the common formats are spared it.
    from LungCADLib.imaging.contours.dicom_objects import CONTOUR_MODALITIES, dicom_modality

    return path.is_file() and dicom_modality(path) not in (None, *CONTOUR_MODALITIES)


def _label_names(path: Path, image: sitk.Image) -> dict[str, str]:
    with open_nifti(path) as stream:
        header = stream.read(min(int(float(image.GetMetaData("vox_offset"))), _MAX_HEADER_BYTES))
    return {key.decode(): name.decode(errors="replace") for key, name in _LABEL.findall(header)}

"""NRRD, NIfTI and MetaImage files."""

from pathlib import Path

import SimpleITK as sitk

from LungCADLib.errors import InputError
from LungCADLib.imaging.volume import Volume


def read_image(path: Path) -> sitk.Image:
    """Any image, also one with layers, with its metadata."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        return sitk.ReadImage(path)
    except RuntimeError as error:
        raise InputError(f"{path} is truncated, damaged or not an image") from error


def read_volume(path: Path) -> Volume:
    return Volume.from_sitk(read_image(path))


def image_suffix(path: Path) -> str:
    ends = (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd")
    return next((end for end in ends if path.name.lower().endswith(end)), "")


def write_volume(volume: Volume, path: Path) -> None:
    sitk.WriteImage(volume.to_sitk(), path, True)

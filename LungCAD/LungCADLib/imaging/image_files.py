"""NRRD, NIfTI and MetaImage files."""

from __future__ import annotations

import gzip
import logging
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungCADLib.errors import InputError
from LungCADLib.files import whole_file
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_storage import TextHeader, check_nifti
from LungCADLib.imaging.itk_paths import itk_can_open, scratch_folder
from LungCADLib.imaging.limits import check_voxel_count
from LungCADLib.imaging.nifti import NiftiHeader

_IMAGE_IO = {
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
}
_WRITABLE = (".nrrd", ".nii", ".nii.gz", ".mha")

_log = logging.getLogger(__name__)


def image_suffix(path: Path) -> str:
    """The ending that names the format, in lower case. Empty for any other file."""
    return next((suffix for suffix in _IMAGE_IO if path.name.lower().endswith(suffix)), "")


def read_image(path: Path, warn: Callable[[str], None] = _log.warning) -> sitk.Image:
    """Read any image, also one with layers, and check that the file is whole."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    image_io = _IMAGE_IO.get(image_suffix(path), "")
    header = TextHeader.read(path) if image_io in ("NrrdImageIO", "MetaImageIO") else None
    try:
        nifti = NiftiHeader.read(path) if image_io == "NiftiImageIO" else None
        with _openable(path, header, nifti) as openable:
            reader = sitk.ImageFileReader()
            reader.SetImageIO(image_io)
            reader.SetFileName(str(openable))
            # Asking ITK for the size takes as long as reading a nodule's crop.
            if not (shape := header.nrrd_sizes if header else ()):
                reader.ReadImageInformation()
                shape = (*reader.GetSize(), reader.GetNumberOfComponents())
            check_voxel_count(shape, path)
            if header:
                header.check_size(shape)
            elif nifti:
                check_nifti(nifti, shape, reader)
            image = reader.Execute()
        if nifti:
            nifti.place(image, warn)
    except (RuntimeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        if "allocate" in str(error):
            raise InputError(f"{path} is too large for this computer's free memory") from error
        raise InputError(f"{path} is truncated, damaged or not an image") from error
    if header:
        header.check_checksum(sitk.GetArrayViewFromImage(image))
        if not header.has_spacing:
            warn("The file gives no voxel spacing. It was taken to be 1 mm, so sizes may be wrong.")
    return image


def read_volume(path: Path, warn: Callable[[str], None] = _log.warning) -> Volume:
    """Read a three-dimensional image with one value per voxel."""
    image = single_volume(read_image(path, warn), path)
    return Volume(np.asarray(_Buffer(image)), Grid.from_sitk(image))


def single_volume(image: sitk.Image, source: object) -> sitk.Image:
    """The image with three dimensions. Raises InputError if it has fewer, or several volumes."""
    if image.GetNumberOfComponentsPerPixel() > 1 or max(image.GetSize()[3:], default=1) > 1:
        raise InputError(f"{source} holds several values per voxel (colours, phases or layers)")
    if image.GetDimension() < 3:
        raise InputError(f"{source} holds a single slice, not a volume")
    return image[:, :, :, 0] if image.GetDimension() > 3 else image


def write_volume(volume: Volume, path: Path) -> None:
    """Write a compressed image, whole or not at all, in the format that the ending names."""
    suffix = image_suffix(path)
    if suffix not in _WRITABLE:
        raise InputError(f"{path} must end in {', '.join(_WRITABLE[:-1])} or {_WRITABLE[-1]}")
    # ITK can miss a full disk, so it writes to scratch, and the file is checked and copied.
    with scratch_folder() as folder, whole_file(path) as partial:
        written = folder / f"image{suffix}"
        try:
            sitk.WriteImage(volume.to_sitk(), written, useCompression=True, compressionLevel=1)
            read_image(written)
        except (RuntimeError, InputError) as error:
            raise OSError(f"{path} could not be written. Is {folder.parent} full?") from error
        shutil.copyfile(written, partial)


class _Buffer:
    """Lends an image's memory to numpy and keeps it alive, where a copy would double the peak."""

    def __init__(self, image: sitk.Image) -> None:
        self._image = image
        interface = sitk.GetArrayViewFromImage(image).__array_interface__
        self.__array_interface__ = interface | {"data": (interface["data"][0], False)}


@contextmanager
def _openable(path: Path, header: TextHeader | None, nifti: NiftiHeader | None) -> Iterator[Path]:
    """`path`, or a copy of it where ITK would not open it, or would open another file."""
    data_path = header.data_path if header else None
    suffix = image_suffix(path)
    # Asked for a.nii.gz, ITK takes the voxels of an a.nii beside it.
    shadowed = suffix == ".nii.gz" and path.with_suffix("").exists()
    skewed = nifti and nifti.is_skewed
    if (
        itk_can_open(f"{path}{data_path}")
        and path.name.endswith(suffix)
        and not (shadowed or skewed)
    ):
        yield path
        return
    with scratch_folder() as folder:
        copy = folder / f"image{suffix or path.suffix}"
        if nifti and skewed:
            nifti.copy_without_sform(copy := folder / "image.nii")
        elif header and data_path and data_path != path:
            shutil.copyfile(data_path, folder / "voxels")
            copy.write_bytes(header.with_data_file("voxels"))
        else:
            shutil.copyfile(path, copy)
        yield copy

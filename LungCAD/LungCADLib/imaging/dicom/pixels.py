"""Decoding slices into Hounsfield units, one file at a time."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import IO

import numpy as np
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileDataset, FileMetaDataset
from pydicom.uid import UID, MultiFrameGrayscaleWordSecondaryCaptureImageStorage

from LungCADLib.errors import InputError
from LungCADLib.imaging.dicom.headers import Slice, quiet_pydicom, read_dataset
from LungCADLib.imaging.dicom.sources import FileOpener
from LungCADLib.imaging.hounsfield import AIR_HU, HIGH_PADDING_HU, store_hounsfield
from LungCADLib.imaging.itk_paths import scratch_folder

_PIXEL_KEYWORDS = (
    "SamplesPerPixel",
    "NumberOfFrames",
    "Rows",
    "Columns",
    "BitsAllocated",
    "BitsStored",
    "HighBit",
    "PixelRepresentation",
    "PixelData",
)


def read_slices_hu(slices: Sequence[Slice]) -> np.ndarray:
    """The slices, which share a shape, as one int16 array in the order given."""
    result = np.empty((len(slices), *slices[0].shape), dtype=np.int16)
    order = sorted(range(len(slices)), key=lambda at: (slices[at].file, slices[at].frame))
    with quiet_pydicom(), FileOpener() as opener:
        for file, group in groupby(order, key=lambda at: slices[at].file):
            places = list(group)
            images = [slices[at] for at in places]
            decode = _decoded_frames if images[0].pixel_offset is None else _plain_frames
            try:
                with opener.open(file) as stream:
                    for at, stored in zip(places, decode(stream, images), strict=True):
                        _rescale(stored, slices[at], result[at])
                    if file.member:
                        stream.read()  # An archive's checksum is tested at the member's end.
            except (InputError, MemoryError):
                raise
            except Exception as error:  # The decoders raise many kinds on damaged bytes.
                raise InputError(f"{file} is truncated or damaged") from error
    return result


def _plain_frames(stream: IO[bytes], images: list[Slice]) -> Iterator[np.ndarray]:
    """Read in place: no header is parsed twice, and no multi-frame file is held whole."""
    for image in images:
        size = 2 * image.shape[0] * image.shape[1]
        stream.seek((image.pixel_offset or 0) + image.frame * size)
        stored = np.frombuffer(stream.read(size), "<i2" if image.signed else "<u2")
        unused = 16 - image.bits_stored  # These bits may hold an overlay, or lack the sign.
        yield ((stored << unused) >> unused if unused else stored).reshape(image.shape)


def _decoded_frames(stream: IO[bytes], images: list[Slice]) -> Iterator[np.ndarray]:
    dataset = read_dataset(stream, pixels=True)
    syntax = UID(dataset.file_meta.TransferSyntaxUID)
    if syntax.is_transfer_syntax and not syntax.is_compressed:
        frames = dataset.pixel_array
    else:
        with scratch_folder() as folder:
            _write_pixels_alone(dataset, folder / "pixels.dcm")
            try:
                decoded = sitk.ReadImage(folder / "pixels.dcm", imageIO="GDCMImageIO")
            except RuntimeError as error:
                raise InputError(
                    f"{images[0].file} is damaged, or its compression ({syntax.name}) cannot "
                    "be decoded. Export the series again, uncompressed."
                ) from error
        frames = sitk.GetArrayViewFromImage(decoded)
    frames = frames.reshape(-1, *images[0].shape)
    for image in images:
        yield frames[image.frame].copy()  # The view dies with `decoded`.


def _write_pixels_alone(dataset: Dataset, path: Path) -> None:
    """A file for ITK, whose codecs cover what pydicom needs plug-ins for.

    With no rescale in it, ITK returns stored values; it would apply one frame's rescale to all.
    """
    meta = FileMetaDataset()
    meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    bare = FileDataset(path, {}, preamble=bytes(128), file_meta=meta, is_implicit_VR=False)
    bare.SOPClassUID = MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    meta.MediaStorageSOPClassUID = bare.SOPClassUID
    bare.PhotometricInterpretation = "MONOCHROME2"
    for keyword in _PIXEL_KEYWORDS:
        if keyword in dataset:
            bare.add(dataset[keyword])
    if "PixelData" not in bare:
        raise EOFError("The pixels are missing")
    bare.save_as(path)


def _rescale(stored: np.ndarray, image: Slice, target: np.ndarray) -> None:
    if image.slope == 1 and image.intercept.is_integer():
        values_hu = np.add(stored, int(image.intercept), dtype=np.int32, casting="unsafe")
    else:
        values_hu = stored * image.slope + image.intercept
    store_hounsfield(values_hu, target)
    if image.padding is not None:
        padding = np.array(image.padding).astype(stored.dtype)
        # Low padding is clipped already, and a value in tissue's range would punch holes in it.
        if float(padding) * image.slope + image.intercept > HIGH_PADDING_HU:
            target[stored == padding] = AIR_HU

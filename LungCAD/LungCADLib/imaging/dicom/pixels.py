"""Decoding a DICOM file's pixels, and turning a CT's into Hounsfield units."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import IO, Any

import numpy as np
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import as_pixel_options, get_decoder

from LungCADLib.errors import InputError
from LungCADLib.imaging.dicom.headers import (
    Slice,
    check_pixel_length,
    read_dataset,
    reporting_damage,
)
from LungCADLib.imaging.dicom.sources import FileOpener
from LungCADLib.imaging.hounsfield import AIR_HU, HIGH_PADDING_HU, store_hounsfield
from LungCADLib.imaging.itk_paths import scratch_folder

_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"  # Newer than pydicom 3.0.


def read_slices_hu(slices: Sequence[Slice]) -> np.ndarray:
    """Read slices of one shape into an int16 array of HU, in the order given."""
    result = np.empty((len(slices), *slices[0].shape), dtype=np.int16)
    order = sorted(range(len(slices)), key=lambda at: (slices[at].file, slices[at].frame))
    with FileOpener() as opener:
        for file, group in groupby(order, key=lambda at: slices[at].file):
            places = list(group)
            with reporting_damage(file), opener.open(file) as stream:
                frames = _stored_frames(stream, [slices[at] for at in places])
                for at, stored in zip(places, frames, strict=True):
                    _rescale(stored, slices[at], result[at])
                if file.member:
                    stream.read()  # An archive's checksum is tested at the member's end.
    return result


def decode_frames(dataset: Dataset, source: object) -> np.ndarray:
    """Decode all of a dataset's stored values, as (frame, row, column)."""
    syntax = uid.UID(dataset.file_meta.TransferSyntaxUID)
    if syntax in uid.UncompressedTransferSyntaxes and "PixelData" in dataset:
        check_pixel_length(dataset, len(dataset.PixelData), source)
    count = int(dataset.get("NumberOfFrames") or 1)
    is_rle_of_bits = syntax == uid.RLELossless and dataset.BitsAllocated == 1
    try:
        with warnings.catch_warnings():
            if dataset.Rows * dataset.Columns % 2 == 0:
                # pydicom would drop RLE data beyond the header's size, and scramble the rest.
                warnings.filterwarnings("error", "The decoded RLE segment")
            if syntax == _DEFLATED_FRAMES or is_rle_of_bits:
                encoded = generate_frames(dataset.PixelData, number_of_frames=count)
                frames = np.stack([_decoded_alone(frame, dataset) for frame in encoded])
            elif _pydicom_decodes(syntax):
                frames = dataset.pixel_array
            else:
                frames = _decoded_by_itk(dataset)
    except RuntimeError as error:
        raise InputError(
            f"The pixels of {source} cannot be decoded from their compression ({syntax.name}). "
            "Export it again, uncompressed."
        ) from error
    return frames.reshape(count, dataset.Rows, dataset.Columns)


def _stored_frames(stream: IO[bytes], images: list[Slice]) -> Iterator[np.ndarray]:
    first = images[0]
    if first.pixel_offset is None:
        frames = decode_frames(read_dataset(stream, pixels=True), first.file)
        yield from (frames[image.frame] for image in images)
        return
    # Read in place: no header is parsed twice, and no multi-frame file is held whole.
    rows, columns = first.shape
    options: dict[str, Any] = first.encoding._asdict() | {"rows": rows, "columns": columns}
    options |= {"number_of_frames": 1, "samples_per_pixel": 1, "pixel_keyword": "PixelData"}
    decoder = get_decoder(first.encoding.transfer_syntax_uid)
    size = rows * columns * first.encoding.bits_allocated // 8
    for image in images:
        stream.seek(first.pixel_offset + image.frame * size)
        yield decoder.as_array(stream.read(size), raw=True, **options)[0]


def _decoded_alone(frame: bytes, dataset: Dataset) -> np.ndarray:
    """Decode a deflated frame, or one of single bits in RLE. pydicom 3.0 knows neither."""
    options = as_pixel_options(dataset, number_of_frames=1, pixel_keyword="PixelData")
    pixels = dataset.Rows * dataset.Columns
    if dataset.file_meta.TransferSyntaxUID == _DEFLATED_FRAMES:
        frame = zlib.decompressobj(-zlib.MAX_WBITS).decompress(frame, 4 * pixels)
    else:
        rle = partial(get_decoder(uid.RLELossless).as_array, encapsulate([frame]))
        as_bytes: dict[str, Any] = options | {"bits_allocated": 8, "bits_stored": 8}
        with suppress(RuntimeError):  # Some programs give each pixel a byte.
            return rle(**as_bytes)[0]
        as_bytes |= {"rows": 1, "columns": -(-pixels // 8)}
        frame = rle(validate=False, **as_bytes)[0].tobytes()
    return get_decoder(uid.ExplicitVRLittleEndian).as_array(frame, **options)[0]


def _pydicom_decodes(syntax: uid.UID) -> bool:
    # Its plug-ins for plain JPEG stop at 8 bits, or are not in Slicer.
    if syntax not in uid.AllTransferSyntaxes or syntax in uid.JPEGTransferSyntaxes:
        return False
    return get_decoder(syntax).is_available


def _decoded_by_itk(dataset: Dataset) -> np.ndarray:
    """Decode with ITK. It gets no rescale, since it would apply one frame's to all."""
    bare = Dataset(dataset["SamplesPerPixel":"SmallestImagePixelValue"])
    bare.add(dataset["PixelData"])
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = uid.generate_uid()
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with scratch_folder() as folder:
        bare.save_as(folder / "pixels.dcm", enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(folder / "pixels.dcm", imageIO="GDCMImageIO"))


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

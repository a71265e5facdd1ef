"""Reading a DICOM file's header: its series, and the place and encoding of its slices."""

import hashlib
import os
import re
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from math import inf
from typing import IO, Literal, NamedTuple

import pydicom
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException
from pydicom.uid import UID, ImplicitVRLittleEndian, MediaStorageDirectoryStorage

from LungCADLib.errors import InputError
from LungCADLib.imaging.dicom.attributes import (
    decimals,
    integer,
    items,
    label,
    numbers,
    text,
    unsigned,
)
from LungCADLib.imaging.dicom.plain_ct import (
    is_described_as_projection,
    lacks_unit,
    why_not_plain_ct,
)
from LungCADLib.imaging.dicom.sources import FileOpener, SourceFile
from LungCADLib.imaging.limits import check_voxel_count
from LungCADLib.imaging.patients import PatientKeys, patient_keys

_CT_IMAGE_CLASSES = tuple(f"1.2.840.10008.5.1.4.1.1.{end}" for end in ("2", "2.1", "2.2"))
_FUNCTIONAL_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "CTImageFrameTypeSequence",
    "CTReconstructionSequence",
    "CTXRayDetailsSequence",
    "CTExposureSequence",
    "DerivationImageSequence",
)
# What may tell apart two passes over the same anatomy within one series.
_PASS_KEYWORDS = {
    "kernel": "ConvolutionKernel",
    "thickness": "SliceThickness",
    "time point": "TemporalPositionIndex",
    "phase": "TemporalPositionIdentifier",
    "stack": "StackID",
    "acquisition": "AcquisitionNumber",
    "frame acquisition": "FrameAcquisitionNumber",
}
PASS_LABELS = tuple(_PASS_KEYWORDS)
# What tells apart the series of one folder, where their UIDs were removed.
_SERIES_KEYWORDS = (
    *("PatientID", "StudyInstanceUID", "StudyDate", "FrameOfReferenceUID", "Modality"),
    *("SeriesNumber", "SeriesDescription", "ManufacturerModelName"),
)
_SEXES: dict[str, Literal["female", "male"]] = {"F": "female", "M": "male"}
_YEARS_PER_UNIT = {"Y": 1, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}
_OLDEST_YEARS = 120
_LARGE_FILE_BYTES = 2**26
# What anonymisers give to every patient alike.
_NOBODY = re.compile(
    r"(anon(ym(ous|i[sz]ed)?)?|unknown|none|null|name|n/?a|removed|de-?identified|no|patient|id"
    r"|[\W_0x])*+",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class SeriesHeader:
    """What the files of one series share.

    Unless `has_uid`, they have no series UID, and `uid` stands in for it.
    """

    uid: str
    number: int | None
    description: str
    study_date: date | None
    patient_keys: PatientKeys
    modality: str
    body_part: str
    age_years: float | None = None
    sex: Literal["female", "male"] | None = None
    has_uid: bool = True

    @property
    def patient_key(self) -> str:
        return self.patient_keys.written


class PixelEncoding(NamedTuple):
    """How a file stores its pixels, under the names that pydicom's decoders take."""

    transfer_syntax_uid: UID
    bits_allocated: int
    bits_stored: int
    pixel_representation: int
    photometric_interpretation: str


@dataclass(frozen=True, slots=True)
class Slice:
    """A classic image, or one frame of an enhanced one. Missing geometry is an empty tuple.

    `not_plain_ct` says what else it is, where its header is sure of that.
    """

    file: SourceFile
    frame: int
    image_number: int | None
    not_plain_ct: str | None
    described_as_projection: bool
    lacks_unit: bool
    shape: tuple[int, int]
    position_lps_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    thickness_mm: float | None
    pass_values: tuple[str, ...]
    slope: float
    intercept: float
    padding: int | None
    encoding: PixelEncoding
    lossy: bool
    instance_uid: str
    ctdi_vol_mgy: float | None
    # Where the file's pixels start, if they are not compressed.
    pixel_offset: int | None


@dataclass(frozen=True)
class FileHeader:
    """A file's series and slices, or the `problem` with it. `series` is None if unreadable."""

    series: SeriesHeader | None
    slices: tuple[Slice, ...] = ()
    problem: str | None = None


def read_header(file: SourceFile, opener: FileOpener) -> FileHeader | None:
    """Read a file's series and slices. None if it is not DICOM, or only an index of others."""
    series = None
    try:
        with reporting_damage(file), opener.open(file) as stream:
            if not starts_as_dicom(stream):
                if file.location.suffix.lower() in (".dcm", ".ima", ".zip"):
                    raise EOFError
                return None
            dataset = read_dataset(stream, pixels=False)
            meta = dataset.file_meta
            sop_class = text(meta, "MediaStorageSOPClassUID") or text(dataset, "SOPClassUID")
            if sop_class == MediaStorageDirectoryStorage:
                return None
            is_ct_image = sop_class in _CT_IMAGE_CLASSES
            # A file that ends before its rows may have lost its series UID, or half of it.
            if "Rows" not in dataset and (is_ct_image or not text(dataset, "SeriesInstanceUID")):
                raise EOFError
            series = _series_header(file, dataset, is_ct_image)
            if series.modality != "CT" or "Rows" not in dataset:
                return FileHeader(series)
            return FileHeader(series, tuple(_slices(file, dataset, stream)))
    except InputError as error:
        return FileHeader(series, problem=str(error))


def read_source_datasets(files: Iterable[SourceFile]) -> list[Dataset]:
    """Read the whole header of each file, patient details included, for DICOM objects and reports.

    There is one entry per file given. A file that is named again gives the same object.
    """
    files = list(files)
    datasets = {}
    with FileOpener() as opener:
        for file in dict.fromkeys(files):
            with reporting_damage(file), opener.open(file) as stream:
                datasets[file] = read_dataset(stream, pixels=False)
    return [datasets[file] for file in files]


def read_dataset(stream: IO[bytes], *, pixels: bool) -> Dataset:
    """Parse a DICOM file, also an old one that has no preamble and so no transfer syntax."""
    try:
        dataset = pydicom.dcmread(stream, stop_before_pixels=not pixels, force=True)
    except MemoryError as error:
        # pydicom sets aside as many bytes as a length claims, however short the file is.
        if stream.seek(0, os.SEEK_END) > _LARGE_FILE_BYTES:
            raise
        raise EOFError("An element is longer than its file") from error
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


@contextmanager
def quiet_pydicom() -> Iterator[None]:
    """Silence pydicom's warnings, which quote each odd value, a patient's name too."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@contextmanager
def reporting_damage(file: SourceFile) -> Iterator[None]:
    """Turn the dozen kinds of error that pydicom and zipfile raise on bad bytes into one."""
    try:
        with quiet_pydicom():
            yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{file.path} was not found; it was moved or deleted") from error
    except PermissionError as error:
        raise InputError(f"{file} may not be read (permission denied)") from error
    except Exception as error:
        if isinstance(error, ValueError) and re.search(r"\d,\d", str(error)):
            raise InputError(
                f"{file} writes numbers with commas, which DICOM forbids and which cannot be "
                "read here. Export it again, with the program set to decimal points"
            ) from error
        raise InputError(f"{file} is truncated or damaged") from error


def starts_as_dicom(stream: IO[bytes]) -> bool:
    start = stream.read(132)
    stream.seek(0)
    # Without a preamble, a file starts with an early element of group 2 or 8.
    return start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0")


def derived_uid(*facts: object) -> str:
    """A valid UID that is the same whenever the facts are."""
    return f"2.25.{int.from_bytes(hashlib.sha256(ascii(facts).encode()).digest()[:16])}"


def _series_header(file: SourceFile, dataset: Dataset, is_ct_image: bool) -> SeriesHeader:
    study_date = _date(dataset, "StudyDate")
    patient = _somebody(text(dataset, "PatientID")) or _somebody(dataset.get("PatientName"))
    uid = text(dataset, "SeriesInstanceUID")
    return SeriesHeader(
        uid=uid
        or derived_uid(str(file.location.parent), [text(dataset, key) for key in _SERIES_KEYWORDS]),
        number=integer(dataset, "SeriesNumber"),
        description=label(dataset, "SeriesDescription"),
        study_date=study_date,
        patient_keys=patient_keys(patient, text(dataset, "PatientBirthDate")),
        modality=text(dataset, "Modality").upper() or ("CT" if is_ct_image else ""),
        body_part=text(dataset, "BodyPartExamined").upper(),
        age_years=_age_years(dataset, study_date),
        sex=_SEXES.get(text(dataset, "PatientSex").upper()),
        has_uid=bool(uid),
    )


def _date(dataset: Dataset, keyword: str) -> date | None:
    try:
        return date.fromisoformat(text(dataset, keyword).replace(".", ""))
    except ValueError:
        return None


def _age_years(dataset: Dataset, study_date: date | None) -> float | None:
    """The patient's age. None also for what anonymisers write: 0 years, or a birth in 1900."""
    years = 0.0
    if stated := re.fullmatch(r"(\d{1,3})([YMWD]?)", text(dataset, "PatientAge").upper()):
        years = int(stated[1]) * _YEARS_PER_UNIT[stated[2] or "Y"]
    elif study_date and (born := _date(dataset, "PatientBirthDate")) and born.year > 1901:
        before_birthday = (study_date.month, study_date.day) < (born.month, born.day)
        years = study_date.year - born.year - before_birthday
    return float(years) if 0 < years <= _OLDEST_YEARS else None


def _somebody(name: object) -> str:
    return "" if not name or _NOBODY.fullmatch(str(name)) else str(name)


def check_pixel_length(dataset: Dataset, length: int, file: object) -> None:
    """Refuse uncompressed pixels that the header's rows, columns and bits would scramble."""
    rows, columns, bits = (unsigned(dataset, name) for name in ("Rows", "Columns", "BitsAllocated"))
    expected = -(-(integer(dataset, "NumberOfFrames") or 1) * rows * columns * bits // 8)
    # Padding is common, but less of it than a further row or column would take.
    padding = max(min(rows, columns) * bits // 8, 2)
    if not expected <= length < expected + padding:
        raise InputError(
            f"{file} is damaged: its pixel data has {length:,} bytes, where the rows, columns "
            f"and bits in its header need {expected:,}"
        )


def _pixel_offset(file: SourceFile, dataset: Dataset, stream: IO[bytes]) -> int | None:
    syntax = UID(dataset.file_meta.TransferSyntaxUID)
    if not syntax.is_transfer_syntax or syntax.is_deflated:
        return None
    order = "<" if syntax.is_little_endian else ">"
    # pydicom stopped at the start of the pixel element.
    _, element, length = struct.unpack(f"{order}HH4s", stream.read(8))
    if syntax.is_compressed or element != 0x0010:
        return None
    if length in (b"OW\0\0", b"OB\0\0"):
        length = stream.read(4)
    check_pixel_length(dataset, struct.unpack(f"{order}I", length)[0], file)
    return stream.tell()


def _slices(file: SourceFile, dataset: Dataset, stream: IO[bytes]) -> Iterator[Slice]:
    shape = (unsigned(dataset, "Rows"), unsigned(dataset, "Columns"))
    frame_count = integer(dataset, "NumberOfFrames") or 1
    check_voxel_count((frame_count, *shape), file)
    samples, bits = unsigned(dataset, "SamplesPerPixel", 1), unsigned(dataset, "BitsAllocated")
    pixel_offset = _pixel_offset(file, dataset, stream) if samples == 1 else None
    encoding = PixelEncoding(
        UID(dataset.file_meta.TransferSyntaxUID),
        bits,
        unsigned(dataset, "BitsStored", 0) or bits,
        unsigned(dataset, "PixelRepresentation", 0),
        text(dataset, "PhotometricInterpretation") or "MONOCHROME2",
    )
    if encoding.bits_stored <= unsigned(dataset, "HighBit", 0) < bits:
        raise InputError(f"{file} keeps its values in the high bits, which DICOM no longer allows")
    per_frame = items(dataset, "PerFrameFunctionalGroupsSequence")
    if per_frame and len(per_frame) != frame_count:
        raise InputError(f"{file} claims {frame_count} frames, but places {len(per_frame)}")
    # Colour pictures and films have no usable geometry, whatever their header says.
    placed = samples == 1 and (per_frame or frame_count == 1)
    for frame, view in enumerate(frame_views(dataset, range(frame_count if per_frame else 1))):
        image_type = (text(view, "FrameType") or text(view, "ImageType")).upper()
        yield Slice(
            file=file,
            frame=frame,
            image_number=frame + 1 if frame_count > 1 else integer(dataset, "InstanceNumber"),
            not_plain_ct=why_not_plain_ct(view, image_type),
            described_as_projection=is_described_as_projection(view),
            lacks_unit=lacks_unit(view, image_type),
            shape=shape,
            position_lps_mm=numbers(view, "ImagePositionPatient", 3) if placed else (),
            orientation=numbers(view, "ImageOrientationPatient", 6),
            pixel_mm=numbers(view, "PixelSpacing", 2),
            thickness_mm=next(iter(numbers(view, "SliceThickness", 1)), None),
            pass_values=tuple(text(view, keyword) for keyword in _PASS_KEYWORDS.values()),
            slope=next(iter(decimals(view, "RescaleSlope")), 1.0),
            intercept=next(iter(decimals(view, "RescaleIntercept")), 0.0),
            padding=_padding(dataset),
            encoding=encoding,
            lossy=text(dataset, "LossyImageCompression") == "01",
            instance_uid=text(dataset, "SOPInstanceUID"),
            ctdi_vol_mgy=_ctdi_vol_mgy(view),
            pixel_offset=pixel_offset,
        )


def frame_views(dataset: Dataset, frames: Iterable[int]) -> Iterator[Dataset]:
    """These frames of an image, each with its attributes where a classic image has them."""
    per_frame = items(dataset, "PerFrameFunctionalGroupsSequence")
    for frame in frames:
        if not per_frame:
            yield dataset
            continue
        groups = [*items(dataset, "SharedFunctionalGroupsSequence"), per_frame[frame]]
        own = [
            item for group in groups for name in _FUNCTIONAL_GROUPS for item in items(group, name)
        ]
        yield Dataset({tag: value for item in (dataset, *own) for tag, value in item.items()})


def _ctdi_vol_mgy(image: Dataset) -> float | None:
    # A dose that is written wrongly is no reason to refuse the image.
    with suppress(TypeError, ValueError, BytesLengthException):
        dose_mgy = float(image.get("CTDIvol", 0))
        return dose_mgy if 0 < dose_mgy < inf else None
    return None


def _padding(dataset: Dataset) -> int | None:
    """The padding's 16 bits: scanners disagree on whether to write it with a sign."""
    with suppress(TypeError, ValueError):  # It is missing, or no single number.
        return unsigned(dataset, "PixelPaddingValue")
    return None

"""The CT images that a SEG and an SR refer to, with their headers cleaned.

Anonymisers remove attributes that the standard requires, or fill them with words. Only what
identifies the patient, the study and the image is taken over, and only if it is valid.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
from pydicom.dataset import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.imaging.dicom.headers import Slice, read_header, read_source_datasets
from LungCADLib.imaging.dicom.series import plane_of
from LungCADLib.imaging.dicom.sources import FileOpener
from LungCADLib.imaging.scan import DicomSeries

_TEXT_LENGTHS = {"PatientID": 64, "AccessionNumber": 16, "StudyID": 16}
_OPTIONAL_TEXTS = ("IssuerOfPatientID", "StudyDescription")


@dataclass(frozen=True)
class SourceImages:
    """A plane for each dataset or, where the CT is one multi-frame image, for each frame."""

    datasets: list[Dataset]
    planes: list[Grid]


def source_images(series: DicomSeries, levels: Sequence[int], spacing_mm: float) -> SourceImages:
    """The images of these slices of the scan."""
    files = list(dict.fromkeys(series.files[level] for level in levels))
    with FileOpener() as opener:
        headers = [read_header(file, opener) for file in files]
    frames = [header.slices if header else () for header in headers]
    if not all(frames):
        raise InputError("The CT's DICOM files can no longer be read")
    if len(files) > 1 and any(len(own) > 1 for own in frames):
        raise InputError("The CT is spread over several multi-frame images")
    originals = read_source_datasets(files)
    shared = _shared(originals[0], series.uid)
    datasets = []
    for original, own in zip(originals, frames, strict=True):
        dataset = Dataset()
        dataset.update(shared)
        uid = original.get("SOPInstanceUID") or original.file_meta.get("MediaStorageSOPInstanceUID")
        dataset.SOPInstanceUID = _uid(uid, series.uid, str(own[0].position_lps_mm))
        dataset.Rows, dataset.Columns = own[0].shape
        _add_geometry(dataset, own, frames[0][0], spacing_mm)
        if original.get("SOPClassUID", "").startswith(f"{CTImageStorage}."):
            dataset.SOPClassUID = original.SOPClassUID
        datasets.append(dataset)
    return SourceImages(datasets, [_plane(frame, spacing_mm) for own in frames for frame in own])


def _shared(original: Dataset, series_uid: str) -> Dataset:
    shared = Dataset()
    shared.SpecificCharacterSet = "ISO_IR 192"
    shared.Modality = "CT"
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        setattr(shared, keyword, _uid(original.get(keyword), series_uid, keyword))
    for keyword in ("PatientName", "ReferringPhysicianName"):
        setattr(shared, keyword, str(original.get(keyword) or ""))
    for keyword, length in _TEXT_LENGTHS.items():
        setattr(shared, keyword, dicom_text(original.get(keyword), length))
    for keyword in _OPTIONAL_TEXTS:
        if original.get(keyword):
            setattr(shared, keyword, dicom_text(original.get(keyword), 64))
    for keyword in ("PatientBirthDate", "StudyDate"):
        setattr(shared, keyword, _valid_date(original.get(keyword)))
    time = str(original.get("StudyTime") or "").replace(":", "")
    valid_time = re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", time)
    shared.StudyTime = time if valid_time else ""
    sex = original.get("PatientSex")
    shared.PatientSex = sex if sex in ("F", "M", "O") else ""
    if original.get("LossyImageCompression") == "01":
        shared.LossyImageCompression = "01"
    return shared


def dicom_text(value: object, length: int) -> str:
    """The value as a DICOM string of at most `length` bytes of UTF-8."""
    text = "".join(filter(str.isprintable, str(value or ""))).replace("\\", "/")
    return text.encode()[:length].decode(errors="ignore").strip()


def _uid(value: object, *seed: str) -> str:
    """The UID, even if faulty, as archives go by it. A missing one is derived from `seed`."""
    return str(value or generate_uid(entropy_srcs=list(seed)))


def _valid_date(value: object) -> str:
    try:
        return date.fromisoformat(str(value).replace(".", "")).isoformat().replace("-", "")
    except ValueError:
        return ""


def _add_geometry(
    dataset: Dataset, frames: Sequence[Slice], first: Slice, spacing_mm: float
) -> None:
    measures = {
        "PixelSpacing": _decimals(first.pixel_mm),
        "SliceThickness": _decimals([first.thickness_mm or spacing_mm])[0],
        "SpacingBetweenSlices": _decimals([spacing_mm])[0],
    }
    orientation = {"ImageOrientationPatient": _decimals(first.orientation)}
    positions = [{"ImagePositionPatient": _decimals(frame.position_lps_mm)} for frame in frames]
    if len(frames) == 1:
        dataset.SOPClassUID = CTImageStorage
        dataset.update(*_items(measures | orientation | positions[0]))
        return
    dataset.SOPClassUID, dataset.NumberOfFrames = EnhancedCTImageStorage, len(frames)
    dataset.SharedFunctionalGroupsSequence = _items(
        {"PixelMeasuresSequence": _items(measures), "PlaneOrientationSequence": _items(orientation)}
    )
    dataset.PerFrameFunctionalGroupsSequence = _items(
        *({"PlanePositionSequence": _items(position)} for position in positions)
    )


def _items(*contents: dict) -> list[Dataset]:
    items = [Dataset() for _ in contents]
    for item, content in zip(items, contents, strict=True):
        item.update(content)
    return items


def _decimals(values: Sequence[float]) -> list[str]:
    return [format_number_as_ds(float(value)) for value in values]


def _plane(image: Slice, spacing_mm: float) -> Grid:
    plane = plane_of(image)
    spacing = np.array([spacing_mm, *plane.spacing_mm[1:]])
    return Grid(plane.shape, spacing, np.array(image.position_lps_mm), plane.direction)

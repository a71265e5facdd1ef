"""Opening DICOM objects that hold contours."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.misc import is_dicom

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours.contour import Contour, required_ct
from LungCADLib.imaging.contours.dicom_seg import dicom_seg_contours
from LungCADLib.imaging.contours.rtstruct import rtstruct_contours
from LungCADLib.imaging.dicom.sources import FileOpener
from LungCADLib.imaging.scan import DicomSeries

CONTOUR_MODALITIES = ("SEG", "RTSTRUCT")

_UNDEFINED_LENGTH = 0xFFFFFFFF
# What pydicom raises for an object that is cut short or lacks a required attribute.
_DAMAGE = (
    AttributeError,
    BytesLengthException,
    EOFError,
    InvalidDicomError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
)


def dicom_modality(path: Path) -> str | None:
    """The modality of a DICOM file, or None for any other file."""
    # Some planning systems write structure sets without the preamble.
    if path.suffix.lower() != ".dcm" and not is_dicom(path):
        return None
    with _reporting_damage(path):
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True, defer_size=1024)
        return str(header.get("Modality") or "")


def dicom_contours(
    path: Path, ct: Volume | None, series: DicomSeries | None, warn: Callable[[str], None]
) -> list[Contour]:
    modality = dicom_modality(path)
    if modality not in CONTOUR_MODALITIES:
        kind = f"DICOM {modality}" if modality else "damaged or not DICOM"
        raise InputError(f"{path} is {kind}; contours are in SEG and RTSTRUCT objects")
    with _reporting_damage(path):
        dataset = pydicom.dcmread(path, force=True)
        _check_whole(dataset)
        if modality == "SEG":
            contours = dicom_seg_contours(dataset, path)
        else:
            contours = rtstruct_contours(dataset, path, required_ct(ct, path), warn)
    frame_uid = _frame_of_reference(series) if series else ""
    if frame_uid and any(contour.frame_uid not in ("", frame_uid) for contour in contours):
        raise InputError(
            f"{path} was drawn on another scan: its frame of reference is not the CT's"
        )
    return contours


def _check_whole(dataset: pydicom.Dataset) -> None:
    """pydicom reads what there is of a sequence that is cut short, and says nothing."""
    last = dataset.get_item(max(dataset.keys()))
    if (
        isinstance(last, RawDataElement)
        and len(last.value or b"") < last.length < _UNDEFINED_LENGTH
    ):
        raise ValueError("it ends early")


def _frame_of_reference(series: DicomSeries) -> str:
    with FileOpener() as opener, opener.open(series.files[0]) as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        return str(header.get("FrameOfReferenceUID") or "")


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError):
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is truncated, damaged or incomplete: {error}") from error

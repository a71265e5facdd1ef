"""Opening DICOM objects that hold contours."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours.contour import Contour, required_ct
from LungCADLib.imaging.contours.dicom_seg import dicom_seg_contours
from LungCADLib.imaging.contours.rtstruct import rtstruct_contours
from LungCADLib.imaging.dicom.headers import (
    read_dataset,
    read_source_datasets,
    reporting_damage,
    starts_as_dicom,
)
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.imaging.scan import DicomSeries

CONTOUR_MODALITIES = ("SEG", "RTSTRUCT")

_UNDEFINED_LENGTH = 0xFFFFFFFF


def dicom_modality(path: Path) -> str | None:
    """The modality of a DICOM file, or None for any other file."""
    with reporting_damage(SourceFile(path)), path.open("rb") as stream:
        if not starts_as_dicom(stream):
            return None
        return str(read_dataset(stream, pixels=False).get("Modality") or "")


def dicom_contours(
    path: Path,
    ct: Volume | None,
    series: DicomSeries | None,
    warn: Callable[[str], None],
    wanted: Sequence[str],
) -> list[Contour]:
    """Read a SEG or an RTSTRUCT, and refuse one that was drawn on another scan than `series`."""
    with reporting_damage(SourceFile(path)), path.open("rb") as stream:
        dataset = read_dataset(stream, pixels=True)
        _check_whole(dataset, path)
        if dataset.Modality not in CONTOUR_MODALITIES:
            raise InputError(
                f"{path} is DICOM {dataset.Modality}; contours are in SEG and RTSTRUCT objects"
            )
        if dataset.Modality == "SEG":
            contours = dicom_seg_contours(dataset, path)
        else:
            contours = rtstruct_contours(dataset, path, required_ct(ct, path), warn, wanted)
    frame_uid = series and read_source_datasets(series.files[:1])[0].get("FrameOfReferenceUID")
    if frame_uid and any(contour.frame_uid not in ("", frame_uid) for contour in contours):
        raise InputError(
            f"{path} was drawn on another scan: its frame of reference is not the CT's"
        )
    return contours


def _check_whole(dataset: Dataset, path: Path) -> None:
    """Refuse a sequence that is cut short, of which pydicom silently reads what there is."""
    last = dataset.get_item(max(dataset.keys()))
    if (
        isinstance(last, RawDataElement)
        and len(last.value or b"") < last.length < _UNDEFINED_LENGTH
    ):
        raise InputError(f"{path} is truncated or damaged: it ends early")

"""A CT as it was read, with what is known of its source."""

from dataclasses import dataclass
from datetime import date

from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.dicom.sources import SourceFile


@dataclass(frozen=True)
class DicomSeries:
    """The source of a scan read from DICOM. The tuples have one entry per slice of the volume.

    `patient_key` is equal for two scans of one patient, and empty where the files name nobody.
    `frame_numbers` count from 1 within each file. Where `resampled` is set, the volume's slices
    are not the source's, and the tuples give the nearest source image.
    """

    uid: str
    number: int | None
    description: str
    study_date: date | None
    files: tuple[SourceFile, ...]
    image_numbers: tuple[int, ...]
    frame_numbers: tuple[int, ...] = ()
    patient_key: str = ""
    resampled: bool = False


@dataclass(frozen=True)
class Scan:
    """A CT in HU on its source's own grid. `name` is the series UID or the file's stem.

    Only DICOM records `slice_thickness_mm`; other formats give the slice spacing. So it is for
    display: a finding that rested on it would depend on the format.
    """

    volume: Volume
    name: str
    slice_thickness_mm: float
    series: DicomSeries | None = None
    warnings: tuple[str, ...] = ()

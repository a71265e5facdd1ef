"""A CT as it was read, with what is known of its source."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from LungCADLib.imaging.volume import Volume


@dataclass(frozen=True)
class DicomSeries:
    """The source of a scan read from DICOM. The tuples have one entry per slice of the volume."""

    uid: str
    number: int | None
    description: str
    study_date: date | None
    files: tuple[Path, ...]
    image_numbers: tuple[int, ...]


@dataclass(frozen=True)
class Scan:
    """`volume` is in HU on the source's own grid. `name` is the series UID or the file's stem."""

    volume: Volume
    name: str
    slice_thickness_mm: float
    series: DicomSeries | None = None
    warnings: tuple[str, ...] = ()

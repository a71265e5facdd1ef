"""Which scans a study has, and whose they are. Only headers are read here."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pydicom

from LungCADLib.errors import InputError
from LungCADLib.imaging.dicom.series import Series, find_series
from LungCADLib.imaging.dicom.sources import FileOpener
from LungCADLib.imaging.image_files import image_suffix
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.studies.cache import Arrays, digest, file_stamps
from LungCADLib.studies.data.luna16 import read_scan_list
from LungCADLib.studies.detection.settings import DataSettings
from LungCADLib.studies.detection.steps import Runner, Step
from LungCADLib.tables import read_table


@dataclass(frozen=True)
class Source:
    """One scan on disk. `uid` is what annotations call it, and `name` its place in its folder.

    `patient` is from `patient_code`, and empty where unknown. `stamp` changes with the files.
    """

    path: Path
    name: str
    uid: str
    patient: str
    stamp: str

    def read(self) -> Scan:
        return read_scan(self.path, None if image_suffix(self.path) else self.uid)


@dataclass(frozen=True)
class LeftOut:
    name: str
    uid: str
    cause: str


def patient_code(patient: str) -> str:
    """Equal for one patient's ID in DICOM and in a table, without spelling it out."""
    return digest("".join(filter(str.isalnum, patient.casefold()))) if patient.strip() else ""


def find_scans(data: DataSettings, runner: Runner) -> tuple[list[Source], list[LeftOut]]:
    """The scans in the order of their UIDs, and what holds none or is listed but absent."""
    listed = set(read_scan_list(data.listed)) if data.listed else None
    patients = _read_patients(data.patients) if data.patients else None
    entries = [entry for folder in data.scans for entry in _entries(folder)]
    steps = [
        Step(digest("identify", entry.name, file_stamps(entry)), partial(_identify, entry))
        for entry in entries
    ]
    sources, left_out = [], []
    for entry, found in zip(entries, runner.attempt(steps, "Finding scans"), strict=True):
        if isinstance(found, str):
            left_out.append(LeftOut(entry.name, "", found))
            continue
        for name, *facts in found["scans"].tolist():
            sources.append(Source(entry.parent / name, name, *facts))
    if not sources:
        cause = f" ({left_out[0].cause})" if left_out else ""
        raise InputError(f"No subfolder or image file of {data.scans[0]} is a CT scan{cause}")

    if listed is not None:
        absent = sorted(listed - {source.uid for source in sources})
        if len(absent) == len(listed):
            raise InputError(
                f"{data.listed} lists none of the scans found, such as {sources[0].uid}"
            )
        left_out += [LeftOut("", uid, "it is listed, but was not found") for uid in absent]
        sources = [source for source in sources if source.uid in listed]
    _require_distinct(sources)
    if patients is not None:
        if unknown := [source.uid for source in sources if source.uid not in patients]:
            raise InputError(f"{data.patients} lacks {len(unknown)} scan(s), such as {unknown[0]}")
        sources = [replace(source, patient=patients[source.uid]) for source in sources]
    return sorted(sources, key=lambda source: source.uid), left_out


def _entries(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"data.scans: {folder} is not a folder")
    return [
        path
        for path in sorted(folder.absolute().iterdir())
        if not path.name.startswith(".")
        and (path.is_dir() or (path.is_file() and (image_suffix(path) or path.suffix == ".zip")))
    ]


def _identify(entry: Path) -> Arrays:
    """Image files beside a DICOM series are taken for its masks or copies."""
    found = list(_dicom_scans(entry)) or [
        (path, path.name[: -len(image_suffix(path))], "")
        for path in (sorted(entry.rglob("*")) if entry.is_dir() else [entry])
        if image_suffix(path) and not path.name.startswith(".")
    ]
    if not found:
        raise InputError("it holds no CT volume that can be read")
    return {
        "scans": [
            [path.relative_to(entry.parent).as_posix(), uid, patient, digest(file_stamps(path))]
            for path, uid, patient in found
        ]
    }


def _dicom_scans(entry: Path) -> Iterator[tuple[Path, str, str]]:
    inventory = () if image_suffix(entry) else find_series(entry).series
    # The phases of one series share its UID; reading it will refuse them, and say why.
    for uid, series in {one.header.uid: one for one in inventory if not one.passed_over}.items():
        folder = os.path.commonpath([image.file.path for image in series.slices])
        yield Path(folder), uid, _patient_of(series)


def _patient_of(series: Series) -> str:
    with FileOpener() as opener, opener.open(series.slices[0].file) as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    return patient_code(str(header.get("PatientID") or header.get("PatientName") or ""))


def _require_distinct(sources: Sequence[Source]) -> None:
    first: dict[str, Source] = {}
    for source in sources:
        if (other := first.setdefault(source.uid, source)) is not source:
            raise InputError(
                f"{other.path} and {source.path} are both the scan {source.uid}. Move one away, "
                "or list only the folders that hold scans, not masks, in data.scans"
            )


def _read_patients(path: Path) -> dict[str, str]:
    patients: dict[str, str] = {}
    for row in read_table(path, ["seriesuid", "patient"]):
        code = patient_code(row.text("patient"))
        if patients.setdefault(row.text("seriesuid"), code) != code:
            raise row.error("patient", "an earlier line gives this scan another patient")
    return patients

"""Which of the scans on disk a study has, and whose they are. Only headers are read here."""

from dataclasses import replace
from pathlib import Path

from LungCADLib.cohorts.scan_sets import LeftOut, distinct_scans
from LungCADLib.errors import InputError
from LungCADLib.imaging.catalogue import FoundScan, patient_code
from LungCADLib.studies.detection.settings import DataSettings
from LungCADLib.studies.learning.luna16 import read_scan_list
from LungCADLib.tables import read_table


def study_scans(data: DataSettings, workers: int | None) -> tuple[list[FoundScan], list[LeftOut]]:
    """The scans in the order of their UIDs, and those that are damaged, or listed but absent."""
    listed = set(read_scan_list(data.listed)) if data.listed else None
    patients = _read_patients(data.patients) if data.patients else None
    sources, left_out = distinct_scans(data.scans, workers, listed)
    if patients is not None:
        if unknown := [source.uid for source in sources if source.uid not in patients]:
            raise InputError(f"{data.patients} lacks {len(unknown)} scan(s), such as {unknown[0]}")
        sources = [replace(source, patient=patients[source.uid]) for source in sources]
    return sources, left_out


def _read_patients(path: Path) -> dict[str, str]:
    patients: dict[str, str] = {}
    for row in read_table(path, ["seriesuid", "patient"]):
        code = patient_code(row.text("patient"))
        if patients.setdefault(row.text("seriesuid"), code) != code:
            raise row.error("patient", "an earlier line gives this scan another patient")
    return patients

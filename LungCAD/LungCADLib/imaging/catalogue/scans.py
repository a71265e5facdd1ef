"""The scans in a folder as a plain list, for training and for studies."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from LungCADLib.errors import InputError
from LungCADLib.imaging.catalogue.entries import Entry, Store
from LungCADLib.imaging.catalogue.finding import Mapper, files_of, search_roots
from LungCADLib.imaging.dicom.choosing import choose_series
from LungCADLib.imaging.dicom.headers import read_source_datasets
from LungCADLib.imaging.dicom.loading import load_series
from LungCADLib.imaging.dicom.series import series_in
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.imaging.image_files import image_suffix
from LungCADLib.imaging.patients import patient_code
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan


@dataclass(frozen=True)
class FoundScan:
    """A scan on disk, at `path`. `name` is its place within the folder that was searched.

    `uid` is what annotations call it: the series UID, or the file's name without its ending.
    `patient` is a `patient_code`, and empty where unknown. `stamp` changes with its files.
    """

    path: Path
    name: str
    uid: str
    patient: str
    stamp: str
    files: tuple[SourceFile, ...] = field(default=(), repr=False)

    def read(self) -> Scan:
        if not self.files:
            return read_scan(self.path)
        return load_series(choose_series(series_in(self.files), self.uid, self.path))

    @property
    def possible_patients(self) -> set[str]:
        """Codes that a table may know its patient by: the ID, and each part of its `name`."""
        parts = self.name[: len(self.name) - len(image_suffix(self.path))].split("/")
        return {self.patient, *map(patient_code, parts)} - {""}


def find_scans(
    root: Path, mapper: Mapper = lambda work, jobs, _: map(work, jobs)
) -> tuple[list[FoundScan], dict[str, str]]:
    """The chest CTs at any depth of `root`, and by name the problem of each that is damaged.

    Only headers are read; `mapper` may spread that over workers. Image files in a subfolder that
    holds a DICOM scan are taken for its masks or copies.
    """
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    root = root.absolute()
    store: dict[str, Any] = {}
    (found,) = search_roots([root], root, store, mapper)
    with_dicom = {entry.name.partition("/")[0] for entry in found.entries if entry.file_keys}
    # The phases of one series share its UID; reading it will refuse them, and say why.
    entries = {
        (entry.name, entry.series.partition(":")[0]): entry
        for entry in found.entries
        if not (entry.path and entry.name.partition("/")[0] in with_dicom)
    }
    usable = [entry for _, entry in sorted(entries.items()) if not entry.problem]
    problems = {entry.name: entry.problem for entry in entries.values() if entry.problem}
    return [_found_scan(entry, root, store) for entry in usable], problems


def _found_scan(entry: Entry, root: Path, store: Store) -> FoundScan:
    if entry.path:
        stem = entry.path.name[: -len(image_suffix(entry.path))]
        return FoundScan(entry.path, entry.name, stem, "", entry.stamp)
    files, patient = tuple(files_of(entry.file_keys, store)), ""
    if entry.patient:  # Without that key, the header has only a placeholder such as "Anonymous".
        (header,) = read_source_datasets(files[:1])
        patient = patient_code(str(header.get("PatientID") or header.get("PatientName")))
    path = root / entry.name if files[0].location.is_relative_to(root / entry.name) else root
    return FoundScan(path, entry.name, entry.series.partition(":")[0], patient, entry.stamp, files)

"""What some files hold, from their headers alone. It runs in workers, and gives plain JSON."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import TypedDict

from LungCADLib.imaging.catalogue.entries import digest
from LungCADLib.imaging.dicom.headers import FileHeader, read_header
from LungCADLib.imaging.dicom.series import Series, series_of
from LungCADLib.imaging.dicom.sources import FileOpener, SourceFile, list_files
from LungCADLib.imaging.patients import PatientKeys

# Their scans show part of the lungs, so they make poor priors.
_BESIDE_CHEST = ("ABDOM", "LIVER", "KIDNEY", "NECK", "CSPINE", "LSPINE", "HEART", "SHOULDER")


class Stack(TypedDict):
    """A `Series` without its slices."""

    key: str
    names: list[str]
    description: str
    study_date: str
    thickness_mm: float
    beside_chest: bool
    passed_over: str | None
    readable: bool
    problem: str


class Piece(TypedDict):
    """The files of one series that lie in one folder. `key` finds their `FileList`.

    `patient` has the fields of `PatientKeys`.
    """

    uid: str
    patient: list[str]
    folder: str
    key: str
    stamp: str
    stacks: list[Stack]


class FileList(TypedDict):
    """A path and a zip member for each file, and a name for each image's place in the series."""

    files: list[list[str]]
    images: list[str]
    stamp: str


class Remainder(TypedDict):
    """A folder's files that are in no series. Those too damaged to tell theirs are under `key`."""

    folder: str
    key: str
    stamp: str
    damaged: int
    problem: str
    others: int
    endings: list[str]


class Survey(TypedDict):
    pieces: list[Piece]
    remainders: list[Remainder]


Surveyed = tuple[Survey, dict[str, FileList]]


def survey_paths(job: tuple[str, Sequence[Path]]) -> tuple[str, Surveyed]:
    """Survey the files of one folder or zip archive. The job's key starts those of its lists."""
    key, paths = job
    files = [file for path in paths for file in list_files(path)]
    return key, _survey(key, files, by_folder=True)


def survey_series(job: tuple[str, Sequence[SourceFile]]) -> tuple[str, Surveyed]:
    """Survey the files of one series that is spread over several pieces."""
    return job[0], _survey(*job, by_folder=False)


def files_stamp(paths: Iterable[Path]) -> str:
    """A digest of files' names, sizes and times. Moving their folder does not change it."""
    facts = []
    for path in set(paths):
        try:
            status = path.stat()
            facts.append((path.name, status.st_size, status.st_mtime_ns))
        except OSError:
            facts.append((path.name, -1, -1))
    return digest(sorted(facts))


def _survey(key: str, files: Sequence[SourceFile], by_folder: bool) -> Surveyed:
    series: dict[tuple[Path, str, PatientKeys], list[tuple[SourceFile, FileHeader]]] = defaultdict(
        list
    )
    rest: dict[Path, list[tuple[SourceFile, FileHeader | None]]] = defaultdict(list)
    with FileOpener() as opener:
        for file in files:
            header = read_header(file, opener)
            is_damaged_zip = not file.member and file.path.suffix.lower() == ".zip"
            folder = file.path if is_damaged_zip else file.location.parent
            if header and header.series:
                patient = header.series.patient_keys
                group = (folder if by_folder else Path(), header.series.uid, patient)
                series[group].append((file, header))
            else:
                rest[folder].append((file, header))

    lists: dict[str, FileList] = {}

    def listed(some: Sequence[SourceFile], images: Iterable[str] = ()) -> tuple[str, str]:
        name = f"{key}/{len(lists)}"
        lists[name] = FileList(
            files=[[str(file.path), file.member] for file in some],
            images=sorted(images),
            stamp=files_stamp(file.path for file in some),
        )
        return name, lists[name]["stamp"]

    survey = Survey(pieces=[], remainders=[])
    for (folder, uid, patient), headers in series.items():
        images = {
            digest(image.position_lps_mm, image.orientation, image.pass_values)[:8]
            for _, header in headers
            for image in header.slices
        }
        name, stamp = listed([file for file, _ in headers], images)
        stacks = [_stack(part) for part in series_of(headers).series]
        survey["pieces"].append(
            Piece(
                uid=uid,
                patient=list(astuple(patient)),
                folder=str(folder),
                key=name,
                stamp=stamp,
                stacks=stacks,
            )
        )
    for folder, loose in rest.items():
        damaged = {file: str(header.problem) for file, header in loose if header}
        others = [file.location.suffix.lower() for file, header in loose if not header]
        name, stamp = listed(list(damaged))
        survey["remainders"].append(
            Remainder(
                folder=str(folder),
                key=name,
                stamp=stamp,
                damaged=len(damaged),
                problem=next(iter(damaged.values()), ""),
                others=len(others),
                endings=sorted(set(others) - {""})[:10],
            )
        )
    return survey, lists


def _stack(series: Series) -> Stack:
    header = series.header
    return Stack(
        key=series.key,
        names=[series.short_key, *sorted(series.names)],
        description=series.describe(),
        study_date=str(header.study_date or ""),
        thickness_mm=(series.slices and series.slices[0].thickness_mm) or 0.0,
        beside_chest=header.body_part.startswith(_BESIDE_CHEST),
        passed_over=series.passed_over,
        readable=series.readable,
        problem=next(iter(series.problems), ""),
    )

"""A batch's input, a folder tree or a CSV list, as the scans to analyse."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from LungCADLib.analysis.settings import FIELD_OF_OPTION
from LungCADLib.errors import InputError, explain, faults
from LungCADLib.file_kinds import TABLE_ENDINGS, check_exists, kind_of, wrong_kind
from LungCADLib.findings.exam import Exam
from LungCADLib.guidelines.facts import Patient
from LungCADLib.imaging.catalogue.entries import Entry, Found
from LungCADLib.tables import Row, read_lines, read_table
from LungCADLib.workflows.batch.dates import read_dates
from LungCADLib.workflows.batch.entries import BatchInput, Item, folder_name

# What each of some paths holds, with names that start from a base folder.
Finder = Callable[[Sequence[Path], Path], list[Found]]

PATH_COLUMNS = ("scan", "path", "image", "folder", "file")
_FACT_COLUMNS = {name: option for option, name in FIELD_OF_OPTION.items()}
_UNKNOWN = {"", "?", "na", "n/a", "#n/a", "nan", "unknown"}
_NOT_FROM_LISTS = {"lungs_read"}


@dataclass(frozen=True)
class _Listed:
    """A row, with its `path` or else the `problem` with it."""

    row: Row
    text: str
    path: Path | None
    problem: str
    study_date: date | None
    settings: dict[str, Any]


def read_input(source: Path) -> Callable[[Finder], BatchInput]:
    """Check the input, before anything is written. The function returned does the slow search."""
    check_exists(source)
    if source.is_file() and source.suffix.lower() in TABLE_ENDINGS:
        return partial(_find_listed, _read_list(source), source.parent)
    if kind_of(source) not in (None, "a folder", "an image", "DICOM", "an archive"):
        raise wrong_kind(source, "a folder of scans, a scan or a CSV list")
    return partial(_find_in_tree, source)


def find_one(
    path: Path, root: Path, series: str | None, name: str | None, find: Finder
) -> BatchInput:
    """The scans at `path`, named from `root`, or only one `series`. `name` decides their folder."""
    (found,) = find([path], root)
    entries = _chosen(path.name, series or "", found)
    if name and len(entries) > 1:
        raise InputError(f"There are {len(entries)} scans; choose one series")
    place = folder_name(name) if name else ""
    return BatchInput(_told_apart([Item.of(entry, place=place) for entry in entries]), [])


def _find_in_tree(root: Path, find: Finder) -> BatchInput:
    (found,) = find([root], root if root.is_dir() else root.parent)
    items = sorted(map(Item.of, found.entries), key=lambda item: item.name)
    return BatchInput(_told_apart(items), sorted(found.passed_over, key=lambda other: other.name))


def _read_list(source: Path) -> list[_Listed]:
    try:
        rows = read_table(source, [], one_of=PATH_COLUMNS)
    except InputError:
        rows = read_lines(source, "scan")  # Perhaps it is bare paths, without a header.
        if not any(_has_path(row, "scan") for row in rows):
            raise
    if not rows:
        raise InputError(f"{source.name} has no rows under its header")
    # Beside `path`, a column named `scan` is likely to hold names.
    columns = [column for column in PATH_COLUMNS if column in rows[0].cells]
    column = max(columns, key=lambda column: sum(_has_path(row, column) for row in rows))
    dates = read_dates(rows, "date" if "date" in rows[0].cells else "study_date")
    listed = []
    for row, study_date in zip(rows, dates, strict=True):
        try:
            path, problem = row.path(column), ""
        except InputError as error:
            path, problem = None, explain(error)[1]
        settings: dict[str, Any] = {"patient": _facts(row, Patient), "exam": _facts(row, Exam)}
        settings |= {
            name: row.path(name).absolute() for name in ("marks", "lobes") if row.get(name)
        }
        listed.append(_Listed(row, row.get(column), path, problem, study_date, settings))
    return listed


def _has_path(row: Row, column: str) -> bool:
    with suppress(InputError):
        return bool(row.path(column))
    return False


def _facts(row: Row, model: type[BaseModel]) -> dict[str, Any]:
    columns = {
        name: column
        for name in model.model_fields.keys() - _NOT_FROM_LISTS
        for column in (name, _FACT_COLUMNS.get(name, name))
        if row.get(column).lower() not in _UNKNOWN
    }
    cells: dict[str, Any] = {name: row.get(column).lower() for name, column in columns.items()}
    if "age_years" in cells:
        cells["age_years"] = row.number(columns["age_years"])
    if "sex" in cells:
        cells["sex"] = {"f": "female", "m": "male"}.get(cells["sex"], cells["sex"])
    if "prior_category" in cells:
        cells["prior_category"] = cells["prior_category"].upper().removesuffix(".0")
    try:
        return model.model_validate(cells).model_dump(exclude_unset=True)
    except ValidationError as error:
        fault = faults(error)[0]
        raise row.error(columns[str(fault.place[0])], f"it {fault.problem}") from error


def _find_listed(rows: list[_Listed], base: Path, find: Finder) -> BatchInput:
    paths = list(dict.fromkeys(listed.path for listed in rows if listed.path))
    found_in = dict(zip(paths, find(paths, base), strict=True))
    items = [
        Item.of(
            entry,
            id=listed.row.get("id"),
            listed_patient=listed.row.get("patient"),
            patient=entry.patient.listed_as(listed.row.get("patient")),
            study_date=listed.study_date or entry.study_date,
            settings=listed.settings,
        )
        for listed in rows
        for entry in (
            _chosen(listed.text, listed.row.get("series"), found_in[listed.path])
            if listed.path
            else [Entry(listed.text, problem=listed.problem)]
        )
    ]
    taken = {(item.name, item.series) for item in items}
    passed_over = [
        other
        for found in found_in.values()
        for other in found.passed_over
        if not other.series or (other.name, other.series) not in taken
    ]
    return BatchInput(_told_apart(items), passed_over)


def _chosen(name: str, wanted: str, found: Found) -> list[Entry]:
    """The scans of one path, or its `wanted` series. There is at least one, if only a failure."""
    if not wanted:
        reasons = "; ".join(dict.fromkeys(other.reason for other in found.passed_over))
        problem = f"It holds no chest CT, only: {reasons}" if reasons else "It is empty"
        return found.entries or [Entry(name, problem=problem)]
    others = [other.entry for other in found.passed_over if other.entry]
    # A spreadsheet may have turned the number 2 into 2.0.
    spellings = {wanted, wanted.removesuffix(".0").removesuffix(",0")}
    for entries in (found.entries, others):
        if matches := [entry for entry in entries if spellings.intersection(entry.series_names)]:
            return matches
    held = ", ".join(entry.series_names[0] for entry in found.entries[:30] if entry.series)
    problem = f"It has no CT series {wanted}" + (f", only {held}" if held else "")
    return [Entry(name, problem=problem)]


def _told_apart(items: list[Item]) -> list[Item]:
    """Number repeats, so that no two share a result folder even where a list repeats a row."""
    seen: Counter[str] = Counter()
    numbered = []
    for item in items:
        numbered.append(replace(item, repeat=seen[item.folder]))
        seen[item.folder] += 1
    return numbered

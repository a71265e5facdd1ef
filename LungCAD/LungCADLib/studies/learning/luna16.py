"""The tables of the LUNA16 challenge: marks, annotations and the list of scans."""

import re
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.studies.froc import Annotation, Mark
from LungCADLib.tables import MissingColumnError, Row, read_lines, read_table

_SCAN = "seriesuid"
_POSITION = ("coordX", "coordY", "coordZ")


def read_marks(path: Path) -> list[Mark]:
    rows = read_table(path, (_SCAN, *_POSITION, "probability"))
    return [Mark(row.text(_SCAN), _position(row), row.number("probability")) for row in rows]


def read_annotations(path: Path) -> list[Annotation]:
    rows = read_table(path, (_SCAN, *_POSITION, "diameter_mm"))
    return [Annotation(row.text(_SCAN), _position(row), row.number("diameter_mm")) for row in rows]


def read_scan_list(path: Path) -> list[str]:
    """One scan a line with no header, as the challenge has it, or a table with `seriesuid`."""
    try:
        scans = [row.text(_SCAN) for row in read_table(path, [_SCAN])]
    except MissingColumnError:
        scans = [row.text(_SCAN) for row in read_lines(path, _SCAN)]
        _check_bare_list(path, scans)
    if not scans:
        raise InputError(f"{path} lists no scans")
    return list(dict.fromkeys(scans))


def _check_bare_list(path: Path, scans: list[str]) -> None:
    """A title or an unknown header would count as a scan, and lower the false positive rate."""
    remedy = f"List one scan a line, or put the header {_SCAN} above the scans."
    if any(re.search("[,;\t]", scan) for scan in scans):
        raise InputError(f"{path.name} has several columns. {remedy}")
    uids = [bool(re.fullmatch(r"\d+(\.\d+){3,}", scan)) for scan in scans]
    numbered = [any(map(str.isdigit, scan)) for scan in scans]
    for alike in (uids, numbered):
        if sum(alike) > len(scans) / 2 and not alike[0]:
            raise InputError(f"{path.name} starts with {scans[0]!r}, unlike the rest. {remedy}")


def _position(row: Row) -> tuple[float, ...]:
    return tuple(row.number(column) for column in _POSITION)

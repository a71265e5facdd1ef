"""Tables: read from CSV or XLSX as people save them, and written as CSV for a spreadsheet."""

import csv
import io
import math
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from numbers import Real
from pathlib import Path, PureWindowsPath
from typing import Any
from unicodedata import normalize

from LungCADLib.errors import InputError
from LungCADLib.file_kinds import TEXT_KINDS, WORKBOOK_ENDINGS, check_exists, kind_of, wrong_kind
from LungCADLib.files import whole_file

_DELIMITERS = ",;\t"
_MAX_TITLE_ROWS = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_CODE_FENCE = re.compile(r"^```\w*$", re.MULTILINE)
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

# A row that is not blank: its line number and its cells.
_Record = tuple[int, list[str]]


class MissingColumnError(InputError):
    """No line of the file is the header that was asked for."""


@dataclass(frozen=True)
class Row:
    """One line of a table. Columns are found whatever their letter case."""

    source: Path
    line: int
    cells: dict[str, str]  # By `column_key`, in the table's order.
    decimal_marks: str = "."
    headers: tuple[str, ...] = ()  # As they were typed.

    def get(self, column: str) -> str:
        """The text of a cell, which is empty if the cell is or the column is missing."""
        return self.cells.get(column_key(column), "")

    def text(self, column: str) -> str:
        """The text of a cell that must be filled in."""
        if not self.get(column):
            raise self.error(column, "the cell is empty")
        return self.get(column)

    def has_number(self, column: str) -> bool:
        return bool(_NUMBER.fullmatch(self.get(column).removesuffix("%")))

    def number(self, column: str) -> float:
        text = self.text(column).replace("−", "-")
        value = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
        if not math.isfinite(value):
            raise self.error(column, f"{text!r} is not a number")
        if _MAYBE_THOUSANDS.fullmatch(text) and text[-4] not in self.decimal_marks:
            raise self.error(
                column,
                f"{text!r} could hold decimals or thousands; use one decimal mark throughout "
                "and no thousands separators",
            )
        return value

    def path(self, column: str) -> Path:
        """An existing file or folder. A relative path starts from the table's folder."""
        text = self.text(column).strip('"')  # Windows' "Copy as path" adds quotes.
        path = typed_path(self.source.parent, text)
        if os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a long name.
            return path
        if os.path.islink(path):  # noqa: PTH114
            check_exists(path)
        if PureWindowsPath(text).drive and not Path(text).drive:
            raise self.error(
                column, f"{text} is on a Windows drive; give the path relative to the table"
            )
        raise self.error(column, f"{text} does not exist (looked for {path})")

    def error(self, column: str, problem: str) -> InputError:
        return InputError(f"{self.source.name}, line {self.line}, column {column}: {problem}")


def typed_path(folder: Path, text: str) -> Path:
    """The path that a user's text means, from `folder`, whichever system it was typed on."""
    text = os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111
    # macOS stores an accent apart from its letter, and most other systems with it.
    spellings = [folder / normalize(form, text) for form in ("NFC", "NFD")]
    return next(filter(os.path.exists, spellings), spellings[0])


def column_key(name: str) -> str:
    """A header in lower case, with underscores for spaces."""
    return "_".join(name.lower().split())


def read_table(
    path: Path, required_columns: Sequence[str], one_of: Sequence[str] = ()
) -> list[Row]:
    """Read the rows of a CSV file or an XLSX workbook, without blank ones and a closing total.

    The header is the first line that names all of `required_columns`, and any of `one_of`.
    In a workbook, exactly one visible sheet must have such a line.
    """
    is_workbook = path.suffix.lower() in WORKBOOK_ENDINGS
    read = _workbook_records if is_workbook else _text_records
    delimiter, ((header_line, typed), *records) = read(path, required_columns, one_of)
    if records and _is_total(records[-1][1]):
        records.pop()
    header, headers = [column_key(name) for name in typed], tuple(filter(None, typed))
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise InputError(f"{path.name}, line {header_line}: two columns are named {name}")
    every_cell = (cell for _, cells in records for cell in cells)
    marks = "." if is_workbook else _decimal_marks(every_cell, delimiter)
    rows = []
    for line, cells in records:
        # In a sheet, what lies beside the table is a note, and has shifted no cell.
        if not is_workbook and any(cells[len(header) :]):
            raise InputError(
                f"{path.name}, line {line}: {len(cells)} cells under {len(header)} headers; "
                f"put quotes around a value that holds {delimiter!r}"
            )
        cells += [""] * (len(header) - len(cells))
        named = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        rows.append(Row(path, line, named, marks, headers))
    return rows


def read_lines(path: Path, column: str) -> list[Row]:
    """Read a list without a header: each line that is not blank is one cell of `column`."""
    if path.suffix.lower() in WORKBOOK_ENDINGS:
        first_sheet = next(filter(None, _read_sheets(path).values()), [])
        return [
            Row(path, line, {column: ",".join(filter(None, cells))}) for line, cells in first_sheet
        ]
    cells = (text.strip(f' "{_DELIMITERS}') for text in read_text(path).split("\n"))
    return [Row(path, line, {column: cell}) for line, cell in enumerate(cells, 1) if cell]


def write_table(
    path: Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str] | None = None
) -> None:
    """Write `rows`, whole or not at all. None, NaN and missing keys give empty cells.

    Without `columns`, every key gets a column. With them, rows are written as they come.
    """
    if columns is None:
        rows = list(rows)
        columns = list(dict.fromkeys(column for row in rows for column in row))
    with (
        whole_file(path) as partial,
        # A file name in a legacy encoding is not valid Unicode.
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows(map(_cell, map(row.get, columns)) for row in rows)


def read_text(path: Path, wanted: str = "a CSV table", encoding: str = '"CSV UTF-8"') -> str:
    """Read a file that a user typed or saved. The other arguments are for the error's message."""
    check_exists(path)
    if kind_of(path) == "a workbook":
        raise InputError(f"{path} is a workbook; save it as {encoding}")
    if kind_of(path) not in TEXT_KINDS:
        raise wrong_kind(path, wanted)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as {encoding}") from error
    return _CODE_FENCE.sub("", _plain_text(text))


def _plain_text(text: str) -> str:
    """Make what looks the same be the same, also in text that was pasted from a page or a chat."""
    return normalize("NFC", text).replace("\xa0", " ")


def _cell(value: object) -> str:
    if type(value) is float:  # Nearly every cell of a feature table, so it comes first.
        return "" if math.isnan(value) else repr(value)
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return ""
    text = str(value)
    is_negative_number = text.startswith("-") and (
        isinstance(value, Real) or _NUMBER.fullmatch(text)
    )
    return f"'{text}" if text.startswith(_FORMULA_STARTS) and not is_negative_number else text


def _is_total(cells: list[str]) -> bool:
    """Whether a row is the sums that a spreadsheet adds below a table."""
    first, *others = filter(None, cells)
    return bool(_TOTAL.fullmatch(first)) and all(map(_NUMBER.fullmatch, others))


def _unguarded(cell: str) -> str:
    """A cell without the apostrophe that keeps it from being a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _records(text: str, delimiter: str, strict: bool = True) -> Iterator[_Record]:
    """The line number and cells of each row that is not blank.

    Unless `strict`, a quote that is never closed swallows the rows below it.
    """
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cells := [_unguarded(cell.strip()) for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"check the quotes on line {line} ({error})") from error


def _text_records(
    path: Path, required_columns: Sequence[str], one_of: Sequence[str]
) -> tuple[str, list[_Record]]:
    """A CSV file's delimiter, and its rows from the header on."""
    text = read_text(path)
    top = "\n".join(text.split("\n", _MAX_TITLE_ROWS)[:_MAX_TITLE_ROWS])
    try:
        tops = {mark: list(_records(top, mark, strict=False)) for mark in _DELIMITERS}
        delimiter, line = _find_header(path, tops, required_columns, one_of)
        return delimiter, [record for record in _records(text, delimiter) if record[0] >= line]
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as CSV: {error}") from error


def _read_sheets(path: Path) -> dict[str, list[_Record]]:
    """The rows of each visible sheet of a workbook, with every cell as text."""
    import openpyxl

    check_exists(path)
    sheets = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs state a wrong size.
                    rows = enumerate(([*map(_sheet_cell, row)] for row in sheet.iter_rows()), 1)
                    sheets[sheet.title] = [(line, cells) for line, cells in rows if any(cells)]
        # openpyxl passes on whatever its zip and XML readers raise.
        except Exception as error:
            raise InputError(
                f"{path} is damaged, has a password, or is not an XLSX workbook"
            ) from error
    return sheets


def _sheet_cell(cell: Any) -> str:
    """A workbook's cell as text. A date is written as 2024-03-05, whatever its format."""
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) in (int, float):
        # Excel keeps 15 digits. An ID that is shown as 0012 is stored as 12.
        width = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(int(value)).zfill(width) if value == int(value) else f"{value:.15g}"
    return "" if value is None else _plain_text(str(value)).strip()


def _workbook_records(
    path: Path, required_columns: Sequence[str], one_of: Sequence[str]
) -> tuple[str, list[_Record]]:
    """The name of the sheet that holds the table, and its rows from the header on."""
    sheets = _read_sheets(path)
    tops = {name: records[:_MAX_TITLE_ROWS] for name, records in sheets.items()}
    name, line = _find_header(path, tops, required_columns, one_of)
    del tops[name]
    try:
        other, _ = _find_header(path, tops, required_columns, one_of)
    except InputError:
        return name, [record for record in sheets[name] if record[0] >= line]
    raise InputError(
        f"{path.name} has such a table in more than one sheet, {name!r} and {other!r}; "
        'hide the sheets that are not meant, or save the right one as "CSV UTF-8"'
    )


def _find_header(
    path: Path,
    readings: Mapping[str, list[_Record]],
    required_columns: Sequence[str],
    one_of: Sequence[str],
) -> tuple[str, int]:
    """Find the row most like a header, among a file's delimiters or sheets.

    Returns its key in `readings`, and its line number.
    """
    required = {column_key(column) for column in (*required_columns, *one_of)}
    candidates = [
        (reading, line, [column_key(cell) for cell in cells])
        for reading, records in readings.items()
        for line, cells in records
    ]
    if not candidates:
        raise InputError(f"{path} is empty")
    reading, line, header = max(
        candidates, key=lambda row: (len(required.intersection(row[2])), -row[1], len(row[2]))
    )
    if missing := [column for column in required_columns if column_key(column) not in header]:
        raise MissingColumnError(
            f"{path.name} has no column {', '.join(missing)}; "
            f"its header must name {', '.join(required_columns)}"
        )
    if one_of and not set(map(column_key, one_of)).intersection(header):
        raise MissingColumnError(f"{path.name} has no column named {' or '.join(one_of)}")
    return reading, line


def _decimal_marks(cells: Iterable[str], delimiter: str) -> str:
    """Tell from a table's other numbers which mark in 1,234 or 1.234 is the decimal one."""
    seen = {
        mark
        for cell in cells
        if _NUMBER.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell)
        for mark in ".,"
        if mark in cell
    }
    if not seen:
        return ".," if delimiter == ";" else "."
    return seen.pop() if len(seen) == 1 else ""

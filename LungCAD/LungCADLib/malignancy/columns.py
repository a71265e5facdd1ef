"""A model's inputs that come from a table: clinical facts, or another tool's features."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from LungCADLib.errors import InputError
from LungCADLib.guidelines.facts import Frozen, Patient
from LungCADLib.imaging.patients import patient_code
from LungCADLib.tables import Row, column_key, read_table

_MISSING = frozenset({"", "na", "n/a", "n.a.", "nan", "#n/a", "null", "?", "unknown", "missing"})
_MOST_LEVELS = 12
_NUMBER = re.compile(r"[+−-]?[\d.,]*\d[.,]?(e[+-]?\d+)?")
_SYNONYMS = {"m": "male", "man": "male", "f": "female", "woman": "female", "w": "female"}
_SYNONYMS |= {"y": "yes", "true": "yes", "n": "no", "false": "no"}
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_AGE = re.compile(r"(patient'?s?_?)?age(_?[(\[]?(in_)?(years?|yrs?|y)[)\]]?)?")
_SEX = re.compile(r"(patient'?s?_?)?(sex|gender)")
_PATIENT_COLUMNS = ("patient", "patient_id", "patientid")


class Column(Frozen):
    """A table's column as inputs: a number, or a 0 or 1 for each of `levels` but the first."""

    name: str
    levels: tuple[str, ...] = ()

    @classmethod
    def found_in(cls, rows: Sequence[Row], name: str) -> Self:
        """The column as these rows fill it. A word's spellings, as M and male, are one level."""
        require_column(rows[0], name)
        cells = {row.get(name).casefold() for row in rows} - _MISSING
        numbers = set(filter(_NUMBER.fullmatch, cells))
        # Each level is named by its longest spelling.
        levels = {_word(cell): cell for cell in sorted(sorted(cells), key=len)}
        # Among many numbers a word is a slip, which reading its row reports.
        if numbers and (numbers == cells or len(numbers) > _MOST_LEVELS):
            return cls(name=name)
        if not 2 <= len(levels) <= _MOST_LEVELS:
            raise InputError(
                f"The column {name} must hold numbers, or from 2 to {_MOST_LEVELS} different "
                f"words, not {len(levels)}"
            )
        return cls(name=name, levels=tuple(levels[word] for word in sorted(levels)))

    @property
    def inputs(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[1:]] or [self.name]

    @property
    def patient_fact(self) -> str | None:
        """The field of `Patient` that can stand in for this column, if it is the age or the sex."""
        if _AGE.fullmatch(column_key(self.name)) and not self.levels:
            return "age_years"
        has_both = {"female", "male"} <= set(map(_word, self.levels))
        return "sex" if _SEX.fullmatch(column_key(self.name)) and has_both else None

    def values(self, row: Row) -> list[float]:
        """A number for each of `inputs`; NaN for an empty cell."""
        cell = row.get(self.name).casefold()
        if cell in _MISSING and cell not in self.levels:
            return [math.nan] * len(self.inputs)
        if not self.levels:
            return [row.number(self.name)]
        # A model saved by 0.2.0 may have a level for each spelling, so the exact one comes first.
        spellings = {_word(level): level for level in self.levels}
        found = cell if cell in self.levels else spellings.get(_word(cell))
        if found is None:
            raise row.error(self.name, f"the model knows only {', '.join(self.levels)}")
        return [float(found == level) for level in self.levels[1:]]


def _word(cell: str) -> str:
    """One spelling for all that mean the same, such as "stage ia", "1 a" and "1a"."""
    word = re.sub(r"(?<=\w)[\s_.-]+(?=[^\W\d])|^stage\s*(?=\w)|[.,]0?$", "", cell)
    word = re.sub(r"^(iv|i{1,3})(?=([abc]\d?)?$)", lambda numeral: _ROMAN[numeral[1]], word)
    return _SYNONYMS.get(word, word)


def input_names(columns: Sequence[Column]) -> list[str]:
    return [name for column in columns for name in column.inputs]


def row_values(columns: Sequence[Column], row: Row) -> list[float]:
    return [value for column in columns for value in column.values(row)]


def require_column(row: Row, column: str) -> None:
    if column_key(column) not in row.cells:
        raise InputError(f"{row.source.name} has no column {column}")


def patient_row(columns: Sequence[Column], patient: Patient) -> Row:
    """What is known of a patient, as a row of those columns that are the age or the sex."""
    facts = {column.name: dict(patient).get(column.patient_fact or "") for column in columns}
    cells = {column_key(name): str(fact) for name, fact in facts.items() if fact is not None}
    return Row(Path(), 0, cells)


@dataclass(frozen=True)
class _Joined(Row):
    """A nodule's row with its patient's cells. A fault in one of those names the right table."""

    clinical: Row | None = None

    def number(self, column: str) -> float:
        return Row.number(self._origin(column), column)

    def error(self, column: str, problem: str) -> InputError:
        return Row.error(self._origin(column), column, problem)

    def _origin(self, column: str) -> Row:
        is_clinical = self.clinical and self.clinical.get(column)
        return replace(self.clinical, cells=self.cells) if self.clinical and is_clinical else self


def with_clinical(rows: Sequence[Row], path: Path) -> list[Row]:
    """The rows of a cohort, each with the cells of its patient's row in the table at `path`.

    A cell that the cohort fills stays. A patient whom the table lacks gets empty cells.
    """
    patients: dict[str, Row] = {}
    for row in read_table(path, [], one_of=_PATIENT_COLUMNS):
        name = next(name for name in _PATIENT_COLUMNS if name in row.cells)
        if (first := patients.setdefault(patient_code(row.text(name)), row)).cells != row.cells:
            raise row.error(name, f"line {first.line} gives this patient other values")
    joined: list[Row] = []
    blank = {name: "" for row in patients.values() for name in row.cells}
    for row in rows:
        require_column(row, "patient")
        own = patients.get(patient_code(row.get("patient")))
        added = {name: cell for name, cell in own.cells.items() if not row.get(name)} if own else {}
        fields = vars(replace(row, cells=blank | row.cells | added))
        joined.append(_Joined(**fields, clinical=own and replace(own, cells=added)))
    if rows and not patients.keys() & {patient_code(row.get("patient")) for row in rows}:
        raise InputError(
            f"{path.name} has none of the patients of {rows[0].source.name}; "
            "both tables must give them the same IDs"
        )
    return joined

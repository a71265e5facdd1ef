"""A model's inputs that come from a table: clinical facts, or another tool's features."""

import math
from collections.abc import Sequence
from typing import Self

from LungCADLib.errors import InputError
from LungCADLib.guidelines.facts import Frozen
from LungCADLib.tables import Row, column_key

_MISSING = frozenset({"", "na", "n/a", "nan", "#n/a"})
_MOST_LEVELS = 12


class Column(Frozen):
    """A table's column as inputs: a number, or a 0 or 1 for each of `levels` but the first."""

    name: str
    levels: tuple[str, ...] = ()

    @classmethod
    def found_in(cls, rows: Sequence[Row], name: str) -> Self:
        """The column of words, unless any of its cells starts like a number."""
        require_column(rows[0], name)
        cells = {row.get(name).casefold() for row in rows} - _MISSING
        if any(cell[0] in "0123456789+-−.," for cell in cells):
            return cls(name=name)
        if not 2 <= len(cells) <= _MOST_LEVELS:
            raise InputError(
                f"The column {name} of {rows[0].source.name} must hold numbers, or from 2 to "
                f"{_MOST_LEVELS} different words, not {len(cells)}"
            )
        return cls(name=name, levels=tuple(sorted(cells)))

    @property
    def inputs(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels[1:]] or [self.name]

    def values(self, row: Row) -> list[float]:
        """A number for each of `inputs`; NaN for an empty cell."""
        if (cell := row.get(self.name).casefold()) in _MISSING:
            return [math.nan] * len(self.inputs)
        if not self.levels:
            return [row.number(self.name)]
        if cell not in self.levels:
            raise row.error(self.name, f"the model knows only {', '.join(self.levels)}")
        return [float(cell == level) for level in self.levels[1:]]


def input_names(columns: Sequence[Column]) -> list[str]:
    return [name for column in columns for name in column.inputs]


def row_values(columns: Sequence[Column], row: Row) -> list[float]:
    return [value for column in columns for value in column.values(row)]


def require_column(row: Row, column: str) -> None:
    if column_key(column) not in row.cells:
        raise InputError(f"{row.source.name} has no column {column}")

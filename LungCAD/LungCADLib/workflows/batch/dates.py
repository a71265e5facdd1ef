"""A table's dates, in the ways that people and spreadsheets write them."""

import re
from collections.abc import Sequence
from datetime import date

from LungCADLib.tables import Row

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = re.compile(r"[ T]+\d{1,2}:\d\d.*")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")


def read_dates(rows: Sequence[Row], column: str) -> list[date | None]:
    """Read a column of dates. 01/02/2024 follows the column's other dates, or is refused."""
    texts = [_TIME.sub("", row.get(column)) for row in rows]
    pairs = [(int(day[1]), int(day[3])) for day in map(_YEAR_LAST.fullmatch, texts) if day]
    day_first = {first > 12 for first, second in pairs if max(first, second) > 12}
    dates = []
    for row, text in zip(rows, texts, strict=True):
        try:
            dates.append(_date(text, day_first) if text else None)
        except ValueError as error:
            problem = f"{row.get(column)!r} is not a date, or could be two; write it as 2024-12-31"
            raise row.error(column, problem) from error
    return dates


def _date(text: str, day_first: set[bool]) -> date:
    if match := _YEAR_FIRST.fullmatch(text):
        return date(*map(int, filter(None, match.groups())))
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        # Nobody puts the month first with points.
        (is_day_first,) = {True} if match[2] == "." or first == second else day_first
        return date(year, second, first) if is_day_first else date(year, first, second)
    (month,) = re.findall(r"[a-z]{3,}", text.lower())
    day, year_digits = sorted(re.findall(r"\d+", text), key=len)
    if len(year_digits) != 4:
        raise ValueError("A short year could be the day")
    return date(int(year_digits), _MONTHS.index(month[:3]) + 1, int(day))

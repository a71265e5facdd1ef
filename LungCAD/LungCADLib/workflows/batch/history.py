"""The order in which a patient's scans are analysed, and the prior of each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date

from LungCADLib.workflows.batch.entries import Entry, Outcome


class Histories:
    """A scan waits until all its patient's scans of earlier days have an outcome."""

    def __init__(self, entries: Iterable[Entry], outcomes: Mapping[str, Outcome]) -> None:
        self._outcomes = outcomes
        self._days: dict[str, dict[date, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            if entry.patient and entry.study_date:
                self._days[entry.patient][entry.study_date].append(entry)

    def waits(self, entry: Entry) -> bool:
        """Whether it has any earlier scan. If so, `released_by` gives it when its turn comes."""
        return bool(self._earlier_days(entry))

    def released_by(self, entry: Entry) -> list[Entry]:
        """The scans that waited only for this one, which now has its outcome."""
        days, today = self._days.get(entry.patient), entry.study_date
        if not days or not today:
            return []
        if any(one.folder not in self._outcomes for one in reversed(days[today])):
            return []
        later = [day for day in days if day > today]
        return days[min(later)] if later else []

    def prior(self, entry: Entry) -> tuple[Entry | None, bool]:
        """The latest earlier scan with a result, and whether a later one is without.

        Of one day's series, a chest comes first, and then the nearest slice thickness.
        """
        days = self._earlier_days(entry)
        for scans in days:
            if usable := [one for one in scans if self._outcomes[one.folder].state != "failed"]:
                best = min(
                    usable,
                    key=lambda one: (one.beside_chest, abs(one.thickness_mm - entry.thickness_mm)),
                )
                return best, scans is not days[0]
        return None, bool(days)

    def _earlier_days(self, entry: Entry) -> list[list[Entry]]:
        """The latest first."""
        days, today = self._days.get(entry.patient, {}), entry.study_date
        return [days[day] for day in sorted(days, reverse=True) if today and day < today]

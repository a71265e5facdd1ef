"""The order in which a patient's scans are analysed, and the prior of each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date

from LungCADLib.imaging.catalogue import patient_code
from LungCADLib.workflows.batch.entries import Item, Outcome


class Histories:
    """Each patient's scans by date. A scan waits until those of earlier days have an outcome."""

    def __init__(self, items: Iterable[Item], outcomes: Mapping[str, Outcome]) -> None:
        self._outcomes = outcomes
        self._days: dict[str, dict[date, list[Item]]] = defaultdict(lambda: defaultdict(list))
        self._undated: set[str] = set()
        for item in items:
            if item.patient and item.study_date:
                self._days[patient_code(item.patient)][item.study_date].append(item)
            elif item.patient:
                self._undated.add(patient_code(item.patient))

    def waits(self, item: Item) -> bool:
        """Whether it has any earlier scan. If so, `released_by` gives it when its turn comes."""
        return bool(self._earlier_days(item))

    def released_by(self, item: Item) -> list[Item]:
        """The scans that waited only for this one, which now has its outcome."""
        days, today = self._days.get(patient_code(item.patient)), item.study_date
        if not days or not today:
            return []
        if any(scan.folder not in self._outcomes for scan in reversed(days[today])):
            return []
        later = [day for day in days if day > today]
        return days[min(later)] if later else []

    def prior(self, item: Item) -> tuple[Item | None, bool]:
        """The latest earlier scan with a result, and whether a later one is without.

        Of one day's series, a chest comes first, and then the nearest slice thickness.
        """

        def unlikeness(scan: Item) -> tuple[bool, float]:
            return scan.beside_chest, abs(scan.thickness_mm - item.thickness_mm)

        days = self._earlier_days(item)
        for scans in days:
            if usable := [scan for scan in scans if self._outcomes[scan.folder].state != "failed"]:
                return min(usable, key=unlikeness), scans is not days[0]
        return None, bool(days)

    def why_no_prior(self, item: Item) -> str:
        """The reason, for a scan that `prior` gives none."""
        if not item.patient:
            return "Nothing says whose scan it is; a list can give its patient and date"
        if not item.study_date:
            return "It has no date; a list can give one"
        if self.waits(item):
            return "Each earlier scan of its patient failed"
        if patient_code(item.patient) in self._undated:
            return "Another scan of its patient has no date; a list can give one"
        return "The input has no scan of its patient from an earlier day"

    def _earlier_days(self, item: Item) -> list[list[Item]]:
        """The patient's earlier scans by day, the latest first."""
        days, today = self._days.get(patient_code(item.patient), {}), item.study_date
        return [days[day] for day in sorted(days, reverse=True) if today and day < today]

"""The order of a batch's scans: each waits for its patient's scans of earlier days."""

from collections import defaultdict
from collections.abc import Container, Sequence
from datetime import date

from LungCADLib.workflows.batch.entries import Item


class Turns:
    """Each patient's scans by day. `settled` has the folder of each scan that has an outcome."""

    def __init__(self, items: Sequence[Item], settled: Container[str]) -> None:
        self._settled = settled
        # A list may name the patient on only some of that patient's rows.
        self._listed = {keys.code: keys.listed for item in items if (keys := item.patient).listed}
        self._days: dict[str, dict[date, list[Item]]] = defaultdict(lambda: defaultdict(list))
        self._undated: set[str] = set()
        for item in items:
            if self._queue(item) and item.study_date:
                self._days[self._queue(item)][item.study_date].append(item)
            elif item.patient:
                self._undated.add(self._queue(item))

    def waits(self, item: Item) -> bool:
        """Whether it has any earlier scan. If so, `released_by` gives it when its turn comes."""
        days = self._days.get(self._queue(item))
        return bool(days and item.study_date and min(days) < item.study_date)

    def released_by(self, item: Item) -> list[Item]:
        """The scans that waited only for this one, which now has its outcome."""
        days, today = self._days.get(self._queue(item)), item.study_date
        if not days or not today:
            return []
        if any(scan.folder not in self._settled for scan in reversed(days[today])):
            return []
        later = [day for day in days if day > today]
        return days[min(later)] if later else []

    def why_no_prior(self, item: Item) -> str:
        """The reason, for a scan whose patient has no earlier exam among the results."""
        if not item.patient:
            return "Nothing says whose scan it is; a list can give its patient and date"
        if not item.study_date:
            return "It has no date; a list can give one"
        if self._queue(item) in self._undated:
            return "Another scan of its patient has no date; a list can give one"
        return "There is no result of its patient from an earlier day"

    def _queue(self, item: Item) -> str:
        keys = item.patient
        return keys.listed or (keys.code and self._listed.get(keys.code, keys.code))

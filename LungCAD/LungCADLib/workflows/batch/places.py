"""Which result folder belongs to each scan.

A folder is usually named after the scan's place in the input. But a scan that was moved keeps its
result, and a new scan under an old name must not replace a review or an earlier visit.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from LungCADLib.analysis.pipeline import scan_facts
from LungCADLib.imaging.catalogue.entries import digest
from LungCADLib.imaging.catalogue.finding import files_of
from LungCADLib.imaging.dicom.sources import FILE_LIST_ENDING, write_file_list
from LungCADLib.imaging.patients import are_different_patients
from LungCADLib.imaging.reading import read_scan
from LungCADLib.jobs.process import Failure
from LungCADLib.jobs.runner import Runner
from LungCADLib.workflows.batch.entries import Item
from LungCADLib.workflows.batch.ledger import Ledger
from LungCADLib.workflows.batch.memory import Memory
from LungCADLib.workflows.batch.task import read_receipt


@dataclass(frozen=True)
class Places:
    ledger: Ledger
    memory: Memory
    runner: Runner

    def given_to(self, items: Sequence[Item]) -> list[Item]:
        """The items, each with the folder that is its own."""
        placed = [replace(item, place=self._own_folder(item)) for item in items]
        taken, left = {item.folder for item in placed}, defaultdict(list)
        for folder, earlier in sorted(self.memory.items.items()):
            if folder not in taken and self.memory.exam(folder):
                left[_identity(earlier)].append(folder)
        for at, item in enumerate(placed):
            folders = left[_identity(item)] if item.stamp else []
            if folders and not self.memory.exam(item.folder) and self._suits(item, folders[0]):
                placed[at] = replace(item, place=folders.pop(0))
        return placed

    def _own_folder(self, item: Item) -> str:
        folders = (f"{item.folder}-{number}" if number > 1 else item.folder for number in count(1))
        return next(folder for folder in folders if self._suits(item, folder))

    def _suits(self, item: Item, folder: str) -> bool:
        """Whether a folder is free, or holds this scan's result, or one that it may replace."""
        exam, receipt = self.memory.exam(folder), read_receipt(self.ledger.out / folder)
        if not (exam and receipt and item.stamp) or receipt.files == item.stamp:
            return True
        days = {exam.scan.study_date, item.study_date} - {None}
        if len(days) < 2 and not are_different_patients(exam.patient, item.patient):
            if not exam.reviewed:
                return True
            is_same_series = item.series.partition(":")[0] == exam.scan.series_uid
            files = files_of(item.file_keys, self.ledger)
            if is_same_series and receipt.file_count in (None, len(files)):
                return True
        return self._signature(item) == exam.scan.signature

    def _signature(self, item: Item) -> str | None:
        """The signature of a scan's voxels, or None if it can't be read."""
        key = f"signature/{digest(item.name, item.series, item.stamp)}"
        if not self.ledger.get(key):
            path = item.path or self.ledger.scratch / f"unplaced{FILE_LIST_ENDING}"
            if not item.path:
                write_file_list(path, files_of(item.file_keys, self.ledger))
            future = self.runner.submit(partial(_signature_of, path, item.series))
            signature = self.runner.outcome(future)
            self.ledger.update({key: None if isinstance(signature, Failure) else signature})
        return self.ledger.get(key)


def _identity(item: Item) -> tuple[str, str]:
    """What stays the same when a scan is moved: its series, or an image file's name and time."""
    return item.id, item.series or item.stamp


def _signature_of(path: Path, series: str) -> str:
    return scan_facts(read_scan(path, series or None)).signature

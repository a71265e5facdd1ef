"""What a batch folder knows of the scans of earlier runs, which may have left its input since."""

import re
from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import Any

from LungCADLib.imaging.patients import PatientKeys
from LungCADLib.results.history import History, StoredExam, stored_exam
from LungCADLib.workflows.batch.entries import FOLDER_PREFIX, Item
from LungCADLib.workflows.batch.ledger import SCANS_KEY, Ledger

_ITEM_KEY = "item/"


class Memory:
    """The folder's results as a `history`, and by folder the `items` that they were made from.

    The history also has each chest CT that failed, since a later report must say that it was not
    compared with that one.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.history = History(filter(None, map(stored_exam, ledger.out.glob(f"{FOLDER_PREFIX}*"))))
        self.items: dict[str, Item] = {}
        notes = ledger.starting_with(_ITEM_KEY)
        for note in notes:
            self._know(_read_item(note["item"]), note["failed"])
        if not notes:
            self.remember(map(_listed_by_0_2, ledger.get(SCANS_KEY) or ()))

    def exam(self, folder: str) -> StoredExam | None:
        """The result in one of the batch's folders, if there is one."""
        exam = self.history.by_folder.get(self._ledger.out / folder)
        return exam if exam and not exam.problem else None

    def remember(self, items: Iterable[Item], failed: bool = False) -> None:
        """Note these scans, and take in what their folders hold now."""
        notes = {}
        for item in items:
            self._know(item, failed)
            notes[_ITEM_KEY + item.folder] = {"item": asdict(item), "failed": failed}
        self._ledger.update(notes)

    def _know(self, item: Item, failed: bool) -> None:
        self.items[item.folder], folder = item, self._ledger.out / item.folder
        if exam := stored_exam(folder):
            # A list may name or correct the patient of a result that is not made again.
            self.history.add(replace(exam, scan=exam.scan.model_copy(update=item.known_facts)))
        elif failed and not item.beside_chest:
            self.history.add(StoredExam(folder, item.facts, problem="it could not be analysed"))


def _read_item(fields: dict[str, Any]) -> Item:
    day, path = fields["study_date"], fields["path"]
    return replace(
        Item(**fields),
        patient=PatientKeys(**fields["patient"]),
        study_date=date.fromisoformat(day) if day else None,
        path=Path(path) if path else None,
    )


def _listed_by_0_2(row: dict[str, Any]) -> Item:
    """A row of version 0.2's summary, the only place where it kept a list's patient and date."""
    is_headers = re.fullmatch(r"[0-9a-f]{16}|", row["patient"])
    return Item(
        row["scan"],
        series=row["series"],
        id=row["id"],
        patient=PatientKeys() if is_headers else PatientKeys().listed_as(row["patient"]),
        study_date=row["study_date"] and date.fromisoformat(row["study_date"]),
        place=row["folder"],
    )

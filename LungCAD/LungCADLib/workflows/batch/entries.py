"""What a batch has to do, and what became of it."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal

FOLDER_PREFIX = "scan-"


def digest(*facts: object) -> str:
    text = json.dumps(facts, default=str, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Entry:
    """One scan, or with `problem` an input that should have been one.

    `name` is its place in the input. `stamp` changes with its files. An image file has `path`;
    a DICOM series has `file_keys`, under which the ledger lists its files. `id` and `facts`,
    which amend the request's `patient` and `exam`, come from a list.
    """

    name: str
    stamp: str = ""
    problem: str = ""
    path: Path | None = None
    file_keys: tuple[str, ...] = ()
    series: str = ""
    series_names: tuple[str, ...] = ()
    description: str = ""
    patient: str = ""
    study_date: date | None = None
    thickness_mm: float = 0.0
    beside_chest: bool = False
    id: str = ""
    repeat: int = 0
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        """A digest, since the paths of an export often hold the patient's name."""
        return FOLDER_PREFIX + digest(self.name, self.series, self.id, self.repeat)[:16]


@dataclass(frozen=True, slots=True)
class PassedOver:
    """An input that is no chest CT. `entry` is set where a list may still ask for it by name."""

    name: str
    reason: str
    series: str = ""
    description: str = ""
    entry: Entry | None = None


@dataclass
class Found:
    entries: list[Entry] = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Outcome:
    """A "kept" result is an earlier run's."""

    state: Literal["analysed", "kept", "failed"]
    message: str = ""

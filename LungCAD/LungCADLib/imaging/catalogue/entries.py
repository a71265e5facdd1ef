"""What a search for scans finds."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Protocol

from LungCADLib.imaging.patients import PatientKeys


def digest(*facts: object) -> str:
    text = json.dumps(facts, default=str, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Store(Protocol):
    """Where the headers that were read are kept: a dict, or a batch's ledger on disk."""

    def get(self, key: str, /) -> Any: ...

    def update(self, values: dict[str, Any], /) -> None: ...


@dataclass(frozen=True, slots=True)
class Entry:
    """One scan, or with `problem` an input that should have been one.

    `name` is its place in the input. `stamp` changes with its files. An image file has `path`;
    a DICOM series has `file_keys`, under which the store lists its files.
    """

    name: str
    stamp: str = ""
    problem: str = ""
    path: Path | None = None
    file_keys: tuple[str, ...] = ()
    series: str = ""
    series_names: tuple[str, ...] = ()
    description: str = ""
    patient: PatientKeys = field(default_factory=PatientKeys)
    study_date: date | None = None
    thickness_mm: float = 0.0
    beside_chest: bool = False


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

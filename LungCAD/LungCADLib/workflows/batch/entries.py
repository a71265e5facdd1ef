"""What a batch has to do, and what became of it."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from LungCADLib.imaging.catalogue.entries import Entry, PassedOver, digest

FOLDER_PREFIX = "scan-"


@dataclass(frozen=True, slots=True)
class Item(Entry):
    """A scan of a batch. `id` and `settings`, which amend the request's, come from a list."""

    id: str = ""
    repeat: int = 0
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Entry, **changes: Any) -> Self:
        return cls(**{part.name: getattr(entry, part.name) for part in fields(entry)} | changes)

    @property
    def folder(self) -> str:
        """The result folder's name: a digest, since an export's paths often name the patient."""
        return FOLDER_PREFIX + digest(self.name, self.series, self.id, self.repeat)[:16]


@dataclass(frozen=True)
class BatchInput:
    items: list[Item]
    passed_over: list[PassedOver]


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a scan. "kept" is an earlier run's result; `no_prior` says why it has none."""

    state: Literal["analysed", "kept", "failed"]
    message: str = ""
    no_prior: str = ""

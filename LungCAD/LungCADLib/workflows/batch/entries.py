"""What a batch has to do, and what became of it."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from LungCADLib.findings.exam import ScanFacts
from LungCADLib.imaging.catalogue.entries import Entry, PassedOver, digest

FOLDER_PREFIX = "scan-"


@dataclass(frozen=True, slots=True)
class Item(Entry):
    """A scan of a batch.

    `id`, `listed_patient` and `settings`, which amend the request's, come from a list. `place`
    names its result folder where that is not the usual one.
    """

    id: str = ""
    repeat: int = 0
    listed_patient: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    place: str = ""

    @classmethod
    def of(cls, entry: Entry, **changes: Any) -> Self:
        return cls(**{part.name: getattr(entry, part.name) for part in fields(entry)} | changes)

    @property
    def folder(self) -> str:
        """The result folder's name."""
        return self.place or folder_name(self.name, self.series, self.id, self.repeat)

    @property
    def known_facts(self) -> dict[str, object]:
        """Its patient and its date, as far as they are known, under the names of `ScanFacts`."""
        facts = {"patient_keys": self.patient, "study_date": self.study_date}
        return {name: value for name, value in facts.items() if value}

    @property
    def facts(self) -> ScanFacts:
        """What is known of the scan before it is read: enough to find its place in a history."""
        unread = ScanFacts(
            name="",
            signature="",
            center_lps_mm=(0, 0, 0),
            slice_thickness_mm=self.thickness_mm,
        )
        return unread.model_copy(update=self.known_facts)


def folder_name(*facts: object) -> str:
    """A result folder's name. It is a digest, since an export's paths often name the patient."""
    return FOLDER_PREFIX + digest(*facts)[:16]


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

"""What every guideline takes and gives: a nodule with its history, and advice with its urgency."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from LungCADLib.guidelines.facts import Category, NoduleFacts
from LungCADLib.guidelines.growth import Sighting
from LungCADLib.guidelines.size import Size

# Appointments are booked in weeks, so each visit may come a little early.
THREE_MONTHS_DAYS = 84
SIX_MONTHS_DAYS = 168


def years_days(years: int) -> int:
    """The first day on which a visit counts as the one at so many years."""
    return 365 * years - 35


@dataclass(frozen=True)
class History:
    """What is known of a nodule from earlier exams.

    A nodule that was "seen" has its size at the prior, `days` ago, unless a clinician judged the
    change. Then `days` is unknown too, and the exam is taken to be on time.
    """

    kind: Literal["baseline", "new", "seen"] = "baseline"
    earlier: Size | None = None
    days: int | None = None
    category: Category | None = None
    # Beyond measurement noise since the prior, by any measure or by a clinician's word.
    growing: bool = False
    # The largest rise in diameter since any visit before the prior.
    crept_mm: float = 0.0
    # How long it has been known, and how long it has gone without growth.
    known_days: int = 0
    stable_days: int = 0
    # The shortest doubling time since any visit.
    doubling_days: float | None = None
    # The prior did not show it, so it may have come back and not stayed.
    interrupted: bool = False
    # Each visit since a clinician last cleared it, the oldest first and the present one last.
    course: tuple[Sighting, ...] = ()

    def lasted(self, days: int) -> bool:
        """Whether it was already there at a prior of at least so many days ago."""
        return self.kind == "seen" and (self.days is None or self.days >= days)


@dataclass(frozen=True)
class Finding:
    """One nodule. `volume_mm3` is None where a clinician's axes overrule the outline."""

    size: Size
    facts: NoduleFacts = field(default_factory=NoduleFacts)
    history: History = field(default_factory=History)
    volume_mm3: float | None = None

    @property
    def is_growing(self) -> bool:
        return self.history.growing or self.facts.slow_growth

    @property
    def is_perifissural(self) -> bool:
        """Whether its benign shape counts: it must be solid, under 10 mm and not growing."""
        return self.facts.juxtapleural and self.size.is_small_solid and not self.is_growing


class Urgency(IntEnum):
    """How soon the next step is due. The most urgent nodule gives the exam its advice."""

    NONE = 0
    ROUTINE = 1
    WITHIN_A_YEAR = 2
    WITHIN_SIX_MONTHS = 3
    WITHIN_THREE_MONTHS = 4
    WORK_UP = 5


@dataclass(frozen=True)
class Advice:
    """What to do, and the rule that says so. Only Lung-RADS gives a `category`."""

    text: str
    rule: str
    urgency: Urgency
    category: Category | None = None


def outside_the_tables(finding: Finding) -> Advice | None:
    """Work-up for what neither Fleischner's nor the BTS's tables of nodules cover."""
    facts = finding.facts
    reasons = {
        f"A mass of {finding.size.mean_mm:.1f} mm": finding.size.is_mass,
        "A nodule with further signs of cancer": facts.suspicious,
        "A nodule in a segmental or more central airway": facts.airway == "segmental",
        "An atypical cyst of category 4": facts.cyst_category in ("4A", "4B"),
    }
    subject = next((words for words, applies in reasons.items() if applies), None)
    if subject is None or facts.benign:
        return None
    text = "Work-up: diagnostic CT, PET/CT, biopsy or referral."
    return Advice(text, f"{subject} is outside the guideline's tables.", Urgency.WORK_UP)

"""What every guideline takes and gives: a nodule with its history, and advice with its urgency."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from LungCADLib.guidelines.facts import Category, NoduleFacts, Patient
from LungCADLib.guidelines.growth import DIAMETER_NOISE_MM, Sighting, rise_mm
from LungCADLib.guidelines.size import Size

# Appointments are booked in weeks, so each visit may come a little early.
ONE_MONTH_DAYS = 28
THREE_MONTHS_DAYS = 84
SIX_MONTHS_DAYS = 168
MONTH_DAYS = 30.4
ADULT_YEARS = 18
# Below this size, a change of volume alone is too uncertain a ground for PET/CT or a biopsy.
_SURE_VOLUME_MM = 6


def years_days(years: int) -> int:
    """The first day on which a visit counts as the one at so many years."""
    return 365 * years - 35


def months_left(months: int, elapsed_days: int) -> int:
    """The months until a visit that is due `months` after an exam `elapsed_days` ago."""
    return max(months - round(elapsed_days / MONTH_DAYS), 1)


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
    # How long it has been known, and how long it has gone without growth.
    known_days: int = 0
    stable_days: int = 0
    # The shortest doubling time since any visit.
    doubling_days: float | None = None
    # The prior did not show it, so it may have come back and not stayed.
    interrupted: bool = False
    # Each visit since a clinician last cleared it, the oldest first and the present one last.
    course: tuple[Sighting, ...] = ()
    # How long it has kept its prior category without growth, which can be over several exams.
    category_days: int = 0

    @property
    def risen_mm(self) -> float:
        """The largest rise of its diameter or its solid part since any visit of its course."""
        rises_mm = (rise_mm(past.measured, self.course[-1].measured) for past in self.course[:-1])
        return max(rises_mm, default=0.0)

    def lasted(self, days: int) -> bool:
        """Whether it has been there, in its prior category, for at least so many days."""
        if self.kind != "seen":
            return False
        return self.days is None or max(self.days, self.category_days) >= days


@dataclass(frozen=True)
class Finding:
    """One nodule, as a guideline sees it.

    `volume_mm3` is None where a clinician's axes overrule the outline. The last two fields are for
    the Brock risk.
    """

    size: Size
    facts: NoduleFacts = field(default_factory=NoduleFacts)
    history: History = field(default_factory=History)
    volume_mm3: float | None = None
    axial_long_mm: float | None = None
    upper_lobe: bool | None = None

    @property
    def is_growing(self) -> bool:
        return self.history.growing or self.facts.slow_growth

    @property
    def is_small_and_grew_by_volume_at_most(self) -> bool:
        """Whether it is under 6 mm, and neither calipers nor a clinician say that it grew."""
        history, facts = self.history, self.facts
        if not history.course or facts.history == "growing" or facts.slow_growth:
            return False
        has_new_core = history.earlier and history.earlier.density != self.size.density
        is_small = self.size.mean_mm < _SURE_VOLUME_MM
        return is_small and history.risen_mm < DIAMETER_NOISE_MM and not has_new_core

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


_USUAL_MONTHS = {
    Urgency.WITHIN_A_YEAR: 12,
    Urgency.WITHIN_SIX_MONTHS: 6,
    Urgency.WITHIN_THREE_MONTHS: 3,
    Urgency.WORK_UP: 0,
}


@dataclass(frozen=True)
class Advice:
    """What to do, and the rule that says so. Only Lung-RADS gives a `category`.

    `months` is given where the next step is due at another time than its urgency implies.
    """

    text: str
    rule: str
    urgency: Urgency
    category: Category | None = None
    months: int | None = None

    @property
    def due_months(self) -> int | None:
        """When the next step is due: the end of a range, 0 for now, and None if there is none."""
        usual = _USUAL_MONTHS.get(self.urgency) if self.text else None
        return usual if self.months is None else self.months


def is_child(patient: Patient) -> bool:
    return patient.age_years is not None and patient.age_years < ADULT_YEARS


def _children(patient: Patient) -> str | None:
    return f"under {ADULT_YEARS}" if is_child(patient) else None


@dataclass(frozen=True)
class Guideline:
    """One set of rules for what to do about nodules.

    `advise` gets all of an exam's nodules by their ids, and gives advice for each. `weighs` names
    the fields of `Patient` that its rules go by. `leaves_out` ends the sentence "It does not cover
    a patient ...", and gives None for a patient whom it covers.
    """

    title: str
    advise: Callable[[Mapping[str, Finding], Patient], dict[str, Advice]]
    weighs: tuple[str, ...] = ()
    leaves_out: Callable[[Patient], str | None] = _children

    def exclusion(self, patient: Patient) -> str | None:
        """A sentence that says why it does not cover this patient, or None if it does."""
        who = self.leaves_out(patient)
        return who and f"{self.title} does not cover a patient {who}."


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

"""Lung-RADS v2022, for screening CT. doi:10.1016/j.jacr.2023.09.009"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from LungCADLib.guidelines.facts import Category, Exam, NoduleFacts
from LungCADLib.guidelines.size import Size, half_up

GROWTH_MM = 1.5
YEAR_DAYS = 366
# Appointments are booked in weeks, so 12 and 24 weeks count as 3 and 6 months.
THREE_MONTHS_DAYS = 84
SIX_MONTHS_DAYS = 168

MEANINGS: dict[Category, str] = {
    "0": "Incomplete",
    "1": "Negative",
    "2": "Benign by look or behaviour",
    "3": "Probably benign",
    "4A": "Suspicious",
    "4B": "Very suspicious",
    "4X": "Suspicious, with further signs of cancer",
}
_INCOMPLETE = {
    "prior-awaited": ("A prior CT is awaited.", "Compare with the prior CT."),
    "unreadable": ("Part of the lungs can't be read.", "Scan again."),
    "infection": ("An infection is suspected.", "Low-dose CT in 1 to 3 months."),
}

# A row of the table: each category with the size at which it starts.
_Row = tuple[tuple[float, Category], ...]
_SOLID: _Row = ((0, "2"), (6, "3"), (8, "4A"), (15, "4B"))
_SOLID_NEW: _Row = ((0, "2"), (4, "3"), (6, "4A"), (8, "4B"))
_SOLID_GROWING: _Row = ((0, "4A"), (8, "4B"))
_SOLID_PART: _Row = ((0, "3"), (6, "4A"), (8, "4B"))
_SOLID_PART_NEW: _Row = ((0, "4A"), (4, "4B"))
_NON_SOLID: _Row = ((0, "2"), (30, "3"))


class Rating(NamedTuple):
    """A category, and the rule that gave it."""

    category: Category
    rule: str


@dataclass(frozen=True)
class History:
    """What went before. A nodule that was "seen" has its `earlier` size, unless a clinician
    judged the change; `days` is then unknown too, and the exam is taken to be on time.
    """

    kind: Literal["baseline", "new", "seen"] = "baseline"
    earlier: Size | None = None
    days: int | None = None
    category: Category | None = None
    growing: bool = False

    def lasted(self, days: int) -> bool:
        return self.kind == "seen" and (self.days is None or self.days >= days)


def rank(category: Category) -> int:
    return get_args(Category).index(category)


def has_grown(earlier_mm: float, now_mm: float, days: int | None) -> bool:
    """More than 1.5 mm within 12 months. Over a longer time, more than 1.5 mm a year."""
    return half_up(now_mm - earlier_mm) > GROWTH_MM * max((days or 0) / YEAR_DAYS, 1)


def rate_nodule(
    size: Size, history: History | None = None, facts: NoduleFacts | None = None
) -> Rating:
    history, facts = history or History(), facts or NoduleFacts()
    if facts.benign == "work-up":
        return Rating("2", "Work-up proved it benign, which is category 2.")
    if facts.benign:
        content = "fat" if facts.benign == "fat" else "a benign pattern of calcium"
        return Rating("1", f"A nodule with {content} is category 1.")
    category, rule = _rate_kind(size, history, facts)
    if rank(category) < rank("3"):
        return Rating(category, rule)
    if facts.suspicious:
        return Rating("4X", f"{rule} Further signs of cancer make it 4X.")
    return Rating(category, rule + " Spiculation can justify 4X." * bool(facts.spiculated))


def rate_exam(categories: Mapping[str, Category], exam: Exam) -> tuple[Category | None, str]:
    """From each nodule's category, by its name. Only a reader can give category 1."""
    worst = max(categories, key=lambda name: rank(categories[name]), default="")
    if exam.incomplete:
        rule = _INCOMPLETE[exam.incomplete][0]
        return "0", rule + (f" By itself, {worst} is {categories[worst]}." if worst else "")
    if worst and categories[worst] != "1":
        return categories[worst], f"The exam takes the category of {worst}, the most suspicious."
    if exam.lungs_read:
        return "1", f"The reader found {'only benign nodules' if worst else 'no nodule'}."
    marks = "Only benign nodules are marked" if worst else "No marks"
    return None, f"{marks}; no category assigned until a reader has read the lungs."


def advice(category: Category, solid_mm: float, exam: Exam) -> str:
    """`solid_mm` is the largest solid nodule or part among those of this category."""
    pet = solid_mm >= 8
    if category == "0":
        text = _INCOMPLETE[exam.incomplete or "unreadable"][1]
    elif category in ("1", "2"):
        text = "Screening CT in 12 months."
    elif category == "3":
        text = "Low-dose CT in 6 months."
    elif category == "4A":
        text = f"Low-dose CT in 3 months{'; PET/CT is an option' * pet}."
    else:
        text = f"Diagnostic CT, {'PET/CT, ' * pet}biopsy or referral."
    return text + " Manage the other finding as it requires." * exam.other_finding


def _rate_kind(size: Size, history: History, facts: NoduleFacts) -> Rating:
    if facts.cyst_category:
        return Rating(facts.cyst_category, "An atypical cyst, as the reader rated it.")
    if facts.airway == "subsegmental":
        return Rating("2", "A nodule in a subsegmental airway is category 2.")
    if facts.airway:
        subject = "A nodule in a segmental or more central airway"
        if history.lasted(THREE_MONTHS_DAYS):
            return Rating("4B", f"{subject} that is still there at 3 months is category 4B.")
        return Rating("4A", f"{subject} is category 4A.")
    if facts.slow_growth and size.density != "non-solid":
        return Rating("4B", "Slow growth over several exams makes it category 4B.")
    grown = _grown(size, history)
    if facts.juxtapleural and size.density == "solid" and size.mean_mm < 10 and not grown:
        return Rating("2", "A juxtapleural nodule of benign shape, under 10 mm, is category 2.")
    if history.kind == "baseline":
        return _by_size(size, "at baseline")
    if history.kind == "new":
        return _new(size)
    return _growing(size, history, grown) if grown else _not_growing(size, history)


def _by_size(size: Size, state: str) -> Rating:
    subject = _subject(size, state)
    if size.density != "part-solid":
        return _cell(_SOLID if size.density == "solid" else _NON_SOLID, size.mean_mm, subject)
    if size.mean_mm < 6:
        return Rating("2", f"{subject}: a total under 6 mm is category 2.")
    return _cell(_SOLID_PART, size.solid_mm, subject, "a solid part of ")


def _new(size: Size) -> Rating:
    subject = _subject(size, "new")
    if size.density != "part-solid":
        return _cell(_SOLID_NEW if size.density == "solid" else _NON_SOLID, size.mean_mm, subject)
    if size.mean_mm < 6:
        return Rating("3", f"{subject}: a total under 6 mm is category 3.")
    category, rule = _cell(_SOLID_PART_NEW, size.solid_mm, subject, "a solid part of ")
    return Rating(category, f"{rule} The table has no row for this, so the stricter cut is used.")


def _grown(size: Size, history: History) -> Literal["solid part", "whole"] | None:
    earlier = history.earlier
    if history.kind != "seen" or earlier is None:
        return "solid part" if history.growing else None
    appeared = earlier.density == "non-solid" and size.density != "non-solid"
    if appeared or has_grown(earlier.solid_mm, size.solid_mm, history.days):
        return "solid part"
    return "whole" if has_grown(earlier.mean_mm, size.mean_mm, history.days) else None


def _growing(size: Size, history: History, grown: str) -> Rating:
    if size.density == "solid":
        rating = _cell(_SOLID_GROWING, size.mean_mm, _subject(size, "growing"))
    elif size.density == "part-solid" and grown == "solid part":
        subject = _subject(size, "solid part new or growing")
        rating = _cell(_SOLID_PART_NEW, size.solid_mm, subject, "a solid part of ")
    else:
        rating = _by_size(size, "growing")
    if size.density == "non-solid" and rating.category == "3":
        rating = Rating("3", f"{rating.rule} The table has no row for this, so the higher is kept.")
    if history.category and rank(history.category) > rank(rating.category):
        rule = f"{_subject(size, 'growing')}: it keeps its prior category, {history.category}."
        return Rating(history.category, rule)
    return rating


def _not_growing(size: Size, history: History) -> Rating:
    state = "not growing by Lung-RADS"
    subject, by_size = _subject(size, state), _by_size(size, state)
    stepped = _stepped_down(history, subject)
    earlier = _by_size(history.earlier or size, state)
    if rank(by_size.category) > rank(earlier.category):
        crossed = Rating(by_size.category, f"{by_size.rule} It crossed that threshold.")
        return max(crossed, stepped or crossed, key=lambda rating: rank(rating.category))
    if stepped:
        return stepped
    if size.density == "non-solid" and history.lasted(SIX_MONTHS_DAYS):
        return Rating("2", f"{subject}: stable or slowly growing is category 2 at any size.")
    if by_size.category in ("3", "4A"):
        return Rating(by_size.category, f"{by_size.rule} Stepping down needs its prior category.")
    return by_size


def _stepped_down(history: History, subject: str) -> Rating | None:
    prior = history.category
    if prior is None or prior in ("0", "1"):
        return None
    if prior == "3" and history.lasted(SIX_MONTHS_DAYS):
        return Rating("2", f"{subject}: a 3 that is stable or smaller at 6 months becomes 2.")
    if prior == "4A" and history.lasted(THREE_MONTHS_DAYS):
        return Rating("3", f"{subject}: a 4A that is stable or smaller at 3 months becomes 3.")
    until = {"2": "", "3": " until 6 months have passed", "4A": " until 3 months have passed"}
    condition = until.get(prior, " until work-up proves it benign")
    return Rating(prior, f"{subject}: it stays category {prior}{condition}.")


def _subject(size: Size, state: str) -> str:
    part = f" with a solid part of {size.solid_mm:.1f} mm" * (size.density == "part-solid")
    return f"{size.density.capitalize()}, {size.mean_mm:.1f} mm{part}, {state}"


def _cell(row: _Row, size_mm: float, subject: str, measure: str = "") -> Rating:
    at = sum(size_mm >= start_mm for start_mm, _ in row) - 1
    start_mm, category = row[at]
    if at == len(row) - 1:
        span = f"{start_mm} mm or more"
    else:
        span = f"{f'{start_mm} to ' if at else ''}under {row[at + 1][0]} mm"
    return Rating(category, f"{subject}: {measure}{span} is category {category}.")

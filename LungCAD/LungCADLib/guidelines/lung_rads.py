"""Lung-RADS v2022, for screening CT. doi:10.1016/j.jacr.2023.09.009"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Literal, NamedTuple, get_args

from LungCADLib.guidelines.advice import (
    SIX_MONTHS_DAYS,
    THREE_MONTHS_DAYS,
    Advice,
    Finding,
    Guideline,
    History,
    Urgency,
)
from LungCADLib.guidelines.facts import Category, NoduleFacts
from LungCADLib.guidelines.growth import Sighting, rise_mm
from LungCADLib.guidelines.size import Size, half_up

GROWTH_MM = 1.5
YEAR_DAYS = 366
# A yearly exam may be this late. After a longer gap, growth is that of several years.
LATE_YEAR_DAYS = 548
# Two exams with another between them are "within 12 months" up to this.
_SPANNED_YEAR_DAYS = 400
# Growth is that of several years only if this much of it lies outside its fastest year. At 6 mm,
# that is the 25% by which two measurements of one volume can differ.
_OTHER_YEARS_MM = 0.5

MEANINGS: dict[Category, str] = {
    "0": "Incomplete",
    "1": "Negative",
    "2": "Benign by look or behaviour",
    "3": "Probably benign",
    "4A": "Suspicious",
    "4B": "Very suspicious",
    "4X": "Suspicious, with further signs of cancer",
}
CATEGORY_URGENCY: dict[Category, Urgency] = {
    "0": Urgency.WITHIN_THREE_MONTHS,
    "1": Urgency.ROUTINE,
    "2": Urgency.ROUTINE,
    "3": Urgency.WITHIN_SIX_MONTHS,
    "4A": Urgency.WITHIN_THREE_MONTHS,
    "4B": Urgency.WORK_UP,
    "4X": Urgency.WORK_UP,
}
SCREENING = "Screening CT in 12 months."
SCREENING_MONTHS = 12
MAY_BE_4X = "Spiculation can justify 4X."
# What to do about an exam of category 0, and why it is one.
INCOMPLETE = {
    reason: Advice(text, rule, CATEGORY_URGENCY["0"], "0", months)
    for reason, text, rule, months in (
        ("prior-awaited", "Compare with the prior CT.", "A prior CT is awaited.", 0),
        ("unreadable", "Scan again.", "Part of the lungs can't be read.", 0),
        ("infection", "Low-dose CT in 1 to 3 months.", "An infection is suspected.", 3),
    )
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


def rank(category: Category) -> int:
    """A number that sorts categories from 0 up to 4X."""
    return get_args(Category).index(category)


def has_grown(earlier_mm: float, now_mm: float, days: int | None) -> bool:
    """Whether it grew by over 1.5 mm since the last yearly exam or, after a gap, in each year."""
    years = days / YEAR_DAYS if days and days > LATE_YEAR_DAYS else 1
    return half_up(now_mm - earlier_mm) > GROWTH_MM * years


def has_crept(size: Size, history: History) -> bool:
    """Whether a solid or part-solid nodule grew by over 1.5 mm in all, and over several years.

    Growth that all came within one year has its own row in the table. But a fast year does not
    excuse the others, or more growth would give a milder category.
    """
    if size.density == "non-solid":
        return False
    rises_mm = [history.risen_mm]
    if (earlier := history.earlier) and (history.days or 0) > LATE_YEAR_DAYS:
        rises_mm += [size.mean_mm - earlier.mean_mm, size.solid_mm - earlier.solid_mm]
    total_mm = half_up(max(rises_mm))
    other_years_mm = half_up(total_mm - _fastest_year_mm(history.course))
    return total_mm > GROWTH_MM and other_years_mm >= _OTHER_YEARS_MM


def _fastest_year_mm(course: Sequence[Sighting]) -> float:
    """The largest rise between two visits that are within a year of each other."""
    rises_mm = [0.0]
    for (first, earlier), (second, later) in combinations(enumerate(course), 2):
        limit_days = LATE_YEAR_DAYS if second == first + 1 else _SPANNED_YEAR_DAYS
        if earlier.days_ago - later.days_ago <= limit_days:
            rises_mm.append(rise_mm(earlier.measured, later.measured))
    return max(rises_mm)


def _outgrown(course: Sequence[Sighting]) -> Sighting | None:
    """A visit since which the nodule is over 1.5 mm larger, if that growth is not yet rated.

    Growth that an earlier exam showed was rated then, so the count starts anew at that exam.
    """
    counted: list[Sighting] = []
    outgrown = None
    for now in course:
        smaller = (past for past in counted if rise_mm(past.measured, now.measured) > GROWTH_MM)
        outgrown = next(smaller, None)
        counted = [now] if outgrown else [*counted, now]
    return outgrown


def advise(finding: Finding) -> Advice:
    """A nodule's category, with the follow-up that the category calls for."""
    category, rule = rate_nodule(finding.size, finding.history, finding.facts)
    pet = finding.size.solid_mm >= 8
    texts = {
        Urgency.ROUTINE: SCREENING,
        Urgency.WITHIN_SIX_MONTHS: "Low-dose CT in 6 months.",
        Urgency.WITHIN_THREE_MONTHS: f"Low-dose CT in 3 months{'; PET/CT is an option' * pet}.",
        Urgency.WORK_UP: f"Diagnostic CT, {'PET/CT, ' * pet}biopsy or referral.",
    }
    urgency = CATEGORY_URGENCY[category]
    months = SCREENING_MONTHS if urgency == Urgency.ROUTINE else None
    return Advice(texts[urgency], rule, urgency, category, months)


GUIDELINE = Guideline(
    "Lung-RADS v2022", lambda findings, _: {id: advise(one) for id, one in findings.items()}
)


def rate_nodule(
    size: Size, history: History | None = None, facts: NoduleFacts | None = None
) -> Rating:
    """A nodule's category, and the rule that gives it. Without a history, it is at baseline."""
    history, facts = history or History(), facts or NoduleFacts()
    if facts.benign == "work-up":
        return Rating("2", "Work-up proved it benign, which is category 2.")
    if facts.benign:
        content = "fat" if facts.benign == "fat" else "a benign pattern of calcium"
        return Rating("1", f"A nodule with {content} is category 1.")
    category, rule = _rate_kind(size, history, facts)
    if rank(category) < rank("3"):
        signs = facts.suspicious or facts.spiculated
        return Rating(category, rule + " Only a 3 or 4 can become 4X." * bool(signs))
    if facts.suspicious:
        return Rating("4X", f"{rule} Further signs of cancer make it 4X.")
    return Rating(category, rule + f" {MAY_BE_4X}" * bool(facts.spiculated))


def _rate_kind(size: Size, history: History, facts: NoduleFacts) -> Rating:
    if facts.cyst_category:
        return Rating(facts.cyst_category, "An atypical cyst, as the reader rated it.")
    if facts.slow_growth and size.density != "non-solid":
        return Rating("4B", "Slow growth over several exams makes it category 4B.")
    if has_crept(size, history):
        subject = _subject(size, "larger by over 1.5 mm in all")
        return Rating("4B", f"{subject}: slow growth is offered as category 4B.")
    grown = _grown(size, history)
    steady = not (grown or history.growing)
    if facts.airway == "segmental":
        subject = "A nodule in a segmental or more central airway"
        if grown or history.lasted(THREE_MONTHS_DAYS):
            return Rating("4B", f"{subject} that grows or lasts 3 months is category 4B.")
        return Rating("4A", f"{subject} is category 4A.")
    if facts.airway and steady:
        return Rating("2", "A nodule in a subsegmental airway is category 2 unless it grows.")
    if facts.juxtapleural and size.is_small_solid and steady:
        return Rating("2", "A juxtapleural nodule of benign shape, under 10 mm, is category 2.")
    if history.kind == "baseline":
        return _by_size(size, "at baseline")
    if history.kind == "new":
        return _new(size)
    if grown or (facts.airway and not steady):
        return _growing(size, history, grown or "solid part")
    return _not_growing(size, history) if steady else _enlarged(size, history)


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
    """Which part of a nodule has grown by the definition of Lung-RADS, if any has."""
    earlier = history.earlier
    if history.kind != "seen" or earlier is None:
        return "solid part" if history.growing else None
    appeared = earlier.density == "non-solid" and size.density != "non-solid"
    if appeared or has_grown(earlier.solid_mm, size.solid_mm, history.days):
        return "solid part"
    if has_grown(earlier.mean_mm, size.mean_mm, history.days):
        return "whole"
    # Each exam can show too little, and several of them enough. Ground glass may grow slowly.
    longest_days = _SPANNED_YEAR_DAYS if size.density == "non-solid" else math.inf
    if past := _outgrown([past for past in history.course if past.days_ago <= longest_days]):
        then_mm = past.measured.size.solid_mm
        return "solid part" if has_grown(then_mm, size.solid_mm, None) else "whole"
    return None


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
    return _at_least_prior(rating, history, _subject(size, "growing"))


def _enlarged(size: Size, history: History) -> Rating:
    """Rate a nodule that grew beyond noise, though not by 1.5 mm. It does not step down."""
    state = "larger beyond measurement noise, so not stepped down"
    return _at_least_prior(_by_size(size, state), history, _subject(size, state))


def _at_least_prior(rating: Rating, history: History, subject: str) -> Rating:
    if history.category and rank(history.category) > rank(rating.category):
        rule = f"{subject}: it keeps its prior category, {history.category}."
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
    if history.interrupted:
        return Rating(prior, f"{subject}: it stays category {prior}, as the prior did not show it.")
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
    """Look a size up in one row of the table."""
    at = sum(size_mm >= start_mm for start_mm, _ in row) - 1
    start_mm, category = row[at]
    if at == len(row) - 1:
        span = f"{start_mm} mm or more"
    else:
        span = f"{f'{start_mm} to ' if at else ''}under {row[at + 1][0]} mm"
    return Rating(category, f"{subject}: {measure}{span} is category {category}.")

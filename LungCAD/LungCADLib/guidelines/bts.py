"""The British Thoracic Society's guideline of 2015, by volume and doubling time.

Thorax 70, supplement 2. It covers any nodule in an adult.
"""

from collections.abc import Mapping
from dataclasses import replace

from LungCADLib.guidelines.advice import (
    THREE_MONTHS_DAYS,
    Advice,
    Finding,
    Guideline,
    Urgency,
    months_left,
    outside_the_tables,
    years_days,
)
from LungCADLib.guidelines.brock import brock_bounds
from LungCADLib.guidelines.facts import Patient

HIGH_RISK = 0.1

_DISCHARGE = "Discharge."
_WORK_UP = "Work-up: PET/CT, biopsy or resection."
_SURVEILLANCE = "CT at 3 months and at 1 year."

Bounds = tuple[float, float]


def _advise_exam(findings: Mapping[str, Finding], patient: Patient) -> dict[str, Advice]:
    return {
        id: advise(finding, _brock_bounds(finding, patient), bool(patient.known_cancer))
        for id, finding in findings.items()
    }


GUIDELINE = Guideline("BTS 2015", _advise_exam, weighs=("known_cancer", "emphysema"))


def advise(finding: Finding, risk: Bounds, known_cancer: bool = False) -> Advice:
    """Advice for one nodule. `risk` is the lowest and the highest Brock risk that it may have."""
    if advice := outside_the_tables(finding):
        return advice
    if finding.facts.benign or (finding.is_perifissural and not finding.history.doubling_days):
        kind = "A benign" if finding.facts.benign else "A typical perifissural or subpleural"
        return Advice(_DISCHARGE, f"{kind} nodule needs no follow-up.", Urgency.NONE)
    size, volume_mm3 = finding.size, finding.volume_mm3
    earlier = finding.history.earlier or size
    # Ground glass that has turned solid is still a subsolid nodule that changed, however slowly.
    is_solid = size.density == earlier.density == "solid"
    if is_solid and volume_mm3 is not None:
        measure, small = f"{volume_mm3:.0f} mm³", round(volume_mm3) < 80
    else:
        measure, small = f"{size.long_mm:.1f} mm long", size.long_mm < 5
    if small:
        advice = _small(finding, known_cancer)
    else:
        advice = (_solid if is_solid else _subsolid)(finding, risk)
    grew = finding.history.growing or finding.history.doubling_days
    if grew and advice.urgency == Urgency.WORK_UP and finding.is_small_and_grew_by_volume_at_most:
        reason = "under 6 mm, a rise in volume alone asks for an earlier CT"
        advice = Advice("CT at 3 months.", reason, Urgency.WITHIN_THREE_MONTHS)
    return replace(advice, rule=f"{size.density.capitalize()}, {measure}: {advice.rule}.")


def _small(finding: Finding, known_cancer: bool) -> Advice:
    reason = "under 80 mm³ or 5 mm"
    if finding.history.kind == "new" or finding.is_growing:
        change = "growing" if finding.is_growing else "new"
        return Advice(_SURVEILLANCE, f"{reason}, but {change}", Urgency.WITHIN_THREE_MONTHS)
    if known_cancer:
        return Advice("Consider CT follow-up, given the known cancer.", reason, Urgency.ROUTINE)
    return Advice(_DISCHARGE, reason, Urgency.NONE)


def _solid(finding: Finding, risk: Bounds) -> Advice:
    history, volume_mm3 = finding.history, finding.volume_mm3
    doubling_days = None if volume_mm3 is None else history.doubling_days
    if doubling_days and doubling_days <= 400:
        reason = f"it doubles in {doubling_days:.0f} days, which is 400 or less"
        return Advice(_WORK_UP, reason, Urgency.WORK_UP)
    if finding.facts.slow_growth or (history.growing and not doubling_days):
        reason = "it is growing, and no doubling time can be measured"
        return Advice(_WORK_UP, reason, Urgency.WORK_UP)
    if history.known_days >= years_days(1):
        return _after_a_year(finding, doubling_days)
    long_mm = finding.size.long_mm
    large = long_mm >= 8 if volume_mm3 is None else round(volume_mm3) >= 300
    reason = "300 mm³ or 8 mm or more" if large else "under 300 mm³ or 8 mm"
    if large:
        reason += f", and {_risk_words(risk)}"
        if risk[0] >= HIGH_RISK:
            return Advice("PET/CT.", reason, Urgency.WORK_UP)
        if risk[1] >= HIGH_RISK:
            text = "PET/CT if the Brock risk is 10% or more; otherwise CT at 3 months and 1 year."
            return Advice(text, reason, Urgency.WORK_UP)
    if history.known_days >= THREE_MONTHS_DAYS or (volume_mm3 is None and long_mm < 6):
        return _from_the_first_scan("1 year", 1, reason, finding)
    return Advice(_SURVEILLANCE, reason, Urgency.WITHIN_THREE_MONTHS)


def _after_a_year(finding: Finding, doubling_days: float | None) -> Advice:
    if doubling_days:
        reason = f"it doubles in {doubling_days:.0f} days"
        if doubling_days > 600:
            return Advice("Consider discharge.", f"{reason} (over 600)", Urgency.ROUTINE)
        unsure = finding.is_small_and_grew_by_volume_at_most
        text = "Yearly CT." if unsure else "Yearly CT or biopsy."
        return Advice(text, f"{reason} (400 to 600)", Urgency.WITHIN_A_YEAR)
    if finding.volume_mm3 is not None:
        return Advice(_DISCHARGE, "its volume is stable after a year", Urgency.NONE)
    if finding.history.stable_days >= years_days(2):
        return Advice(_DISCHARGE, "its diameter is stable after 2 years", Urgency.NONE)
    return _from_the_first_scan("2 years", 2, "stable by diameter alone", finding)


def _subsolid(finding: Finding, risk: Bounds) -> Advice:
    history = finding.history
    if finding.is_growing or history.doubling_days:
        return Advice("Favour resection.", "it has grown or changed", Urgency.WORK_UP)
    if history.known_days < THREE_MONTHS_DAYS:
        return Advice("CT at 3 months.", "subsolid, and 5 mm or more", Urgency.WITHIN_THREE_MONTHS)
    reason, choice = f"stable, and {_risk_words(risk)}", "surveillance, biopsy or resection"
    if risk[0] >= HIGH_RISK:
        return Advice(f"{choice.capitalize()}.", reason, Urgency.WORK_UP)
    if risk[1] >= HIGH_RISK:
        text = f"If the Brock risk is 10% or more, {choice}; otherwise CT at 1, 2 and 4 years."
        return Advice(text, reason, Urgency.WORK_UP)
    if history.stable_days >= years_days(4):
        return Advice(_DISCHARGE, "stable after 4 years", Urgency.NONE)
    next_year = next((year for year in (1, 2) if history.known_days < years_days(year)), 4)
    return _from_the_first_scan("1, 2 and 4 years", next_year, reason, finding)


def _from_the_first_scan(when: str, next_year: int, reason: str, finding: Finding) -> Advice:
    months = months_left(12 * next_year, finding.history.known_days)
    text = f"CT at {when} from the first scan."
    return Advice(text, reason, Urgency.WITHIN_A_YEAR, months=months)


def _brock_bounds(finding: Finding, patient: Patient) -> Bounds:
    size, spiculated = finding.size, finding.facts.spiculated
    long_mm = finding.axial_long_mm or size.long_mm
    return brock_bounds(patient, size.density, long_mm, finding.upper_lobe, spiculated)


def _risk_words(risk: Bounds) -> str:
    lowest, highest = (f"{bound:.1%}" for bound in risk)
    if lowest == highest:
        return f"by itself its Brock risk is {lowest}"
    return f"by itself its Brock risk is {lowest} to {highest}, as some facts are not given"

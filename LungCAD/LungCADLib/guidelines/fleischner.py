"""Fleischner 2017, for incidental nodules. doi:10.1148/radiol.2017161659"""

from collections import Counter
from collections.abc import Mapping

from LungCADLib.guidelines.advice import (
    MONTH_DAYS,
    THREE_MONTHS_DAYS,
    Advice,
    Finding,
    Guideline,
    Urgency,
    months_left,
    outside_the_tables,
    years_days,
)
from LungCADLib.guidelines.facts import Patient
from LungCADLib.guidelines.growth import DIAMETER_NOISE_MM
from LungCADLib.guidelines.size import half_up

YOUNGEST_YEARS = 35

_NONE = "No routine follow-up."
_RESECTION = "PET/CT, biopsy or resection."


def _left_out(patient: Patient) -> str | None:
    reasons = {
        f"under {YOUNGEST_YEARS}": patient.age_years is not None
        and patient.age_years < YOUNGEST_YEARS,
        "with a known primary cancer": patient.known_cancer,
        "who is immunosuppressed": patient.immunosuppressed,
    }
    return next((words for words, applies in reasons.items() if applies), None)


def advise(findings: Mapping[str, Finding], patient: Patient) -> dict[str, Advice]:
    """Advice for each nodule. Solid and subsolid ones are counted apart, benign ones not at all."""
    high_risk = patient.risk != "low"
    counts = Counter(_is_solid(finding) for finding in findings.values() if not _is_benign(finding))
    return {
        name: _advise_nodule(finding, counts[_is_solid(finding)] > 1, high_risk)
        for name, finding in findings.items()
    }


GUIDELINE = Guideline(
    "Fleischner 2017", advise, ("risk", "known_cancer", "immunosuppressed"), _left_out
)


def _is_solid(finding: Finding) -> bool:
    return finding.size.density == "solid"


def _is_benign(finding: Finding) -> bool:
    return bool(finding.facts.benign) or finding.is_perifissural


def _advise_nodule(finding: Finding, multiple: bool, high_risk: bool) -> Advice:
    if advice := outside_the_tables(finding):
        return advice
    size, history = finding.size, finding.history
    growing = finding.is_growing or history.risen_mm >= DIAMETER_NOISE_MM
    if finding.facts.benign or (finding.is_perifissural and not growing):
        kind = "A benign" if finding.facts.benign else "A typical perifissural"
        return Advice(_NONE, f"{kind} nodule needs no follow-up.", Urgency.NONE)
    kind = "subsolid" if multiple and not _is_solid(finding) else size.density
    rule = f"One of several {kind} nodules" if multiple else f"A single {kind} nodule"
    rule += f", {size.mean_mm:.1f} mm, which rounds to {size.whole_mm}"
    if growing and finding.is_small_and_grew_by_volume_at_most:
        rule += "; under 6 mm, a rise in volume alone asks for an earlier CT."
        return Advice("Its volume rose: CT at 3 to 6 months.", rule, Urgency.WITHIN_SIX_MONTHS)
    if growing:
        text = "It is growing: consider an earlier CT, PET/CT, biopsy or referral."
        text = f"It is growing: {_RESECTION}" if size.density == "part-solid" else text
        return Advice(text, f"{rule}; the table does not cover growth.", Urgency.WORK_UP)
    if history.stable_days:
        rule += f", without growth for {history.stable_days / MONTH_DAYS:.0f} months"
    if history.stable_days >= years_days(2 if _is_solid(finding) else 5):
        return Advice("Follow-up is finished: it is stable.", f"{rule}.", Urgency.NONE)
    if _is_solid(finding):
        rule += f"; {'high' if high_risk else 'low'} risk."
        return _solid(size.whole_mm, multiple, high_risk, history.stable_days, rule)
    if sign := _suspicious_sign(finding):
        return Advice(_RESECTION, f"{rule}, with {sign}.", Urgency.WORK_UP)
    return _subsolid(finding, multiple, f"{rule}.")


def _solid(size_mm: int, multiple: bool, high_risk: bool, stable_days: int, rule: str) -> Advice:
    if size_mm < 6:
        if high_risk and stable_days < years_days(1):
            months = months_left(12, stable_days)
            return Advice("Optional CT at 12 months.", rule, Urgency.ROUTINE, months=months)
        return Advice(_NONE, rule, Urgency.NONE)
    if stable_days >= (years_days(1) if size_mm > 8 else THREE_MONTHS_DAYS):
        text = "Stable so far: another CT when it has been stable for 2 years."
        return Advice(text, rule, Urgency.WITHIN_A_YEAR, months=months_left(24, stable_days))
    if size_mm > 8:  # The table's row for several nodules is milder, but the worst one decides.
        return Advice("Consider CT at 3 months, PET/CT or biopsy.", rule, Urgency.WORK_UP, months=3)
    again = ", and at 18 to 24 months." if high_risk else "; consider another at 18 to 24 months."
    if multiple:
        return Advice(f"CT at 3 to 6 months{again}", rule, Urgency.WITHIN_SIX_MONTHS)
    return Advice(f"CT at 6 to 12 months{again}", rule, Urgency.WITHIN_A_YEAR)


def _suspicious_sign(finding: Finding) -> str | None:
    """What sends a part-solid nodule to work-up."""
    size, facts = finding.size, finding.facts
    if size.density != "part-solid" or size.whole_mm < 6:
        return None
    if half_up(max(size.solid_long_mm, size.solid_mm), 0) > 8:
        return "a solid part over 8 mm long"
    if facts.spiculated or facts.cavity:
        return "a suspicious shape"
    if half_up(size.solid_mm, 0) >= 6 and finding.history.known_days >= THREE_MONTHS_DAYS:
        return "a lasting solid part of 6 mm or more"
    return None


def _subsolid(finding: Finding, multiple: bool, rule: str) -> Advice:
    size, stable_days, soon = finding.size, finding.history.stable_days, Urgency.WITHIN_SIX_MONTHS
    if size.whole_mm < 6 and not multiple:
        return Advice(_NONE, rule, Urgency.NONE)
    if stable_days >= THREE_MONTHS_DAYS:
        yearly = size.density == "part-solid" and size.whole_mm >= 6
        text = f"Stable so far: CT {'yearly' if yearly else 'every 2 years'}, up to 5 years."
        months = min(12 if yearly else 24, months_left(60, stable_days))
        return Advice(text, rule, Urgency.WITHIN_A_YEAR, months=months)
    if size.whole_mm < 6:
        return Advice("CT at 3 to 6 months; if stable, consider CT at 2 and 4 years.", rule, soon)
    if half_up(size.solid_mm, 0) >= 6:
        lasting = "A solid part of 6 mm or more that is still there is highly suspicious."
        return Advice(f"CT at 3 to 6 months. {lasting}", rule, soon)
    if multiple:
        return Advice("CT at 3 to 6 months; then go by the most suspicious nodule.", rule, soon)
    if size.density == "non-solid":
        text = "CT at 6 to 12 months; if still there, every 2 years up to 5 years."
        return Advice(text, rule, Urgency.WITHIN_A_YEAR)
    text = "CT at 3 to 6 months; if still there with a solid part under 6 mm, yearly for 5 years."
    return Advice(text, rule, soon)

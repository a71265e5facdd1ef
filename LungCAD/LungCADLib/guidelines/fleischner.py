"""Fleischner 2017, for incidental nodules. doi:10.1148/radiol.2017161659"""

from collections import Counter
from collections.abc import Mapping

from LungCADLib.guidelines.advice import (
    THREE_MONTHS_DAYS,
    Advice,
    Finding,
    Urgency,
    outside_the_tables,
    years_days,
)
from LungCADLib.guidelines.facts import Patient
from LungCADLib.guidelines.growth import DIAMETER_NOISE_MM
from LungCADLib.guidelines.size import half_up

YOUNGEST_YEARS = 35

_NONE = "No routine follow-up."
_RESECTION = "PET/CT, biopsy or resection."


def exclusion(patient: Patient) -> str | None:
    """Why the guideline does not cover this patient."""
    reasons = {
        f"under {YOUNGEST_YEARS}": patient.age_years is not None
        and patient.age_years < YOUNGEST_YEARS,
        "with a known primary cancer": patient.known_cancer,
        "who is immunosuppressed": patient.immunosuppressed,
    }
    reason = next((words for words, applies in reasons.items() if applies), None)
    return reason and f"Fleischner 2017 does not cover a patient {reason}."


def advise(findings: Mapping[str, Finding], high_risk: bool) -> dict[str, Advice]:
    """Advice for each nodule. Solid and subsolid ones are counted apart, benign ones not at all."""
    counts = Counter(_is_solid(finding) for finding in findings.values() if not _is_benign(finding))
    return {
        name: _advise_nodule(finding, counts[_is_solid(finding)] > 1, high_risk)
        for name, finding in findings.items()
    }


def _is_solid(finding: Finding) -> bool:
    return finding.size.density == "solid"


def _is_benign(finding: Finding) -> bool:
    return bool(finding.facts.benign) or finding.is_perifissural


def _advise_nodule(finding: Finding, multiple: bool, high_risk: bool) -> Advice:
    if advice := outside_the_tables(finding):
        return advice
    size, history = finding.size, finding.history
    growing = finding.is_growing or history.crept_mm >= DIAMETER_NOISE_MM
    if finding.facts.benign or (finding.is_perifissural and not growing):
        kind = "A benign" if finding.facts.benign else "A typical perifissural"
        return Advice(_NONE, f"{kind} nodule needs no follow-up.", Urgency.NONE)
    kind = "subsolid" if multiple and not _is_solid(finding) else size.density
    rule = f"One of several {kind} nodules" if multiple else f"A single {kind} nodule"
    rule += f", {size.mean_mm:.1f} mm, which rounds to {size.whole_mm}"
    if growing:
        text = "It is growing: consider an earlier CT, PET/CT, biopsy or referral."
        text = f"It is growing: {_RESECTION}" if size.density == "part-solid" else text
        return Advice(text, f"{rule}; the table does not cover growth.", Urgency.WORK_UP)
    if history.stable_days:
        rule += f", without growth for {history.stable_days / 30.4:.0f} months"
    if history.stable_days >= years_days(2 if _is_solid(finding) else 5):
        return Advice("Follow-up is finished: it is stable.", f"{rule}.", Urgency.NONE)
    if _is_solid(finding):
        text, urgency = _solid(size.whole_mm, multiple, high_risk, history.stable_days)
        return Advice(text, f"{rule}; {'high' if high_risk else 'low'} risk.", urgency)
    if sign := _suspicious_sign(finding):
        return Advice(_RESECTION, f"{rule}, with {sign}.", Urgency.WORK_UP)
    text, urgency = _subsolid(finding, multiple)
    return Advice(text, f"{rule}.", urgency)


def _solid(size_mm: int, multiple: bool, high_risk: bool, stable_days: int) -> tuple[str, Urgency]:
    if size_mm < 6:
        if high_risk and stable_days < years_days(1):
            return "Optional CT at 12 months.", Urgency.ROUTINE
        return _NONE, Urgency.NONE
    if stable_days >= (years_days(1) if size_mm > 8 else THREE_MONTHS_DAYS):
        return (
            "Stable so far: another CT when it has been stable for 2 years.",
            Urgency.WITHIN_A_YEAR,
        )
    if size_mm > 8:  # The table's row for several nodules is milder, but the worst one decides.
        return "Consider CT at 3 months, PET/CT or biopsy.", Urgency.WORK_UP
    again = ", and at 18 to 24 months." if high_risk else "; consider another at 18 to 24 months."
    if multiple:
        return f"CT at 3 to 6 months{again}", Urgency.WITHIN_SIX_MONTHS
    return f"CT at 6 to 12 months{again}", Urgency.WITHIN_A_YEAR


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


def _subsolid(finding: Finding, multiple: bool) -> tuple[str, Urgency]:
    size, soon = finding.size, Urgency.WITHIN_SIX_MONTHS
    if size.whole_mm < 6 and not multiple:
        return _NONE, Urgency.NONE
    if finding.history.stable_days >= THREE_MONTHS_DAYS:
        yearly = size.density == "part-solid" and size.whole_mm >= 6
        text = f"Stable so far: CT {'yearly' if yearly else 'every 2 years'}, up to 5 years."
        return text, Urgency.WITHIN_A_YEAR
    if size.whole_mm < 6:
        return "CT at 3 to 6 months; if stable, consider CT at 2 and 4 years.", soon
    if half_up(size.solid_mm, 0) >= 6:
        lasting = "A solid part of 6 mm or more that is still there is highly suspicious."
        return f"CT at 3 to 6 months. {lasting}", soon
    if multiple:
        return "CT at 3 to 6 months; then go by the most suspicious nodule.", soon
    if size.density == "non-solid":
        text = "CT at 6 to 12 months; if still there, every 2 years up to 5 years."
        return text, Urgency.WITHIN_A_YEAR
    text = "CT at 3 to 6 months; if still there with a solid part under 6 mm, yearly for 5 years."
    return text, soon

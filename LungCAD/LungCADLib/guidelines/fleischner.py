"""Fleischner 2017, for incidental nodules. doi:10.1148/radiol.2017161659"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from LungCADLib.guidelines.facts import NoduleFacts, Patient
from LungCADLib.guidelines.size import Size, half_up

YOUNGEST_YEARS = 35


class Urgency(IntEnum):
    """An order of the table's cells, by which the most suspicious nodule is chosen."""

    NONE = 0
    OPTIONAL = 1
    WITHIN_A_YEAR = 2
    WITHIN_SIX_MONTHS = 3
    WORK_UP = 4


@dataclass(frozen=True)
class Finding:
    size: Size
    facts: NoduleFacts
    growing: bool = False


@dataclass(frozen=True)
class Advice:
    text: str
    rule: str
    urgency: Urgency


_NONE = "No routine follow-up."
_WORK_UP = "Consider CT at 3 months, PET/CT or biopsy."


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
    """Advice for each nodule, the most suspicious first.

    Solid and subsolid nodules are counted apart, and benign ones not at all.
    """
    solid = [one.size.density == "solid" for one in findings.values() if not _is_benign(one)]
    advised = {
        name: _advise_one(one, solid.count(one.size.density == "solid") > 1, high_risk)
        for name, one in findings.items()
    }

    def suspicion(name: str) -> tuple[float, ...]:
        return advised[name].urgency, findings[name].size.solid_mm, findings[name].size.mean_mm

    return {name: advised[name] for name in sorted(advised, key=suspicion, reverse=True)}


def _is_benign(finding: Finding) -> bool:
    perifissural = finding.facts.juxtapleural and finding.size.density == "solid"
    return bool(finding.facts.benign) or (perifissural and not finding.growing)


def _advise_one(finding: Finding, multiple: bool, high_risk: bool) -> Advice:
    size = finding.size
    if _is_benign(finding):
        kind = "A benign" if finding.facts.benign else "A typical perifissural"
        return Advice(_NONE, f"{kind} nodule needs no follow-up.", Urgency.NONE)
    rule = f"{'One of several' if multiple else 'A single'} "
    rule += f"{'subsolid' if multiple and size.density != 'solid' else size.density} "
    rule += f"nodule{'s' * multiple}, {size.whole_mm} mm"
    if finding.growing:
        text = "It is growing: consider an earlier CT, PET/CT, biopsy or referral."
        return Advice(text, f"{rule}; the table does not cover growth.", Urgency.WORK_UP)
    if size.density == "solid":
        text, urgency = _solid(size.whole_mm, multiple, high_risk)
        span = "under 6" if size.whole_mm < 6 else "6 to 8" if size.whole_mm <= 8 else "over 8"
        return Advice(text, f"{rule} ({span} mm), {'high' if high_risk else 'low'} risk.", urgency)
    text, urgency = _subsolid(size, multiple)
    return Advice(
        text, f"{rule} ({'under 6 mm' if size.whole_mm < 6 else '6 mm or more'}).", urgency
    )


def _solid(size_mm: int, multiple: bool, high_risk: bool) -> tuple[str, Urgency]:
    if size_mm < 6:
        return (
            ("Optional CT at 12 months.", Urgency.OPTIONAL) if high_risk else (_NONE, Urgency.NONE)
        )
    again = ", and at 18 to 24 months." if high_risk else "; consider another at 18 to 24 months."
    if size_mm > 8 and multiple:
        # A second, tiny nodule must not make a mass look less urgent than it would alone.
        alone = " By itself, this nodule would call for CT at 3 months, PET/CT or biopsy."
        return f"CT at 3 to 6 months{again}{alone}", Urgency.WORK_UP
    if size_mm > 8:
        return _WORK_UP, Urgency.WORK_UP
    if multiple:
        return f"CT at 3 to 6 months{again}", Urgency.WITHIN_SIX_MONTHS
    return f"CT at 6 to 12 months{again}", Urgency.WITHIN_A_YEAR


def _subsolid(size: Size, multiple: bool) -> tuple[str, Urgency]:
    soon = Urgency.WITHIN_SIX_MONTHS
    if size.whole_mm < 6:
        if multiple:
            return "CT at 3 to 6 months; if stable, consider CT at 2 and 4 years.", soon
        return _NONE, Urgency.NONE
    lasting = "A solid part of 6 mm or more that is still there is highly suspicious."
    large_part = half_up(size.solid_mm, 0) >= 6
    if multiple:
        text = "CT at 3 to 6 months; then go by the most suspicious nodule."
        return (f"{text} {lasting}" if large_part else text), soon
    if size.density == "non-solid":
        text = "CT at 6 to 12 months; if still there, every 2 years up to 5 years."
        return text, Urgency.WITHIN_A_YEAR
    if large_part:
        return f"CT at 3 to 6 months. {lasting}", soon
    return (
        "CT at 3 to 6 months; if still there with a solid part under 6 mm, yearly for 5 years.",
        soon,
    )

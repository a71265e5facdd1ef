"""The category, the headline and the advice for the exam as a whole.

They are those of the most urgent nodule, unless the exam is incomplete (category 0), or something
in doubt could change them. The advice then asks the reader to look at what is in doubt.
"""

import calendar
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from LungCADLib.findings.doubt import UNSCORED, Gap, gaps, hiding_findings, listed
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.proposals import open_proposals, trait_words
from LungCADLib.findings.rating import exclusion, level, may_be_4x, uses_lung_rads
from LungCADLib.findings.types import Conclusion, Findings
from LungCADLib.guidelines import lung_rads
from LungCADLib.guidelines.advice import Advice, Urgency
from LungCADLib.guidelines.facts import Category

Advised = Mapping[str, Advice]


class Ratings(NamedTuple):
    """Advice by nodule, the most urgent first, taken in three ways.

    `shown` rates all marks as they stand, and `sure` those that are not doubtful. `likely` rates
    the sure ones with the traits that are proposed for them.
    """

    shown: Advised
    sure: Advised
    likely: Advised


def conclude(findings: Findings, ratings: Ratings) -> Conclusion:
    """Work out the conclusion. Once it is signed, doubtful marks and proposals do not count."""
    if findings.signed:
        ratings = Ratings(ratings.sure, ratings.sure, ratings.sure)
    highest, expected = (_exam_advice(findings, each) for each in (ratings.shown, ratings.likely))
    unsettled = _unsettled(findings, ratings, level(highest), level(expected))
    if unsettled and ratings.likely and not expected.text and not exclusion(findings):
        expected = next(iter(ratings.likely.values()))  # Category 1 may be proposed, not given.
    left_open = [g for g in gaps(findings) if g.urgency > max(expected.urgency, Urgency.ROUTINE)]

    advised = ratings.likely
    if incomplete := _why_incomplete(findings, left_open):
        advised = ratings.sure
        conclusion = _incomplete(findings, incomplete, advised, highest, unsettled)
    elif unsettled or left_open:
        if left_open and highest.urgency <= Urgency.ROUTINE:
            unsettled = []  # Beside a gap, marks that are routine either way would only distract.
        conclusion = _open(findings, highest, expected, unsettled, left_open)
    else:
        conclusion = _plain(findings, expected)

    # What is doubtful comes before a routine exam, and after any that is sure to need follow-up.
    urgencies = [min(highest.urgency, Urgency.WITHIN_A_YEAR), *(gap.urgency for gap in left_open)]
    advice = [conclusion.advice]
    if findings.metastases in findings.reported_other_findings:
        work_up = ": consider a work-up" * (conclusion.urgency < Urgency.WORK_UP)
        advice.append(f"The nodules look like metastases{work_up}.")
        urgencies.append(Urgency.WORK_UP)
    if findings.exam.other_finding:
        advice.append("Manage the other finding as it requires.")
    return conclusion.model_copy(
        update={
            "advice": " ".join(advice).strip(),
            "deciding_id": _deciding_id(advised),
            "due_date": _months_after(findings.scan.study_date, conclusion.due_months),
            "urgency": max(conclusion.urgency, *urgencies),
            "suggests_s": _suggesting_s(findings),
        }
    )


def doubt_words(nodule: Nodule) -> str:
    """Why a mark is not settled, such as "low confidence" or "fat proposed"."""
    if not nodule.doubtful:
        return f"{trait_words(open_proposals(nodule))} proposed"
    if nodule.rejected_in_prior:
        return "rejected in the prior"
    if nodule.may_be_infection:
        return "may be infection"
    if nodule.confidence == UNSCORED:
        return "no score"
    return "low confidence" if nodule.clear else "unclear"


def confidence(nodule: Nodule) -> str:
    """Such as "6%". It is rounded down, so that a doubtful mark never reads as 50%."""
    if nodule.confidence == UNSCORED:
        return "not given"
    return f"{int(100 * nodule.confidence + 1e-6)}%"


def _deciding_id(advised: Advised) -> str | None:
    """The most urgent nodule that has advice, unless it is plainly benign."""
    id = next((id for id, advice in advised.items() if advice.text), None)
    return id if id and advised[id].category != "1" else None


def _exam_advice(findings: Findings, advised: Advised) -> Advice:
    """The advice of the most urgent nodule. With none, there is advice only after a full read."""
    screening = uses_lung_rads(findings)
    if id := _deciding_id(advised):
        if not screening:
            return replace(
                advised[id], rule=f"{id}, the most suspicious, decides. {advised[id].rule}"
            )
        hint = f" {lung_rads.MAY_BE_4X}" * may_be_4x(findings.nodule(id), findings)
        rule = f"The exam takes the category of {id}, the most suspicious.{hint}"
        return replace(advised[id], rule=rule)
    if reason := exclusion(findings):
        urgency = max((advice.urgency for advice in advised.values()), default=Urgency.NONE)
        return Advice("", reason, urgency)
    if findings.exam.lungs_read:
        rule = f"The reader found {'only benign nodules' if advised else 'no nodule'}."
        if not screening:
            return Advice("No nodule to follow up.", rule, Urgency.NONE)
        return Advice(lung_rads.SCREENING, rule, Urgency.ROUTINE, "1", lung_rads.SCREENING_MONTHS)
    marks = "Only benign nodules are marked" if advised else "No marks"
    missing = "no category assigned" if screening else "no advice"
    return Advice("", f"{marks}; {missing} until a reader has read the lungs.", Urgency.NONE)


def _unsettled(
    findings: Findings, ratings: Ratings, highest: tuple[int, int], expected: tuple[int, int]
) -> list[Nodule]:
    """The marks whose doubts or proposals make the likely advice differ from that for all marks."""
    shown, likely = ratings.shown, ratings.likely
    if highest == expected and (likely or findings.exam.lungs_read or exclusion(findings)):
        return []
    nodules = {nodule.id: nodule for nodule in findings.nodules}
    unsettled = [id for id in shown if id not in likely or level(likely[id]) != level(shown[id])]
    unsettled = [id for id in unsettled if nodules[id].doubtful or open_proposals(nodules[id])]
    advised, limit = (shown, expected) if highest > expected else (likely, highest)
    above = [id for id in unsettled if id in advised and level(advised[id]) > limit]
    # Marks may also matter by their number alone.
    return [nodules[id] for id in above or unsettled]


def _why_incomplete(findings: Findings, left_open: Sequence[Gap]) -> Advice | None:
    """The advice for an incomplete exam (category 0), or None if this exam is not one."""
    infection = lung_rads.INCOMPLETE["infection"]
    if findings.exam.incomplete:
        return lung_rads.INCOMPLETE[findings.exam.incomplete]
    if findings.infection in findings.reported_other_findings:
        return infection
    if any(other.decision.state == "accepted" for other in hiding_findings(findings)):
        return replace(infection, rule="Dense lung could hide a nodule.")
    if findings.signed and left_open:
        text = _sentence("; ".join(gap.action for gap in left_open))
        rule = _sentence("; ".join(gap.problem for gap in left_open))
        return replace(infection, text=text, rule=rule, months=0)
    return None


def _plain(findings: Findings, advice: Advice) -> Conclusion:
    """The conclusion that simply states this advice."""
    category = _written(advice.category, findings)
    title = f"Lung-RADS {category}" if category else exclusion(findings) or findings.guideline.title
    return Conclusion(
        guideline=findings.guideline.title,
        lung_rads=category,
        likely_lung_rads=category,
        headline=(title if advice.text else advice.rule).removesuffix("."),
        meaning=lung_rads.MEANINGS[advice.category] if advice.category else "",
        advice=advice.text,
        rule=advice.rule,
        due_months=advice.due_months,
        urgency=advice.urgency,
    )


def _incomplete(
    findings: Findings, why: Advice, sure: Advised, highest: Advice, unsettled: Sequence[Nodule]
) -> Conclusion:
    """The conclusion of an exam of category 0. That never puts off a nodule's work-up."""
    nodules = _exam_advice(findings, sure)
    look_at = [nodule.id for nodule in unsettled if highest.urgency > why.urgency]
    infection = findings.infection
    is_proposal = infection and infection.decision.state == "proposed"
    is_proposal = is_proposal and not (findings.signed or findings.exam.incomplete)
    if nodules.urgency == Urgency.WORK_UP and _leads(findings, sure):
        conclusion = _plain(findings, replace(nodules, rule=f"{nodules.rule} {why.rule}"))
    else:
        conclusion = _plain(findings, _category_zero(findings, why, nodules))
        if is_proposal:
            likely = conclusion.lung_rads
            title = f"Lung-RADS {likely} likely" if likely else findings.guideline.title
            fields = {
                "headline": f"{title}: the patchy opacities look like an infection",
                "meaning": "",
                "lung_rads": _written(highest.category, findings) if look_at else likely,
            }
            conclusion = conclusion.model_copy(update=fields)
    if infection and is_proposal:
        look_at.insert(0, infection.id)
    return conclusion.model_copy(update={"look_at": tuple(look_at)})


def _leads(findings: Findings, sure: Advised) -> bool:
    """Whether a nodule that needs work-up gives an incomplete exam its category.

    A reader who awaits a prior or suspects an infection may doubt that very nodule, unless it is
    a mass.
    """
    if findings.exam.incomplete in (None, "unreadable"):
        return True
    return any(
        findings.nodule(id).size.is_mass for id in sure if sure[id].urgency == Urgency.WORK_UP
    )


def _category_zero(findings: Findings, why: Advice, nodules: Advice) -> Advice:
    """The advice for what makes the exam incomplete, with that for its suspicious nodules."""
    text, rule = why.text, why.rule
    if nodules.category not in (None, "1"):
        rule += f" The nodules alone would be Lung-RADS {nodules.category}."
    urgent = nodules.urgency >= Urgency.WITHIN_THREE_MONTHS
    # A CT in 1 to 3 months is also the follow-up of a 4A.
    if urgent and not (nodules.category == "4A" and why.months):
        text += f" For the nodules: {_continued(nodules.text)}"
    months = min(due for due in (why.months, nodules.due_months) if due is not None)
    category = why.category if uses_lung_rads(findings) else None
    return Advice(text, rule, max(why.urgency, nodules.urgency), category, months)


def _open(
    findings: Findings,
    highest: Advice,
    expected: Advice,
    unsettled: Sequence[Nodule],
    left_open: Sequence[Gap],
) -> Conclusion:
    """The conclusion while doubts remain: it tells the reader where to look."""
    screening = uses_lung_rads(findings)
    categories = filter(None, (highest.category, *(gap.category for gap in left_open)))
    category = _written(max(categories, key=lung_rads.rank, default=None), findings)
    likely = _written(expected.category, findings)
    if not screening:
        title = (
            f"{(exclusion(findings) or findings.guideline.title).removesuffix('.')}, advice open"
        )
    elif left_open and expected.urgency < Urgency.WITHIN_THREE_MONTHS:
        likely = _written("0", findings)
        title = f"Lung-RADS {likely} proposed"
    else:
        title = f"Lung-RADS {likely} likely" if likely else "No confident mark"

    problems = [gap.problem for gap in left_open]
    actions = [gap.action for gap in left_open]
    if unsettled:
        marks = listed([f"{nodule.name} ({doubt_words(nodule)})" for nodule in unsettled])
        could_be = f"whether it is {_written(highest.category, findings)}" if screening else "it"
        at = 0 if unsettled[0].size.is_mass else len(problems)  # A possible mass comes first.
        problems.insert(at, f"{marks} decide{'s' * (len(unsettled) == 1)} {could_be}")
        actions.insert(at, f"look at {listed([nodule.name for nodule in unsettled])}")
    advice, due_months = f"Before any advice is given, {'; '.join(actions)}.", None
    if Urgency.WITHIN_SIX_MONTHS <= expected.urgency < Urgency.WORK_UP:
        advice = f"First {'; '.join(actions)}. At the least: {_continued(expected.text)}"
        due_months = expected.due_months
    return Conclusion(
        guideline=findings.guideline.title,
        lung_rads=category,
        likely_lung_rads=likely,
        look_at=(*(id for gap in left_open for id in gap.look_at), *(n.id for n in unsettled)),
        headline=f"{title}: {'; '.join(problems)}",
        advice=advice,
        rule=expected.rule if expected.urgency > Urgency.ROUTINE else "",
        due_months=due_months,
        urgency=expected.urgency,
    )


def _suggesting_s(findings: Findings) -> tuple[str, ...]:
    if findings.exam.other_finding or not uses_lung_rads(findings):
        return ()
    confirmed = (other for other in findings.other_findings if other.decision.state == "accepted")
    return tuple(other.id for other in confirmed if other.grade == "severe")


def _months_after(day: date | None, months: int | None) -> date | None:
    """The same day of a later month, or that month's last."""
    if day is None or months is None:
        return None
    year, month = divmod(12 * day.year + day.month - 1 + months, 12)
    if year > date.max.year:  # Some anonymisers write the year 9999.
        return None
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def _written(category: Category | None, findings: Findings) -> str | None:
    """A category as it is printed, with the modifier S if the reader gave that."""
    return category and category + "S" * findings.exam.other_finding


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _continued(sentence: str) -> str:
    """The sentence as it reads after a colon."""
    return sentence[0].lower() + sentence[1:] if sentence[1].islower() else sentence

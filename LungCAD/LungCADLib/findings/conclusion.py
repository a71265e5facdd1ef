"""The exam's category, headline and advice. Doubt is shown as doubt, and asks for a look."""

from collections.abc import Mapping, Sequence

from LungCADLib.findings.doubt import Gap, gaps, listed
from LungCADLib.findings.proposals import open_proposals, trait_words
from LungCADLib.findings.rating import exclusion, level
from LungCADLib.findings.types import Conclusion, Findings, Nodule
from LungCADLib.guidelines import lung_rads
from LungCADLib.guidelines.advice import Advice, Urgency
from LungCADLib.guidelines.facts import Category

Advised = Mapping[str, Advice]


def conclude(findings: Findings, shown: Advised, likely: Advised) -> Conclusion:
    """The conclusion from the advice for each nodule, the most urgent first.

    `shown` rates all marks as they stand. `likely` rates those that are not doubtful, with the
    traits that are proposed for them.
    """
    highest, expected = _exam_advice(findings, shown), _exam_advice(findings, likely)
    deciding = _deciding(findings, shown, likely, level(highest), level(expected))
    if deciding and likely and not expected.text and not exclusion(findings):
        expected = next(iter(likely.values()))  # Category 1 may be proposed, though not given.
    if findings.exam.incomplete:
        conclusion = _incomplete(findings, expected)
    else:
        floor = max(expected.urgency, Urgency.ROUTINE)
        left_open = [gap for gap in gaps(findings) if gap.urgency > floor]
        if left_open and highest.urgency <= Urgency.ROUTINE:
            deciding = []  # Beside a gap, marks that are routine either way would only distract.
        if deciding or left_open:
            conclusion = _open(findings, highest, expected, deciding, left_open)
        else:
            conclusion = _plain(findings, expected)
    if findings.exam.other_finding:
        advice = f"{conclusion.advice} Manage the other finding as it requires.".strip()
        return conclusion.model_copy(update={"advice": advice})
    return conclusion


def _exam_advice(findings: Findings, advised: Advised) -> Advice:
    """The advice of the most urgent nodule. With none, there is advice only after a full read."""
    id, worst = next(iter(advised.items()), (None, None))
    screening = findings.guideline == "Lung-RADS v2022"
    if worst and screening and worst.category != "1":
        rule = f"The exam takes the category of {id}, the most suspicious."
        return Advice(worst.text, rule, worst.urgency, worst.category)
    if worst and worst.text and not screening:
        return Advice(
            worst.text, f"{id}, the most suspicious, decides. {worst.rule}", worst.urgency
        )
    if reason := exclusion(findings):
        return Advice("", reason, Urgency.NONE)
    if findings.exam.lungs_read:
        rule = f"The reader found {'only benign nodules' if worst else 'no nodule'}."
        if screening:
            return Advice(lung_rads.SCREENING, rule, Urgency.ROUTINE, "1")
        return Advice("No nodule to follow up.", rule, Urgency.NONE)
    marks = "Only benign nodules are marked" if worst else "No marks"
    missing = "no category assigned" if screening else "no advice"
    return Advice("", f"{marks}; {missing} until a reader has read the lungs.", Urgency.NONE)


def _deciding(
    findings: Findings,
    shown: Advised,
    likely: Advised,
    highest: tuple[int, int],
    expected: tuple[int, int],
) -> list[Nodule]:
    """The unsettled marks that make the likely advice differ from that for all marks."""
    if highest == expected and (likely or findings.exam.lungs_read or exclusion(findings)):
        return []
    nodules = {nodule.id: nodule for nodule in findings.nodules}
    unsettled = [id for id in shown if id not in likely or level(likely[id]) != level(shown[id])]
    unsettled = [id for id in unsettled if nodules[id].doubtful or open_proposals(nodules[id])]
    advised, limit = (shown, expected) if highest > expected else (likely, highest)
    above = [id for id in unsettled if id in advised and level(advised[id]) > limit]
    # Marks may also matter by their number alone.
    return [nodules[id] for id in above or unsettled]


def _plain(findings: Findings, advice: Advice) -> Conclusion:
    category = _written(advice.category, findings)
    title = f"Lung-RADS {category}" if category else findings.guideline
    return Conclusion(
        guideline=findings.guideline,
        lung_rads=category,
        likely_lung_rads=category,
        headline=title if advice.text else advice.rule.removesuffix("."),
        meaning=lung_rads.MEANINGS[advice.category] if advice.category else "",
        advice=advice.text,
        rule=advice.rule,
    )


def _incomplete(findings: Findings, expected: Advice) -> Conclusion:
    """The conclusion of an exam called incomplete. A suspicious nodule keeps its advice."""
    assert findings.exam.incomplete
    rule, text = lung_rads.INCOMPLETE[findings.exam.incomplete]
    if expected.category:
        rule += f" By themselves, the nodules are {expected.category}."
    if expected.urgency >= Urgency.WITHIN_THREE_MONTHS:
        text += f" For the nodules: {_continued(expected.text)}"
    category: Category | None = "0" if findings.guideline == "Lung-RADS v2022" else None
    return _plain(findings, Advice(text, rule, expected.urgency, category))


def _open(
    findings: Findings,
    highest: Advice,
    expected: Advice,
    deciding: Sequence[Nodule],
    left_open: Sequence[Gap],
) -> Conclusion:
    """The conclusion while doubts remain: it tells the reader where to look."""
    screening = findings.guideline == "Lung-RADS v2022"
    categories = filter(None, (highest.category, *(gap.category for gap in left_open)))
    category = _written(max(categories, key=lung_rads.rank, default=None), findings)
    likely = _written(expected.category, findings)
    if not screening:
        title = f"{findings.guideline}, advice open"
    elif left_open and expected.urgency < Urgency.WITHIN_THREE_MONTHS:
        likely = _written("0", findings)
        title = f"Lung-RADS {likely} proposed"
    else:
        title = f"Lung-RADS {likely} likely" if likely else "No confident mark"

    problems = [gap.problem for gap in left_open]
    actions = [gap.action for gap in left_open]
    if deciding:
        marks = listed([f"{nodule.name} ({doubt_words(nodule)})" for nodule in deciding])
        could_be = f"whether it is {_written(highest.category, findings)}" if screening else "it"
        problems.append(f"{marks} decide{'s' * (len(deciding) == 1)} {could_be}")
        actions.append(f"look at {listed([nodule.name for nodule in deciding])}")
    advice = f"Before any advice is given, {'; '.join(actions)}."
    if Urgency.WITHIN_SIX_MONTHS <= expected.urgency < Urgency.WORK_UP:
        advice = f"First {'; '.join(actions)}. At the least: {_continued(expected.text)}"
    return Conclusion(
        guideline=findings.guideline,
        lung_rads=category,
        likely_lung_rads=likely,
        look_at=(*(id for gap in left_open for id in gap.look_at), *(n.id for n in deciding)),
        headline=f"{title}: {'; '.join(problems)}",
        advice=advice,
        rule=expected.rule if expected.urgency > Urgency.ROUTINE else "",
    )


def doubt_words(nodule: Nodule) -> str:
    """Why a mark is not settled, such as "confidence 6%" or "fat proposed"."""
    if not nodule.doubtful:
        return f"{trait_words(open_proposals(nodule))} proposed"
    if nodule.rejected_in_prior:
        return "rejected in the prior"
    if nodule.may_be_infection:
        return "may be infection"
    return f"confidence {confidence(nodule)}" if nodule.clear else "unclear"


def confidence(nodule: Nodule) -> str:
    """Such as "6%". It is rounded down, so that a doubtful mark never reads as 50%."""
    return f"{int(100 * nodule.confidence + 1e-6)}%"


def _written(category: Category | None, findings: Findings) -> str | None:
    return category and category + "S" * findings.exam.other_finding


def _continued(sentence: str) -> str:
    """The sentence as it reads after a colon."""
    return sentence[0].lower() + sentence[1:] if sentence[1].islower() else sentence

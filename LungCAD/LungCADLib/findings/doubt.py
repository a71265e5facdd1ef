"""Which marks count as nodules, and what else keeps an exam from getting routine advice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from LungCADLib.findings.types import Findings, Nodule, Prior, PriorNodule
from LungCADLib.guidelines.advice import THREE_MONTHS_DAYS, Advice, Finding, Urgency
from LungCADLib.guidelines.facts import Category
from LungCADLib.guidelines.lung_rads import CATEGORY_URGENCY, advise

CONFIDENT = 0.5
# The confidence of another detector's mark that came without a score: listed, but in doubt.
UNSCORED = 0.4999
_MOST_NAMED = 4
_FEWEST_INFECTED_MARKS = 4


@dataclass(frozen=True)
class Gap:
    """Something that the marks leave out, and that may be as urgent as `urgency`.

    `problem` goes into the headline, and `action` into the advice.
    """

    problem: str
    action: str
    urgency: Urgency
    look_at: tuple[str, ...] = ()
    category: Category | None = None


def was_likely(before: PriorNodule) -> bool:
    """Whether a mark of the prior was accepted or confident."""
    return before.decision.state == "accepted" or before.confidence >= CONFIDENT


def is_doubtful(nodule: Nodule, findings: Findings) -> bool:
    """Whether a mark is in doubt, and nobody has accepted it here or in the prior."""
    if nodule.decision.state == "accepted":
        return False
    prior = findings.prior
    if prior and nodule.prior_id and prior.nodule(nodule.prior_id).decision.state == "accepted":
        return False
    unsure = nodule.confidence < CONFIDENT or not nodule.clear
    return unsure or nodule.rejected_in_prior or nodule.may_be_infection


def looks_infected(findings: Findings) -> bool:
    """Whether there is dense lung on both sides, and several subsolid marks, as in a pneumonia."""
    subsolid = sum(nodule.density != "solid" for nodule in findings.nodules)
    sides = {opacity.side for opacity in findings.opacities}
    return len(sides) == 2 and subsolid >= _FEWEST_INFECTED_MARKS


def could_be_patch(nodule: Nodule, prior: Prior | None) -> bool:
    """Whether a mark could be a patch of infection: it is subsolid, and has not lasted 3 months."""
    before = prior.nodule(nodule.prior_id) if prior and nodule.prior_id else None
    lasted = prior and before and prior.days_since(before) >= THREE_MONTHS_DAYS
    return nodule.density != "solid" and not lasted


def lost_nodules(findings: Findings) -> list[PriorNodule]:
    """The prior's nodules that were not found, and that no reader has settled."""
    prior = findings.prior
    lost = map(prior.nodule, prior.not_found) if prior else ()
    return [before for before in lost if not before.settled]


def hidden_marks(findings: Findings) -> str:
    """Words for the marks that a raised threshold hides, or nothing if there are none."""
    count = sum(mark.withheld or mark.confidence >= CONFIDENT for mark in findings.weak_marks)
    marks = "1 mark is" if count == 1 else f"{count} marks are"
    return f"{marks} hidden by the threshold" if count else ""


def gaps(findings: Findings) -> Iterator[Gap]:
    """All that could make the exam more urgent than its marks do."""
    exam = findings.exam
    for before in sorted(lost_nodules(findings), key=lambda lost: -lost.size.mean_mm):
        advice = _as_it_stood(before, findings)
        yield Gap(
            f"the prior's {before.id} ({before.size.mean_mm:.1f} mm) was not found",
            f"look at the place of the prior's {before.id}",
            max(advice.urgency, Urgency.WITHIN_A_YEAR) if was_likely(before) else advice.urgency,
            (f"prior {before.id}",),
            advice.category,
        )
    compared = findings.prior or any(nodule.change for nodule in findings.nodules)
    if exam.prior_category and not (compared or exam.lungs_read):
        problem = f"the last exam was {exam.prior_category}, and is not compared"
        yield Gap(problem, "compare with the prior CT", CATEGORY_URGENCY[exam.prior_category])
    if hidden := hidden_marks(findings):
        yield Gap(hidden, "lower the threshold and look at what it hides", Urgency.WORK_UP)
    if exam.lungs_read or exam.incomplete:
        return
    if ids := tuple(opacity.id for opacity in findings.opacities):
        problem = f"dense lung ({listed(ids)}) could hide a nodule"
        yield Gap(problem, f"look at the dense lung ({listed(ids)})", Urgency.WORK_UP, ids)
    if findings.operating_point is not None and not findings.scan.whole_lungs:
        problem = "part of the lungs may be missing from the scan"
        yield Gap(problem, "check that the lungs are whole", Urgency.WITHIN_A_YEAR)


def listed(names: Sequence[str]) -> str:
    """Such as "N1, N2 and N5", or "N1, N2, N3 and 9 more"."""
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def _as_it_stood(before: PriorNodule, findings: Findings) -> Advice:
    """How urgent a nodule of the prior was then, by its result or else by its size."""
    advice = advise(Finding(before.size, before.decision))
    category = before.lung_rads or advice.category
    assert category
    urgency = max(CATEGORY_URGENCY[category], before.urgency)
    return Advice("", "", urgency, category if findings.guideline == "Lung-RADS v2022" else None)

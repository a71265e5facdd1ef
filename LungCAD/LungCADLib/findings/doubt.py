"""Which marks count as nodules, and what else keeps an exam from getting routine advice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.priors import PriorNodule, UnusedPrior
from LungCADLib.findings.rating import uses_lung_rads
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines.advice import Advice, Finding, Urgency
from LungCADLib.guidelines.facts import Category
from LungCADLib.guidelines.lung_rads import CATEGORY_URGENCY, advise
from LungCADLib.other_findings.shape import OtherFinding

CONFIDENT = 0.5
# The confidence of another detector's mark that came without a score: listed, but in doubt.
UNSCORED = 0.4999
# How the warning starts that a reader rejects to say that the lungs are whole.
CUT_OFF = "The lungs are cut off"
_MOST_NAMED = 4


@dataclass(frozen=True)
class Gap:
    """Something that could hide a nodule or its growth, such as dense lung or an unused prior.

    What it hides may be as urgent as `urgency`. `problem` goes into the headline, and `action`
    into the advice. A reader who rejects its `warning` closes the gap.
    """

    problem: str
    action: str
    urgency: Urgency
    warning: str = ""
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


def lost_nodules(findings: Findings) -> list[PriorNodule]:
    """The prior's nodules that were not found, and that no reader has settled."""
    prior = findings.prior
    lost = map(prior.nodule, prior.not_found) if prior else ()
    return [before for before in lost if not before.settled]


def hidden_marks(findings: Findings) -> str:
    """Words for the marks that a raised threshold hides, or nothing if there are none."""
    count = sum(mark.withheld or mark.confidence >= UNSCORED for mark in findings.weak_marks)
    marks = "1 mark is" if count == 1 else f"{count} marks are"
    return f"{marks} hidden by the threshold" if count else ""


def hiding_findings(findings: Findings) -> list[OtherFinding]:
    """The findings that could hide a nodule, unless the reader rejected them or their warnings."""
    return [
        other
        for other in findings.reported_other_findings
        if other.warning and other.warning not in findings.rejected_warnings
    ]


def lost_warning(lost: PriorNodule) -> str:
    category = lost.lung_rads and f"Lung-RADS {lost.lung_rads}"
    what = ", ".join(filter(None, (f"{lost.size.mean_mm:.1f} mm", lost.place, category)))
    return f"The prior's {lost.id} ({what}) was not found. It may be hidden, and not gone."


def unused_prior_warning(unused: UnusedPrior) -> str:
    return f"The {_earlier_ct(unused)} could not be compared: {unused.reason.rstrip('.')}."


def gaps(findings: Findings) -> list[Gap]:
    """All that could make the exam more urgent than its marks do."""
    found = (*_gaps_in_history(findings), *_gaps_in_scan(findings))
    return [gap for gap in found if gap.warning not in findings.rejected_warnings]


def _gaps_in_history(findings: Findings) -> Iterator[Gap]:
    exam, nodules = findings.exam, findings.nodules
    for before in sorted(lost_nodules(findings), key=lambda lost: -lost.size.mean_mm):
        advice = _as_it_stood(before, findings)
        yield Gap(
            f"the prior's {before.id} ({before.size.mean_mm:.1f} mm) was not found",
            f"look at the place of the prior's {before.id}",
            max(advice.urgency, Urgency.WITHIN_A_YEAR) if was_likely(before) else advice.urgency,
            lost_warning(before),
            (f"prior {before.id}",),
            advice.category,
        )
    compared_by_eye = nodules and all(nodule.decision.history for nodule in nodules)
    if (unused := findings.unused_prior) and not compared_by_eye:
        # Any nodule may be new or growing. Without one, only the earlier category is at stake.
        then = max(CATEGORY_URGENCY[unused.lung_rads or "1"], Urgency.WITHIN_A_YEAR)
        yield Gap(
            f"the {_earlier_ct(unused)} could not be compared",
            f"compare with the {_earlier_ct(unused)}",
            then if all(nodule.doubtful for nodule in nodules) else Urgency.WORK_UP,
            unused_prior_warning(unused),
        )
    compared = findings.prior or any(nodule.change for nodule in nodules)
    if exam.prior_category and not (compared or exam.lungs_read):
        problem = f"the last exam was {exam.prior_category}, and is not compared"
        yield Gap(problem, "compare with the prior CT", CATEGORY_URGENCY[exam.prior_category])


def _gaps_in_scan(findings: Findings) -> Iterator[Gap]:
    if hidden := hidden_marks(findings):
        action = "lower the threshold and look at what it hides"
        yield Gap(hidden, action, Urgency.WORK_UP, f"{hidden}.")
    if findings.exam.lungs_read or findings.exam.incomplete:
        return
    if ids := tuple(other.id for other in hiding_findings(findings)):
        problem = f"dense lung ({listed(ids)}) could hide a nodule"
        yield Gap(problem, f"look at the dense lung ({listed(ids)})", Urgency.WORK_UP, look_at=ids)
    overruled = any(warning.startswith(CUT_OFF) for warning in findings.rejected_warnings)
    if findings.operating_point is not None and not (findings.scan.whole_lungs or overruled):
        # A screening exam must show all of the lungs. An incidental one often does not.
        urgency = CATEGORY_URGENCY["0"] if uses_lung_rads(findings) else Urgency.WITHIN_A_YEAR
        problem = "part of the lungs may be missing from the scan"
        yield Gap(problem, "check that the lungs are whole", urgency)


def _earlier_ct(unused: UnusedPrior) -> str:
    return f"CT of {unused.study_date}" if unused.study_date else "earlier CT"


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
    return Advice("", "", urgency, category if uses_lung_rads(findings) else None)

"""Each nodule's advice under the exam's guideline, and its Brock risk."""

from collections.abc import Mapping, Sequence

from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.proposals import with_proposals
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines import lung_rads
from LungCADLib.guidelines.advice import (
    Advice,
    Finding,
    History,
    Urgency,
    is_child,
    outside_the_tables,
)
from LungCADLib.guidelines.brock import Risk, brock_risk
from LungCADLib.guidelines.facts import Patient
from LungCADLib.guidelines.size import LARGEST_NODULE_MM


def rate_nodules(
    nodules: Sequence[Nodule],
    findings: Findings,
    histories: Mapping[str, History],
    proposals: bool = False,
) -> dict[str, Advice]:
    """Advice for each of these nodules as if the exam had no others, the most urgent first.

    With `proposals`, the traits that the software proposes count as if they were confirmed.
    """
    facts = {nodule.id: _finding(nodule, findings, histories, proposals) for nodule in nodules}
    patient = findings.known_patient
    advised = findings.guideline.advise(facts, patient)
    if reason := exclusion(findings):
        advised = {id: _uncovered(facts[id], advised[id], patient, reason) for id in facts}

    def suspicion(id: str) -> tuple[float, ...]:
        size = facts[id].size
        return *level(advised[id]), size.is_mass, size.solid_mm, size.mean_mm

    return {id: advised[id] for id in sorted(advised, key=suspicion, reverse=True)}


def level(advice: Advice) -> tuple[int, int]:
    """Orders advice by urgency, and then by category."""
    return advice.urgency, lung_rads.rank(advice.category or "0")


def exclusion(findings: Findings) -> str | None:
    """Why the exam's guideline does not cover this patient."""
    return findings.guideline.exclusion(findings.known_patient)


def uses_lung_rads(findings: Findings) -> bool:
    """Whether the exam gets a Lung-RADS category: it is an adult's, and for screening."""
    return findings.guideline is lung_rads.GUIDELINE and not exclusion(findings)


def may_be_4x(nodule: Nodule, findings: Findings) -> bool:
    """Whether a nodule is in category 3 or 4, and is spiculated or proposed to be."""
    spiculated = _likely_facts(nodule, findings).spiculated
    return bool(spiculated) and nodule.lung_rads in ("3", "4A", "4B")


def brock_risks(findings: Findings) -> dict[str, Risk]:
    """Each nodule's Brock risk. Doubtful and benign marks do not count, as each would lower it."""
    nodules = findings.nodules
    count = sum(not (n.doubtful or _likely_facts(n, findings).benign) for n in nodules)
    return {nodule.id: _brock(nodule, findings, count + nodule.doubtful) for nodule in nodules}


def _likely_facts(nodule: Nodule, findings: Findings) -> Decision:
    return nodule.decision if findings.signed else with_proposals(nodule)


def _brock(nodule: Nodule, findings: Findings, nodule_count: int) -> Risk:
    patient = findings.known_patient
    if is_child(patient):
        return Risk(None, "No score for a child: the model was fitted on adults.")
    if _likely_facts(nodule, findings).benign:
        return Risk(None, "No score for a benign nodule, such as one with fat or benign calcium.")
    if nodule.size.is_mass:
        return Risk(None, f"No score for a mass: the model ends at {LARGEST_NODULE_MM} mm.")
    probability, rule = brock_risk(
        patient,
        nodule.density,
        nodule.long_axis_mm,
        _is_upper(nodule),
        nodule_count,
        nodule.decision.spiculated,
    )
    if probability is None:
        return Risk(None, rule)
    exam = findings.exam
    if findings.prior or exam.round == "follow-up" or exam.purpose == "incidental":
        rule += " The model was fitted on first screening scans."
    return Risk(round(probability, 5), rule)


def _uncovered(finding: Finding, usual: Advice, patient: Patient, reason: str) -> Advice:
    """Advice for a nodule of a patient whom the guideline's tables do not cover.

    The `usual` advice does not apply, but the nodule is no less urgent than in anyone else.
    """
    grave = outside_the_tables(finding)
    if is_child(patient) and not finding.facts.benign:
        urgency = Urgency.WORK_UP if grave else Urgency.WITHIN_THREE_MONTHS
        return Advice("Ask a paediatric specialist.", reason, urgency, months=0)
    if grave or (finding.is_growing and usual.urgency == Urgency.WORK_UP):
        return grave or usual  # Neither a mass's work-up nor that of growth comes from a table.
    return Advice("", reason, Urgency.NONE if finding.facts.benign else usual.urgency)


def _is_upper(nodule: Nodule) -> bool | None:
    return None if nodule.lobe is None else nodule.lobe == "upper"


def _finding(
    nodule: Nodule, findings: Findings, histories: Mapping[str, History], proposals: bool
) -> Finding:
    history = histories[nodule.id]
    decision = with_proposals(nodule) if proposals else nodule.decision
    if history.growing or history.risen_mm > lung_rads.GROWTH_MM:
        # Only a clinician may call a growing nodule benign.
        decision = decision.model_copy(update={"benign": nodule.decision.benign})
    if findings.prior and nodule.prior_id and not decision.airway:
        airway = findings.prior.nodule(nodule.prior_id).decision.airway
        decision = decision.model_copy(update={"airway": airway})
    volume_mm3 = None if decision.corrects_axes else nodule.volume_mm3
    return Finding(
        nodule.size, decision, history, volume_mm3, nodule.long_axis_mm, _is_upper(nodule)
    )

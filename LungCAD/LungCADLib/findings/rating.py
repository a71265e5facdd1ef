"""Each nodule's advice under the exam's guideline, and its Brock risk."""

from collections.abc import Mapping, Sequence

from LungCADLib.findings.proposals import with_proposals
from LungCADLib.findings.types import Findings, Nodule
from LungCADLib.guidelines import bts, fleischner, lung_rads
from LungCADLib.guidelines.advice import Advice, Finding, History, Urgency, outside_the_tables
from LungCADLib.guidelines.brock import Risk, brock_bounds, brock_risk
from LungCADLib.guidelines.size import LARGEST_NODULE_MM


def rate_nodules(
    nodules: Sequence[Nodule],
    findings: Findings,
    histories: Mapping[str, History],
    proposals: bool = False,
) -> dict[str, Advice]:
    """Advice for each of these as if they were the exam's only ones, the most urgent first."""
    facts = {nodule.id: _finding(nodule, findings, histories, proposals) for nodule in nodules}
    patient = findings.known_patient
    if findings.guideline == "Lung-RADS v2022":
        advised = {id: lung_rads.advise(finding) for id, finding in facts.items()}
    elif reason := exclusion(findings):
        no_advice = Advice("", reason, Urgency.NONE)
        advised = {id: outside_the_tables(finding) or no_advice for id, finding in facts.items()}
    elif findings.guideline == "Fleischner 2017":
        advised = fleischner.advise(facts, high_risk=patient.risk != "low")
    else:
        advised = {}
        for nodule in nodules:
            finding, upper = facts[nodule.id], _is_upper(nodule)
            risk = brock_bounds(
                patient, nodule.density, nodule.long_axis_mm, upper, finding.facts.spiculated
            )
            advised[nodule.id] = bts.advise(finding, risk, bool(patient.known_cancer))

    def suspicion(id: str) -> tuple[float, ...]:
        size = facts[id].size
        return *level(advised[id]), size.is_mass, size.solid_mm, size.mean_mm

    return {id: advised[id] for id in sorted(advised, key=suspicion, reverse=True)}


def level(advice: Advice) -> tuple[int, int]:
    """Orders advice by urgency, and then by category."""
    return advice.urgency, lung_rads.rank(advice.category or "0")


def exclusion(findings: Findings) -> str | None:
    """Why the exam's guideline does not cover this patient."""
    if findings.guideline == "Lung-RADS v2022":
        return None
    rules = bts if findings.guideline == "BTS 2015" else fleischner
    return rules.exclusion(findings.known_patient)


def brock(nodule: Nodule, findings: Findings, likely_count: int) -> Risk:
    """A nodule's Brock risk. Other doubtful marks do not count, as each would lower it."""
    if nodule.size.is_mass:
        return Risk(None, f"No score for a mass: the model ends at {LARGEST_NODULE_MM} mm.")
    probability, rule = brock_risk(
        findings.known_patient,
        nodule.density,
        nodule.long_axis_mm,
        _is_upper(nodule),
        likely_count + nodule.doubtful,
        nodule.decision.spiculated,
    )
    if probability is None:
        return Risk(None, rule)
    exam = findings.exam
    if findings.prior or exam.round == "follow-up" or exam.purpose == "incidental":
        rule += " The model was fitted on first screening scans."
    return Risk(round(probability, 5), rule)


def _is_upper(nodule: Nodule) -> bool | None:
    return None if nodule.lobe is None else nodule.lobe == "upper"


def _finding(
    nodule: Nodule, findings: Findings, histories: Mapping[str, History], proposals: bool
) -> Finding:
    history = histories[nodule.id]
    decision = with_proposals(nodule) if proposals else nodule.decision
    if history.growing or lung_rads.has_crept(nodule.size, history):
        # Only a clinician may call a growing nodule benign.
        decision = decision.model_copy(update={"benign": nodule.decision.benign})
    if findings.prior and nodule.prior_id and not decision.airway:
        airway = findings.prior.nodule(nodule.prior_id).decision.airway
        decision = decision.model_copy(update={"airway": airway})
    volume_mm3 = None if decision.corrects_axes else nodule.volume_mm3
    return Finding(nodule.size, decision, history, volume_mm3)

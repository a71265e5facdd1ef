"""What a reader must know besides the conclusion: assumptions, warnings, and facts' sources."""

from collections.abc import Iterable, Iterator, Mapping

from LungCADLib.findings.doubt import hidden_marks, lost_nodules, lost_warning, unused_prior_warning
from LungCADLib.findings.history import is_interrupted
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.priors import PriorNodule
from LungCADLib.findings.proposals import open_proposals
from LungCADLib.findings.rating import exclusion, may_be_4x, uses_lung_rads
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines import fleischner, lung_rads
from LungCADLib.guidelines.advice import History

NOT_SEARCHED = "Only the given points were measured; the scan was not searched for nodules."
NO_MARKS = "Nothing was marked. That does not rule out a nodule: the scan still needs a read."


def assumptions(findings: Findings, histories: Mapping[str, History]) -> tuple[str, ...]:
    """The assumptions that make the conclusion provisional. A signed read has none."""
    if findings.signed:
        return ()
    return (*_premises(findings, histories), *_unconfirmed(findings, histories))


def warnings(findings: Findings) -> tuple[str, ...]:
    """The warnings that the reader has not rejected: what limits the exam, then what to check."""
    return _standing(rejectable(findings), findings)


def limitations(findings: Findings) -> tuple[str, ...]:
    """The warnings that say what limits the exam, which a report's recipient must know too."""
    return _standing(_limits(findings), findings)


def rejectable(findings: Findings) -> tuple[str, ...]:
    """Every warning, whether or not the reader has rejected it."""
    return (*_limits(findings), *_hints(findings))


def notes(findings: Findings, histories: Mapping[str, History]) -> Iterator[str]:
    """Say which facts were taken from the scan or the prior, and what a signed read rests on."""
    scan, patient = findings.scan, findings.patient
    recorded = []
    if scan.age_years is not None and patient.age_years is None:
        recorded.append(f"age ({scan.age_years:.0f})")
    if scan.sex and not patient.sex:
        recorded.append(f"sex ({scan.sex})")
    if recorded:
        yield f"Taken from the DICOM header: {' and '.join(recorded)}."
    emphysema = findings.known_patient.emphysema
    uses_brock = "emphysema" in findings.guideline.weighs or any(n.brock for n in findings.nodules)
    if uses_brock and patient.emphysema is None and emphysema is not None:
        yield f"Taken from this scan for the Brock risk: {'' if emphysema else 'no '}emphysema."
    if categories := [f"{n.id} was {before.lung_rads}" for n, before in _inheriting(findings)]:
        yield f"Prior categories are taken from the prior's result: {', '.join(categories)}."
    for nodule, before in _pairs(findings):
        if before.decision.airway and not nodule.decision.airway:
            yield f"{nodule.id} lies in a {before.decision.airway} airway, by the prior's reader."
    if findings.signed:
        yield from _premises(findings, histories)


def _standing(texts: Iterable[str], findings: Findings) -> tuple[str, ...]:
    return tuple(text for text in texts if text not in findings.rejected_warnings)


def _limits(findings: Findings) -> Iterator[str]:
    yield from findings.scan_warnings
    if findings.operating_point is None:
        yield NOT_SEARCHED
    if hidden := hidden_marks(findings):
        yield f"{hidden}."
    if findings.prior:
        yield from findings.prior.warnings


def _hints(findings: Findings) -> Iterator[str]:
    nodules, searched = findings.nodules, findings.operating_point is not None
    if searched and not (nodules or findings.patches or findings.exam.lungs_read):
        yield NO_MARKS
    yield from (other.warning for other in findings.reported_other_findings if other.warning)
    if findings.unused_prior:
        yield unused_prior_warning(findings.unused_prior)
    yield from _prior_warnings(findings)
    yield from _unused_facts(findings)
    if findings.signed:
        return
    for nodule in nodules:
        if not nodule.clear and nodule.decision.state == "proposed":
            yield f"There is no clear nodule at the point given for {nodule.id}; check its outline."
    # A 4B gets the advice of a 4X already.
    lesser = [nodule for nodule in nodules if not nodule.doubtful and nodule.lung_rads != "4B"]
    if ids := _ids(nodule for nodule in lesser if may_be_4x(nodule, findings)):
        yield f"Spiculation can justify Lung-RADS 4X, which only a reader gives: {ids}."
    for other in map(findings.other_finding, findings.conclusion.suggests_s):
        yield f"{other.title} is confirmed as severe: consider the modifier S."


def _premises(findings: Findings, histories: Mapping[str, History]) -> Iterator[str]:
    """The facts that were not given, and what they are taken to be."""
    exam, nodules = findings.exam, findings.nodules
    if uses_lung_rads(findings):
        if exam.purpose is None:
            yield "The exam is taken to be a screening exam."
        if exam.round is None:
            round = "follow-up" if _is_follow_up(findings) else "baseline"
            yield f"The exam is taken to be a {round}."
        seen = [nodule for nodule in nodules if histories[nodule.id].kind == "seen"]
        unknown = [nodule for nodule in seen if not histories[nodule.id].category]
        if not exam.prior_category and (ids := _ids(unknown)):
            yield f"The prior category is not known, so these are not stepped down: {ids}."
        if ids := _ids(n for n, was in _inheriting(findings) if was.decision.state != "accepted"):
            yield f"The prior category is that of the prior's result, which nobody reviewed: {ids}."
    elif findings.guideline is fleischner.GUIDELINE:
        yield from _patient_assumptions(findings)
    if _is_follow_up(findings) and (ids := _ids(n for n in nodules if n.change is None)):
        yield f"Not compared with a prior, and rated as at baseline: {ids}."


def _unconfirmed(findings: Findings, histories: Mapping[str, History]) -> Iterator[str]:
    """A sentence for each thing that the software saw and no reader has confirmed."""
    nodules = findings.nodules
    crept = [nodule for nodule in nodules if lung_rads.has_crept(nodule.size, histories[nodule.id])]
    crept = [n for n in crept if n.lung_rads and not (n.decision.slow_growth or n.decision.benign)]
    if ids := _ids(crept):
        yield f"Slow growth is taken as real until a reader confirms it: {ids}."
    if ids := _ids(nodule for nodule in nodules if nodule.decision.state == "proposed"):
        yield f"Not yet reviewed, and taken as marked and measured: {ids}."
    accepted = [nodule for nodule in nodules if nodule.decision.state == "accepted"]
    if ids := _ids(nodule for nodule in accepted if open_proposals(nodule)):
        yield f"Proposed traits are neither confirmed nor turned down: {ids}."
    if not findings.exam.lungs_read:
        yield "No reader has confirmed that the lungs were read in full."
    if (hidden := hidden_marks(findings)) and f"{hidden}." not in findings.rejected_warnings:
        yield "The marks that the threshold hides are left out."
    if ids := _ids(n for n in nodules if n.change == "new" and not n.decision.history):
        yield f"Not seen in the prior, and taken as new until a reader confirms it: {ids}."
    lost = (n for n in lost_nodules(findings) if lost_warning(n) not in findings.rejected_warnings)
    if ids := _ids(lost):
        yield f"In the prior and not found now, with no reader's word on it: {ids}."


def _patient_assumptions(findings: Findings) -> Iterator[str]:
    patient = findings.known_patient
    if exclusion(findings) or not findings.nodules:
        return
    if patient.risk is None and any(nodule.density == "solid" for nodule in findings.nodules):
        yield "The patient is taken to be at high risk."
    facts = {
        f"{fleischner.YOUNGEST_YEARS} or older": patient.age_years,
        "without a known primary cancer": patient.known_cancer,
        "not immunosuppressed": patient.immunosuppressed,
    }
    if unknown := [words for words, value in facts.items() if value is None]:
        yield f"The patient is taken to be {', '.join(unknown)}."


def _prior_warnings(findings: Findings) -> Iterator[str]:
    if not findings.prior:
        return
    yield from map(lost_warning, lost_nodules(findings))
    if ids := _ids(nodule for nodule, before in _pairs(findings) if is_interrupted(nodule, before)):
        yield f"Not found in the prior, so compared with an earlier exam; check if new: {ids}."
    growing = [nodule for nodule in findings.nodules if nodule.change == "growing"]
    if ids := _ids(nodule for nodule in growing if nodule.lung_rads in ("1", "2", "3")):
        yield f"Growing beyond measurement noise, though the category does not show it: {ids}."
    unjudged = [n for n in findings.nodules if not (n.decision.history or n.decision.match)]
    places = [(nodule, nodule.in_prior) for nodule in unjudged if nodule.in_prior]
    if ids := _ids(nodule for nodule, at in places if not at.covered and not nodule.prior_id):
        yield f"The prior does not cover the place of {ids}."
    if ids := _ids(nodule for nodule, at in places if not at.visible and not nodule.change):
        yield f"The prior does not show {ids} clearly enough to measure, so no change is judged."
    if ids := _ids(nodule for nodule, at in places if at.covered and not at.sure):
        yield f"The lung around {ids} did not line up well with the prior; check the match."


def _unused_facts(findings: Findings) -> Iterator[str]:
    """A warning for each fact that was given, and that no rule of the guideline uses."""
    exam, patient, guideline = findings.exam, findings.patient, findings.guideline
    screening, weighs = guideline is lung_rads.GUIDELINE, guideline.weighs
    if exam.incomplete and findings.conclusion.meaning not in ("", lung_rads.MEANINGS["0"]):
        yield "The exam was called incomplete, but a nodule that needs work-up gives its category."
    unused: dict[str, object] = {
        "the risk group": patient.risk and "risk" not in weighs,
        "the known cancer": patient.known_cancer and "known_cancer" not in weighs,
        "immunosuppression": patient.immunosuppressed and "immunosuppressed" not in weighs,
        "the prior category": exam.prior_category and not screening,
    }
    if facts := [words for words, applies in unused.items() if applies]:
        yield f"{guideline.title} takes no account of {' or '.join(facts)}; weigh that yourself."
    if exam.round == "baseline" and (findings.prior or exam.prior_category):
        yield "The exam was called a baseline, but it has a prior, so it is rated as a follow-up."
    if screening and exam.prior_category and not any(n.change for n in findings.nodules):
        yield f"The prior category, {exam.prior_category}, is unused: no nodule is compared."
    for nodule in findings.nodules:
        decision, size = nodule.decision, nodule.size
        benign_shape = size.is_small_solid and nodule.change != "growing"
        unused = {
            "its juxtapleural shape": decision.juxtapleural and not benign_shape,
            "its solid part": decision.solid_part_mm and size.density != "part-solid",
            "its slow growth": decision.slow_growth and screening and size.density == "non-solid",
            "its airway": decision.airway == "subsegmental" and not screening,
            "its cyst category": decision.cyst_category == "3" and not screening,
            "its prior category": decision.prior_category
            and (nodule.change in (None, "new") or not screening),
        }
        if facts := [words for words, applies in unused.items() if applies]:
            yield f"For {nodule.id}, no rule of {guideline.title} applies to {' or '.join(facts)}."


def _pairs(findings: Findings) -> list[tuple[Nodule, PriorNodule]]:
    prior = findings.prior
    return [(n, prior.nodule(n.prior_id)) for n in findings.nodules if prior and n.prior_id]


def _inheriting(findings: Findings) -> list[tuple[Nodule, PriorNodule]]:
    """The nodules whose prior category is the one in the prior's result."""
    if not uses_lung_rads(findings) or findings.exam.prior_category not in (None, *"01"):
        return []
    return [
        (nodule, before)
        for nodule, before in _pairs(findings)
        if before.lung_rads and not nodule.decision.prior_category
    ]


def _is_follow_up(findings: Findings) -> bool:
    exam = findings.exam
    return bool(findings.prior or exam.prior_category or exam.round == "follow-up")


def _ids(nodules: Iterable[Nodule | PriorNodule]) -> str:
    return ", ".join(nodule.id for nodule in nodules)

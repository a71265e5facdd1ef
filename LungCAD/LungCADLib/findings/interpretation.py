"""From measurements and a clinician's word to changes, categories and advice."""

from collections.abc import Iterable, Iterator

from LungCADLib.findings.history import history_of, with_change
from LungCADLib.findings.matching import match_nodules
from LungCADLib.findings.types import Conclusion, Findings, Nodule
from LungCADLib.guidelines import fleischner, lung_rads
from LungCADLib.guidelines.brock import brock_risk

NOT_SEARCHED = "Only the given points were measured; the scan was not searched for nodules."
NO_MARKS = "Nothing was marked. That does not rule out a nodule: the scan still needs a read."

_UNREAD = {
    name: Nodule.model_fields[name].default
    for name in list(Nodule.model_fields)[list(Nodule.model_fields).index("mean_diameter_mm") :]
}


def interpret(findings: Findings) -> Findings:
    """Work out all that is derived, anew. It reads no image, so it can follow every change."""
    findings = _compare(
        findings.with_nodules([one.model_copy(update=_UNREAD) for one in findings.every_nodule])
    )
    rate = _fleischner if findings.exam.purpose == "incidental" else _lung_rads
    conclusion, ratings = rate(findings)
    nodules = [
        one.model_copy(update=ratings[one.id] | _brock(one, findings)) for one in findings.nodules
    ]
    findings = findings.model_copy(update={"nodules": tuple(nodules), "conclusion": conclusion})
    notes = {"assumptions": tuple(_assumptions(findings)), "warnings": tuple(_warnings(findings))}
    return findings.model_copy(update=notes)


def concern(nodule: Nodule) -> tuple[float, ...]:
    """Orders nodules by category; within one, those that are new or growing come first."""
    category, size = lung_rads.rank(nodule.lung_rads or "0"), nodule.size
    return category, nodule.change in ("new", "growing"), size.solid_mm, size.mean_mm


def _compare(findings: Findings) -> Findings:
    prior = findings.prior
    matches = match_nodules(findings.nodules, prior.nodules) if prior else {}
    nodules = tuple(
        with_change(one, prior, matches.get(one.id)).model_copy(
            update={"mean_diameter_mm": one.size.mean_mm}
        )
        for one in findings.nodules
    )
    if prior:
        lost = [one.id for one in prior.nodules if one.marked and one.id not in matches.values()]
        prior = prior.model_copy(update={"not_found": tuple(lost)})
    return findings.model_copy(update={"nodules": nodules, "prior": prior})


def _lung_rads(findings: Findings) -> tuple[Conclusion, dict[str, dict[str, object]]]:
    nodules, exam = findings.nodules, findings.exam
    ratings = {
        one.id: lung_rads.rate_nodule(one.size, history_of(one, findings), one.decision)
        for one in nodules
    }
    fields: dict[str, dict[str, object]] = {
        id: {"lung_rads": rating.category, "rule": rating.rule} for id, rating in ratings.items()
    }
    category, rule = lung_rads.rate_exam(
        {one.id: ratings[one.id].category for one in sorted(nodules, key=concern, reverse=True)},
        exam,
    )
    if category is None:
        return Conclusion(rule=rule), fields
    solid_mm = [one.size.solid_mm for one in nodules if ratings[one.id].category == category]
    conclusion = Conclusion(
        lung_rads=category + "S" * exam.other_finding,
        meaning=lung_rads.MEANINGS[category],
        advice=lung_rads.advice(category, max(solid_mm, default=0), exam),
        rule=rule,
    )
    return conclusion, fields


def _fleischner(findings: Findings) -> tuple[Conclusion, dict[str, dict[str, object]]]:
    def conclude(rule: str, advice: str = "") -> Conclusion:
        return Conclusion(guideline="Fleischner 2017", advice=advice, rule=rule)

    if reason := fleischner.exclusion(findings.patient):
        return conclude(reason), {one.id: {"rule": reason} for one in findings.nodules}
    if not findings.nodules:
        if findings.exam.lungs_read:
            return conclude("The reader found no nodule.", "No nodule to follow up."), {}
        return conclude("No marks; no advice until a reader has read the lungs."), {}
    advised = fleischner.advise(
        {
            one.id: fleischner.Finding(one.size, one.decision, one.change == "growing")
            for one in findings.nodules
        },
        high_risk=findings.patient.risk != "low",
    )
    id, worst = next(iter(advised.items()))
    return conclude(f"{id}, the most suspicious, decides. {worst.rule}", worst.text), {
        id: {"fleischner": advice.text, "rule": advice.rule} for id, advice in advised.items()
    }


def _brock(nodule: Nodule, findings: Findings) -> dict[str, object]:
    probability, rule = brock_risk(
        findings.patient,
        nodule.density,
        nodule.long_axis_mm,
        None if nodule.lobe is None else nodule.lobe == "upper",
        len(findings.nodules),
        nodule.decision.spiculated,
    )
    if probability is None:
        return {"brock_rule": rule}
    if (
        findings.prior
        or findings.exam.round == "follow-up"
        or findings.exam.purpose == "incidental"
    ):
        rule += " The model was fitted on first screening scans."
    return {"brock": round(probability, 5), "brock_rule": rule}


def _assumptions(findings: Findings) -> Iterator[str]:
    exam, nodules, prior = findings.exam, findings.nodules, findings.prior
    if exam.purpose is None:
        yield "The exam is taken to be a screening exam."
    if exam.purpose == "incidental":
        yield from _patient_assumptions(findings)
    else:
        if exam.round is None:
            assumed = "follow-up" if _is_follow_up(findings) else "baseline"
            yield f"The exam is taken to be a {assumed}."
        unrated = [one for one in nodules if not one.decision.prior_category]
        if (
            _is_follow_up(findings)
            and exam.round != "baseline"
            and unrated
            and not exam.prior_category
        ):
            yield "The prior category is not given, so no nodule is stepped down."
    if ids := _ids(one for one in nodules if one.decision.state == "proposed"):
        yield f"Not yet reviewed, and taken as marked and measured: {ids}."
    if not exam.lungs_read:
        yield "No reader has confirmed that the lungs were read in full."
    if ids := _ids(one for one in nodules if one.change == "new" and not one.decision.history):
        yield f"Not seen in the prior, and taken as new until a reader confirms it: {ids}."
    if _is_follow_up(findings) and (ids := _ids(one for one in nodules if one.change is None)):
        yield f"Not compared with a prior, and rated as at baseline: {ids}."
    for lost in [prior.nodule(id) for id in prior.not_found] if prior else []:
        if not lost.settled:
            what = f"{lost.size.mean_mm:.1f} mm, {lost.place}".strip(", ")
            yield f"The prior's {lost.id} ({what}) was not found, and is left out."


def _patient_assumptions(findings: Findings) -> Iterator[str]:
    patient = findings.patient
    if fleischner.exclusion(patient) or not findings.nodules:
        return
    if patient.risk is None and any(one.density == "solid" for one in findings.nodules):
        yield "The patient is taken to be at high risk."
    facts = {
        f"{fleischner.YOUNGEST_YEARS} or older": patient.age_years,
        "without a known primary cancer": patient.known_cancer,
        "not immunosuppressed": patient.immunosuppressed,
    }
    if unknown := [words for words, value in facts.items() if value is None]:
        yield f"The patient is taken to be {', '.join(unknown)}."


def _warnings(findings: Findings) -> Iterator[str]:
    yield from findings.scan_warnings
    if findings.operating_point is None:
        yield NOT_SEARCHED
    elif not findings.nodules and not findings.exam.lungs_read:
        yield NO_MARKS
    for nodule in findings.nodules:
        if not nodule.clear and nodule.decision.state == "proposed":
            yield f"There is no clear nodule at the point given for {nodule.id}; check its outline."
    if not findings.prior:
        return
    yield from findings.prior.warnings
    creeping = (one for one in findings.nodules if one.change == "growing" and one.lung_rads)
    if ids := _ids(one for one in creeping if one.lung_rads in ("2", "3")):
        yield f"Growing beyond measurement noise, though the category does not show it: {ids}."
    places = [(one, one.in_prior) for one in findings.nodules if one.in_prior]
    places = [(one, at) for one, at in places if not (one.decision.history or one.decision.match)]
    if ids := _ids(one for one, at in places if not at.covered and not one.prior_id):
        yield f"The prior does not cover the place of {ids}."
    if ids := _ids(one for one, at in places if at.covered and not at.sure):
        yield f"The lung around {ids} did not line up well with the prior; check the match."


def _is_follow_up(findings: Findings) -> bool:
    exam = findings.exam
    return bool(findings.prior or exam.prior_category or exam.round == "follow-up")


def _ids(nodules: Iterable[Nodule]) -> str:
    return ", ".join(one.id for one in nodules)

"""Many marks together: an infection, or metastases."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.nodule import Place
from LungCADLib.findings.types import Findings, FirstAnswer
from rated_findings import GUIDELINES, ball, decided, dense_lung, exam, signed

DENSE = {"opacities": (dense_lung(),)}


def streak(number, mm, *options, **more):
    """A mark that is far from round, as consolidation is."""
    mark = ball(number, mm, *options, **more)
    return mark.model_copy(update={"equivalent_diameter_mm": 0.6 * mm})


def patches(count, confidence=0.9, mm=20):
    """Ragged part-solid marks that would each be 4B."""
    return [streak(number, mm, confidence, mm / 2) for number in range(1, count + 1)]


@pytest.mark.parametrize("confidence", [0.1, 0.9])
@pytest.mark.parametrize(("count", "fields"), [(4, DENSE), (7, {}), (40, {})])
def test_many_patches_are_one_finding_and_likely_category_zero(count, fields, confidence):
    findings = exam(*patches(count, confidence), fields=fields)
    conclusion = findings.conclusion
    assert conclusion.headline == "Lung-RADS 0 likely: the patchy opacities look like an infection"
    assert (conclusion.likely_lung_rads, conclusion.due_months) == ("0", 3)
    assert conclusion.advice == "Low-dose CT in 1 to 3 months."
    assert conclusion.look_at == ("infection", *(nodule.id for nodule in findings.nodules))
    assert len(findings.nodules) <= 5
    assert findings.infection.patch_count == len(findings.every_nodule) == count
    assert interpret(Findings.model_validate_json(findings.model_dump_json())) == findings


@pytest.mark.parametrize(
    "findings",
    [
        exam(*patches(6)),
        exam(*patches(3), fields=DENSE),
        decided(exam(*patches(4), fields=DENSE), "O1", "rejected"),
        decided(exam(*patches(9)), "infection", "rejected"),
        exam(*patches(9), before=exam(*patches(3)), days=90),
    ],
    ids=["few", "few beside dense lung", "no dense lung after all", "rejected", "lasting"],
)
def test_what_is_no_infection_keeps_its_marks_and_its_advice(findings):
    assert (findings.conclusion.likely_lung_rads, findings.patches) == ("4B", ())


@pytest.mark.parametrize(
    "marks",
    [
        [ball(50, 16)],
        [streak(50, 45), streak(51, 20)],
        [ball(50, 35), streak(51, 40), streak(52, 38)],
        [ball(50, 20, solid_mm=10, state="accepted")],
        [ball(50, 24, solid_mm=17), ball(51, 22, solid_mm=16)],
        [ball(50, 20), ball(51, 19)],
    ],
    ids=[
        "dominant",
        "dominant though ragged",
        "round beside consolidation",
        "accepted",
        "two part-solid nodules",
        "two solid nodules",
    ],
)
def test_a_dominant_mass_among_patches_stays_4b(marks):
    findings = exam(*patches(12), *marks, fields=DENSE)
    conclusion = findings.conclusion
    assert (conclusion.headline, conclusion.deciding_id) == ("Lung-RADS 4B", "N50")
    assert conclusion.advice.startswith("Diagnostic CT")
    assert findings.infection
    assert len(findings.nodules) <= 5


SUBSOLID = st.tuples(st.integers(6, 30), st.sampled_from([0, 0.2, 0.6]))


@settings(max_examples=40)
@given(st.lists(SUBSOLID, min_size=7, max_size=15), st.integers(0, 3), st.booleans())
def test_discrete_subsolid_nodules_are_no_infection_however_many(shapes, doubtful, dense):
    nodules = [ball(n, mm, solid_mm=share * mm) for n, (mm, share) in enumerate(shapes, 10)]
    findings = exam(*patches(doubtful, 0.2), *nodules, fields=DENSE if dense else {})
    assert (findings.infection, len(findings.nodules)) == (None, len(nodules) + doubtful)
    if any(nodule.size.solid_mm >= 8 for nodule in nodules):
        assert findings.conclusion.likely_lung_rads == "4B"


def test_more_than_six_new_nodules_may_be_an_infection_whatever_their_shape():
    nodules = [ball(number, 12, solid_mm=5) for number in range(1, 8)]
    assert exam(*nodules, before=exam()).conclusion.likely_lung_rads == "0"
    assert exam(*nodules[:6], before=exam()).conclusion.likely_lung_rads == "4B"


@pytest.mark.parametrize(
    ("days", "now_mm", "is_infection"),
    [(7, 20, True), (45, 16, True), (45, 20, False), (45, 24, False), (90, 16, False)],
)
def test_patches_that_stay_are_not_put_off_a_second_time(days, now_mm, is_infection):
    # These findings have no CT to find the prior's patches in, so they stay listed there.
    before = decided(exam(*patches(9)), "infection", "rejected")
    findings = exam(*patches(9, mm=now_mm), before=before, days=days)
    assert bool(findings.infection) == is_infection


@pytest.mark.parametrize(("covered", "is_infection"), [(True, False), (False, True)])
def test_patches_that_an_old_prior_shows_but_cannot_outline_are_no_infection(covered, is_infection):
    place = Place(center_lps_mm=(0, 0, 0), covered=covered, sure=True, visible=not covered)
    marks = [mark.model_copy(update={"in_prior": place}) for mark in patches(9)]
    assert bool(exam(*marks, before=exam(), days=200).infection) == is_infection


def test_what_is_left_of_a_pneumonia_is_rated_by_its_size_and_not_as_the_4b_that_it_never_was():
    pneumonia = exam(*patches(9))
    scars = [ball(int(mark.id[1:]), 5) for mark in pneumonia.nodules]
    assert exam(*scars, before=pneumonia, days=90).conclusion.headline == "Lung-RADS 2"


def test_consolidations_of_like_size_are_listed_first_and_ask_for_a_look():
    findings = exam(*patches(12), ball(50, 45, solid_mm=40), streak(51, 34))
    conclusion = findings.conclusion
    assert (conclusion.lung_rads, conclusion.likely_lung_rads) == ("4B", "0")
    assert conclusion.look_at[:3] == ("infection", "N50", "N51")


def test_rejecting_the_listed_marks_brings_up_no_others():
    findings = exam(*patches(12), streak(50, 40), streak(51, 34), lungs_read=True)
    for nodule in findings.nodules:
        findings = decided(findings, nodule.id, "rejected")
    conclusion = signed(decided(findings, "infection", "accepted")).conclusion
    assert (findings.nodules, conclusion.headline, conclusion.look_at) == ((), "Lung-RADS 0", ())


def test_a_signature_does_not_turn_an_undecided_infection_into_a_negative_exam():
    assert signed(exam(*patches(9, 0.1), lungs_read=True)).conclusion.headline == "Lung-RADS 0"


def test_small_haze_and_marks_under_the_detectors_threshold_make_no_infection():
    assert exam(*(ball(n, 5, solid_mm=0) for n in range(1, 20))).infection is None
    lowered = {"first_answer": FirstAnswer(operating_point=0.05)}
    assert exam(*patches(20, confidence=0.01), fields=lowered).infection is None


@pytest.mark.parametrize("facts", GUIDELINES.values(), ids=GUIDELINES)
def test_many_round_solid_nodules_look_like_metastases_until_a_reader_disagrees(facts):
    hazy = [ball(number, 7, solid_mm=0) for number in range(20, 27)]
    findings = exam(*(ball(number, 6 + number) for number in range(1, 11)), *hazy, **facts)
    assert findings.metastases.sentence == "The 10 round solid nodules look like metastases."
    assert (findings.infection, len(findings.nodules)) == (None, 17)
    assert "metastases" in findings.conclusion.advice
    assert "metastases" not in decided(findings, "metastases", "rejected").conclusion.advice


@pytest.mark.parametrize(
    "options", [{"mm": 5}, {"confidence": 0.4}, {"proposed": ("calcified",)}, {"history": "stable"}]
)
def test_small_doubtful_calcified_or_stable_nodules_are_not_like_metastases(options):
    assert exam(*(ball(n, **{"mm": 9} | options) for n in range(1, 11))).metastases is None


MARKS = st.tuples(st.integers(4, 45), st.sampled_from([0.1, 0.9]), st.sampled_from([None, 0, 0.5]))


@settings(max_examples=40)
@given(st.lists(MARKS, min_size=7, max_size=16))
def test_folding_loses_no_mark_and_never_gives_routine_advice(shapes):
    marks = [
        ball(number, mm, confidence, share and share * mm)
        for number, (mm, confidence, share) in enumerate(shapes, 1)
    ]
    findings = exam(*marks)
    assert sorted(n.id for n in findings.every_nodule) == sorted(mark.id for mark in marks)
    assert interpret(findings) == findings
    if findings.patches:
        assert findings.conclusion.due_months <= 3

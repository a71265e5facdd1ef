"""A nodule that one exam does not find, at the exams after it."""

import pytest

from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.nodule import Place
from LungCADLib.reports.text import report_text
from rated_findings import GUIDELINES, ball, exam


def missing_it(before, *nodules, **fields):
    """The next exam, 180 days later, with the places that a comparison gives lost nodules."""
    findings = exam(*nodules, before=before, days=180)
    placed = tuple(
        lost.model_copy(
            update={"in_current": Place(center_lps_mm=lost.center_lps_mm, covered=True, sure=True)}
            | fields
        )
        for lost in findings.prior.nodules
    )
    prior = findings.prior.model_copy(update={"nodules": placed})
    return interpret(findings.model_copy(update={"prior": prior}))


@pytest.mark.parametrize("misses", [1, 2])
def test_growth_is_counted_from_the_last_measurement(misses):
    findings = exam(ball(1, 5))
    for _ in range(misses):
        findings = missing_it(findings)
    nodule, days = exam(ball(1, 10), before=findings, days=180).nodule("N1"), 180 * (misses + 1)
    assert (nodule.change, nodule.lung_rads) == ("growing", "4B")
    assert nodule.doubling_days == pytest.approx(days / 3)
    assert [(at.days_ago, at.mean_diameter_mm) for at in nodule.timeline] == [(days, 5), (0, 10)]


@pytest.mark.parametrize("facts", GUIDELINES.values(), ids=GUIDELINES)
def test_the_years_unseen_count_as_stable_only_on_a_readers_word(facts):
    first = exam(ball(1, 7), **facts)
    returned, confirmed = (
        exam(ball(1, 7, **word), before=missing_it(first), days=600, **facts).nodule("N1")
        for word in ({}, {"history": "stable"})
    )
    assert returned.urgency == first.nodule("N1").urgency > confirmed.urgency


def test_a_lost_nodule_withholds_routine_advice_until_a_reader_calls_it_gone():
    first = exam(ball(1, 16))
    third = exam(before=missing_it(first), lungs_read=True)
    assert third.conclusion.look_at == ("prior N1",)
    assert "from an earlier exam" in report_text(third)
    settled = missing_it(first, settled=True)
    assert exam(before=settled, lungs_read=True).conclusion.lung_rads == "1"
    assert exam(ball(1, 16), before=settled).nodule("N1").change == "new"


def test_a_doubtful_mark_may_return_once_and_is_then_given_up():
    second = missing_it(exam(ball(1, 7, confidence=0.1)))
    assert len(exam(ball(1, 7), before=second).nodule("N1").timeline) == 2
    third = missing_it(second)
    assert (third.prior.not_found, exam(before=third).prior.nodules) == ((), ())


def test_the_category_given_for_the_prior_does_not_cap_a_nodule_that_it_missed():
    second = missing_it(exam(ball(1, 16), ball(2, 4)), ball(2, 4))
    third = exam(ball(1, 16), ball(2, 4), before=second, prior_category="2")
    assert [nodule.lung_rads for nodule in third.nodules] == ["4B", "2"]


def test_it_gets_a_new_number_if_its_own_was_taken():
    elsewhere = ball(2, 7).model_copy(update={"id": "N1"})
    prior = exam(before=missing_it(exam(ball(1, 9)), elsewhere)).prior
    assert [(before.id, before.missed) for before in prior.nodules] == [("N1", False), ("N2", True)]
    assert prior.last_number == 2

"""What a reader's decisions and signature do to the conclusion."""

import re
from datetime import date

import pytest

from LungCADLib.errors import InputError
from LungCADLib.findings import caveats
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.nodule import WeakMark
from LungCADLib.findings.priors import UnusedPrior
from LungCADLib.findings.types import FirstAnswer
from LungCADLib.guidelines.advice import Urgency
from LungCADLib.other_findings.emphysema import Emphysema
from rated_findings import GUIDELINES, SCAN, ball, decided, dense_lung, exam, signed

DENSE = {"opacities": (dense_lung(),)}
UNUSED = {"unused_prior": UnusedPrior(reason="it is damaged", study_date=date(2023, 5, 2))}
ROUTINE = "Screening CT in 12 months."


def without_warnings(findings):
    return interpret(findings.model_copy(update={"rejected_warnings": findings.warnings}))


def test_rejected_dense_lung_counts_for_nothing():
    findings = decided(exam(ball(1, 4), fields=DENSE), "O1", "rejected")
    assert (findings.conclusion, findings.warnings) == (exam(ball(1, 4)).conclusion, ())
    assert (len(findings.other_findings), findings.reported_other_findings) == (1, ())


def test_accepted_dense_lung_is_category_zero_unless_it_can_be_read_through():
    findings = decided(exam(fields=DENSE, lungs_read=True), "O1", "accepted")
    assert (findings.conclusion.headline, findings.conclusion.due_months) == ("Lung-RADS 0", 3)
    readable = without_warnings(findings)
    assert (readable.conclusion.advice, len(readable.reported_other_findings)) == (ROUTINE, 1)


@pytest.mark.parametrize("incomplete", [None, "unreadable", "infection", "prior-awaited"])
def test_a_mass_leads_beside_dense_lung(incomplete):
    findings = exam(ball(1, 5), ball(2, 90), fields=DENSE, incomplete=incomplete, lungs_read=True)
    for id in ("N1", "N2", "O1"):
        findings = decided(findings, id, "accepted")
    conclusion = signed(findings).conclusion
    assert (conclusion.headline, conclusion.deciding_id) == ("Lung-RADS 4B", "N2")
    assert conclusion.advice == "Diagnostic CT, PET/CT, biopsy or referral."


def test_a_doubtful_mass_is_named_before_dense_lung():
    assert ": N1 (low confidence)" in exam(ball(1, 90, 0.2), fields=DENSE).conclusion.headline


@pytest.mark.parametrize(
    "findings",
    [
        exam(
            ball(1, 4),
            fields={
                "scan": SCAN.model_copy(update={"whole_lungs": False}),
                "scan_warnings": ("The lungs are cut off at the side of the scan.",),
            },
        ),
        exam(
            ball(1, 4),
            fields={
                "weak_marks": (WeakMark(center_lps_mm=(0, 0, 0), diameter_mm=9, confidence=0.9),)
            },
        ),
        exam(ball(1, 4), before=exam(ball(1, 4), ball(2, 20))),
        exam(ball(1, 4), fields=UNUSED),
    ],
    ids=["cut off", "hidden mark", "lost nodule", "unused prior"],
)
def test_a_rejected_warning_counts_for_nothing(findings):
    overruled = without_warnings(findings)
    assert (findings.conclusion.likely_lung_rads, overruled.conclusion.advice) == ("0", ROUTINE)
    assert (overruled.warnings, caveats.limitations(overruled)) == ((), ())
    assert caveats.rejectable(overruled) == findings.warnings


def test_an_unused_prior_withholds_routine_advice_even_once_signed():
    findings = exam(ball(1, 4, state="accepted"), fields=UNUSED, lungs_read=True)
    assert findings.warnings == ("The CT of 2023-05-02 could not be compared: it is damaged.",)
    conclusion = signed(findings).conclusion
    assert (conclusion.lung_rads, conclusion.advice) == ("0", "Compare with the CT of 2023-05-02.")
    assert "could not be compared" in exam(ball(1, 12), fields=UNUSED).conclusion.headline


@pytest.mark.parametrize("facts", GUIDELINES.values(), ids=GUIDELINES)
@pytest.mark.parametrize("fields", [{}, DENSE, UNUSED], ids=["plain", "dense", "unused prior"])
def test_a_signed_read_holds_nothing_that_is_proposed(facts, fields):
    nodules = (
        ball(1, 9, 0.1, proposed=("spiculated",), state="accepted"),
        ball(2, 16, proposed=("calcified",), state="accepted"),
    )
    before = exam(nodules[1], **facts)
    findings = signed(exam(*nodules, before=before, fields=fields, lungs_read=True, **facts))
    texts = (*findings.warnings, *findings.notes, *(nodule.rule for nodule in findings.nodules))
    conclusion = findings.conclusion
    said = " ".join((conclusion.headline, conclusion.advice, conclusion.rule, *texts))
    assert not re.search("proposed|likely|confidence|until a reader|piculation", said)
    assert (conclusion.look_at, findings.assumptions) == ((), ())
    assert conclusion.likely_lung_rads == conclusion.lung_rads


def test_an_amended_signature_names_its_predecessor():
    first = signed(exam(lungs_read=True))
    second = signed(first.opened_for_amending()).signed
    assert (first.signed.version, second.version, second.predecessor) == (1, 2, first.signed)


def test_only_a_confirmed_severe_finding_suggests_modifier_s():
    def graded(state, grade, **facts):
        findings = exam(ball(1, 4), **facts)
        return interpret(findings.with_other_decision("calcium", state=state, grade=grade))

    severe = graded("accepted", "severe")
    assert (severe.conclusion.suggests_s, severe.conclusion.lung_rads) == (("calcium",), "2")
    assert "modifier S" in severe.warnings[0]
    for findings in (
        graded("proposed", "severe"),
        graded("accepted", "moderate"),
        graded("accepted", "severe", other_finding=True),
    ):
        assert findings.conclusion.suggests_s == ()
    with pytest.raises(InputError, match="Dense lung has no grade"):
        exam(fields=DENSE).with_other_decision("O1", grade="mild")


def test_emphysema_gives_brock_its_input_unless_it_is_rejected_or_overruled():
    def rated(fields=None, **patient):
        patient |= {"age_years": 65, "sex": "male", "family_history": False}
        return exam(ball(1, 12, spiculated=False), patient=patient, fields=fields)

    found = {"emphysema": Emphysema(decision={"grade": "moderate"})}
    assert rated(found).nodules[0].brock == rated(emphysema=True).nodules[0].brock
    assert rated(found).notes == ("Taken from this scan for the Brock risk: emphysema.",)
    assert rated(found, emphysema=False).nodules[0].brock < rated(found).nodules[0].brock
    assert decided(rated(found), "emphysema", "rejected").nodules[0].brock is None
    assert signed(rated(found)).reported_other_findings == ()


def test_the_first_answer_outlasts_a_review():
    findings = exam(ball(1, 9), fields={"first_answer": FirstAnswer(operating_point=0.05)})
    assert decided(findings, "N1", "rejected").first_answer.likely_lung_rads == "4A"


def test_urgency_puts_a_lost_4b_and_an_incomplete_exam_before_routine_ones():
    exams = (
        exam(before=exam(ball(1, 20))),
        exam(incomplete="unreadable"),
        exam(ball(1, 7)),
        exam(ball(1, 20, 0.1)),
        exam(ball(1, 4)),
        exam(),
    )
    assert [findings.conclusion.urgency for findings in exams] == sorted(Urgency, reverse=True)

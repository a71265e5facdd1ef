from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from LungCADLib.findings.interpretation import by_importance
from LungCADLib.findings.nodule import WeakMark
from LungCADLib.findings.proposals import confirmation, dismissal, open_proposals
from LungCADLib.guidelines.advice import Urgency
from LungCADLib.guidelines.lung_rads import rank
from LungCADLib.reports.text import report_text
from rated_findings import GUIDELINES, SCAN, ball, dense_lung, exam

FLUID = {"opacities": (dense_lung(),)}
KNOWN = {"age_years": 65, "sex": "female", "family_history": False, "emphysema": False}
each_guideline = pytest.mark.parametrize("facts", GUIDELINES.values(), ids=GUIDELINES)


def asks_for_a_look(findings, *ids):
    conclusion = findings.conclusion
    routine = ("12 months", "biopsy", "Discharge", "No routine")
    return conclusion.look_at == ids and not any(words in conclusion.advice for words in routine)


def categories(findings):
    return findings.conclusion.lung_rads, findings.conclusion.likely_lung_rads


def test_a_doubtful_mark_asks_for_a_look_and_comes_after_the_real_nodule():
    findings = exam(ball(1, 22, 0.06), ball(2, 12), ball(3, 4), ball(4, 7, 0.2))
    assert (categories(findings), asks_for_a_look(findings, "N1")) == (("4B", "4A"), True)
    assert findings.conclusion.headline == (
        "Lung-RADS 4A likely: N1 (low confidence) decides whether it is 4B"
    )
    assert "3 months" in findings.conclusion.advice
    assert [nodule.id for nodule in by_importance(findings)] == ["N2", "N1", "N4", "N3"]


@each_guideline
def test_doubtful_marks_alone_give_neither_a_biopsy_nor_routine_advice(facts):
    for mm in (4, 35):
        findings = exam(ball(1, mm, 0.49), **facts)
        assert (findings.conclusion.likely_lung_rads, asks_for_a_look(findings, "N1")) == (
            None,
            True,
        )


def test_a_reader_settles_the_doubt():
    accepted = exam(ball(1, 22, 0.06, state="accepted"), ball(2, 4))
    assert (categories(accepted), accepted.conclusion.look_at) == (("4B", "4B"), ())
    rejected = exam(ball(1, 22, 0.06, state="rejected"), ball(2, 4))
    assert rejected.conclusion.advice == "Screening CT in 12 months."


@each_guideline
def test_a_doubtful_small_mark_leaves_a_mass_its_work_up(facts):
    conclusion = exam(ball(1, 6, 0.1), ball(2, 71), **facts).conclusion
    assert ("biopsy" in conclusion.advice, "3 to 6" in conclusion.advice) == (True, False)
    assert "N2" in conclusion.rule


def test_a_proposal_asks_for_a_look_until_it_is_answered():
    def answered(answer=lambda nodule: {}):
        nodule = ball(1, 16, proposed=("calcified",))
        return exam(ball(1, 16, proposed=("calcified",), **answer(nodule)), lungs_read=True)

    assert (categories(answered()), asks_for_a_look(answered(), "N1")) == (("4B", "1"), True)
    assert "benign calcium proposed" in answered().conclusion.headline
    assert categories(answered(confirmation)) == ("1", "1")
    assert categories(answered(dismissal)) == ("4B", "4B")
    assert open_proposals(answered(confirmation).nodules[0]) == ()


def test_what_the_priors_reader_confirmed_is_proposed_again():
    findings = exam(ball(1, 12), before=exam(ball(1, 12, benign="calcium", state="accepted")))
    assert (findings.nodules[0].proposed, categories(findings)[1]) == (("calcified",), "1")


def test_a_growing_nodule_is_not_proposed_as_benign():
    findings = exam(ball(1, 12, proposed=("calcified",)), before=exam(ball(1, 9)))
    assert categories(findings) == ("4B", "4B")


def test_false_marks_do_not_lower_the_brock_risk():
    nodule, false = ball(1, 12, spiculated=False), [ball(n, 4, 0.1) for n in range(2, 16)]
    alone = exam(nodule, patient=KNOWN).nodules[0].brock
    assert exam(nodule, *false, patient=KNOWN).nodules[0].brock == alone > 0.1
    assert exam(ball(1, 31, spiculated=False), patient=KNOWN).nodules[0].brock is None


def test_age_and_sex_come_from_the_scan_unless_they_are_given():
    scan = {"scan": SCAN.model_copy(update={"age_years": 30, "sex": "female"})}
    findings = exam(ball(1, 7), purpose="incidental", fields=scan)
    assert "under 35" in findings.conclusion.headline
    assert findings.notes == ("Taken from the DICOM header: age (30) and sex (female).",)
    given_age = exam(ball(1, 7), purpose="incidental", fields=scan, patient={"age_years": 50})
    assert given_age.conclusion.advice.startswith("CT at 6 to 12")
    assert "Work-up" in exam(ball(1, 50), purpose="incidental", fields=scan).conclusion.advice


@each_guideline
def test_dense_lung_gets_a_warning_and_no_routine_advice(facts):
    for nodules in ([], [ball(1, 4)], [ball(1, 4, 0.1)]):
        findings = exam(*nodules, fields=FLUID, **facts)
        assert asks_for_a_look(findings, "O1")
        assert findings.conclusion.likely_lung_rads == (None if facts else "0")
        assert "O1 (120 ml, left lung)" in findings.warnings[-1]
    assert "biopsy" in exam(ball(1, 40), fields=FLUID, **facts).conclusion.advice


def test_a_reader_settles_dense_lung():
    read = exam(ball(1, 4), fields=FLUID, lungs_read=True)
    assert (read.conclusion.advice, len(read.warnings)) == ("Screening CT in 12 months.", 1)
    infection = exam(ball(1, 4), fields=FLUID, incomplete="infection").conclusion
    assert (infection.lung_rads, infection.advice) == ("0", "Low-dose CT in 1 to 3 months.")


def test_cut_off_lungs_and_hidden_marks_get_no_routine_advice():
    cut_off = {"scan": SCAN.model_copy(update={"whole_lungs": False})}
    assert asks_for_a_look(exam(ball(1, 4), fields=cut_off))
    assert categories(exam(ball(1, 7), fields=cut_off)) == ("3", "0")
    assert exam(ball(1, 9), fields=cut_off).conclusion.headline == "Lung-RADS 4A"
    hidden = {"weak_marks": (WeakMark(center_lps_mm=(0, 0, 0), diameter_mm=9, confidence=0.9),)}
    findings = exam(ball(1, 4), fields=hidden, lungs_read=True)
    assert asks_for_a_look(findings)
    assert findings.warnings == ("1 mark is hidden by the threshold.",)


@each_guideline
def test_a_lost_tumour_gets_a_warning_and_no_routine_advice(facts):
    findings = exam(ball(2, 4), before=exam(ball(1, 26), ball(2, 4), **facts), days=92, **facts)
    assert asks_for_a_look(findings, "prior N1")
    assert categories(findings) == ((None, None) if facts else ("4B", "0"))
    assert "was not found" in findings.warnings[0]
    assert "was not found" in findings.conclusion.headline


def test_a_mark_that_the_priors_reader_rejected_is_not_lost_and_not_trusted():
    before = exam(ball(1, 20, state="rejected"), ball(2, 4, state="accepted"))
    assert exam(ball(2, 4), before=before).prior.not_found == ()
    again = exam(ball(1, 20), ball(2, 4), before=before)
    assert "N1 (rejected in the prior)" in again.conclusion.headline
    assert categories(exam(ball(1, 24), ball(2, 4), before=before)) == ("4B", "4B")


def test_rejecting_a_mark_settles_its_doubtful_partner_in_the_prior():
    findings = exam(ball(1, 20, 0.1, state="rejected"), before=exam(ball(1, 20, 0.1)))
    assert findings.prior.not_found == ()


def test_the_prior_category_comes_from_the_priors_result():
    before = exam(ball(1, 8.5))
    stable = exam(ball(1, 8.5), before=before, days=91)
    assert (stable.conclusion.lung_rads, "N1 was 4A" in stable.notes[0]) == ("3", True)
    assert exam(ball(1, 9.4), before=before, days=91).conclusion.lung_rads == "4A"


def test_an_airway_nodule_stays_one_at_the_next_visit():
    findings = exam(ball(1, 5), before=exam(ball(1, 5, airway="segmental")), days=91)
    assert findings.conclusion.lung_rads == "4B"


def test_three_visits_show_slow_growth_that_no_pair_shows():
    second = exam(ball(1, 13), before=exam(ball(1, 12.2), prior_category="2"), prior_category="2")
    third = exam(ball(1, 13.9), before=second)
    nodule = third.nodules[0]
    assert (second.conclusion.lung_rads, nodule.change, nodule.lung_rads) == ("2", "stable", "4B")
    assert [(past.days_ago, past.mean_diameter_mm) for past in nodule.timeline] == [
        (730, 12.2),
        (365, 13),
        (0, 13.9),
    ]
    assert nodule.tracking_uid == second.nodules[0].tracking_uid
    cleared = exam(ball(1, 13.9, benign="work-up"), before=second)
    assert exam(ball(1, 13.9), before=cleared).conclusion.lung_rads == "2"


def test_stable_years_add_up_to_the_end_of_follow_up():
    findings = exam(ball(1, 8.5), purpose="incidental")
    for words in ("Stable so far", "Follow-up is finished"):
        findings = exam(ball(1, 8.5), before=findings, purpose="incidental")
        assert findings.conclusion.advice.startswith(words)


@each_guideline
@pytest.mark.parametrize(
    "fact",
    [
        {"patient": {"risk": "low"}},
        {"patient": {"known_cancer": True}},
        {"patient": {"immunosuppressed": True}},
        {"prior_category": "4B"},
        {"incomplete": "infection"},
        {"other_finding": True},
    ],
    ids=str,
)
def test_a_fact_that_is_given_changes_the_advice_or_is_named(facts, fact):
    plain, told = exam(ball(1, 4), **facts), exam(ball(1, 4), **facts, **fact)
    assert (told.conclusion.advice, told.warnings) != (plain.conclusion.advice, plain.warnings)


def test_an_incomplete_exam_does_not_put_off_a_suspicious_nodule():
    conclusion = exam(ball(1, 20), incomplete="prior-awaited").conclusion
    assert (conclusion.lung_rads, "4B" in conclusion.rule) == ("0", True)
    assert conclusion.advice.startswith("Compare with the prior CT. For the nodules: diagnostic CT")
    unreadable = exam(ball(1, 20), incomplete="unreadable")
    assert (categories(unreadable), "incomplete" in unreadable.warnings[0]) == (("4B", "4B"), True)


def test_an_incomplete_exam_applies_no_proposal():
    conclusion = exam(ball(1, 16, proposed=("calcified",)), incomplete="infection").conclusion
    assert ("would be Lung-RADS 4B" in conclusion.rule, conclusion.look_at) == (True, ("N1",))
    assert "biopsy" in conclusion.advice


def visits(sizes_mm, days, haze_mm=0, **facts):
    """The findings at each visit of one nodule. With `haze_mm`, the sizes are of its solid part."""
    first, *later = (ball(1, mm + haze_mm, solid_mm=mm if haze_mm else None) for mm in sizes_mm)
    course = [exam(first, **facts)]
    for nodule, interval in zip(later, days, strict=True):
        course.append(exam(nodule, before=course[-1], days=interval, **facts))
    return course


@pytest.mark.parametrize(
    ("sizes_mm", "days", "expected"),
    [
        ((4, 6, 6, 6, 6), (365, 91, 182, 365), "2 4A 3 2 2"),
        ((4, 4, 6, 6), (365, 365, 91), "2 2 4A 3"),
        ((4, 5, 6), (182, 183), "2 2 4A"),
        ((4, 5, 6), (365, 365), "2 2 4B"),
        ((4, 5, 6.6), (365, 365), "2 2 4B"),
        ((3.4, 5, 6), (365, 365), "2 4A 4B"),
        ((3, 5, 5, 5, 5.9), (365, 91, 182, 365), "2 4A 3 2 4B"),
        ((4, 4.2, 6, 6.2), (365, 365, 91), "2 2 4A 3"),
        ((4, 4.1, 5.6, 5.6), (365, 365, 91), "2 2 4A 3"),
    ],
)
def test_slow_growth_is_growth_over_several_years(sizes_mm, days, expected):
    assert [at.conclusion.lung_rads for at in visits(sizes_mm, days)] == expected.split()


# The days to the next exam, and in tenths of a mm, the growth until then and some more growth.
STEPS = st.tuples(
    st.sampled_from([91, 182, 365, 365, 730]), st.integers(0, 20), st.sampled_from([0, 0, 1, 3, 9])
)


@settings(max_examples=150)
@given(st.integers(25, 80), st.lists(STEPS, min_size=2, max_size=4), st.sampled_from([0, 0, 6]))
def test_more_growth_never_gives_a_milder_category(first, steps, haze_mm):
    days, growth, more = map(np.array, zip(*steps, strict=True))

    def ranks(growth):
        sizes_mm = (np.cumsum([first, *growth]) / 10).tolist()
        return [rank(at.conclusion.lung_rads) for at in visits(sizes_mm, days.tolist(), haze_mm)]

    slower = ranks(growth)
    assert ranks([*growth[:-1], growth[-1] + more.max()])[-1] >= slower[-1]
    # Earlier growth is rated earlier, and may have stepped down since.
    assert all(np.maximum.accumulate(ranks(growth + more)) >= slower)


def test_the_months_of_early_exams_add_up_to_a_step_down():
    course = visits([9] * 6, [45, 45, 60, 60, 60])
    assert [at.conclusion.lung_rads for at in course] == ["4A", "4A", "3", "3", "3", "2"]


@each_guideline
@pytest.mark.parametrize(("solid_mm", "now_mm"), [(0, 10), (0, 11), (4, 11), (4, 9)])
def test_a_subsolid_nodule_that_turns_solid_gets_a_work_up_however_slowly(facts, solid_mm, now_mm):
    before = exam(ball(1, 10, solid_mm=solid_mm), **facts)
    findings = exam(ball(1, now_mm), before=before, days=730, **facts)
    assert findings.conclusion.urgency == Urgency.WORK_UP


@pytest.mark.parametrize("patient", [{"known_cancer": True}, {"age_years": 30}], ids=str)
def test_a_patient_outside_fleischners_tables_is_no_less_urgent(patient):
    facts = {"purpose": "incidental", "patient": patient}
    first = exam(ball(1, 20), **facts)
    conclusion = first.conclusion
    assert (conclusion.advice, conclusion.due_months) == ("", None)
    assert conclusion.urgency == exam(ball(1, 20), purpose="incidental").conclusion.urgency
    assert "Solid nodule N1" in report_text(first).partition("Impression")[2]
    grown = exam(ball(1, 20), ball(2, 9), before=exam(ball(1, 20), ball(2, 5), **facts), **facts)
    assert (grown.conclusion.deciding_id, "biopsy" in grown.conclusion.advice) == ("N2", True)


@each_guideline
@pytest.mark.parametrize("days", [91, 365])
@pytest.mark.parametrize("sizes_mm", [(4, 4.35), (5, 5.9)])
def test_under_6_mm_a_rise_in_volume_alone_never_asks_for_a_biopsy(sizes_mm, days, facts):
    findings = visits(sizes_mm, [days], **facts)[-1]
    assert findings.nodules[0].change == "growing"
    assert not any(word in findings.conclusion.advice for word in ("PET", "biopsy"))
    assert findings.conclusion.due_months <= (12 if days == 365 or not facts else 6)


def test_a_small_nodule_that_grew_by_the_calipers_gets_fleischners_work_up():
    assert "biopsy" in visits((3, 5.2), [365], purpose="incidental")[-1].conclusion.advice


@each_guideline
@pytest.mark.parametrize("mm", [10, 40])
def test_no_adult_table_applies_to_a_child(facts, mm):
    child = KNOWN | {"age_years": 8}
    findings = exam(ball(1, mm, spiculated=False), patient=child, fields=FLUID, **facts)
    nodule, conclusion = findings.nodules[0], findings.conclusion
    assert (categories(findings), nodule.lung_rads, nodule.brock) == ((None, None), None, None)
    assert "does not cover a patient under" in conclusion.headline
    assert "paediatric specialist" in conclusion.advice
    assert categories(exam(patient=child, lungs_read=True)) == (None, None)
    assert categories(exam(ball(1, 10), patient={"age_years": 18})) == ("4A", "4A")


def test_a_new_solid_part_that_a_reader_gave_counts_however_small():
    now = ball(1, 12, solid_mm=1.5, density="part-solid", solid_part_mm=1.5)
    nodule = exam(now, before=exam(ball(1, 12, solid_mm=0))).nodules[0]
    assert (nodule.change, nodule.lung_rads) == ("growing", "4A")


@pytest.mark.parametrize("fat", [{"benign": "fat"}, {"proposed": ("fat",)}])
def test_a_nodule_with_fat_gets_no_brock_risk_and_lowers_no_other(fat):
    plain = ball(2, 12, spiculated=False)
    findings = exam(ball(1, 12, spiculated=False, **fat), plain, patient=KNOWN)
    alone = exam(plain, patient=KNOWN).nodules[0].brock
    assert [nodule.brock for nodule in findings.nodules] == [None, alone]


@pytest.mark.parametrize("spiculation", [{"spiculated": True}, {"proposed": ("spiculated",)}])
def test_a_spiculated_3_or_4_gets_a_hint_of_4x(spiculation):
    findings = exam(ball(1, 9, **spiculation))
    hints = (findings.nodules[0].rule, findings.conclusion.rule, *findings.warnings)
    assert ([hint.count("4X") for hint in hints], categories(findings)) == ([1, 1, 1], ("4A", "4A"))
    assert exam(ball(1, 5, **spiculation)).warnings == ()


@pytest.mark.parametrize(
    ("mm", "facts", "due"),
    [
        (4, {}, date(2024, 11, 30)),
        (7, {}, date(2024, 5, 30)),
        (9, {}, date(2024, 2, 29)),
        (20, {}, date(2023, 11, 30)),
        (7, GUIDELINES["Fleischner"], date(2024, 11, 30)),
        (7, GUIDELINES["BTS"], date(2024, 2, 29)),
        (4, GUIDELINES["BTS"], None),
    ],
)
def test_the_conclusion_names_its_nodule_and_when_the_next_step_is_due(mm, facts, due):
    dated = {"scan": SCAN.model_copy(update={"study_date": date(2023, 11, 30)})}
    conclusion = exam(ball(1, 3, benign="fat"), ball(2, mm), fields=dated, **facts).conclusion
    assert conclusion.due_date == due
    assert conclusion.deciding_id == "N2"


def test_a_later_visit_is_due_by_the_time_that_is_left():
    assert visits((7, 7), [182], purpose="incidental")[-1].conclusion.due_months == 18
    assert visits((7, 7), [91], guideline="bts")[-1].conclusion.due_months == 9


def test_a_nodules_repr_is_one_line():
    assert repr(ball(1, 9)) == "<Nodule N1: 9.0 mm solid, right upper lobe, proposed>"


def test_category_one_needs_a_reader():
    for nodules in ([], [ball(1, 9, benign="calcium", state="accepted")]):
        assert categories(exam(*nodules)) == (None, None)
        assert categories(exam(*nodules, lungs_read=True)) == ("1", "1")


SIZES = st.integers(30, 350).map(lambda tenths: tenths / 10)
SOLID_SHARES = st.sampled_from([None, None, 0, 0.3, 0.7])
SHAPES = st.tuples(SIZES, SOLID_SHARES)
FACTS = st.sampled_from(list(GUIDELINES.values()))
DAYS = st.sampled_from([30, 91, 182, 365, 420, 600, 800, 2000])


def shaped(number, shape, scale=1, confidence=0.9):
    mm, share = round(shape[0] * scale, 1), shape[1]
    return ball(number, mm, confidence, share and round(share * mm, 1), spiculated=False)


def firmness(findings):
    """The urgency of the exam's advice. Advice that is withheld is softer than none."""
    if findings.conclusion.look_at:
        return Urgency.WORK_UP
    return max(nodule.urgency for nodule in findings.nodules)


@settings(max_examples=200)
@given(SHAPES, st.lists(DAYS, min_size=1, max_size=2), FACTS)
def test_growth_never_softens_the_advice(shape, intervals, facts):
    facts = facts | {"patient": KNOWN}
    before = exam(shaped(1, shape), **facts)
    for days in intervals[:-1]:
        before = exam(shaped(1, shape), before=before, days=days, **facts)
    nodules = [
        exam(shaped(1, shape, scale), before=before, days=intervals[-1], **facts).nodules[0]
        for scale in (1, 1.05, 1.1, 1.2, 1.4, 1.8)
    ]
    levels = [(nodule.urgency, rank(nodule.lung_rads or "0")) for nodule in nodules]
    assert levels == sorted(levels)


@settings(max_examples=200)
@given(st.lists(SHAPES, min_size=1, max_size=3), SHAPES, st.sampled_from([0.1, 0.9]), FACTS)
def test_a_further_nodule_never_softens_the_advice(shapes, further, confidence, facts):
    nodules = [shaped(number, shape) for number, shape in enumerate(shapes, 1)]
    fewer = exam(*nodules, patient=KNOWN, **facts)
    more = exam(*nodules, shaped(9, further, 1, confidence), patient=KNOWN, **facts)
    assert firmness(more) >= firmness(fewer)
    assert all(more.nodule(nodule.id).urgency >= nodule.urgency for nodule in fewer.nodules)


@settings(max_examples=200)
@given(SHAPES, SHAPES, DAYS, FACTS)
def test_a_lost_nodule_never_softens_the_advice(kept, lost, days, facts):
    facts = facts | {"patient": KNOWN}
    before = exam(shaped(1, kept), shaped(2, lost), **facts)
    found = exam(shaped(1, kept), shaped(2, lost), before=before, days=days, **facts)
    missing = exam(shaped(1, kept), before=before, days=days, **facts)
    assert firmness(missing) >= max(firmness(found), Urgency.WITHIN_A_YEAR)

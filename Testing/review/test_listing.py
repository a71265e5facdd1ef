import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.nodule import Nodule
from LungCADLib.other_findings.dense_lung import Opacity
from LungCADLib.other_findings.shape import OtherDecision
from LungCADLib.review.contact_sheet import arrangement
from LungCADLib.review.listing import (
    DoubtfulMarks,
    is_plainly_negative,
    left_to_do,
    next_undecided,
    reading_order,
    unfolded,
)
from LungCADLib.review.row_texts import COLUMNS, cells, details
from rated_findings import ball, exam


@pytest.fixture(scope="module")
def analysis():
    scan, masks = drawn_scan([((15, 6, 9), 3.4), ((-18, 0, -8), 5.0), ((18, -6, -12), 3.4)])
    scores = {"N1": 0.8, "N2": 0.1, "N3": 0.9}
    analysis = drawn_analysis(scan, masks)
    for id, suspicion in scores.items():
        analysis = analysis.with_fields(id, suspicion=suspicion)
    return analysis


def marks(rows):
    return [row.id for row in rows if isinstance(row, Nodule | DoubtfulMarks)]


def test_the_category_comes_before_the_score_and_the_rejected_come_last(analysis):
    assert marks(reading_order(analysis.findings)) == ["N2", "N3", "N1"]
    findings = analysis.with_fields("N2", decision=Decision(state="rejected")).findings
    assert marks(reading_order(findings)) == ["N3", "N1", "N2"]


def test_rows_that_are_shown_stay_where_they_are(analysis):
    findings = analysis.with_fields("N2", decision=Decision(state="rejected")).findings
    assert marks(reading_order(findings, ["N2", "N1"])) == ["N2", "N1", "N3"]


def test_the_details_say_what_brock_lacks(analysis):
    assert "No score without: age, sex" in details(analysis.findings.nodule("N1"))


def test_the_next_undecided_mark_is_found_all_the_way_round(analysis):
    findings = analysis.with_fields("N2", decision=Decision(state="accepted")).findings
    rows = reading_order(findings)
    assert [next_undecided(rows, id) for id in (None, "N3", "N1")] == ["N3", "N1", "N3"]


def test_the_scans_warnings_come_first_and_others_after_the_findings_each_once():
    dense = Opacity(id="O1", side="left", volume_ml=50, center_lps_mm=(0, 0, 0))
    fields = {"opacities": (dense,), "scan_warnings": ("Upside down.", "Thick slices.")}
    rows = reading_order(exam(ball(1, 9), fields=fields))
    following = [next_undecided(rows, id) for id in (None, "Upside down.", "Thick slices.")]
    assert following == ["Upside down.", "Thick slices.", "O1"]
    dense = dense.model_copy(update={"decision": OtherDecision(state="accepted")})
    rows = reading_order(
        exam(ball(1, 9, state="accepted"), fields=fields | {"opacities": (dense,)})
    )
    following = [next_undecided(rows, id) for id in ("N1", dense.warning)]
    assert following == [dense.warning, "whole lungs"]


def test_a_new_mark_goes_under_the_others_and_the_whole_lungs_stay_last():
    shown = [row.id for row in reading_order(exam(ball(1, 9), ball(2, 7)))]
    ids = [row.id for row in reading_order(exam(ball(1, 9), ball(2, 7), ball(3, 20)), shown)]
    assert ids == ["N1", "N2", "N3", *shown[2:]]
    assert reading_order(exam(ball(1, 9, state="rejected")))[-1].id == "whole lungs"


def test_the_whole_lungs_come_after_the_last_mark_and_only_until_they_are_read():
    findings = exam(ball(1, 9), ball(2, 7, state="accepted"))
    assert next_undecided(reading_order(findings), "N2") == "N1"
    assert next_undecided(reading_order(findings), "N1") == "whole lungs"
    assert next_undecided(reading_order(exam(lungs_read=True))) is None


def test_only_a_clear_exam_with_nothing_to_weigh_is_plainly_negative():
    read = {"lungs_read": True, "purpose": "screening"}
    assert is_plainly_negative(exam(ball(1, 9, state="rejected"), **read))
    dense = Opacity(id="O1", side="left", volume_ml=50, center_lps_mm=(0, 0, 0))
    others = (
        exam(ball(1, 3, state="accepted"), **read),
        exam(**read | {"purpose": None}),
        exam(**read, incomplete="unreadable"),
        exam(**read, fields={"scan_warnings": ("Thick slices.",)}),
        exam(**read, fields={"opacities": (dense,)}),
    )
    assert not any(map(is_plainly_negative, others))


@given(st.integers(2, 100), st.integers(300, 2000), st.integers(300, 1200))
def test_the_doubtful_marks_pictures_fit_their_place_or_are_not_drawn(count, width, height):
    if fit := arrangement(count, width, height):
        columns, side = fit
        assert side >= 90
        assert 2 * side * columns < width
        assert side * -(-count // columns) < height
    else:
        assert count * 2 * 90**2 > width * height / 4


def test_doubtful_marks_are_one_row_until_they_are_unfolded():
    findings = exam(ball(1, 5, 0.1), ball(2, 9), ball(3, 7, 0.2), ball(4, 4, 0.1))
    rows = reading_order(findings)
    assert marks(rows) == ["N2", "doubtful marks"]
    assert cells(rows[1])[-1] == "3 doubtful marks"
    shown = unfolded([row.id for row in rows], rows[1])
    assert marks(reading_order(findings, shown)) == ["N2", "N3", "N1", "N4"]
    assert marks(reading_order(findings, selected="N1")) == ["N2", "N1", "doubtful marks"]


def test_the_list_shows_what_is_reported_and_the_details_explain_the_scores():
    nodule = exam(ball(1, 10).model_copy(update={"image_number": 57})).nodule("N1")
    assert dict(zip(COLUMNS, cells(nodule), strict=True)) == {
        **{"": "?", "Mark": "N1", "Cat.": "4A", "Lobe": "RUL", "Image": "57"},
        **{"mm": "10.0", "mm³": "524", "Change": "", "Type": "solid"},
    }
    assert "Confidence 90%:</b> how sure the detector is" in details(nodule)
    assert "not a probability of cancer" in details(nodule)


def test_a_row_tells_a_proposed_trait_from_a_confirmed_one(analysis):
    decision = Decision(spiculated=True)
    findings = analysis.with_fields(
        "N1", proposed=("spiculated", "fat"), decision=decision
    ).findings
    assert cells(findings.nodule("N1"))[-1] == "solid, spiculated, fat?"


@pytest.mark.parametrize(
    ("look_at", "words"), [("N2", "proposed for N2"), ("prior N2", "Pair the prior N2")]
)
def test_what_is_left_says_how_to_settle_it(analysis, look_at, words):
    for id in analysis.masks:
        analysis = analysis.with_fields(id, decision=Decision(state="accepted"))
    findings = analysis.updated(
        exam=analysis.findings.exam.model_copy(update={"lungs_read": True}),
        conclusion=analysis.findings.conclusion.model_copy(update={"look_at": (look_at,)}),
    ).findings
    assert words in left_to_do(findings)


def test_a_name_stays_text(analysis):
    findings = analysis.with_fields("N1", decision=Decision(name="<img src=x>")).findings
    assert "&lt;img src=x&gt;" in details(findings.nodule("N1"))

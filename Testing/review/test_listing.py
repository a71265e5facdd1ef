import pytest

from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.types import Opacity
from LungCADLib.review.listing import cells, details, left_to_do, next_undecided, reading_order


@pytest.fixture(scope="module")
def analysis():
    scan, masks = drawn_scan([((15, 6, 9), 3.4), ((-18, 0, -8), 5.0), ((18, -6, -12), 3.4)])
    scores = {"N1": 0.8, "N2": 0.1, "N3": 0.9}
    analysis = drawn_analysis(scan, masks)
    for id, suspicion in scores.items():
        analysis = analysis.with_fields(id, suspicion=suspicion)
    return analysis


def test_the_category_comes_before_the_score_and_the_rejected_come_last(analysis):
    assert [row.id for row in reading_order(analysis.findings)] == ["N2", "N3", "N1"]
    findings = analysis.with_fields("N2", decision=Decision(state="rejected")).findings
    assert [row.id for row in reading_order(findings)] == ["N3", "N1", "N2"]


def test_rows_that_are_shown_stay_where_they_are(analysis):
    findings = analysis.with_fields("N2", decision=Decision(state="rejected")).findings
    assert [row.id for row in reading_order(findings, ["N2", "N1"])] == ["N2", "N1", "N3"]


def test_the_details_say_what_brock_lacks(analysis):
    assert "No score without: age, sex" in details(analysis.findings.nodule("N1"))


def test_the_next_undecided_mark_is_found_all_the_way_round(analysis):
    findings = analysis.with_fields("N2", decision=Decision(state="accepted")).findings
    assert [next_undecided(findings, id) for id in (None, "N3", "N1")] == ["N3", "N1", "N3"]


@pytest.mark.parametrize("incomplete", [None, "unreadable"])
def test_each_dense_region_is_shown_once(analysis, incomplete):
    dense = [Opacity(id=id, side="left", volume_ml=50, center_lps_mm=(0, 0, 0)) for id in "AB"]
    exam = analysis.findings.exam.model_copy(update={"incomplete": incomplete})
    findings = analysis.updated(opacities=tuple(dense), exam=exam).findings
    assert [next_undecided(findings, id) for id in ("A", "B", "N1")] == ["B", "N2", "N2"]


def test_a_row_tells_a_proposed_trait_from_a_confirmed_one(analysis):
    decision = Decision(spiculated=True)
    findings = analysis.with_fields(
        "N1", proposed=("spiculated", "fat"), decision=decision
    ).findings
    assert cells(findings.nodule("N1"), findings)[-1] == "solid, spiculated, fat?"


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

"""The reader can overrule anything and is told what an edit did, and a signature is final."""

import base64
import io
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import slicer
from PIL import Image

from drawing import ball, same_voxels
from drawn_results import BALLS, GRID, drawn_analysis, drawn_scan
from LungCADLib.errors import InputError
from LungCADLib.findings.interpretation import interpret
from LungCADLib.geometry.overlay import unite
from LungCADLib.other_findings.dense_lung import Opacity
from LungCADLib.other_findings.emphysema import Emphysema
from LungCADLib.results.folder import read_findings
from LungCADLib.results.marks import detector_marks
from LungCADLib.review import steps
from LungCADLib.review.contact_sheet import contact_sheet
from LungCADLib.review.listing import next_undecided, reading_order
from LungCADLib.review.steps import SignedError
from LungCADLib.scene import nodes
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.search import Search
from scene_files import open_bundle

SCAN, MASKS = drawn_scan([*BALLS, ((18, -6, -12), 4.0)])
UPSIDE_DOWN = "The scan seems to be upside down."


@pytest.fixture(scope="module")
def analysis():
    """Like a search's, it keeps the detector's marks. Reading a folder would else add them."""
    drawn = drawn_analysis(SCAN, MASKS[:2])
    return drawn.updated(detector_marks=tuple(detector_marks(drawn.findings)))


@pytest.fixture(scope="module")
def misread(analysis):
    """With dense lung and a warning as well."""
    dense = Opacity(id="O1", side="right", volume_ml=300, center_lps_mm=(0, 10, 10))
    mask = ball(dense.center_lps_mm, 8, GRID.with_spacing(2)).trimmed()
    both = analysis.with_other_finding(dense, mask).updated(scan_warnings=(UPSIDE_DOWN,))
    return replace(both, findings=interpret(both.findings))


def review_of(analysis, **options):
    scene = slicer.vtkMRMLScene()
    logic = ReviewLogic(scene, nodes.node_from_volume(scene, SCAN.volume, "3: Lung"), **options)
    logic.show(analysis)
    return logic


def answer_everything(logic, is_real):
    """As the keys do: answer the selected row, and go on to the next."""
    rows = reading_order(logic.update())
    id = next_undecided(rows)
    while id != "whole lungs":
        findings = logic.answer(next(row for row in rows if row.id == id), is_real)
        rows = reading_order(findings, [row.id for row in rows])
        id = next_undecided(rows, id)
    return logic.set_facts(purpose="screening", round="baseline", lungs_read=True)


@pytest.fixture
def signed(analysis):
    logic = review_of(analysis)
    answer_everything(logic, True)
    logic.sign("A Reader")
    return logic


def test_x_on_everything_leaves_no_dense_lung_and_no_warning_in_the_report(misread, tmp_path):
    logic = review_of(misread)
    assert {"Dense lung", "upside down"} <= mentioned(logic.report_text())
    answer_everything(logic, False)
    findings = logic.sign_and_export(tmp_path / "out", "A Reader")
    assert (findings.conclusion.lung_rads, findings.warnings) == ("1", ())
    assert not logic.results.others["O1"].GetDisplayNode().GetSegmentVisibility("O1")
    assert not mentioned((tmp_path / "out" / "report.txt").read_text(encoding="utf-8"))


def mentioned(text):
    return {words for words in ("Dense lung", "upside down") if words.lower() in text.lower()}


def test_a_on_everything_keeps_both_and_calls_nothing_unreadable(misread):
    logic = review_of(misread)
    findings = answer_everything(logic, True)
    assert (findings.opacities[0].decision.state, findings.exam.incomplete) == ("accepted", None)
    logic.sign("A Reader")
    assert mentioned(logic.report_text()) == {"Dense lung", "upside down"}


def test_what_was_overruled_survives_a_new_search_and_a_saved_scene(misread, tmp_path):
    logic = review_of(misread)
    logic.decide("O1", state="rejected")
    logic.reject_warning(UPSIDE_DOWN)
    logic.set_comment("As discussed.")
    findings = logic.show(misread).findings
    assert (findings.opacities[0].decision.state, findings.comment) == ("rejected", "As discussed.")
    assert findings.warnings == ()
    assert logic.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    scene = open_bundle(tmp_path / "scene.mrb", tmp_path / "scene")
    again = ReviewLogic(scene, scene.GetFirstNodeByName("3: Lung"))
    assert same_voxels(again.analysis.other_masks["O1"], misread.other_masks["O1"])
    assert again.reject_warning(UPSIDE_DOWN, rejected=False).warnings == (UPSIDE_DOWN,)
    with pytest.raises(InputError, match="no warning"):
        again.reject_warning("Made up.")


def test_a_grade_can_be_given_where_nothing_was_measured_and_signing_confirms_one(analysis):
    logic = review_of(analysis.with_other_finding(Emphysema(percent=8, perc15_hu=-935), None))
    logic.decide("calcium", grade="severe", state="accepted")
    for id in ("N1", "N2"):
        logic.decide(id, state="accepted")
    logic.set_facts(lungs_read=True)
    reported = logic.sign("A Reader").reported_other_findings
    assert {other.id: other.grade for other in reported} == {
        "emphysema": "moderate",
        "calcium": "severe",
    }


def test_one_answer_rejects_the_doubtful_marks_and_one_undo_brings_them_back():
    analysis = drawn_analysis(SCAN, MASKS)
    for id in ("N2", "N3"):
        analysis = analysis.with_fields(id, confidence=0.1)
    logic = review_of(replace(analysis, findings=interpret(analysis.findings)))
    group = reading_order(logic.update())[1]
    sheet = re.findall(r'base64,([^"]*)', contact_sheet(SCAN.volume, group.nodules, 2, 92))
    close_ups = [np.array(Image.open(io.BytesIO(base64.b64decode(text)))) for text in sheet]
    assert [picture[46, 46].min() > 200 for picture in close_ups] == [True] * 4
    assert [nodule.id for nodule in logic.answer(group, False).rejected] == ["N2", "N3"]
    logic.undo()
    assert logic.update().rejected == ()


@pytest.mark.parametrize(
    "step",
    [
        lambda logic: logic.undo(),
        lambda logic: logic.detect(),
        lambda logic: Search(logic),
        lambda logic: logic.show(drawn_analysis(SCAN, MASKS)),
        lambda logic: logic.decide("N1", state="rejected"),
        lambda logic: logic.set_facts(age=60),
        lambda logic: logic.set_threshold(0.1),
        lambda logic: logic.sign("Another Reader"),
        lambda logic: [logic.results.segmentation.RemoveSegment("N1"), logic.update()],
        lambda logic: [nodes.set_segment(logic.results.segmentation, MASKS[2]), logic.update()],
    ],
)
def test_a_signed_read_is_locked(signed, step):
    before = signed.update()
    with pytest.raises(SignedError, match="A Reader has signed"):
        step(signed)
    assert (signed.update(), signed.to_undo) == (before, "")
    assert sorted(nodes.segment_ids(signed.results.segmentation)) == ["N1", "N2"]


def test_an_amendment_is_a_new_version_with_a_reason_and_undo_stops_at_the_signature(signed):
    first = signed.update()
    signed.amend()
    signed.decide("N1", state="rejected")
    assert [signed.undo().title for _ in range(2)] == ["rejecting N1", "amending"]
    assert (signed.update(), signed.to_undo, signed.to_redo) == (first, "", "")
    signed.amend()
    signed.decide("N1", state="rejected")
    with pytest.raises(InputError, match="needs a `reason`"):
        signed.sign("A Reader")
    second = signed.sign("A Reader", reason="N1 is a vessel.").signed
    assert (second.version, second.predecessor) == (2, first.signed)


def test_a_read_that_cannot_be_saved_is_not_signed(analysis, tmp_path):
    logic = review_of(analysis)
    before = answer_everything(logic, True)
    (tmp_path / "notes.txt").write_text("Someone else's folder")
    with pytest.raises(InputError, match="notes"):
        logic.sign_and_export(tmp_path, "A Reader")
    assert (logic.update(), logic.to_undo[:7]) == (before, "setting")
    logic.sign_and_export(tmp_path / "out", "A Reader")
    assert read_findings(tmp_path / "out").signed
    assert logic.is_saved_in(tmp_path / "out")


def test_a_signed_result_replaces_an_unread_search_whole(signed, analysis, tmp_path):
    signed.export(tmp_path / "out")
    unread = review_of(analysis)
    opened = ReviewLogic.open_folder(unread.scene, tmp_path / "out", unread.volume)
    assert opened.update() == signed.update()


def test_a_dab_in_the_air_beside_a_nodule_is_questioned(analysis):
    asked = []
    logic = review_of(analysis, ask=asked.append)
    (center, radius_mm), brush_mm = BALLS[0], 2.5
    dab = ball(np.add(center, (0, radius_mm + 2 + brush_mm, 0)), brush_mm, GRID)
    nodes.set_segment(logic.results.segmentation, unite([MASKS[0], dab]), "N1")
    with pytest.raises(InputError, match="most of what it adds is plain lung"):
        logic.update()
    assert logic.update() == analysis.findings


def test_an_edit_says_before_and_after(analysis):
    told = []
    logic = review_of(analysis, tell=told.append)
    logic.decide("N2", state="accepted")
    logic.decide("N1", long_axis_mm=16, short_axis_mm=15)
    nodes.set_segment(logic.results.segmentation, ball(BALLS[1][0], 4.4, GRID), "N2")
    then, now = analysis.findings.nodule, logic.update().nodule
    assert told == [
        "",
        f"N1: {then('N1').size.mean_mm:.1f} mm, Lung-RADS 4A → 15.5 mm, Lung-RADS 4B. "
        "The exam: Lung-RADS 4A → 4B.",
        f"N2: {then('N2').size.mean_mm:.1f} mm, Lung-RADS 3 → "
        f"{now('N2').size.mean_mm:.1f} mm, Lung-RADS {now('N2').lung_rads}.",
    ]


def test_a_click_says_what_it_added_and_that_it_undoes_a_rejection(analysis):
    told = []
    logic = review_of(analysis, tell=told.append)
    logic.decide("N2", state="rejected")
    logic.take(partial(steps.add_at, point_lps_mm=BALLS[1][0]))
    assert told[-1].startswith("You had rejected N2, of ")
    assert f"accepted: {logic.update().nodule('N2').size.mean_mm:.1f} mm" in told[-1]

    logic = review_of(analysis.with_nodules(analysis.findings.nodules[:1]), tell=told.append)
    logic.take(partial(steps.add_at, point_lps_mm=BALLS[1][0]))
    assert re.fullmatch(r"Added N\d, solid: [\d.]+ mm, Lung-RADS \w+\.", told[-1])


def test_accepting_a_nodule_says_that_its_proposal_is_still_open(analysis):
    told = []
    logic = review_of(analysis.with_fields("N1", proposed=("spiculated",)), tell=told.append)
    logic.decide("N1", state="accepted")
    assert told == ["Proposed for N1, and not confirmed: spiculation."]


def test_an_outline_is_drawn_while_the_reader_is_asked_about_it(analysis):
    in_the_wall, drawn = ball((0, -23, 0), 1.5, GRID), []

    def ask(_doubt):
        node = logic.scene.GetFirstNodeByName("3: Lung outline in question")
        drawn.append(nodes.mask_from_segment(node, nodes.segment_ids(node)[0]))

    logic = review_of(analysis, ask=ask)
    with pytest.raises(InputError, match="This outline"):
        logic.add_segment(nodes.set_segment(logic.results.segmentation, in_the_wall))
    assert same_voxels(drawn[0], in_the_wall)
    assert logic.scene.GetFirstNodeByName("3: Lung outline in question") is None

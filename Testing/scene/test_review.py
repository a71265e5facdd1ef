import random
import shutil

import numpy as np
import pytest
import slicer
import vtk

from dicom_files import ct_slices, save
from drawing import ball, same_voxels
from drawn_results import BALLS, GRID, drawn_analysis, drawn_scan
from LungCADLib.analysis.settings import Settings
from LungCADLib.cli.main import main
from LungCADLib.errors import InputError
from LungCADLib.findings.nodule import WeakMark
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.contours.seg_nrrd import Segment, write_seg_nrrd
from LungCADLib.malignancy.cropping import CropRule
from LungCADLib.malignancy.inputs import PatchInput
from LungCADLib.results.folder import read_findings
from LungCADLib.scene import nodes
from LungCADLib.scene.review import ReviewLogic
from scene_files import open_bundle

UNMARKED = ((18, -6, -12), 4.0)
SCAN, MASKS = drawn_scan([*BALLS, UNMARKED])
WEAK = WeakMark(center_lps_mm=UNMARKED[0], diameter_mm=8, confidence=0.2)


@pytest.fixture(scope="module")
def analysis():
    return drawn_analysis(SCAN, MASKS[:2], weak_marks=(WEAK,))


@pytest.fixture
def logic(analysis):
    scene = slicer.vtkMRMLScene()
    logic = ReviewLogic(scene, nodes.node_from_volume(scene, SCAN.volume, "CT"))
    logic.show(analysis)
    return logic


def ids(findings):
    return [one.id for one in findings.nodules]


def click(logic, lps_mm):
    return logic.add_at(nodes.lps_to_ras(lps_mm))


def paint(logic, id, mask):
    return nodes.set_segment(logic.results.segmentation, mask, id)


def segment(logic, id):
    return logic.results.segmentation.GetSegmentation().GetSegment(id)


def review_everything(logic):
    paint(logic, "N1", ball(BALLS[0][0], 8, GRID))
    segment(logic, "N1").SetName('<b>"Left" & =1')
    logic.decide("N1", state="accepted", lobe="upper", spiculated=True)
    logic.decide("N2", state="rejected")
    logic.decide(click(logic, UNMARKED[0]), long_axis_mm=9, short_axis_mm=7.5)
    return logic.set_facts(purpose="screening", round="baseline", lungs_read=True, age_years=61)


def test_a_rejected_nodule_leaves_the_category_and_the_report_and_can_return(logic, tmp_path):
    findings = logic.decide("N1", state="rejected")
    assert (ids(findings), findings.conclusion.lung_rads) == (["N2"], "3")
    assert not logic.results.segmentation.GetDisplayNode().GetSegmentVisibility("N1")
    logic.export(tmp_path / "out")
    logic.add_pdf(tmp_path / "out")
    assert (tmp_path / "out" / "report.pdf").read_bytes().startswith(b"%PDF")
    for name in ("report.html", "report.txt", "nodules.csv"):
        assert "N1:" not in (text := (tmp_path / "out" / name).read_text(encoding="utf-8"))
        assert "\nN1," not in text
    assert [one.name for one in read_contours(tmp_path / "out" / "nodules.seg.nrrd")] == ["N2"]
    assert logic.decide("N1", state="accepted").conclusion.lung_rads == "4A"
    assert logic.results.segmentation.GetDisplayNode().GetSegmentVisibility("N1")


def test_size_score_and_category_follow_a_painted_segment(logic, analysis):
    assert logic.update() == analysis.findings
    paint(logic, "N2", ball(BALLS[1][0], 8, GRID))
    before, now = analysis.findings.nodule("N2"), logic.update().nodule("N2")
    assert (now.mean_diameter_mm, now.lung_rads) == (pytest.approx(16, abs=0.4), "4A")
    assert (before.density, now.density) == ("solid", "part-solid")
    assert now.suspicion != before.suspicion
    table = logic.results.table
    assert float(table.GetCellText(1, table.GetColumnIndex("volume_mm3"))) == now.volume_mm3


def test_corrections_count_and_can_be_taken_back(logic, analysis):
    assert logic.decide("N2", long_axis_mm=6.2, short_axis_mm=5.5).nodule("N2").lung_rads == "2"
    assert logic.decide("N1", density="non-solid").conclusion.lung_rads == "2"
    assert logic.decide("N1", density="part-solid", solid_part_mm=6).conclusion.lung_rads == "4A"
    assert logic.decide("N1", side="left", lobe="upper").nodule("N1").place == "left upper lobe"
    logic.decide("N1", density=None, solid_part_mm=None, side=None, lobe=None)
    assert (
        logic.decide("N2", long_axis_mm=None, short_axis_mm=None).nodules
        == analysis.findings.nodules
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"long_axis_mm": -1},
        {"long_axis_mm": float("nan")},
        {"long_axis_mm": 5, "short_axis_mm": 6},
        {"side": "left", "lobe": "middle"},
        {"density": "dense"},
        {"colour": "red"},
    ],
)
def test_a_correction_that_makes_no_sense_changes_nothing(logic, analysis, changes):
    with pytest.raises(InputError):
        logic.decide("N1", **changes)
    assert logic.update() == analysis.findings


def test_a_click_adds_a_nodule_once(logic):
    assert click(logic, UNMARKED[0]) == click(logic, np.add(UNMARKED[0], 1)) == "N3"
    added = logic.update().nodule("N3")
    assert (added.decision.state, added.long_axis_mm) == ("accepted", pytest.approx(8, abs=1.2))
    with pytest.raises(InputError, match="outside the scan"):
        click(logic, (500, 0, 0))
    with pytest.raises(InputError, match="no clear nodule"):
        click(logic, (-15, 12, 15))


def test_a_click_on_a_rejected_outline_outlines_it_anew(logic):
    logic.show(drawn_analysis(SCAN, [ball(BALLS[0][0], 11, GRID)]))
    logic.decide("N1", state="rejected", lobe="upper")
    assert click(logic, BALLS[0][0]) == "N1"
    again = logic.update().nodule("N1")
    assert (again.long_axis_mm, again.lobe) == (pytest.approx(10, abs=1.2), "upper")


def test_two_nodules_within_one_old_outline_both_appear(logic):
    logic.show(drawn_analysis(SCAN, [ball((0, 0, 0), 12, GRID)]))
    parts = [ball((x, 0, 0), 3, GRID) for x in (-6, 6)]
    assert len(logic.show(drawn_analysis(SCAN, parts)).findings.nodules) == 2


def test_a_click_needs_no_search_first():
    scene = slicer.vtkMRMLScene()
    logic = ReviewLogic(scene, nodes.node_from_volume(scene, SCAN.volume, "CT"))
    assert click(logic, UNMARKED[0]) == "N1"
    assert any("not searched" in warning for warning in logic.update().warnings)


def test_a_painted_segment_is_left_out_with_a_warning_until_it_is_added(logic, tmp_path):
    own = nodes.set_segment(logic.results.segmentation, MASKS[2], name="Mine")
    assert "'Mine'" in logic.export(tmp_path / "out").warnings[-1]
    id = logic.add_segment(own)
    exported = logic.export(tmp_path / "out")
    assert (exported.nodule(id).name, exported.warnings) == ("Mine", ())
    assert exported.nodule(id).volume_mm3 == pytest.approx(MASKS[2].volume_mm3, abs=0.1)


def test_a_deleted_segment_is_a_rejection_that_a_new_search_respects(logic, analysis):
    logic.results.segmentation.GetSegmentation().RemoveSegment("N1")
    assert ids(logic.update()) == ids(logic.show(analysis).findings) == ["N2"]
    assert click(logic, BALLS[0][0]) == "N1"


def test_the_slider_outlines_weak_marks_and_spares_what_was_reviewed(logic):
    lowered = logic.set_threshold(0.1)
    assert (ids(lowered), lowered.weak_marks) == (["N1", "N2", "N3"], ())
    assert lowered.nodule("N3").confidence == 0.2
    logic.decide("N2", state="accepted")
    raised = logic.set_threshold(0.95)
    assert ids(raised) == ["N2"]
    assert nodes.segment_ids(logic.results.segmentation) == ["N2"]
    assert [mark.confidence for mark in raised.weak_marks] == [0.9, 0.2]
    assert len(logic.set_threshold(0.5).nodules) == 2


def test_detecting_again_keeps_decisions_edits_and_ids(logic):
    reviewed = review_everything(logic)
    again = logic.show(drawn_analysis(SCAN, [*MASKS[::-1], ball((0, 10, 15), 3, GRID)])).findings
    assert again.nodules[:2] == tuple(
        one.model_copy(update={"brock_rule": again.nodule(one.id).brock_rule})
        for one in reviewed.nodules
    )
    assert (ids(again), again.rejected, again.exam) == (
        ["N1", "N3", "N4"],
        reviewed.rejected,
        reviewed.exam,
    )
    assert "N4" in again.assumptions[0]
    painted = nodes.mask_from_segment(logic.results.segmentation, "N1")
    assert same_voxels(painted, ball(BALLS[0][0], 8, GRID))


def test_the_review_survives_saving_and_so_does_an_edit_not_yet_taken_in(logic, tmp_path):
    reviewed = review_everything(logic)
    assert reviewed.assumptions == ()
    assert logic.scene.WriteToMRB(str(tmp_path / "reviewed.mrb"))
    paint(logic, "N1", MASKS[0])
    assert logic.scene.WriteToMRB(str(tmp_path / "painted.mrb"))

    def reopened(name):
        scene = open_bundle(tmp_path / f"{name}.mrb", tmp_path / name)
        return ReviewLogic(scene, scene.GetFirstNodeByName("CT"))

    assert reopened("reviewed").update() == reviewed
    assert ids(reopened("reviewed").decide("N2", state="accepted")) == ["N1", "N2", "N3"]
    assert reopened("painted").update().nodule("N1").volume_mm3 == pytest.approx(
        MASKS[0].volume_mm3, abs=0.1
    )


def test_a_ct_that_was_moved_since_is_refused(logic):
    transform = vtk.vtkTransform()
    transform.Translate(0, 0, 10)
    parent = logic.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    parent.SetAndObserveTransformToParent(transform)
    logic.volume.SetAndObserveTransformNodeID(parent.GetID())
    with pytest.raises(InputError, match="moved"):
        logic.decide("N1", state="accepted")


@pytest.fixture
def analysed(tmp_path):
    save(ct_slices(SCAN.volume), tmp_path / "ct")
    points = [f"--at={x},{y},{z}" for (x, y, z), _ in BALLS]
    command = ["analyze", str(tmp_path / "ct"), *points, "--out", str(tmp_path / "out")]
    assert main(command) == 0
    return tmp_path / "out", command


def test_a_folder_opens_for_review_and_a_rerun_does_not_replace_the_review(analysed, capsys):
    folder, command = analysed
    logic = ReviewLogic.open_folder(slicer.vtkMRMLScene(), folder)
    assert logic.update() == read_findings(folder)
    reviewed = logic.decide("N1", state="rejected")
    assert logic.export(folder) == reviewed
    assert [one.name for one in read_contours(folder / "seg.dcm")] == ["N2"]
    assert main(command) == 2
    assert "review" in capsys.readouterr().err
    logic.export(folder.with_name("copy"))
    again = ReviewLogic.open_folder(slicer.vtkMRMLScene(), folder.with_name("copy"))
    assert ids(again.decide("N1", state="accepted")) == ["N1", "N2"]


def test_a_folder_opens_only_on_its_own_ct(analysed, tmp_path):
    folder, _ = analysed
    shutil.rmtree(tmp_path / "ct")
    scene = slicer.vtkMRMLScene()
    with pytest.raises(InputError, match="no longer at"):
        ReviewLogic.open_folder(scene, folder)
    with pytest.raises(InputError, match="another CT"):
        ReviewLogic.open_folder(
            scene, folder, nodes.node_from_volume(scene, drawn_scan()[0].volume, "CT")
        )
    turned = nodes.node_from_volume(scene, SCAN.volume.reoriented(-np.eye(3)), "CT")
    assert ids(ReviewLogic.open_folder(scene, folder, turned).update()) == ["N1", "N2"]


def test_outlines_that_were_edited_in_the_folder_are_measured_again(analysed):
    folder, _ = analysed
    masks = {"N1": ball(BALLS[0][0], 8, GRID), "N2": MASKS[1]}
    write_seg_nrrd(
        folder / "nodules.seg.nrrd", [Segment(id, id, masks[id], (1, 0, 0)) for id in masks], GRID
    )
    opened = ReviewLogic.open_folder(slicer.vtkMRMLScene(), folder).update()
    assert opened.nodule("N1").long_axis_mm == pytest.approx(16, abs=0.5)


def test_a_volume_from_the_dicom_database_exports_dicom(analysis, tmp_path):
    slices = ct_slices(SCAN.volume)
    random.Random(1).shuffle(slices)
    save(slices, tmp_path / "ct")
    database = {
        one.SOPInstanceUID: str(tmp_path / "ct" / f"{at:03}.dcm") for at, one in enumerate(slices)
    }
    scene = slicer.vtkMRMLScene()
    volume = nodes.node_from_volume(
        scene, SCAN.volume.reoriented(np.diag([1, 1, -1])[:, ::-1]), "CT"
    )
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(database))
    logic = ReviewLogic(scene, volume, file_for_instance=database.get)
    for nodule in logic.show(analysis).findings.nodules:
        image = next(one for one in slices if one.InstanceNumber == nodule.image_number)
        assert image.ImagePositionPatient[2] == pytest.approx(
            nodule.axial.long_ends_lps_mm[0][2], abs=0.01
        )
    paint(logic, "N2", painted := ball(BALLS[1][0], 6, GRID))
    logic.export(tmp_path / "out")
    first, second = read_contours(tmp_path / "out" / "seg.dcm")
    assert same_voxels(first.mask, MASKS[0])
    assert same_voxels(second.mask, painted)


def test_a_networks_heat_map_is_a_volume_and_the_network_scores_every_nodule(logic, tmp_path):
    from malignancy.test_scorer import BRIGHTNESS, saved

    crop = CropRule(in_plane_mm=8, across_mm=0)
    model = saved(tmp_path / "network", BRIGHTNESS, input=PatchInput(spacing_mm=1.5), crop=crop)
    logic.settings = Settings(suspicion_model=model)
    findings = logic.decide("N1", state="accepted")
    assert findings.versions["suspicion"].startswith("test")
    assert not any(one.reasons for one in findings.nodules)
    heat = nodes.volume_from_node(logic.show_heat_map("N1"))
    assert heat.voxels[heat.grid.nearest_voxel(BALLS[0][0])] > 0.3
    assert heat.voxels[heat.grid.nearest_voxel(np.add(BALLS[0][0], (12, 0, 0)))] < 0.05


def undoable(logic):
    history = slicer.vtkSegmentationHistory()
    history.SetSegmentation(logic.results.segmentation.GetSegmentation())
    history.SaveState()
    return history


def test_an_undo_in_the_editor_takes_the_measurements_back_too(logic, analysis):
    history, before = undoable(logic), analysis.findings.nodule("N1").volume_mm3
    paint(logic, "N1", ball(BALLS[0][0], 8, GRID))
    assert logic.update().nodule("N1").volume_mm3 > 2 * before
    history.RestorePreviousState()
    assert logic.update().nodule("N1").volume_mm3 == before


def test_an_undo_brings_a_deleted_nodule_back(logic):
    history = undoable(logic)
    logic.results.segmentation.RemoveSegment("N1")
    assert ids(logic.update()) == ["N2"]
    history.RestorePreviousState()
    assert ids(logic.update()) == ["N1", "N2"]
    assert logic.other_segments == {}


@pytest.mark.parametrize("off_mm", [-6, 6])
def test_a_click_on_a_slab_finds_the_nodules_own_depth(logic, off_mm):
    id = logic.add_at(nodes.lps_to_ras(np.add(UNMARKED[0], (0, 0, off_mm))), (0, 0, 16))
    assert logic.update().nodule(id).center_lps_mm == pytest.approx(UNMARKED[0], abs=1)


def test_a_new_search_keeps_what_only_the_scans_files_could_tell(analysis):
    scene = slicer.vtkMRMLScene()
    logic = ReviewLogic(scene, nodes.node_from_volume(scene, SCAN.volume, "CT"))
    logic.show(analysis.updated(scan_warnings=("Slices are missing.",)))
    assert "Slices are missing." in logic.show(analysis).findings.warnings


def test_closing_leaves_no_node_of_the_ct(logic):
    logic.close()
    assert not [node for node in logic.scene.GetNodes() if node.IsA("vtkMRMLStorableNode")]

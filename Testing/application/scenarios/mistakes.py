"""A tired reader's mistakes, each on the generated patients that `test_application` prepares."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import slicer

from LungCADLib.results.folder import read_findings
from LungCADLib.scene import nodes
from LungCADLib.tables import read_table
from scenarios.hands import (
    answer_all,
    answering,
    cells,
    choose,
    click,
    click_in_view,
    dicom_database,
    doubt_marks,
    forget_marks_at,
    is_drawn_in,
    load_series,
    look,
    middle_of,
    nodule_near,
    open_module,
    open_tab,
    paint,
    pause,
    phantom_nodules,
    pixel_mm,
    press,
    select_nodule,
    slice_widget,
    type_into,
    until,
)

SOLID_LPS_MM, AT_THE_WALL_LPS_MM = (-76, -14, 50), (121, 54, -30)


def open_case(patients):
    """The panel, on one patient's finished analysis."""
    folders = read_table(patients / "results" / "summary.csv", ["scan", "folder"])
    (folder,) = (row.get("folder") for row in folders if row.get("scan") == "today")
    panel = open_module("LungCAD")
    panel.read(panel.logic.open_folder(patients / "results" / folder).volume)
    pause(0.2)
    return panel


def accept_all(panel):
    answer_all(panel)
    press("L")


def compare(panel, patients):
    """With the earlier CT, which lies 74 mm higher on the table."""
    open_tab(panel.ui, "prior")
    panel.ui.priorFolderEdit.currentPath = str(patients / "earlier result")
    click(panel.ui.compareButton)
    assert panel.session.findings.prior, panel.status.text
    pause()


def the_slider_hides_no_mark(_folder, patients):
    panel = open_case(Path(patients))
    slider, before = panel.ui.sensitivitySlider, panel.session.findings
    for value in (slider.maximum, -100):
        slider.value = value
        pause()
    after = panel.session.findings
    assert (after.nodules, after.reviewed) == (before.nodules, False)
    accept_all(panel)
    assert panel.session.findings.conclusion.lung_rads == before.conclusion.lung_rads


def another_patient_is_loaded(folder, patients):
    with dicom_database(folder, Path(patients, "scans")) as database:
        panel = open_case(Path(patients))
        first, outlines = panel.state.volume, panel.session.results.segmentation
        assert panel.ui.bannerLabel.text.startswith("Phantom, Chest (MRN-004217) · born 1950-01-02")
        slicer.util.selectModule("DICOM")
        second = load_series(database, Path(patients, "scans", "other"))
        assert not is_drawn_in(outlines, "Red")
        open_module("LungCAD")
        assert panel.state.volume is second
        assert slice_widget().mrmlSliceCompositeNode().GetBackgroundVolumeID() == second.GetID()
        for text in (panel.ui.bannerLabel.text, panel.ui.volumeSelector.currentText):
            assert "Other, Patient" in text
            assert "2024-03-05" in text
        assert any("Other, Patient" in text for text in panel.views.annotations.texts("Red"))
        open_tab(panel.ui, "report")
        assert (panel.ui.reportText.plainText, panel.ui.copyButton.enabled) == ("", False)
        choose(panel.ui.volumeSelector, "Phantom, Chest")
        assert panel.state.volume is first
        assert is_drawn_in(outlines, "Red")


def a_prior_row_is_paired_only_with_what_is_on_screen(_folder, patients):
    panel = open_case(Path(patients))
    ui = panel.ui
    compare(panel, Path(patients))
    new = nodule_near(panel, AT_THE_WALL_LPS_MM)
    panel.session.select(new.id)
    grown = nodule_near(panel, SOLID_LPS_MM)
    ui.priorTable.selectRow(cells(ui.priorTable, "Prior").index(grown.prior_id))
    assert panel.session.nodule == grown
    assert not ui.matchButton.enabled

    choose(ui.partnerBox, f"{new.id},")
    assert np.linalg.norm(middle_of("Red") - new.center_lps_mm) < 2
    with answering("Cancel") as asked:
        click(ui.matchButton)
    assert "different lungs" in asked[0]
    assert nodule_near(panel, AT_THE_WALL_LPS_MM).change == "new"


def the_prior_opens_at_the_same_place(_folder, patients):
    panel = open_case(Path(patients))
    compare(panel, Path(patients))
    for nodule in panel.session.findings.nodules:
        select_nodule(panel.ui, nodule.id)
        for view in ("Red", "Close-up"):
            shift_mm = middle_of(f"{view}+") - middle_of(view)
            assert np.linalg.norm(shift_mm - (0, 0, 74)) < 3, shift_mm
        if prior_id := panel.session.nodule.prior_id:
            assert any(text.startswith(prior_id) for text in panel.views.annotations.texts("Red+"))
    before = middle_of("Red+")
    slice_widget().sliceLogic().SetSliceOffset(slice_widget().sliceLogic().GetSliceOffset() + 30)
    assert abs((middle_of("Red+") - before)[2] - 30) < 3
    panel.session.select(nodule_near(panel, SOLID_LPS_MM).id)
    for size in ((1700, 768), (1920, 1080), (1366, 768)):  # Another zoom would look like growth.
        slicer.util.mainWindow().resize(*size)
        pause()
        for view in ("Red", "Close-up"):
            assert abs(pixel_mm(f"{view}+") / pixel_mm(view) - 1) < 0.01, (size, view)
    assert not panel.ui.chartLabel.pixmap.isNull()
    look("prior")


def one_undo_covers_every_step(_folder, patients):
    panel = open_case(Path(patients))
    ui, nodule = panel.ui, nodule_near(panel, SOLID_LPS_MM)
    others = phantom_nodules()[1:3]
    forget_marks_at(panel, *(other.center_lps_mm for other in others))
    states = [panel.session.findings]
    select_nodule(ui, nodule.id)
    open_tab(ui, "outline")
    assert panel.state.selected == ui.outlineEditor.currentSegmentID() == nodule.id
    with answering("Keep", is_expected=False):  # The stroke runs out into the lung.
        paint(ui.outlineEditor, nodule.center_lps_mm, drag_mm=(6, 0, 0))
    until(lambda: panel.session.nodule.volume_mm3 > nodule.volume_mm3)
    assert f"{nodule.id}: {nodule.size.mean_mm:.1f} mm" in panel.status.text
    open_tab(ui, "nodules")
    for other in others:
        states.append(panel.session.findings)
        press("C")
        with answering("Keep", is_expected=False):
            click_in_view(other.center_lps_mm)
        assert panel.session.nodule.origin == "given", panel.status.text
    open_tab(ui, "outline")
    for state in reversed(states):
        press("Ctrl+Z")
        pause()
        assert panel.session.findings == state
    press("Ctrl+Y")
    assert panel.session.nodule.volume_mm3 > nodule.volume_mm3


def a_slip_in_an_axis_is_questioned(_folder, patients):
    panel = open_case(Path(patients))
    ui, nodule = panel.ui, nodule_near(panel, AT_THE_WALL_LPS_MM)
    select_nodule(ui, nodule.id)
    ui.rowTabs.setCurrentWidget(ui.correctTab)
    assert f"{nodule.axial.long_mm:.1f} mm" in ui.decision_long_axis_mm.placeholderText
    with answering("Cancel") as asked:
        type_into(ui.decision_long_axis_mm, "1")
    assert "would be 1.0 mm" in asked[0]
    assert (panel.session.nodule, ui.decision_long_axis_mm.text) == (nodule, "")
    type_into(ui.decision_long_axis_mm, "12,5")
    assert panel.session.nodule.long_axis_mm == 12.5
    look("correct")
    ui.rowTabs.setCurrentWidget(ui.detailsTab)

    start, end = nodes.points_from_node(panel.axes.lines["long"])
    click_in_view(end, drag_mm=(start - end) * 2 / 12.5)
    assert abs(panel.session.nodule.long_axis_mm - 10.5) < 0.7, panel.status.text
    dragged, ends = panel.session.nodule, nodes.points_from_node(panel.axes.lines["long"])
    click_in_view(ends[0], drag_mm=(15, 15, 0), button="Middle")  # Meant as a pan.
    assert panel.session.nodule == dragged
    assert np.allclose(nodes.points_from_node(panel.axes.lines["long"]), ends)
    press("X")
    assert panel.session.findings.nodule(nodule.id).decision.state == "rejected", "the keys stopped"


def a_click_in_the_wall_and_a_stray_dab_are_questioned(_folder, patients):
    panel = open_case(Path(patients))
    before, nodule = panel.session.findings, nodule_near(panel, SOLID_LPS_MM)
    for place in ((0, 0, 0), (-135, 0, 0)):
        press("C")
        with answering("Cancel", is_expected=False):
            click_in_view(place)
        assert panel.status.text
        assert panel.session.findings == before
    select_nodule(panel.ui, nodule.id)
    open_tab(panel.ui, "outline")
    with answering("Cancel") as asked:
        paint(panel.ui.outlineEditor, np.add(nodule.center_lps_mm, (0, 45, 0)))
    assert "separate piece" in asked[0]
    with answering("Cancel") as asked:
        beside_mm = nodule.long_axis_mm / 2 + 4.5
        paint(panel.ui.outlineEditor, np.add(nodule.center_lps_mm, (0, beside_mm, 0)))
    assert f"takes {nodule.id} from" in asked[0]
    assert panel.session.review.update() == before
    mask = nodes.mask_from_segment(panel.session.results.segmentation, nodule.id)
    assert abs(mask.volume_mm3 - nodule.volume_mm3) < 0.1


def what_is_called_done_is_on_disk(folder, patients):
    results = Path(
        shutil.copytree(Path(patients, "results"), Path(tempfile.mkdtemp(dir=folder), "r"))
    )
    panel = open_module("LungCAD")
    ui = panel.ui
    open_tab(ui, "cases")
    ui.worklistFolderEdit.currentPath = str(results)
    click(ui.listCasesButton)
    assert "Other, Patient (MRN-2)" in cells(ui.caseTable, "Patient")
    click(ui.nextCaseButton)
    case = Path(panel.state.case_folder)
    assert (case / "scene.mrb").exists()
    accept_all(panel)
    while "is ready to sign" not in ui.caseLabel.text:
        assert "not saved yet" in ui.caseLabel.text
        pause(0.05)
    assert read_findings(case) == panel.session.findings
    rows = read_table(results / "summary.csv", ["folder", "reviewed", "message"])
    (row,) = (row for row in rows if row.get("folder") == case.name)
    assert row.get("reviewed") == "yes"
    assert "not reviewed" not in row.get("message")
    assert not (case / "scene.mrb").exists()
    press("Ctrl+Z")
    until(lambda: "is started" in ui.caseLabel.text)
    assert not read_findings(case).exam.lungs_read
    panel.session.select(panel.session.findings.nodules[0].id)
    press("X")
    findings = panel.session.findings
    assert read_findings(case) != findings
    slicer.mrmlScene.Clear()
    assert read_findings(case) == findings


def keys_that_are_typed_ahead_all_count(_folder, patients):
    """Only the system's own key events queue up as a typist's do."""
    panel = open_case(Path(patients))
    window, order = str(slicer.util.mainWindow().winId()), panel.session.order[:5]
    subprocess.run(["xdotool", "windowfocus", "--sync", window], check=True)
    until(slicer.app.activeWindow)
    subprocess.run(["xdotool", "key", *"axyxaw"], check=True)
    until(lambda: panel.state.soft_tissue)
    states = [panel.session.findings.nodule(id).decision.state for id in order]
    assert states == ["accepted", "rejected", "accepted", "rejected", "accepted"]


def dense_lung_and_a_proposal_are_not_passed_by_habit(_folder, patients):
    panel = open_module("LungCAD")
    panel.read(panel.logic.open_folder(Path(patients, "dense result")).volume)
    pause(0.2)
    ui, before = panel.ui, panel.session.findings
    assert cells(ui.noduleTable, "Type")[:2] == ["O1 dense lung", "O2 dense lung"]
    assert "O1 dense lung" in panel.views.annotations.texts("Red")
    look("dense")
    press("X")
    press("A")
    findings = panel.session.findings
    assert [dense.decision.state for dense in findings.opacities] == ["rejected", "accepted"]
    assert findings.exam.incomplete is None
    panel.session.select(findings.opacities[1].warning)
    press("X")
    assert not any("Dense lung" in warning for warning in panel.session.findings.warnings)
    for _ in range(3):
        press("Ctrl+Z")
    assert panel.session.findings == before

    calcified = nodule_near(panel, SOLID_LPS_MM)
    select_nodule(ui, calcified.id)
    assert "calcium" in ui.proposalLabel.text
    press("Y")
    after = panel.session.findings.nodule(calcified.id)
    assert (calcified.lung_rads, after.lung_rads, after.decision.state) == ("4A", "1", "accepted")


def doubtful_marks_are_seen_before_one_key_rejects_them(_folder, patients):
    panel = open_case(Path(patients))
    ids = [nodule.id for nodule in panel.session.findings.nodules[:2]]
    doubt_marks(panel, ids)
    panel.session.select("doubtful marks")
    pause()
    assert panel.nodules.sheet.label.visible
    assert panel.nodules.sheet.label.text.count("<img") == 2 * len(panel.session.selected.nodules)
    look("doubtful")
    press("X")
    assert set(ids) <= {nodule.id for nodule in panel.session.findings.rejected}


def a_grade_can_be_overruled(_folder, patients):
    panel = open_case(Path(patients))
    accept_all(panel)
    panel.session.do("", lambda review: review.decide("emphysema", grade="mild", state="proposed"))
    press("S")
    assert "can't be signed yet" in panel.status.text
    assert panel.state.selected == "emphysema"
    choose(panel.ui.other_grade, "Severe")
    assert "Emphysema: severe" in cells(panel.ui.noduleTable, "Type")
    press("X")
    assert "emphysema" not in [one.id for one in panel.session.findings.reported_other_findings]


def the_list_and_the_views_stay_as_the_reader_left_them(_folder, patients):
    panel = open_case(Path(patients))
    ui, first, order = panel.ui, panel.state.selected, cells(panel.ui.noduleTable, "Mark")
    display = panel.state.volume.GetDisplayNode()
    display.SetWindowLevel(1000, -400)
    press("X")
    press("P")
    assert (panel.state.selected, cells(ui.noduleTable, "Mark")) == (first, order)
    assert display.GetLevel() == -400
    for level in (40, -600):
        press("W")
        assert display.GetLevel() == level

    press("N")
    nodule = panel.session.nodule
    texts = panel.views.annotations.texts("Red")
    (xy,) = (xy for text, xy in texts.items() if text.startswith(f"{nodule.id} "))
    at = nodes.ras_to_lps(
        slice_widget().mrmlSliceNode().GetXYToRAS().MultiplyPoint([*xy, 0, 1])[:3]
    )
    assert np.linalg.norm(at - nodule.center_lps_mm) < nodule.long_axis_mm / 2 + 4
    press("+")
    assert panel.session.nodule.long_axis_mm > nodule.long_axis_mm + 1
    press("-")

    for view in ("Red", "Green", "Yellow", "Close-up"):
        slice_widget(view).sliceLogic().SetSliceOffset(0)
    press("X")
    assert "was not on screen" in panel.status.text
    assert panel.session.nodule.decision.state == "proposed"
    open_tab(ui, "patient")
    type_into(ui.fact_age_years, "67")
    assert panel.session.findings.patient.age_years == 67

"""A whole read of the DICOM series of LIDC-IDRI-0003."""

import re
from pathlib import Path

import numpy as np
import pydicom
import slicer

from LungCADLib.geometry.volume import Volume
from LungCADLib.results.folder import read_findings
from LungCADLib.scene import nodes
from scenarios.hands import (
    answering,
    cells,
    choose,
    click,
    click_in_view,
    dicom_database,
    find_nodules,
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
    press,
    scroll,
    select_nodule,
    slice_widget,
    type_into,
    until,
)

# By LIDC's readers, of whom one marked the haze.
SMALL_LPS_MM, HAZE_LPS_MM = (23.5, -47.6, -172.3), (74.0, 74.5, -213.0)
# The aorta, its edge, the pulmonary artery and the chest wall.
NO_NODULES_LPS_MM = ((10, 63, -189), (19, 66, -189), (30, 34, -189), (122, 44, -189))
SHIFT_LPS_MM = np.array([12.0, -20.0, 35.0])


def play(folder, scan, by_the_command):
    with dicom_database(folder, scan) as database:
        load_series(database, scan)
        panel = open_module("LungCAD")
        detect(panel)
        assert_equal_to_the_command(panel.session.findings, read_findings(Path(by_the_command)))
        click_outside_the_lungs(panel)
        add_one(panel)
        reject_one(panel)
        edit_one(panel)
        give_facts(panel)
        compare(panel)
        export(panel, folder)
        save_and_reopen(panel, folder)


def detect(panel):
    ui = panel.ui
    assert "LIDC-IDRI-0003" in ui.bannerLabel.text
    find_nodules(panel)
    findings = panel.session.findings
    assert len(findings.nodules) >= 3
    assert findings.scan.series_uid
    assert all(nodule.image_number for nodule in findings.nodules)
    sure = {nodule.id for nodule in findings.nodules if not nodule.doubtful}
    assert set(cells(ui.noduleTable, "Mark")[: len(sure)]) == sure
    categories = cells(ui.noduleTable, "Cat.")[: len(sure)]
    assert categories == sorted(categories, reverse=True)
    assert panel.session.nodule.lung_rads == findings.conclusion.likely_lung_rads
    measured_at = np.mean(panel.session.nodule.axial.long_ends_lps_mm, axis=0)
    for view in ("Red", "Green", "Yellow"):
        assert np.linalg.norm(middle_of(view) - measured_at) < 2
    assert panel.state.volume.GetDisplayNode().GetLevel() == -600
    assert "Suspicion" in ui.detailsText.plainText
    look("review")
    first = panel.state.selected
    for id in {"doubtful marks", "whole lungs"}.intersection(panel.session.order):
        panel.session.select(id)
        scroll(-45 * (id == "whole lungs"))
        look(f"real {id}")
    panel.session.select(first)


def assert_equal_to_the_command(findings, expected):
    """The command ran in another Python, whose libraries may round a last digit otherwise."""
    assert (findings.warnings, findings.scan) == (expected.warnings, expected.scan)
    assert findings.conclusion == expected.conclusion
    for ours, theirs in zip(findings.nodules, expected.nodules, strict=True):
        assert (ours.id, ours.size, ours.place) == (theirs.id, theirs.size, theirs.place)


def click_outside_the_lungs(panel):
    before = panel.session.findings
    for place in NO_NODULES_LPS_MM:
        press("C")
        with answering("Cancel", is_expected=False):
            click_in_view(place)
        assert panel.session.findings == before
        assert panel.status.text
    panel.session.select(panel.state.selected)


def reject_one(panel):
    ui, first = panel.ui, panel.session.nodule.id
    press("A")
    assert panel.session.findings.nodule(first).decision.state == "accepted"
    assert panel.session.nodule.id != first

    count = len(panel.session.findings.every_nodule)
    ui.sensitivitySlider.value = ui.sensitivitySlider.maximum
    until(lambda: len(panel.session.findings.every_nodule) > count)
    weakest = min(panel.session.findings.nodules, key=lambda nodule: nodule.confidence).id
    select_nodule(ui, weakest)
    press("X")
    ui.sensitivitySlider.value = 0
    pause(1)
    assert [nodule.id for nodule in panel.session.findings.rejected] == [weakest]
    assert cells(ui.noduleTable, "").count("✗") == 1
    assert len(panel.session.findings.every_nodule) == count + 1


def add_one(panel):
    ui, first = panel.ui, panel.state.selected
    forget_marks_at(panel, HAZE_LPS_MM, SMALL_LPS_MM)
    press("C")
    click_in_view(HAZE_LPS_MM)
    added = panel.session.nodule
    assert (added.origin, added.decision.state) == ("given", "accepted"), panel.status.text
    assert np.linalg.norm(np.subtract(added.center_lps_mm, HAZE_LPS_MM)) < 8
    assert not ui.addButton.checked

    # A slab shows a nodule from another slice, and a click there means that nodule.
    ui.slabBox.value = 20
    press("M")
    assert slice_widget().mrmlSliceNode().GetSlabReconstructionEnabled()
    press("C")
    click_in_view(np.add(SMALL_LPS_MM, (0, 0, 7.5)))
    clicked = panel.session.nodule
    assert np.linalg.norm(np.subtract(clicked.center_lps_mm, SMALL_LPS_MM)) < 2, panel.status.text
    assert (clicked.origin, clicked.decision.state) == ("given", "accepted")
    look("slab")
    press("M")
    select_nodule(ui, first)


def edit_one(panel):
    ui, before = panel.ui, nodule_near(panel, SMALL_LPS_MM)
    select_nodule(ui, before.id)
    open_tab(ui, "outline")
    editor = ui.outlineEditor
    assert editor.currentSegmentID() == before.id
    for undo in (True, False):
        with answering("Keep", is_expected=False):  # The stroke runs out into the lung.
            paint(editor, before.center_lps_mm, drag_mm=(before.long_axis_mm, 0, 0))
        until(lambda: panel.session.nodule.long_axis_mm > before.long_axis_mm + 2)
        if undo:
            press("Ctrl+Z")
            until(lambda: panel.session.nodule.volume_mm3 == before.volume_mm3)
    assert f"{panel.session.nodule.volume_mm3:.0f} mm³" in ui.outlineLabel.text
    look("outline")


def give_facts(panel):
    ui = panel.ui
    open_tab(ui, "patient")
    assert editor_is_closed(ui)
    choose(ui.fact_purpose, "Screening")
    type_into(ui.fact_age_years, "67")
    choose(ui.fact_sex, "Female")
    choose(ui.fact_family_history, "No")
    choose(ui.fact_emphysema, "Yes")
    press("X")
    assert panel.session.nodule.decision.state == "accepted", "a key acted on a hidden list"
    look("patient")
    open_tab(ui, "nodules")
    ui.rowTabs.setCurrentWidget(ui.correctTab)
    choose(ui.decision_spiculated, "No")
    ui.rowTabs.setCurrentWidget(ui.detailsTab)
    assert panel.session.findings.patient.age_years == 67
    assert f"Brock risk: {panel.session.nodule.brock:.1%}" in ui.detailsText.plainText


def editor_is_closed(ui):
    return ui.outlineEditor.activeEffect() is None and ui.outlineEditor.segmentationNode() is None


def compare(panel):
    """The prior is the same scan, lying elsewhere."""
    ui, ct = panel.ui, nodes.volume_from_node(panel.state.volume)
    grid = type(ct.grid)(
        ct.grid.shape, ct.grid.spacing_mm, ct.grid.origin_lps_mm + SHIFT_LPS_MM, ct.grid.direction
    )
    prior = nodes.node_from_volume(slicer.mrmlScene, Volume(ct.voxels, grid), "Last year")
    open_tab(ui, "prior")
    choose(ui.priorSelector, "Last year")
    click(ui.compareButton)
    until(lambda: not panel.searching.is_running)
    assert "Fill in the interval" in panel.status.text
    type_into(ui.intervalEdit, "365")
    click(ui.compareButton)
    largest = max(panel.session.findings.nodules, key=lambda nodule: nodule.volume_mm3)
    assert largest.change == "stable", panel.status.text
    assert "same images" in panel.warnings.text
    select_nodule(ui, largest.id)
    assert np.linalg.norm(middle_of("Red+") - middle_of("Red") - SHIFT_LPS_MM) < 2
    shown = slice_widget("Red+").mrmlSliceCompositeNode().GetBackgroundVolumeID()
    assert shown == panel.session.results.prior_volume.GetID()
    assert not is_drawn_in(panel.session.review_of(prior).results.segmentation, "Red")
    look("real-prior")


def export(panel, folder):
    ui = panel.ui
    open_tab(ui, "report")
    ui.exportFolderEdit.currentPath = str(folder / "exports")
    click(ui.exportButton)
    (written,) = (folder / "exports").iterdir()
    assert str(written) in panel.status.text
    assert read_findings(written).nodules == panel.session.findings.nodules
    segments = pydicom.dcmread(written / "seg.dcm").SegmentSequence
    assert len(segments) == sum(not nodule.doubtful for nodule in panel.session.findings.nodules)
    assert pydicom.dcmread(written / "sr.dcm").Modality == "SR"
    (rejected,) = panel.session.findings.rejected
    assert not re.search(rf"\b{rejected.id}\b", ui.reportText.plainText)
    assert ui.openReportButton.enabled
    look("report")


def save_and_reopen(panel, folder):
    findings, selected = panel.session.findings, panel.state.selected
    panel.ui.slabBox.value = 12
    bundle = str(Path(folder, "read.mrb"))
    assert slicer.util.saveScene(bundle)
    slicer.mrmlScene.Clear()
    pause()
    assert panel.ui.noduleTable.rowCount == 0
    slicer.util.loadScene(bundle)
    pause(1.5)
    assert panel.session.findings == findings
    assert (panel.state.selected, panel.ui.slabBox.value) == (selected, 12)
    assert panel.session.results.segmentation.GetDisplayNode().GetSegmentVisibility(selected)
    open_tab(panel.ui, "nodules")
    panel.session.select(selected)
    press("X")
    assert panel.session.findings.nodule(selected).decision.state == "rejected", panel.status.text
    look("reopened")

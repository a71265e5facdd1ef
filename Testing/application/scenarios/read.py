"""A whole read of the DICOM series of LIDC-IDRI-0003."""

from pathlib import Path

import numpy as np
import pydicom
import slicer
from DICOMLib import DICOMUtils

from LungCADLib.geometry.volume import Volume
from LungCADLib.results.folder import read_findings
from LungCADLib.scene import nodes
from scenarios.hands import (
    cells,
    choose,
    click,
    click_in_view,
    find_nodules,
    look,
    middle_of,
    open_module,
    open_tab,
    pause,
    press,
    select_nodule,
    slice_widget,
    until,
)

# By LIDC's readers, of whom one marked the haze.
SMALL_LPS_MM, HAZE_LPS_MM = (23.5, -47.6, -172.3), (74.0, 74.5, -213.0)
SHIFT_LPS_MM = np.array([12.0, -20.0, 35.0])


def play(folder, scan):
    with DICOMUtils.TemporaryDICOMDatabase(str(folder / "database")) as database:
        DICOMUtils.importDicom(scan, database)
        DICOMUtils.loadPatientByUID(database.patients()[0])
        panel = open_module("LungCAD")
        detect(panel)
        rejected = reject_one(panel)
        add_one(panel)
        edit_one(panel)
        give_facts(panel)
        compare(panel)
        export(panel, folder, rejected)
        save_and_reopen(panel, folder)


def detect(panel):
    ui = panel.ui
    assert ui.volumeSelector.currentNode().GetAttribute("DICOM.instanceUIDs")
    find_nodules(panel)
    findings = panel.session.findings
    assert len(findings.nodules) >= 3
    assert findings.scan.series_uid
    assert all(one.image_number for one in findings.nodules)
    keys = list(zip(cells(ui.noduleTable, 2), cells(ui.noduleTable, 3), strict=True))
    assert keys == sorted(keys, reverse=True)
    for view in ("Red", "Green", "Yellow"):
        assert np.linalg.norm(middle_of(view) - panel.session.nodule.center_lps_mm) < 2
    assert panel.state.volume.GetDisplayNode().GetLevel() == -600
    assert "Suspicion" in ui.detailsText.plainText
    look("review")


def reject_one(panel):
    ui, first = panel.ui, panel.session.nodule.id
    press("A")
    assert panel.session.findings.nodule(first).decision.state == "accepted"
    assert panel.session.nodule.id != first

    count = ui.noduleTable.rowCount
    ui.sensitivitySlider.value = ui.sensitivitySlider.maximum - 10
    until(lambda: ui.noduleTable.rowCount > count, 60)
    weakest = min(panel.session.findings.nodules, key=lambda one: one.confidence).id
    select_nodule(ui, weakest)
    press("X")
    click(ui.defaultSensitivityButton)
    assert [one.id for one in panel.session.findings.rejected] == [weakest]
    assert cells(ui.noduleTable, 0)[-1] == "✗"
    assert ui.noduleTable.rowCount == count + 1
    return weakest


def add_one(panel):
    ui = panel.ui
    ui.sensitivitySlider.value = ui.sensitivitySlider.minimum
    until(lambda: panel.session.findings.operating_point > 0.9, 30)
    press("C")
    click_in_view(HAZE_LPS_MM)
    added = panel.session.nodule
    assert (added.origin, added.decision.state) == ("given", "accepted"), panel.status.text
    assert np.linalg.norm(np.subtract(added.center_lps_mm, HAZE_LPS_MM)) < 8
    assert not ui.addButton.checked
    click(ui.defaultSensitivityButton)

    # A slab shows a nodule from another slice, and a click there means that nodule.
    ui.slabBox.value = 20
    press("M")
    assert slice_widget().mrmlSliceNode().GetSlabReconstructionEnabled()
    press("C")
    click_in_view(np.add(SMALL_LPS_MM, (0, 0, 7.5)))
    clicked = panel.session.nodule
    assert np.linalg.norm(np.subtract(clicked.center_lps_mm, SMALL_LPS_MM)) < 2, panel.status.text
    assert clicked.decision.state == "accepted"
    look("slab")
    press("M")


def edit_one(panel):
    ui, before = panel.ui, panel.session.nodule
    open_tab(ui, "outline")
    editor = ui.outlineEditor
    assert editor.currentSegmentID() == before.id
    editor.setActiveEffectByName("Paint")
    editor.activeEffect().setCommonParameter("BrushDiameterIsRelative", 0)
    editor.activeEffect().setCommonParameter("BrushAbsoluteDiameter", 5)
    for undo in (True, False):
        click_in_view(before.center_lps_mm, drag_mm=(before.long_axis_mm, 0, 0))
        until(lambda: panel.session.nodule.long_axis_mm > before.long_axis_mm + 2, 30)
        if undo:
            editor.undo()
            until(lambda: panel.session.nodule.volume_mm3 == before.volume_mm3, 30)
    assert f"{panel.session.nodule.volume_mm3:.0f} mm³" in ui.outlineLabel.text
    look("outline")


def give_facts(panel):
    ui = panel.ui
    open_tab(ui, "patient")
    assert editor_is_closed(ui)
    choose(ui.fact_purpose, "Screening (Lung-RADS)")
    ui.fact_age_years.value = 67
    choose(ui.fact_sex, "Female")
    choose(ui.fact_family_history, "No")
    choose(ui.fact_emphysema, "Yes")
    press("X")
    assert panel.session.nodule.decision.state == "accepted", "a key acted on a hidden list"
    look("patient")
    open_tab(ui, "nodules")
    ui.correctionsBox.collapsed = False
    choose(ui.decision_spiculated, "No")
    ui.correctionsBox.collapsed = True
    assert panel.session.findings.patient.age_years == 67
    assert "Brock risk" in ui.detailsText.plainText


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
    ui.priorSelector.setCurrentNode(prior)
    click(ui.compareButton)
    until(lambda: not panel.searching.is_running)
    assert "Fill in the interval" in panel.status.text
    ui.intervalBox.value = 365
    click(ui.compareButton)
    largest = max(panel.session.findings.nodules, key=lambda one: one.volume_mm3)
    assert largest.change == "stable", panel.status.text
    assert "same images" in panel.warnings.text
    select_nodule(ui, largest.id)
    assert np.linalg.norm(middle_of("Red+") - middle_of("Red") - SHIFT_LPS_MM) < 2
    shown = slice_widget("Red+").mrmlSliceCompositeNode().GetBackgroundVolumeID()
    assert shown == panel.session.results.prior_volume.GetID()
    assert not panel.session.review_of(prior).results.segmentation.GetDisplayVisibility()
    look("real-prior")


def export(panel, folder, rejected):
    ui = panel.ui
    open_tab(ui, "report")
    ui.exportFolderEdit.currentPath = str(folder / "exports")
    click(ui.exportButton)
    (written,) = (folder / "exports").iterdir()
    assert str(written) in panel.status.text
    assert read_findings(written).nodules == panel.session.findings.nodules
    segments = pydicom.dcmread(written / "seg.dcm").SegmentSequence
    assert len(segments) == len(panel.session.findings.nodules)
    assert pydicom.dcmread(written / "sr.dcm").Modality == "SR"
    assert f"{rejected}:" not in ui.reportText.plainText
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
    press("X")
    assert panel.session.findings.nodule(selected).decision.state == "rejected", panel.status.text
    look("reopened")

"""The steps of docs/tutorial.md."""

import numpy as np
import slicer

from scenarios.hands import (
    answering,
    cells,
    choose,
    click,
    click_in_view,
    find_nodules,
    load_sample,
    look,
    open_module,
    open_tab,
    pause,
    press,
    slice_widget,
    until,
)


def play(folder):
    panel = open_module("LungCAD")
    ui, layout = panel.ui, slicer.app.layoutManager().layout
    assert not ui.findButton.enabled
    look("empty")
    ct = load_sample("Chest phantom")
    assert ui.volumeSelector.currentNode() is ct
    find_nodules(panel)
    assert ui.noduleTable.rowCount == 5
    assert "provisional" in ui.conclusionLabel.text
    look("phantom")

    press("C")
    click_in_view((-60, 20, 20))
    assert "no clear nodule" in panel.status.text
    for _ in range(5):
        press("A")
    assert set(cells(ui.noduleTable, 0)) == {"✓"}
    click(ui.fact_lungs_read)
    open_tab(ui, "patient")
    choose(ui.fact_purpose, "Screening (Lung-RADS)")
    choose(ui.fact_round, "Baseline")
    assert "provisional" not in ui.conclusionLabel.text
    choose(ui.fact_round, "Follow-up")

    earlier = load_sample("Chest phantom, earlier")
    assert ui.volumeSelector.currentNode() is ct
    assert slicer.util.exportNode(earlier, str(folder / "dropped.nrrd"))
    slicer.util.loadVolume(str(folder / "dropped.nrrd"))
    pause()
    assert slice_widget().mrmlSliceCompositeNode().GetBackgroundVolumeID() == ct.GetID()
    open_tab(ui, "prior")
    ui.priorSelector.setCurrentNode(earlier)
    ui.intervalBox.value = 365
    click(ui.compareButton)
    until(lambda: panel.session.findings.prior)
    pause()
    changes = cells(ui.noduleTable, 7)
    assert sorted(changes) == ["growing", "new", "stable", "stable", "stable"], changes
    ui.priorTable.selectRow(["growing" in now for now in cells(ui.priorTable, 3)].index(True))
    look("prior")

    open_tab(ui, "report")
    ui.exportFolderEdit.currentPath = str(folder / "exports")
    click(ui.exportButton)
    (report,) = folder.glob("exports/*/report.txt")
    assert "doubling time" in report.read_text(encoding="utf-8")
    report.write_text("My own words")
    with answering("Cancel"):
        click(ui.exportButton)
    assert report.read_text() == "My own words"
    with answering("Replace"):
        click(ui.exportButton)
    assert "doubling time" in report.read_text(encoding="utf-8")

    draw_one(panel)
    ui.volumeSelector.setCurrentNode(earlier)
    pause()
    assert ui.noduleTable.rowCount == 4
    assert (ui.priorSelector.currentNode(), ui.intervalBox.value) == (None, 0)
    assert slicer.app.layoutManager().layout == layout


def draw_one(panel):
    ui, place = panel.ui, np.array([70.0, 30.0, 20.0])
    open_tab(ui, "outline")
    click(slicer.util.findChild(ui.outlineEditor, "AddSegmentButton"))
    ui.outlineEditor.setActiveEffectByName("Paint")
    click_in_view(place, drag_mm=(4, 0, 0))
    assert "not measured" in ui.outlineLabel.text
    click(ui.addSegmentButton)
    assert panel.session.nodule.origin == "drawn", panel.status.text
    assert np.linalg.norm(panel.session.nodule.center_lps_mm - place) < 4

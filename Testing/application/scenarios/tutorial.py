"""The steps of docs/tutorial.md."""

import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import slicer

from LungCADLib.results.folder import read_findings
from scenarios.hands import (
    answer_all,
    answering,
    cells,
    choose,
    click,
    click_in_view,
    find_nodules,
    is_planted,
    load_sample,
    look,
    middle_of,
    open_module,
    open_tab,
    paint,
    pause,
    pixel_mm,
    press,
    scroll,
    scroll_through_the_lungs,
    select_nodule,
    slice_widget,
    type_into,
    until,
)


def play(folder):
    panel = open_module("LungCAD")
    assert not panel.ui.findButton.enabled
    look("empty")
    report = a_first_read(panel, folder)
    a_correction(panel)
    an_amended_report(panel, report)
    a_follow_up(panel, report)
    a_negative_exam(panel, folder)


def a_first_read(panel, folder):
    ui = panel.ui
    click(ui.sampleButton)
    find_nodules(panel)
    assert sum(map(is_planted, panel.session.findings.nodules)) == 5
    assert "provisional" in ui.conclusionLabel.text
    look("phantom")
    accept_the_planted(panel)
    assert "read the lungs" in panel.status.text

    press("C")
    click_in_view((-60, 20, 20))
    assert "no clear nodule" in panel.status.text
    panel.session.select("whole lungs")  # The scenario's click has panned the view.
    scroll(200)
    scroll_through_the_lungs(panel, then_look="phantom-lungs")
    press("L")
    open_tab(ui, "patient")
    choose(ui.fact_purpose, "Screening")
    choose(ui.fact_round, "Baseline")
    assert "provisional" not in ui.conclusionLabel.text

    open_tab(ui, "report")
    ui.exportFolderEdit.currentPath = str(folder / "exports")
    type_into(ui.report_comment, "As discussed.")
    assert "As discussed." in ui.reportText.plainText
    ui.site_reader.text = ""
    with answering("Sign", typed="A. Reader"):
        click(ui.signButton)
    (report,) = folder.glob("exports/*/report.txt")
    assert "Signed by A. Reader" in report.read_text(encoding="utf-8"), panel.status.text
    assert report.with_suffix(".pdf").exists()

    open_tab(ui, "nodules")
    signed = panel.session.findings
    select_nodule(ui, signed.nodules[0].id)
    for key in ("Ctrl+Z", "X"):
        press(key)
    assert (panel.session.findings, ui.findButton.enabled) == (signed, False)
    assert "locked" in panel.status.text
    return report


def accept_the_planted(panel):
    answer_all(panel, lambda row: "X" if panel.session.nodule and not is_planted(row) else "A")
    assert [nodule.decision.state for nodule in panel.session.findings.nodules] == ["accepted"] * 5


def a_correction(panel):
    ui = panel.ui
    click(ui.amendButton)
    ui.noduleTable.selectRow(cells(ui.noduleTable, "Lobe").index("RUL"))
    before = panel.session.nodule
    press("+")
    assert f"{before.size.mean_mm:.1f} mm, Lung-RADS 4A" in panel.status.text
    press("Ctrl+Z")
    assert panel.session.nodule == before
    ui.rowTabs.setCurrentWidget(ui.correctTab)
    type_into(ui.decision_long_axis_mm, "7.5")
    type_into(ui.decision_short_axis_mm, "7")
    assert (panel.session.nodule.lung_rads, panel.session.findings.conclusion.lung_rads) == (
        "3",
        "4B",
    )
    look("correction")
    ui.rowTabs.setCurrentWidget(ui.detailsTab)


def an_amended_report(panel, report):
    assert "Being amended" in panel.ui.conclusionLabel.text
    open_tab(panel.ui, "report")
    with answering("Sign", typed="The nodule in the right upper lobe was measured again."):
        click(panel.ui.signButton)
    assert "Amended report, version 2" in report.read_text(encoding="utf-8"), panel.status.text
    assert report.with_name("signed-1.zip").exists()
    look("amended")


def a_follow_up(panel, report):
    slicer.mrmlScene.Clear()
    ui, ct = panel.ui, load_sample("Chest phantom")
    find_nodules(panel)
    open_tab(ui, "patient")
    choose(ui.fact_purpose, "Screening")
    choose(ui.fact_round, "Follow-up")
    earlier = load_sample("Chest phantom, earlier")
    assert (panel.state.volume, panel.state.prior_volume) == (ct, earlier)
    assert slice_widget().mrmlSliceCompositeNode().GetBackgroundVolumeID() == ct.GetID()
    type_into(ui.intervalEdit, "365")
    click(ui.compareButton)
    until(lambda: panel.session.findings.prior)
    pause()
    changes = [nodule.change for nodule in filter(is_planted, panel.session.findings.nodules)]
    assert sorted(changes) == ["growing", "new", "stable", "stable", "stable"], changes
    assert np.linalg.norm(middle_of("Red+") - middle_of("Red")) < 3
    ui.priorTable.selectRow(["growing" in now for now in cells(ui.priorTable, "Now")].index(True))
    look("tutorial-prior")
    assert abs(pixel_mm("Red+") / pixel_mm("Red") - 1) < 0.01

    open_tab(ui, "nodules")
    accept_the_planted(panel)
    open_tab(ui, "report")
    first_read = report.read_text(encoding="utf-8")
    with answering("Cancel"):
        click(ui.exportButton)
    assert report.read_text(encoding="utf-8") == first_read
    with answering("Replace"):
        click(ui.exportButton)
    assert "doubling time" in report.read_text(encoding="utf-8"), panel.status.text

    select_nodule(ui, panel.session.first_nodule_id)
    draw_one(panel)
    choose(ui.volumeSelector, "Phantom earlier")
    pause()
    assert sum(map(is_planted, panel.session.findings.nodules)) == 4
    assert (panel.state.prior_volume, panel.state.interval) == (None, "")
    assert not slice_widget("Red+").visible


def a_negative_exam(panel, folder):
    slicer.mrmlScene.Clear()
    ui = panel.ui
    open_tab(ui, "settings")
    choose(ui.site_purpose, "Screening")
    load_sample("Chest phantom, no nodules")
    find_nodules(panel)
    assert "No marks" in ui.conclusionLabel.text
    scroll_through_the_lungs(panel)
    press("S")
    assert "Lung-RADS 1" in ui.conclusionLabel.text
    reports = (path.read_text(encoding="utf-8") for path in folder.glob("exports/*/report.txt"))
    assert sum("Lung-RADS 1: negative." in text for text in reports) == 1
    scroll(100)
    look("tutorial-negative")


def script(folder, page):
    """The example of docs/scripting.md, on the phantom."""
    example = re.search(r"```python\n(.*?)```", Path(page).read_text(encoding="utf-8"), re.DOTALL)
    names = {"volume_node": load_sample("Chest phantom")}
    with chdir(folder):
        exec(example[1], names)
    assert read_findings(folder / "reviewed") == names["review"].update()


def draw_one(panel):
    ui, place = panel.ui, np.array([70.0, 30.0, 20.0])
    open_tab(ui, "outline")
    click(slicer.util.findChild(ui.outlineEditor, "AddSegmentButton"))
    paint(ui.outlineEditor, place, drag_mm=(4, 0, 0))
    assert "not measured" in ui.outlineLabel.text
    click(ui.addSegmentButton)
    assert panel.session.nodule.origin == "drawn", panel.status.text
    assert np.linalg.norm(panel.session.nodule.center_lps_mm - place) < 4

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
    press,
    slice_widget,
    type_into,
    until,
)


def play(folder):
    panel = open_module("LungCAD")
    ui, layout = panel.ui, slicer.app.layoutManager().layout
    assert not ui.findButton.enabled
    look("empty")
    ct = load_sample("Chest phantom")
    assert panel.state.volume is ct
    find_nodules(panel)
    assert sum(map(is_planted, panel.session.findings.nodules)) == 5
    assert "provisional" in ui.conclusionLabel.text
    look("phantom")

    press("C")
    click_in_view((-60, 20, 20))
    assert "no clear nodule" in panel.status.text
    answer_all(panel, lambda row: "X" if panel.session.nodule and not is_planted(row) else "A")
    assert [nodule.decision.state for nodule in panel.session.findings.nodules] == ["accepted"] * 5
    assert "read the lungs" in panel.status.text
    press("L")
    open_tab(ui, "patient")
    choose(ui.fact_purpose, "Screening")
    choose(ui.fact_round, "Baseline")
    assert "provisional" not in ui.conclusionLabel.text
    choose(ui.fact_round, "Follow-up")

    earlier = load_sample("Chest phantom, earlier")
    assert panel.state.volume is ct
    assert panel.state.prior_volume is earlier
    assert slice_widget().mrmlSliceCompositeNode().GetBackgroundVolumeID() == ct.GetID()
    type_into(ui.intervalEdit, "365")
    click(ui.compareButton)
    until(lambda: panel.session.findings.prior)
    pause()
    rows = zip(cells(ui.noduleTable, ""), cells(ui.noduleTable, "Change"), strict=True)
    changes = [change for sign, change in rows if sign == "✓" and change]
    assert sorted(changes) == ["growing", "new", "stable", "stable", "stable"], changes
    assert np.linalg.norm(middle_of("Red+") - middle_of("Red")) < 3
    ui.priorTable.selectRow(["growing" in now for now in cells(ui.priorTable, "Now")].index(True))
    look("tutorial-prior")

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

    type_into(ui.report_comment, "As discussed.")
    assert "As discussed." in ui.reportText.plainText
    ui.site_reader.text = "Test Reader"
    with answering("Sign"):
        press("S")
    assert "Signed by Test Reader" in report.read_text(encoding="utf-8"), panel.status.text
    assert report.with_suffix(".pdf").exists()

    open_tab(ui, "nodules")
    signed = panel.session.findings
    for key in ("Ctrl+Z", "X"):
        press(key)
    assert (panel.session.findings, ui.findButton.enabled) == (signed, False)
    assert "locked" in panel.status.text
    click(ui.amendButton)
    draw_one(panel)
    assert panel.session.findings.amending == signed.signed
    choose(ui.volumeSelector, "Phantom earlier")
    pause()
    assert sum(map(is_planted, panel.session.findings.nodules)) == 4
    assert (panel.state.prior_volume, panel.state.interval) == (None, "")
    assert slicer.app.layoutManager().layout == layout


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
    with answering("Keep"):
        click(ui.addSegmentButton)
    assert panel.session.nodule.origin == "drawn", panel.status.text
    assert np.linalg.norm(panel.session.nodule.center_lps_mm - place) < 4

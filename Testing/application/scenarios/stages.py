"""The LungCAD Detect module."""

import slicer

from LungCADLib.scene import nodes
from scenarios.hands import (
    choose,
    click,
    find_nodules,
    load_sample,
    look,
    open_module,
    pause,
    select_nodule,
)


def play(folder):
    ct = load_sample("Chest phantom")
    panel = open_module("LungCADDetect")
    ui = panel.ui
    click(ui.anatomyButton)
    assert len(nodes.segment_ids(slicer.util.getNode("Phantom lobes"))) == 5
    look("lobes")
    click(ui.lungsButton)
    stages = slicer.util.getNode("Phantom lung stages")
    assert nodes.segment_ids(stages) == ["right", "left", "airways"]
    click(ui.borderButton)
    assert nodes.segment_ids(stages)[-1] == "repaired"
    click(ui.blobsButton)
    assert slicer.util.arrayFromVolume(slicer.util.getNode("Phantom blob response")).max() > 0.5
    assert ui.volumeSelector.count == 1
    look("detect")
    click(ui.candidatesButton)
    assert slicer.util.getNode("Phantom candidates").GetNumberOfControlPoints() > 5

    choose(ui.classifierBox, "forest")
    ui.thresholdBox.value = 0.6
    marks = folder / "theirs.csv"
    marks.write_text("seriesuid,coordX,coordY,coordZ,probability\nPhantom,-60,20,20,0.9\n")
    ui.marksEdit.currentPath = str(marks)
    find_nodules(panel)
    assert ui.timeTable.rowCount >= 6
    look("detected")
    click(ui.reviewButton)
    review = open_module("LungCAD")
    findings = review.session.findings
    assert (findings.versions["classifier"], findings.operating_point) == ("forest", 0.6)
    assert review.session.selected == review.session.rows[0]
    select_nodule(review.ui, review.session.first_nodule_id)
    assert review.session.nodule
    assert any(nodule.source for nodule in findings.nodules)
    assert not slicer.util.getNode("Phantom candidates").GetDisplayVisibility()

    open_module("LungCADDetect")
    ui.resamplingBox.collapsed = False
    ui.spacingBox.value = 2
    pause(0.1)
    click(ui.resampleButton)
    assert panel.state.volume.GetSpacing() == (2, 2, 2)
    assert ct.GetSpacing() == (1, 1, 1.5)

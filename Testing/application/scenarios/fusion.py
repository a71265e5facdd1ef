"""Fusion in its module, and both effects in Slicer's own Segment Editor."""

import numpy as np
import qt
import slicer

from LungCADLib.scene import nodes
from scenarios.hands import choose, click, click_in_view, load_sample, look, open_module, pause


def play(folder):
    load_sample("Chest phantom with readers")
    readers = slicer.util.getNode("Readers")
    in_the_module(open_module("LungCADFusion"), readers, folder)
    in_the_segment_editor(slicer.util.getNode("Readers"))


def volumes_mm3(node):
    return [nodes.mask_from_segment(node, id).volume_mm3 for id in nodes.segment_ids(node)]


def preview_mm3():
    pause()
    (node,) = [
        one
        for one in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        if one.GetName() == "Fusion preview"
    ]
    (fused,) = volumes_mm3(node)
    return fused


def in_the_module(panel, readers, folder):
    ui, drawn = panel.ui, volumes_mm3(readers)
    assert not ui.applyButton.enabled
    ui.readerTree.topLevelItem(0).setCheckState(0, qt.Qt.Checked)
    assert abs(preview_mm3() - np.mean(drawn)) < 2
    assert ui.agreementView.mrmlTableNode().GetNumberOfRows() == 4
    look("fusion")

    choose(ui.methodBox, "Majority vote")
    ui.thresholdSlider.value = 0.1
    anyone = preview_mm3()
    ui.thresholdSlider.value = 1.0
    assert preview_mm3() <= min(drawn) < max(drawn) <= anyone
    assert "below the readers' mean" in panel.status.text
    ui.methodBox.currentIndex = 0

    # A fourth reader, in a segmentation of their own.
    ui.drawBox.collapsed = False
    pause()
    ui.readerEditor.setSegmentationNode(None)
    click(ui.newReaderButton)
    ui.readerEditor.setActiveEffectByName("Nodule from click")
    click_in_view(nodes.mask_from_segment(readers, nodes.segment_ids(readers)[0]).center_lps_mm)
    (fourth,) = volumes_mm3(ui.readerEditor.segmentationNode())
    assert abs(preview_mm3() - np.mean([*drawn, fourth])) < 2
    look("fusion-drawing")
    ui.drawBox.collapsed = True

    for _ in range(2):
        click(ui.applyButton)
        pause()
    (fused,) = volumes_mm3(panel.state.output)
    assert abs(fused - np.mean([*drawn, fourth])) < 2
    assert volumes_mm3(readers) == drawn
    assert panel.state.table.GetNumberOfRows() == 5
    click(ui.featuresButton)
    assert slicer.util.getNode("*radiomics").GetNumberOfRows() == 1874
    look("features")

    assert slicer.util.saveScene(str(folder / "fusion.mrb"))
    slicer.mrmlScene.Clear()
    slicer.util.loadScene(str(folder / "fusion.mrb"))
    assert abs(preview_mm3() - fused) < 0.01
    log = slicer.app.errorLogModel()
    assert not [n for n in range(log.logEntryCount()) if "preview" in log.logEntryDescription(n)]


def in_the_segment_editor(readers):
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    slicer.util.selectModule("SegmentEditor")
    assert slicer.util.getFirstNodeByName("Fusion preview") is None
    editor, drawn = slicer.util.getModuleWidget("SegmentEditor").editor, volumes_mm3(readers)
    editor.setSegmentationNode(readers)
    editor.setSourceVolumeNode(slicer.util.getNode("Phantom"))

    editor.setActiveEffectByName("Fuse readers")
    ui = editor.activeEffect().self().ui
    readers.GetDisplayNode().SetAllSegmentsVisibility(False)
    pause()
    click(ui.fuseApplyButton)
    assert "No reader's segment is visible" in ui.messageLabel.text
    readers.GetDisplayNode().SetAllSegmentsVisibility(True)
    click(ui.fuseApplyButton)
    *kept, fused = volumes_mm3(readers)
    assert kept == drawn, ui.messageLabel.text
    assert abs(fused - np.mean(drawn)) < 2
    look("effect")
    editor.undo()
    assert volumes_mm3(readers) == drawn

    editor.setCurrentSegmentID(readers.GetSegmentation().AddEmptySegment())
    editor.setActiveEffectByName("Nodule from click")
    click_in_view((-60, 20, 20))
    assert "no clear nodule" in editor.activeEffect().self().ui.messageLabel.text
    click_in_view((74, 10, 66))
    assert volumes_mm3(readers)[-1] > 500
    editor.undo()
    assert volumes_mm3(readers) == [*drawn, 0]

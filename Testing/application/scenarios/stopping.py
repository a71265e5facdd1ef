"""Each way for a search to end without a result. Processes are looked for where /proc is."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import slicer

from scenarios.hands import click, load_sample, look, open_module, pause, until


def workers():
    """The launcher and the interpreter, known by their job file in this test's own folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(slicer.app.temporaryPath) in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return sorted(found)


def start(panel):
    click(panel.ui.findButton)
    until(lambda: panel.ui.progressBar.value > 10)
    assert workers() or not Path("/proc").exists()


def assert_nothing_is_left(panel):
    pause()
    assert not panel.searching.is_running
    assert panel.ui.findButton.visible
    assert not workers()
    assert not list(Path(slicer.app.temporaryPath).glob("lungcad-*"))
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def play(folder):
    ct = load_sample("Chest phantom")
    panel, voxels = open_module("LungCAD"), slicer.util.arrayFromVolume(ct).copy()
    ui = panel.ui

    def add_ct(voxels=voxels):
        node = slicer.util.addVolumeFromArray(voxels, name="CT")
        node.SetSpacing(1, 1, 1.5)
        node.SetIJKToRASDirections(-1, 0, 0, 0, -1, 0, 0, 0, 1)
        ui.volumeSelector.setCurrentNode(node)
        pause(0.1)

    start(panel)
    click(ui.cancelButton)
    assert_nothing_is_left(panel)
    assert "cancelled" in panel.status.text

    start(panel)
    slicer.mrmlScene.RemoveNode(ct)
    assert_nothing_is_left(panel)

    add_ct()
    start(panel)
    slicer.mrmlScene.Clear()
    assert_nothing_is_left(panel)

    add_ct(voxels[:, :, :20].copy())
    click(ui.findButton)
    until(lambda: not panel.searching.is_running)
    assert_nothing_is_left(panel)
    assert "lung" in panel.status.text.lower() or "Hounsfield" in panel.status.text

    add_ct()
    ui.settingsBox.collapsed = False
    ui.detectorEdit.currentPath = str(folder / "<b>mine")
    click(ui.findButton)
    until(lambda: not panel.searching.is_running)
    assert "<b>mine is not a model" in panel.status.text
    look("failed")
    ui.detectorEdit.currentPath = ""

    start(panel)
    if workers():
        os.kill(workers()[-1], signal.SIGKILL)
        until(lambda: not panel.searching.is_running)
        assert_nothing_is_left(panel)
        assert "The worker died" in panel.status.text
        start(panel)
    left = f"{slicer.app.temporaryPath}\n{max(workers(), default=0)}"
    (folder / "left.txt").write_text(left, encoding="utf-8")

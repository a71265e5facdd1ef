"""Each way for a search to end without a result."""

from pathlib import Path

import psutil
import slicer

from scenarios.hands import click, load_sample, look, open_module, open_tab, pause, until


def workers():
    """Slicer's living descendants: a launcher and its interpreter for each worker."""
    found = psutil.Process().children(recursive=True)
    return [process for process in found if is_alive(process)]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def start(panel):
    """Start a search, and hold its processes still, so that it can't end before it is stopped."""
    click(panel.ui.findButton)
    until(lambda: panel.ui.progressBar.value > 10)
    running = workers()
    assert running
    for process in running:
        process.suspend()
    return running


def assert_nothing_is_left(panel, running=()):
    until(lambda: not panel.searching.is_running and not any(map(is_alive, running)))
    assert panel.ui.findButton.visible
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
        panel.state.volume = node
        pause(0.1)

    running = start(panel)
    click(ui.cancelButton)
    assert_nothing_is_left(panel, running)
    assert "cancelled" in panel.status.text

    running = start(panel)
    slicer.mrmlScene.RemoveNode(ct)
    assert_nothing_is_left(panel, running)

    add_ct()
    running = start(panel)
    slicer.mrmlScene.Clear()
    assert_nothing_is_left(panel, running)

    add_ct(voxels[:, :, :20].copy())
    click(ui.findButton)
    until(lambda: not panel.searching.is_running)
    assert_nothing_is_left(panel)
    assert "lung" in panel.status.text.lower() or "Hounsfield" in panel.status.text

    add_ct()
    open_tab(ui, "settings")
    ui.detectorEdit.currentPath = str(folder / "<b>mine")
    click(ui.findButton)
    until(lambda: not panel.searching.is_running)
    assert "<b>mine is not a model" in panel.status.text
    look("failed")
    ui.detectorEdit.currentPath = ""

    running = start(panel)
    running[-1].kill()
    for launcher in running[:-1]:
        launcher.resume()
    assert_nothing_is_left(panel, running)
    assert "The worker died" in panel.status.text
    left = f"{slicer.app.temporaryPath}\n{start(panel)[-1].pid}"
    (folder / "left.txt").write_text(left, encoding="utf-8")

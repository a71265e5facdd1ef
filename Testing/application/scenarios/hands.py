"""A user's hands and eyes."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import qt
import slicer

from LungCADLib.scene.nodes import lps_to_ras

SCREENS = ((1920, 1080), (1366, 768))


def pause(seconds=0.6):
    """Long enough for the panels' timers."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        slicer.app.processEvents()
        time.sleep(0.01)
    slicer.app.processEvents()


def until(condition, seconds=300):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        pause(0.05)


def open_module(name):
    slicer.util.selectModule(name)
    pause(0.1)
    return slicer.util.getModuleWidget(name).panel


def load_sample(name):
    slicer.util.selectModule("SampleData")
    widget = slicer.modules.sampledata.widgetRepresentation()
    (button,) = [one for one in widget.findChildren(qt.QToolButton) if one.text == name]
    click(button)
    return slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")[-1]


def click(button):
    assert button.enabled, f"{button.objectName} is disabled"
    assert button.visible, f"{button.objectName} is hidden"
    button.click()
    pause(0.1)


def choose(box, text):
    assert box.findText(text) >= 0, text
    box.currentIndex = box.findText(text)
    pause(0.1)


def open_tab(ui, name):
    ui.tabs.setCurrentWidget(getattr(ui, f"{name}Tab"))
    pause(0.1)


def press(letter):
    """With the focus in a slice view."""
    view = slice_widget().sliceView()
    qt.QApplication.setActiveWindow(slicer.util.mainWindow())
    for kind in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
        event = qt.QKeyEvent(kind, ord(letter), qt.Qt.NoModifier, letter.lower())
        slicer.app.sendEvent(view, event)
    pause(0.1)


def find_nodules(panel):
    click(panel.ui.findButton)
    until(lambda: not panel.searching.is_running)
    pause()
    assert panel.status.text == ""


def slice_widget(name="Red"):
    return slicer.app.layoutManager().sliceWidget(name)


def middle_of(name):
    """What is in the middle of a view, in LPS mm."""
    node = slice_widget(name).mrmlSliceNode()
    width, height, _ = node.GetDimensions()
    return lps_to_ras(node.GetXYToRAS().MultiplyPoint([width / 2, height / 2, 0, 1])[:3])


def click_in_view(lps_mm, drag_mm=(0, 0, 0)):
    widget = slice_widget()
    widget.mrmlSliceNode().JumpSliceByCentering(*lps_to_ras(lps_mm))
    pause(0.1)
    to_xy = np.linalg.inv(slicer.util.arrayFromVTKMatrix(widget.mrmlSliceNode().GetXYToRAS()))
    start, end = (
        np.rint(to_xy @ [*lps_to_ras(point), 1])[:2].astype(int).tolist()
        for point in (lps_mm, np.add(lps_mm, drag_mm))
    )
    slicer.util.clickAndDrag(widget, "None", start, start, steps=2)
    slicer.util.clickAndDrag(widget, "Left", start, end, steps=5)
    pause(1.0)


def cells(table, column):
    return [table.item(row, column).text() for row in range(table.rowCount)]


def select_nodule(ui, name):
    ui.noduleTable.selectRow(cells(ui.noduleTable, 1).index(name))
    pause(0.1)


@contextmanager
def answering(button_text):
    """Presses this button in the message box that opens, and fails if none does."""
    asked = []

    def answer():
        if box := slicer.app.activeModalWidget():
            asked.append(box.text)
            next(one for one in box.buttons() if button_text in one.text).click()

    timer = qt.QTimer()
    timer.timeout.connect(answer)
    timer.start(100)
    try:
        yield asked
    finally:
        timer.stop()
    assert asked


def look(name):
    """The panel must fit a small screen. LUNGCAD_SCREENSHOTS names a folder for pictures."""
    window, folder = slicer.util.mainWindow(), os.environ.get("LUNGCAD_SCREENSHOTS")
    for width, height in SCREENS if folder else ():
        window.resize(width, height)
        pause(0.5)
        slicer.util.forceRenderAllViews()
        window.grab().save(str(Path(folder, f"{name}-{width}.png")))
    assert window.width == SCREENS[-1][0]
    assert slicer.util.findChild(window, "PanelDockWidget").width < 0.42 * window.width

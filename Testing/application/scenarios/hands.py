"""A user's hands and eyes."""

import os
import shutil
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pydicom
import qt
import slicer
from DICOMLib import DICOMUtils
from PIL import Image

from LungCADLib.imaging.phantom import chest_phantom
from LungCADLib.scene.nodes import lps_to_ras

SCREENS = ((1920, 1080), (1366, 768))
# Of "keys" and "clicks".
counts = Counter()


def pause(seconds=0.6):
    """Long enough for the panels' timers."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        slicer.app.processEvents()
        time.sleep(0.01)
    slicer.app.processEvents()


def until(condition):
    end = time.monotonic() + 300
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
    (button,) = [tool for tool in widget.findChildren(qt.QToolButton) if tool.text == name]
    click(button)
    return slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")[-1]


def click(button):
    assert button.enabled, f"{button.objectName} is disabled"
    assert button.visible, f"{button.objectName} is hidden"
    counts["clicks"] += 1
    button.click()
    pause(0.1)


def choose(box, text):
    """Choose the entry with this text, or else the first that starts with it."""
    index = box.findText(text)
    index = index if index >= 0 else box.findText(text, qt.Qt.MatchStartsWith)
    assert index >= 0, text
    box.currentIndex = index
    box.activated(index)
    pause(0.1)


def open_tab(ui, name):
    ui.tabs.setCurrentWidget(getattr(ui, f"{name}Tab"))
    pause(0.1)


def press(key):
    """Press a key such as "A" or "Ctrl+Z", wherever the focus is."""
    counts["keys"] += 1
    qt.QApplication.setActiveWindow(slicer.util.mainWindow())
    if key.startswith("Ctrl+"):
        send_key(ord(key[-1]), "", qt.Qt.ControlModifier)
    else:
        send_key(ord(key), key.lower())
    pause(0.1)


def type_into(field, text):
    """Type over what a field holds, and press Enter."""
    qt.QApplication.setActiveWindow(slicer.util.mainWindow())
    field.setFocus()
    field.selectAll()
    for character in text:
        send_key(ord(character.upper()), character)
    send_key(qt.Qt.Key_Return, "\r")
    pause(0.1)


def send_key(code, text, modifier=qt.Qt.NoModifier):
    target = slicer.app.focusWidget() or slice_widget().sliceView()
    for kind in (qt.QEvent.KeyPress, qt.QEvent.KeyRelease):
        slicer.app.sendEvent(target, qt.QKeyEvent(kind, code, modifier, text))


@contextmanager
def dicom_database(folder, *scans):
    with DICOMUtils.TemporaryDICOMDatabase(tempfile.mkdtemp(dir=folder)) as database:
        for scan in scans:
            DICOMUtils.importDicom(str(scan), database)
        yield database


def load_series(database, folder, seconds=0.3):
    """Load a folder's series from the database, as the DICOM module does."""
    first = pydicom.dcmread(next(Path(folder).rglob("*.dcm")), stop_before_pixels=True)
    assert database.filesForSeries(first.SeriesInstanceUID)
    (id,) = DICOMUtils.loadSeriesByUID([first.SeriesInstanceUID])
    pause(seconds)
    return slicer.mrmlScene.GetNodeByID(id)


def find_nodules(panel):
    click(panel.ui.findButton)
    until(lambda: not panel.searching.is_running)
    pause()
    assert panel.status.text == ""


@cache
def phantom_nodules():
    """Those that are in the phantom, whatever a detector marks."""
    return chest_phantom().nodules


def is_planted(nodule):
    apart_mm = (np.subtract(nodule.center_lps_mm, its.center_lps_mm) for its in phantom_nodules())
    return min(map(np.linalg.norm, apart_mm)) < 5


def nodule_near(panel, lps_mm):
    nodules = panel.session.findings.every_nodule
    return min(nodules, key=lambda near: np.linalg.norm(np.subtract(near.center_lps_mm, lps_mm)))


def forget_marks_at(panel, *places_lps_mm):
    """As if the search had missed what lies there."""

    def forget(reading):
        kept = [
            nodule
            for nodule in reading.findings.every_nodule
            if np.linalg.norm(np.subtract(places_lps_mm, nodule.center_lps_mm), axis=1).min() > 12
        ]
        reading.now = type(reading.now)(reading.tools.finish(reading.analysis.with_nodules(kept)))

    assert panel.session.do("", lambda review: review.step(forget))


def slice_widget(name="Red"):
    return slicer.app.layoutManager().sliceWidget(name)


def middle_of(name):
    """What is in the middle of a view, in LPS mm."""
    node = slice_widget(name).mrmlSliceNode()
    width, height, _ = node.GetDimensions()
    return lps_to_ras(node.GetXYToRAS().MultiplyPoint([width / 2, height / 2, 0, 1])[:3])


def pixel_mm(name):
    node = slice_widget(name).mrmlSliceNode()
    return node.GetFieldOfView()[0] / node.GetDimensions()[0]


def click_in_view(lps_mm, drag_mm=(0, 0, 0), button="Left"):
    widget = slice_widget()
    widget.mrmlSliceNode().JumpSliceByCentering(*lps_to_ras(lps_mm))
    pause(0.1)
    to_xy = np.linalg.inv(slicer.util.arrayFromVTKMatrix(widget.mrmlSliceNode().GetXYToRAS()))
    start, end = (
        np.rint(to_xy @ [*lps_to_ras(point), 1])[:2].astype(int).tolist()
        for point in (lps_mm, np.add(lps_mm, drag_mm))
    )
    if any(drag_mm):  # A plain click must work without a move before it.
        slicer.util.clickAndDrag(widget, "None", start, start, steps=2)
    slicer.util.clickAndDrag(widget, button, start, end, steps=5)
    pause(1.0)


def paint(editor, lps_mm, drag_mm=(0.5, 0, 0)):
    """A stroke with a brush of 5 mm."""
    editor.setActiveEffectByName("Paint")
    editor.activeEffect().setCommonParameter("BrushDiameterIsRelative", 0)
    editor.activeEffect().setCommonParameter("BrushAbsoluteDiameter", 5)
    click_in_view(lps_mm, drag_mm)


def pixels_of_color(view, rgb):
    """How many pixels of a view, as it is on screen, have this colour."""
    with tempfile.TemporaryDirectory() as folder:
        slice_widget(view).sliceView().grab().save(f"{folder}/view.png")
        pixels = np.asarray(Image.open(f"{folder}/view.png").convert("RGB")) / 255
    return np.all(np.abs(pixels - rgb) < 0.1, axis=-1).sum()


def is_drawn_in(node, view):
    return node.GetDisplayNode().GetVisibility(slice_widget(view).mrmlSliceNode().GetID())


def cells(table, title):
    titles = [table.horizontalHeaderItem(column).text() for column in range(table.columnCount)]
    return [table.item(row, titles.index(title)).text() for row in range(table.rowCount)]


def answer_all(panel, key_for=lambda _row: "A"):
    """Press a key on each row that the panel goes to. A on the doubtful marks unfolds them."""
    for _ in range(100):
        if panel.state.selected == "doubtful marks":
            until(lambda: panel.nodules.sheet.shows(panel.session.selected))
        press(key_for(panel.session.selected))
        if "No mark is left" in panel.status.text:
            return
    raise AssertionError(panel.status.text)


def select_nodule(ui, name):
    if name not in cells(ui.noduleTable, "Mark"):  # It is folded among the doubtful marks.
        is_group = [text.endswith("doubtful marks") for text in cells(ui.noduleTable, "Type")]
        ui.noduleTable.selectRow(is_group.index(True))
        click(ui.acceptButton)
    ui.noduleTable.selectRow(cells(ui.noduleTable, "Mark").index(name))
    pause(0.1)


def doubt_marks(panel, ids):
    """As if the detector were unsure of these marks."""

    def doubt(reading):
        analysis = reading.analysis
        for id in ids:
            analysis = analysis.with_fields(id, confidence=0.2)
        reading.now = type(reading.now)(reading.tools.finish(analysis))

    assert panel.session.do("", lambda review: review.step(doubt))
    panel.state.selected = ""
    panel.session.sort_again()


@contextmanager
def site(pacs_address):
    """A screening site that has filled in its settings."""
    ui = open_module("LungCAD").ui
    choose(ui.site_purpose, "Screening")
    ui.site_reader.text, ui.site_pacs.text = "Test Reader", pacs_address
    try:
        yield
    finally:
        choose(ui.site_purpose, "Not said")
        ui.site_pacs.text = ""


def open_from_the_worklist(folder, results, name):
    """Open a case of a copy of these results, and give the panel and the case's folder."""
    copy = shutil.copytree(results, Path(tempfile.mkdtemp(dir=folder), "results"))
    panel = open_module("LungCAD")
    open_tab(panel.ui, "cases")
    panel.ui.worklistFolderEdit.currentPath = str(copy)
    click(panel.ui.listCasesButton)
    panel.ui.caseTable.selectRow(cells(panel.ui.caseTable, "Scan").index(name))
    click(panel.ui.openCaseButton)
    return panel, Path(panel.state.case_folder)


def scroll(notches):
    """Turn the mouse wheel over the red view."""
    interactor = slice_widget().sliceView().interactor()
    turn = interactor.MouseWheelForwardEvent if notches > 0 else interactor.MouseWheelBackwardEvent
    for _ in range(abs(notches)):
        turn()
    pause(0.1)


def scroll_through_the_lungs(panel, then_look=None):
    for _ in range(100):
        scroll(-10)
        if then_look and middle_of("Red")[2] < 55:  # At the phantom's upper nodule.
            then_look = look(then_look)
        if panel.views.whole_lungs.percent_seen == 100:
            return
    raise AssertionError(panel.views.annotations.texts("Red"))


@contextmanager
def answering(button_text, is_expected=True, typed="", meanwhile=tuple):
    """Presses this button in each message box that opens, and fails if an expected one doesn't.

    A dialog that asks for a text gets `typed`.
    """
    asked = []

    def answer():
        if not (box := slicer.app.activeModalWidget()):
            return
        counts["clicks"] += 1
        meanwhile()
        if box.inherits("QInputDialog"):
            box.setTextValue(typed)
            box.accept()
        else:
            asked.append(box.text)
            next(button for button in box.buttons() if button_text in button.text).click()

    timer = qt.QTimer()
    timer.timeout.connect(answer)
    timer.start(100)
    try:
        yield asked
    finally:
        timer.stop()
    assert asked or not is_expected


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
    if slicer.util.selectedModule() == "LungCAD":
        area = slicer.util.findChild(window, "ModulePanel").findChild(qt.QScrollArea, "ScrollArea")
        assert area.verticalScrollBar().maximum == area.horizontalScrollBar().maximum == 0

"""The reading room: what the window shows, what keeps still, and how few keys a read takes."""

from pathlib import Path

import numpy as np
import qt
import slicer
from vtk.util.numpy_support import vtk_to_numpy

from LungCADLib.results.folder import read_findings
from LungCADWidgets import slices
from scenarios import hands
from scenarios.hands import answering, click, look, open_module, pause, press, slice_widget
from scenarios.mistakes import SOLID_LPS_MM, accept_all, compare, open_case


def shown_views():
    names = slicer.app.layoutManager().sliceViewNames()
    return {name for name in names if slice_widget(name).visible}


def a_negative_exam_is_signed_and_sent_with_one_key(folder, patients, pacs_address):
    with hands.site(pacs_address):
        panel, case = hands.open_from_the_worklist(folder, Path(patients, "day"), "clear")
        hands.counts.clear()
        assert (panel.state.selected, shown_views()) == ("whole lungs", {"Red"})
        assert slice_widget().mrmlSliceNode().GetSlabReconstructionEnabled()
        assert_the_lungs_fill_the_view(panel)

        hands.scroll(-20)
        for key in "AS":  # Neither habit nor haste signs lungs that nobody has seen.
            press(key)
        assert not panel.session.findings.exam.lungs_read
        assert "Scroll through" in panel.status.text

        assert_a_poor_look_does_not_count(panel)
        hands.scroll_through_the_lungs(panel, then_look="lungs")
        hands.counts.clear()
        with answering("Cancel", is_expected=False) as asked:
            press("S")
        assert (asked, dict(hands.counts)) == ([], {"keys": 1}), asked
        assert "Sent to" in panel.status.text, panel.status.text
        assert read_findings(case).conclusion.lung_rads == "1"
        look("negative")


def assert_a_poor_look_does_not_count(panel):
    """Such as one in the soft-tissue window, or with a lung outside the view."""
    seen, view = panel.views.whole_lungs.percent_seen, slice_widget().mrmlSliceNode()
    press("W")
    hands.scroll(-40)
    hands.scroll(40)
    press("W")
    view.SetXYZOrigin(100, 0, 0)
    hands.scroll(-40)
    hands.scroll(40)
    view.SetXYZOrigin(0, 0, 0)
    assert panel.views.whole_lungs.percent_seen == seen


def assert_the_lungs_fill_the_view(panel):
    view, lungs = slice_widget().mrmlSliceNode(), panel.session.analysis.lungs.values()
    points = np.vstack([lung.grid.to_lps(np.argwhere(lung.voxels)) for lung in lungs])
    reach_mm = np.abs(points - hands.middle_of("Red"))[:, :2].max(axis=0)
    filled = 2 * reach_mm / view.GetFieldOfView()[:2]
    assert 0.8 < filled.max() < 1, filled


def a_usual_exam_is_signed_and_sent_with_eight_keys(folder, patients, pacs_address):
    """It has three nodules, and two doubtful marks."""
    with hands.site(pacs_address):
        panel, case = hands.open_from_the_worklist(folder, Path(patients, "day"), "usual")
        hands.doubt_marks(panel, [nodule.id for nodule in panel.session.findings.nodules[3:]])
        panel.read(panel.state.volume)
        hands.counts.clear()
        hands.answer_all(panel, lambda _: "A" if panel.session.nodule else "X")
        hands.scroll_through_the_lungs(panel)
        with answering("Sign and send"):
            press("S")
        assert hands.counts.total() <= 8, hands.counts
        assert "Sent to" in panel.status.text, panel.status.text
        findings = read_findings(case)
        assert (len(findings.nodules), len(findings.rejected)) == (3, 2)


def the_read_of_the_lungs_goes_on_where_it_was_left(_folder, patients, _pacs_address):
    panel = open_case(Path(patients))
    hands.answer_all(panel)
    hands.scroll(-30)
    level_mm, seen = hands.middle_of("Red")[2], panel.views.whole_lungs.percent_seen
    panel.session.select(panel.session.first_nodule_id)
    assert not slice_widget().mrmlSliceNode().GetSlabReconstructionEnabled()
    press("A")
    assert abs(hands.middle_of("Red")[2] - level_mm) < 0.1
    assert 0 < seen == panel.views.whole_lungs.percent_seen
    nodule = hands.nodule_near(panel, SOLID_LPS_MM)  # Only the slab's edge reaches it from here.
    slice_widget().sliceLogic().SetSliceOffset(nodule.center_lps_mm[2] + 7)
    assert nodule.id in panel.views.annotations.texts("Red")


def nothing_covers_the_nodule_in_its_close_up(_folder, patients, _pacs_address):
    panel = open_case(Path(patients))
    assert not hands.is_drawn_in(panel.session.results.anatomy, "Red")
    for nodule in panel.session.findings.nodules:
        hands.select_nodule(panel.ui, nodule.id)
        view = slice_widget("Close-up").mrmlSliceNode()
        assert np.linalg.norm(hands.middle_of("Close-up") - nodule.center_lps_mm) < 3
        assert 1.5 * nodule.long_axis_mm < min(view.GetFieldOfView()[:2]) < 40
        assert not any(hands.is_drawn_in(line, "Close-up") for line in panel.axes.lines.values())
        texts = panel.views.annotations.texts("Close-up")
        (xy,) = (xy for text, xy in texts.items() if text.startswith(f"{nodule.id} "))
        at = hands.lps_to_ras(view.GetXYToRAS().MultiplyPoint([*xy, 0, 1])[:3])
        assert np.linalg.norm((at - nodule.center_lps_mm)[:2]) > nodule.short_axis_mm / 2
    compare(panel, Path(patients))
    assert {"Close-up", "Close-up+"} <= shown_views()


def the_panel_keeps_still(_folder, patients, _pacs_address):
    panel = open_case(Path(patients))
    ui, window = panel.ui, slicer.util.mainWindow()
    parts = (ui.bannerLabel, ui.noduleTable, ui.acceptButton, ui.signButton, ui.nextCaseButton)

    def places():
        pause(0.2)
        everything = (*parts, slicer.app.layoutManager().viewport())
        return [(part.mapTo(window, qt.QPoint()), part.size) for part in everything]

    before, middle = (
        places(),
        [size // 2 for size in slice_widget().mrmlSliceNode().GetDimensions()],
    )
    slicer.util.clickAndDrag(slice_widget(), "None", middle[:2], middle[:2], steps=2)
    assert window.statusBar().currentMessage().endswith(" HU")
    assert places() == before
    for _ in panel.session.rows:
        press("N")
        assert places() == before, panel.state.selected
        assert ui.detailsText.verticalScrollBar().maximum == 0, ui.detailsText.plainText
    ui.rowTabs.setCurrentWidget(ui.correctTab)
    panel.status.show("A long message. " * 40)
    assert places() == before
    ui.rowTabs.setCurrentWidget(ui.detailsTab)
    accept_all(panel)
    assert places() == before


def the_window_is_given_back(_folder, patients, _pacs_address):
    window, manager = slicer.util.mainWindow(), slicer.app.layoutManager()
    names = ("LogoLabel", "DataProbeCollapsibleWidget", "HelpCollapsibleButton")
    parts = [slicer.util.findChild(window, name) for name in names]
    slicer.util.selectModule("Data")
    manager.setLayout(layout := slicer.vtkMRMLLayoutNode.SlicerLayoutConventionalView)
    panel = open_case(Path(patients))
    assert not any(part.visible for part in parts)
    hands.answer_all(panel)
    slicer.util.selectModule("Data")
    assert all(part.visible for part in parts)
    assert manager.layout == layout
    assert not slice_widget().mrmlSliceNode().GetSlabReconstructionEnabled()
    open_module("LungCAD")
    assert shown_views() == {"Red"}
    with answering("OK") as asked:
        click(panel.ui.helpButton)
    assert "LIDC-IDRI" in asked[0]


def a_saved_scene_opens_at_its_nodule(folder, patients, _pacs_address):
    panel = open_case(Path(patients))
    compare(panel, Path(patients))
    nodule, bundle = panel.session.nodule, str(folder / "read.mrb")
    slice_widget("Close-up").sliceLogic().SetSliceOffset(100)
    assert slicer.util.saveScene(bundle)
    slicer.mrmlScene.Clear()
    slicer.util.loadScene(bundle)
    pause()
    assert {"Close-up", "Close-up+"} <= shown_views()
    assert np.linalg.norm(hands.middle_of("Close-up") - nodule.center_lps_mm) < 3


def a_warning_of_a_lost_nodule_shows_its_place(_folder, patients, _pacs_address):
    panel = open_case(Path(patients))
    compare(panel, Path(patients))
    lost = hands.nodule_near(panel, SOLID_LPS_MM)
    hands.open_tab(panel.ui, "nodules")
    hands.select_nodule(panel.ui, lost.id)
    press("X")
    (warning,) = (text for text in panel.session.order if "was not found" in text)
    panel.session.select(warning)
    assert np.linalg.norm(hands.middle_of("Close-up") - lost.center_lps_mm) < 4
    assert any(text.startswith(lost.id) for text in panel.views.annotations.texts("Close-up+"))


def a_slab_is_as_thick_as_it_says(_folder, _patients, _pacs_address):
    """A bright voxel stays in sight for the slab's thickness, whatever the slices' own."""
    slicer.util.selectModule("Data")
    logic, voxels = slice_widget().sliceLogic(), np.zeros((41, 32, 32), np.int16)
    voxels[20, 16, 16] = 1000
    for spacing_mm in (0.5, 1.25, 2.5):
        slices.show_ct(slicer.util.addVolumeFromArray(voxels, np.diag([1, 1, spacing_mm, 1.0])))
        slices.show_slab(10, ["Red"])
        reslice, in_sight_mm = logic.GetBackgroundLayer().GetReslice(), 0
        for level_mm in spacing_mm * np.arange(len(voxels)):
            logic.SetSliceOffset(level_mm)
            reslice.Update()
            shown = vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars())
            in_sight_mm += spacing_mm * (shown.max() > 300)
        assert abs(in_sight_mm - 10) <= spacing_mm, (spacing_mm, in_sight_mm)
        assert not logic.GetSliceDisplayNode().GetIntersectingThickSlabVisibility()
    slices.show_slab(0, ["Red"])

"""Showing a CT, and a place in it, in the slice views."""

from collections.abc import Sequence
from typing import Any

import slicer

from LungCADLib.scene.filing import Filed, filed_volumes
from LungCADLib.scene.nodes import Node, lps_to_ras

VIEWS = ("Red", "Green", "Yellow")
LUNG_WINDOW_HU, LUNG_LEVEL_HU = 1500, -600


def slice_logics(names: Sequence[str] = VIEWS) -> list[Any]:
    """Of those views that exist."""
    manager = slicer.app.layoutManager()
    widgets = [manager.sliceWidget(name) for name in names] if manager else []
    return [widget.sliceLogic() for widget in widgets if widget]


def shown_volume() -> Node | None:
    shown = (logic.GetBackgroundLayer().GetVolumeNode() for logic in slice_logics())
    return next(
        (node for node in shown if node and not node.IsA("vtkMRMLLabelMapVolumeNode")), None
    )


def show_ct(volume: Node, names: Sequence[str] = VIEWS) -> None:
    """In the lung window. A view that showed another volume is fitted to this one."""
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevel(LUNG_WINDOW_HU, LUNG_LEVEL_HU)
    for logic in slice_logics(names):
        layers = logic.GetSliceCompositeNode()
        if layers.GetBackgroundVolumeID() != volume.GetID():
            layers.SetBackgroundVolumeID(volume.GetID())
            layers.SetForegroundVolumeID(None)
            logic.FitSliceToAll()


def hide_results_of_others(volume: Node | None) -> None:
    """Slicer would draw another CT's outlines over this one."""
    for filed in filed_volumes(slicer.mrmlScene):
        for node in filed.everything() if filed.volume is not volume else ():
            if node.IsA("vtkMRMLSegmentationNode") or node.IsA("vtkMRMLMarkupsNode"):
                node.SetDisplayVisibility(False)


def hide_stages(volume: Node) -> None:
    """Hundreds of candidates would bury the marks."""
    filed = Filed(slicer.mrmlScene, volume)
    for node in filter(None, map(filed.find, ("lung stages", "candidates"))):
        node.SetDisplayVisibility(False)


def overlay(volume: Node | None, lowest: float = 0.05) -> None:
    """Values from `lowest` to 1, in colour over the CT. None takes them away."""
    if volume:
        display = volume.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFileInferno.txt")
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0, 1)
        display.SetThreshold(lowest, 2)
        display.SetApplyThreshold(True)
    for logic in slice_logics():
        logic.GetSliceCompositeNode().SetForegroundVolumeID(volume and volume.GetID())
        logic.GetSliceCompositeNode().SetForegroundOpacity(0.6)


def center_on(lps_mm: Any, field_mm: float) -> None:
    """A field of 0 leaves the zoom as it is."""
    for logic in slice_logics():
        node = logic.GetSliceNode()
        if field_mm:
            *sides, depth = node.GetFieldOfView()
            node.SetFieldOfView(*(side * field_mm / min(sides) for side in sides), depth)
        node.SetXYZOrigin(0, 0, 0)
        node.JumpSliceByCentering(*lps_to_ras(lps_mm))
        logic.SnapSliceOffsetToIJK()

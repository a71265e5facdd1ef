"""Showing a CT, and a place in it, in the slice views."""

from collections.abc import Sequence
from typing import Any

import slicer

from LungCADLib.scene.filing import Filed
from LungCADLib.scene.nodes import Node, lps_to_ras

VIEWS = ("Red", "Green", "Yellow")
# Width and level.
LUNG_WINDOW_HU, SOFT_TISSUE_WINDOW_HU = (1500, -600), (400, 40)
_WINDOWED = "LungCAD.Windowed"


def slice_logics(names: Sequence[str] = VIEWS) -> list[Any]:
    """The logic of each of these views that exists."""
    manager = slicer.app.layoutManager()
    widgets = [manager.sliceWidget(name) for name in names] if manager else []
    return [widget.sliceLogic() for widget in widgets if widget]


def shown_volume() -> Node | None:
    shown = (logic.GetBackgroundLayer().GetVolumeNode() for logic in slice_logics())
    return next(
        (node for node in shown if node and not node.IsA("vtkMRMLLabelMapVolumeNode")), None
    )


def set_window(volume: Node, window_hu: tuple[float, float] = LUNG_WINDOW_HU) -> None:
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevel(*window_hu)


def show_ct(volume: Node, names: Sequence[str] = VIEWS) -> None:
    """Put a CT in the views, in the lung window the first time. A view that changes is fitted."""
    if not volume.GetAttribute(_WINDOWED):
        volume.SetAttribute(_WINDOWED, "1")
        set_window(volume)
    for logic in slice_logics(names):
        layers = logic.GetSliceCompositeNode()
        if layers.GetBackgroundVolumeID() != volume.GetID():
            layers.SetBackgroundVolumeID(volume.GetID())
            layers.SetForegroundVolumeID(None)
            logic.FitSliceToAll()


def hide_stages(volume: Node) -> None:
    """Hide what LungCAD Detect showed, since hundreds of candidates would bury the marks."""
    filed = Filed(slicer.mrmlScene, volume)
    for node in filter(None, map(filed.find, ("lobes", "lung stages", "candidates"))):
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
    """Centre the views on a point. A field of 0 leaves the zoom as it is."""
    for logic in slice_logics():
        node = logic.GetSliceNode()
        if field_mm:
            *sides, depth = node.GetFieldOfView()
            node.SetFieldOfView(*(side * field_mm / min(sides) for side in sides), depth)
        node.SetXYZOrigin(0, 0, 0)
        node.JumpSliceByCentering(*lps_to_ras(lps_mm))
        logic.SnapSliceOffsetToIJK()

"""Showing a CT, and a place in it, in the slice views."""

from collections.abc import Sequence
from typing import Any

import slicer
import vtk

from LungCADLib.scene.filing import Filed
from LungCADLib.scene.nodes import Node, lps_to_ras
from LungCADWidgets.layout import CLOSE_UP

OVERVIEWS = ("Red", "Green", "Yellow")
VIEWS = (*OVERVIEWS, CLOSE_UP)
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


def center_on(lps_mm: Any, field_mm: float, names: Sequence[str] = VIEWS) -> None:
    """Centre the views on a point. A field of 0 leaves the zoom as it is."""
    for logic in slice_logics(names):
        node = logic.GetSliceNode()
        if field_mm:
            *sides, depth = node.GetFieldOfView()
            node.SetFieldOfView(*(side * field_mm / min(sides) for side in sides), depth)
        node.SetXYZOrigin(0, 0, 0)
        node.JumpSliceByCentering(*lps_to_ras(lps_mm))
        logic.SnapSliceOffsetToIJK()


def show_slab(thickness_mm: float, names: Sequence[str]) -> None:
    """Show a maximum-intensity slab in these views, or plain slices at 0."""
    logics = slice_logics(names)
    for logic in logics:
        node, spacing_mm = logic.GetSliceNode(), logic.GetLowestVolumeSliceSpacing()[2]
        # Slicer 5.12 samples a slab in steps of the view's depth times the spacing over this
        # factor. With its own factor, the slab has its thickness only on slices of 2 mm.
        node.SetFieldOfView(*node.GetFieldOfView()[:2], spacing_mm)
        node.SetSlabReconstructionOversamplingFactor(spacing_mm)
        node.SetSlabReconstructionType(vtk.VTK_IMAGE_SLAB_MAX)
        node.SetSlabReconstructionThickness(thickness_mm or 1)
        node.SetSlabReconstructionEnabled(thickness_mm > 0)
    for logic in logics:  # Slicer would rule lines across the nodule.
        logic.GetSliceDisplayNode().SetIntersectingThickSlabVisibility(False)

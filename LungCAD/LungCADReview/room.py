"""Borrowing Slicer's window for a read, and giving it back as it was."""

from typing import Any

import slicer
from slicer.util import VTKObservationMixin

from LungCADWidgets import layout

_OURS = (layout.ONE_MARK, layout.BOTH_SCANS, layout.MANY_MARKS)
_LEAST_VIEW_PIXELS = 200
_USUAL = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView


class Room(VTKObservationMixin):
    """Frees the panel of the logo, Help and the Data Probe, and arranges the views.

    In the Data Probe's stead, the status bar gives the HU under the pointer.
    """

    def __init__(self) -> None:
        super().__init__()
        layout.register()
        self._hidden: list[Any] = []
        self._had_help = False
        self._layout: int | None = None
        self._layout_before = _USUAL

    def enter(self) -> None:
        if not (window := slicer.util.mainWindow()):
            return
        parts = (
            slicer.util.findChild(window, name)
            for name in ("LogoLabel", "DataProbeCollapsibleWidget")
        )
        self._hidden = [part for part in parts if not part.isHidden()]
        for part in self._hidden:
            part.hide()
        self._had_help = slicer.util.findChild(window, "ModulePanel").helpAndAcknowledgmentVisible
        slicer.util.setModuleHelpSectionVisible(False)
        pointer = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
        self.addObserver(pointer, pointer.CursorPositionModifiedEvent, _show_hu)

    def leave(self) -> None:
        self.removeObservers()
        self.arrange(None)
        for part in self._hidden:
            part.show()
        if self._had_help:
            slicer.util.setModuleHelpSectionVisible(True)
        self._hidden, self._had_help = [], False

    def arrange(self, wanted: int | None) -> None:
        """Change to this layout, or with None back to Slicer's.

        A layout that the reader chooses stays until another is wanted.
        """
        if not (manager := slicer.app.layoutManager()):
            return
        is_ours = manager.layout in (*_OURS, self._layout)
        if wanted is None and is_ours:
            manager.setLayout(self._layout_before)
        elif wanted not in (None, self._layout):
            if not is_ours:
                self._layout_before = manager.layout
            manager.setLayout(wanted)
            for name in manager.sliceViewNames():  # Or three abreast would widen the window.
                manager.sliceWidget(name).minimumWidth = _LEAST_VIEW_PIXELS
            # Until these are delivered, the views have no sizes, and a new one will yet jump to 0.
            slicer.app.sendPostedEvents()
        self._layout = wanted


def _show_hu(pointer: Any, _event: str) -> None:
    xyz, text = [0.0] * 3, ""
    if view := pointer.GetCursorPositionXYZ(xyz):
        layer = slicer.app.applicationLogic().GetSliceLogic(view).GetBackgroundLayer()
        if (ct := layer.GetVolumeNode()) and (image := ct.GetImageData()):
            ijk = [round(at) for at in layer.GetXYToIJKTransform().TransformDoublePoint(xyz)]
            if all(0 <= at < size for at, size in zip(ijk, image.GetDimensions(), strict=True)):
                text = f"{image.GetScalarComponentAsDouble(*ijk, 0):.0f} HU"
    slicer.util.showStatusMessage(text)

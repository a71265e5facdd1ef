"""Borrowing Slicer's window for a read, and giving it back as it was."""

from typing import Any

import slicer

from LungCADWidgets import layout

_OURS = (layout.ONE_MARK, layout.BOTH_SCANS, layout.MANY_MARKS)
_LEAST_VIEW_PIXELS = 200
_USUAL = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView


class Room:
    """Frees the panel of the logo, Help and the Data Probe, and arranges the views."""

    def __init__(self) -> None:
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

    def leave(self) -> None:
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

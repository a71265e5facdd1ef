"""Slicer's Segment Editor within a panel."""

from typing import Any

import slicer

from LungCADLib.scene.nodes import Node

EDIT_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
)
_EFFECTS = ("Paint", "Erase", "Draw", "Scissors", "Nodule from click", "Smoothing", "Margin")


class Editor:
    """Opens and closes a Segment Editor widget, in which segments may overlap."""

    def __init__(self, widget: Any, tag: str, has_keys: bool = True) -> None:
        self.widget, self._tag, self._has_keys = widget, tag, has_keys
        self._open: tuple[Node | None, Node | None] | None = None

    def open(self, segmentation: Node | None, volume: Node | None) -> None:
        if self._open == (segmentation, volume):
            return
        self.close()
        self._open, scene = (segmentation, volume), slicer.mrmlScene
        settings = scene.GetSingletonNode(self._tag, "vtkMRMLSegmentEditorNode")
        if settings is None:
            settings = slicer.vtkMRMLSegmentEditorNode()
            settings.SetSingletonTag(self._tag)
            settings = scene.AddNode(settings)
        settings.SetOverwriteMode(settings.OverwriteNone)
        self.widget.setMRMLSegmentEditorNode(settings)
        self.widget.setMRMLScene(scene)
        self.widget.setEffectNameOrder(_EFFECTS)
        self.widget.unorderedEffectsVisible = self.widget.maskingSectionVisible = False
        self.widget.setSegmentationNode(segmentation)
        self.widget.setSourceVolumeNode(volume if segmentation else None)
        if self._has_keys:
            self.widget.installKeyboardShortcuts()

    def close(self) -> None:
        if self._open is None:
            return
        self._open = None
        self.widget.setActiveEffect(None)
        self.widget.uninstallKeyboardShortcuts()
        self.widget.removeViewObservations()
        self.widget.setSegmentationNode(None)

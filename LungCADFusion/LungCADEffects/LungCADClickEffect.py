"""The Segment Editor effect that outlines the nodule at a click."""

from typing import Any

import slicer
import vtk

from LungCADEffects.base import Effect


class LungCADClickEffect(Effect):
    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name = scriptedEffect.title = "Nodule from click"
        super().__init__(scriptedEffect)

    def helpText(self) -> str:
        return (
            "<html>Click the middle of a lung nodule in a slice view<br>. Its outline is added to "
            "the selected segment. The source volume must be a CT.</html>"
        )

    def processInteractionEvents(self, interactor: Any, event: int, view: Any) -> bool:
        is_plain = not (interactor.GetControlKey() or interactor.GetShiftKey())
        if event != vtk.vtkCommand.LeftButtonPressEvent or not is_plain:
            return False
        if view.className() != "qMRMLSliceWidget":
            return False
        if self.scriptedEffect.confirmCurrentSegmentVisible() == self.scriptedEffect.NotConfirmed:
            return True
        ras_mm = self.xyToRas(interactor.GetEventPosition(), view)
        self.attempt(lambda: self._outline(ras_mm))
        return True

    def _outline(self, ras_mm: list[float]) -> str:
        from LungCAD import LungCADLogic
        from LungCADLib.scene.outlining import outline_at
        from LungCADWidgets.panel import path_or_none

        effect, settings = self.scriptedEffect, self.scriptedEffect.parameterSetNode()
        outliner = path_or_none(LungCADLogic().getParameterNode().GetParameter("outliner"))
        labelmap = outline_at(
            settings.GetSourceVolumeNode(), ras_mm, settings.GetSegmentationNode(), outliner
        )
        effect.saveStateForUndo()
        effect.modifySelectedSegmentByLabelmap(
            labelmap, slicer.qSlicerSegmentEditorAbstractEffect.ModificationModeAdd
        )
        return ""

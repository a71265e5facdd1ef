"""The Segment Editor effect that fuses the visible segments."""

from typing import Any

import slicer

from LungCADEffects.base import Effect
from LungCADLib.fusion_methods import DEFAULT_METHOD, DEFAULT_THRESHOLDS, METHOD_TITLES


class LungCADFuseEffect(Effect):
    def __init__(self, scriptedEffect: Any) -> None:
        scriptedEffect.name = scriptedEffect.title = "Fuse readers"
        scriptedEffect.perSegment = False
        super().__init__(scriptedEffect)

    def helpText(self) -> str:
        return (
            "<html>Fuse the visible segments into a new segment for each nodule<br>. Segments that "
            "overlap are readers of one nodule. To draw them, set Masking to allow overlap.</html>"
        )

    def createCursor(self, _view: Any) -> Any:
        return slicer.util.mainWindow().cursor

    def setupOptionsFrame(self) -> None:
        super().setupOptionsFrame()
        self.ui.fuseMethodBox.addItems(list(METHOD_TITLES.values()))
        self.ui.fuseMethodBox.connect("currentIndexChanged(int)", self._method_chosen)
        self.ui.fuseThresholdSlider.valueChanged.connect(
            lambda value: self.scriptedEffect.setParameter("Threshold", value)
        )
        self.ui.fuseApplyButton.connect("clicked()", lambda: self.attempt(self._fuse))

    def setMRMLDefaults(self) -> None:
        self.scriptedEffect.setParameterDefault("Method", DEFAULT_METHOD)
        self.scriptedEffect.setParameterDefault("Threshold", 0.5)

    def updateGUIFromMRML(self) -> None:
        ui, (method, threshold) = self.ui, self._settings()
        was_blocked = [
            widget.blockSignals(True) for widget in (ui.fuseMethodBox, ui.fuseThresholdSlider)
        ]
        ui.fuseMethodBox.currentIndex = list(METHOD_TITLES).index(method)
        ui.fuseThresholdSlider.value = threshold or 0.5
        ui.fuseThresholdSlider.visible = ui.fuseThresholdLabel.visible = threshold is not None
        ui.fuseMethodBox.blockSignals(was_blocked[0])
        ui.fuseThresholdSlider.blockSignals(was_blocked[1])

    def _settings(self) -> tuple[str, float | None]:
        method = self.scriptedEffect.parameter("Method") or DEFAULT_METHOD
        if method not in DEFAULT_THRESHOLDS:
            return method, None
        return method, self.scriptedEffect.doubleParameter("Threshold")

    def _method_chosen(self, index: int) -> None:
        method = list(METHOD_TITLES)[index]
        self.scriptedEffect.setParameter("Method", method)
        self.scriptedEffect.setParameter("Threshold", DEFAULT_THRESHOLDS.get(method, 0.5))
        self.updateGUIFromMRML()

    def _fuse(self) -> str:
        from LungCADLib.scene.fusion import FusionLogic

        settings, (method, threshold) = self.scriptedEffect.parameterSetNode(), self._settings()
        node = settings.GetSegmentationNode()
        is_visible = node.GetDisplayNode().GetSegmentVisibility
        if not (ids := list(filter(is_visible, FusionLogic.reader_ids(node)))):
            return "No reader's segment is visible. Show those that are to be fused."
        self.scriptedEffect.saveStateForUndo()
        result = FusionLogic(slicer.mrmlScene).fuse(
            node,
            ids,
            method=method,
            threshold=threshold,
            output=node,
            table=slicer.vtkMRMLTableNode(),  # Not in the scene, where an undo would leave it.
        )
        made = [
            f"{nodule.name}: {nodule.mask.volume_mm3:.0f} mm³"
            for nodule in result.nodules
            if nodule.mask
        ]
        return "\n".join([*made, *result.warnings])

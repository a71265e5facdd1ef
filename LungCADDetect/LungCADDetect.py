"""Registers the LungCAD Detect module with Slicer."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleLogic


class LungCADDetect(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "LungCAD Detect"
        parent.categories = ["Quantification"]
        parent.dependencies = ["LungCAD"]
        parent.contributors = ["The LungCAD maintainers"]
        parent.helpText = "The detection chain, with each stage open to view."
        parent.hidden = True  # It has logic for scripts, but no panel.


class LungCADDetectLogic(ScriptedLoadableModuleLogic):
    def run(self, *arguments: Any, **options: Any) -> Any:
        """`DetectionLogic.run` on the application's scene."""
        from LungCADLib.scene.detection import DetectionLogic  # Too heavy for Slicer's start-up.

        return DetectionLogic(slicer.mrmlScene).run(*arguments, **options)

    def show_stages(self, volume: Any) -> Any:
        """`DetectionLogic.show_stages` on the application's scene."""
        from LungCADLib.scene.detection import DetectionLogic

        return DetectionLogic(slicer.mrmlScene).show_stages(volume)

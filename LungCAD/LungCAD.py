"""Registers the LungCAD module with Slicer."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleLogic


class LungCAD(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "LungCAD"
        parent.categories = ["Quantification"]
        parent.dependencies = []
        parent.contributors = ["The LungCAD maintainers"]
        parent.helpText = "Finds, outlines and measures lung nodules on a chest CT."
        parent.hidden = True  # It has logic for scripts, but no panel.


class LungCADLogic(ScriptedLoadableModuleLogic):
    def run(self, *arguments: Any, **options: Any) -> Any:
        """`DetectionLogic.run` on the application's scene."""
        from LungCADLib.scene.detection import DetectionLogic  # Too heavy for Slicer's start-up.

        return DetectionLogic(slicer.mrmlScene).run(*arguments, **options)

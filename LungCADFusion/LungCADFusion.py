"""Registers the LungCAD Fusion module with Slicer."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleLogic


class LungCADFusion(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "LungCAD Fusion"
        parent.categories = ["Quantification"]
        parent.dependencies = ["LungCAD"]
        parent.contributors = ["The LungCAD maintainers"]
        parent.helpText = "Fuses several readers' contours of a nodule into one."
        parent.hidden = True  # It has logic for scripts, but no panel.


class LungCADFusionLogic(ScriptedLoadableModuleLogic):
    def fuse(self, *arguments: Any, **options: Any) -> Any:
        """`FusionLogic.fuse` on the application's scene."""
        from LungCADLib.scene.fusion import FusionLogic  # Too heavy for Slicer's start-up.

        return FusionLogic(slicer.mrmlScene).fuse(*arguments, **options)

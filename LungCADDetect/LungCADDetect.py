"""Registers the LungCAD Detect module with Slicer."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleLogic

from LungCADWidgets.gate import GatedWidget

HELP = """<p>The detection chain, with each stage open to view.</p>
<p>Choose a CT, and press a stage's button to get its result as a node. <b>Find nodules</b> runs the
whole chain with the settings above it. To read and report a scan, use the LungCAD module.</p>"""


class LungCADDetect(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "LungCAD Detect"
        parent.categories = ["Quantification"]
        parent.dependencies = ["LungCAD"]
        parent.contributors = ["The LungCAD maintainers"]
        parent.helpText = HELP


class LungCADDetectWidget(GatedWidget):
    def make_panel(self) -> Any:
        from LungCADDetectPanel.panel import DetectPanel

        return DetectPanel(self.resourcePath("UI/LungCADDetect.ui"), LungCADDetectLogic())


class LungCADDetectLogic(ScriptedLoadableModuleLogic):
    def run(self, *arguments: Any, **options: Any) -> Any:
        """`DetectionLogic.run` on the application's scene."""
        from LungCADLib.scene.detection import DetectionLogic  # Too heavy for Slicer's start-up.

        return DetectionLogic(slicer.mrmlScene).run(*arguments, **options)

    def show_stages(self, volume: Any) -> Any:
        """`DetectionLogic.show_stages` on the application's scene."""
        from LungCADLib.scene.detection import DetectionLogic

        return DetectionLogic(slicer.mrmlScene).show_stages(volume)

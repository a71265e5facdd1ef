"""Registers the LungCAD Fusion module with Slicer."""

from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleLogic

from LungCADWidgets.gate import GatedWidget

HELP = """<p>Fuses several readers' contours of a nodule into one.</p>
<p>Tick the readers' segments, or draw them. The preview and the table follow the method, and
<b>Apply</b> keeps them. The readers' segments are never changed. Sample Data has a phantom with
three readers.</p>
<p>The Segment Editor also has the effects <b>Fuse readers</b> and <b>Nodule from click</b>.</p>"""


class LungCADFusion(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "LungCAD Fusion"
        parent.categories = ["Quantification"]
        parent.dependencies = ["LungCAD", "Segmentations"]
        parent.contributors = ["The LungCAD maintainers"]
        parent.helpText = HELP
        slicer.app.connect("startupCompleted()", _register_effects)


class LungCADFusionWidget(GatedWidget):
    def make_panel(self) -> Any:
        from LungCADFusionPanel.panel import FusionPanel

        return FusionPanel(self.resourcePath("UI/LungCADFusion.ui"), LungCADFusionLogic())


class LungCADFusionLogic(ScriptedLoadableModuleLogic):
    def fuse(self, *arguments: Any, **options: Any) -> Any:
        """`FusionLogic.fuse` on the application's scene."""
        from LungCADLib.scene.fusion import FusionLogic  # Too heavy for Slicer's start-up.

        return FusionLogic(slicer.mrmlScene).fuse(*arguments, **options)


def _register_effects() -> None:
    from qSlicerSegmentationsEditorEffectsPythonQt import qSlicerSegmentEditorScriptedEffect

    import LungCADEffects

    for name in LungCADEffects.__all__:
        effect = qSlicerSegmentEditorScriptedEffect(None)
        effect.setPythonSource(Path(LungCADEffects.__file__).with_name(f"{name}.py").as_posix())
        effect.self().register()

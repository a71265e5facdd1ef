"""Registers the LungCAD module with Slicer. What is slow to import is imported on first use."""

import operator
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleLogic

from LungCADWidgets import layout, ownership, sample_data
from LungCADWidgets.gate import GatedWidget

HELP = """<p>Finds, measures, rates and reports lung nodules on a chest CT.</p>
<ol>
<li>Choose a CT, and press <b>Find nodules</b>. Without a CT, press <b>Try a phantom</b>.</li>
<li>For each row of the list, press <b>A</b> if it is real and <b>X</b> if it is not. <b>N</b> and
<b>P</b> go to the next and the previous row, and <b>Ctrl+Z</b> undoes a step.</li>
<li>After the last mark, scroll through the whole lungs, since nodules can be missed. <b>C</b> adds
a nodule by a click. If you have read the lungs elsewhere, press <b>L</b>.</li>
<li>Fill in the <b>Patient</b> tab, choose a <b>Prior</b>, and sign (<b>S</b>). A signed read is
locked until you press <b>Amend</b>. <b>Ctrl+N</b> opens the next of the listed <b>Cases</b>.</li>
</ol>
<p>This is research software, not a medical device.</p>"""
CREDIT = """The models were trained on LIDC-IDRI (Armato et al. 2011, The Cancer Imaging Archive,
CC BY 3.0), with the reference of LUNA16 (Setio et al. 2017, CC BY 4.0)."""


class LungCAD(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "LungCAD"
        parent.categories = ["Quantification"]
        parent.dependencies = ["SampleData", "Segmentations", "Markups"]
        parent.contributors = ["The LungCAD maintainers"]
        parent.helpText, parent.acknowledgementText = HELP, CREDIT
        slicer.app.connect("startupCompleted()", sample_data.register)
        slicer.app.connect("startupCompleted()", lambda: layout.register())
        slicer.app.connect("startupCompleted()", ownership.watch)


class LungCADWidget(GatedWidget):
    def make_panel(self) -> Any:
        from LungCADReview.panel import ReviewPanel

        return ReviewPanel(self.resourcePath("UI/LungCAD.ui"), LungCADLogic())


class LungCADLogic(ScriptedLoadableModuleLogic):
    """Gives a `ReviewLogic` on the application's scene and DICOM database."""

    def review(
        self, volume: Any, settings: Any = None, wait: Any = operator.call, **options: Any
    ) -> Any:
        from LungCADLib.scene.review import ReviewLogic
        from LungCADWidgets.selector import file_for_instance

        return ReviewLogic(slicer.mrmlScene, volume, settings, file_for_instance, wait, **options)

    def open_folder(
        self,
        folder: Any,
        volume: Any = None,
        settings: Any = None,
        wait: Any = operator.call,
        **options: Any,
    ) -> Any:
        from LungCADLib.scene.review import ReviewLogic
        from LungCADWidgets.selector import file_for_instance

        folder = Path(folder) if isinstance(folder, str) else folder
        options |= {"settings": settings, "file_for_instance": file_for_instance}
        return ReviewLogic.open_folder(slicer.mrmlScene, folder, volume, wait, **options)

    def run(self, volume: Any, settings: Any = None, progress: Any = None) -> Any:
        """Detect, and give the result nodes."""
        return self.review(volume, settings).detect(progress)

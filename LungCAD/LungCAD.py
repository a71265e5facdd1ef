"""Registers the LungCAD module with Slicer."""

from pathlib import Path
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
        parent.helpText = "Finds, measures, rates and reports lung nodules on a chest CT."
        parent.hidden = True  # It has logic for scripts, but no panel.


class LungCADLogic(ScriptedLoadableModuleLogic):
    """Gives a `ReviewLogic` on the application's scene and DICOM database."""

    def review(self, volume: Any, settings: Any = None) -> Any:
        from LungCADLib.scene.review import ReviewLogic  # Too heavy for Slicer's start-up.

        return ReviewLogic(slicer.mrmlScene, volume, settings, _file_for_instance)

    def open_folder(self, folder: Path | str, volume: Any = None, settings: Any = None) -> Any:
        from LungCADLib.scene.review import ReviewLogic

        return ReviewLogic.open_folder(
            slicer.mrmlScene,
            Path(folder),
            volume,
            settings=settings,
            file_for_instance=_file_for_instance,
        )

    def run(self, volume: Any, settings: Any = None, progress: Any = None) -> Any:
        """Detect, and give the result nodes."""
        return self.review(volume, settings).detect(progress)


def _file_for_instance(uid: str) -> str:
    database = slicer.dicomDatabase
    return database.fileForInstance(uid) if database and database.isOpen else ""

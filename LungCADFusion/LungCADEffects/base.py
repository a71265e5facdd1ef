"""What the two effects share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect

from LungCADWidgets import packages

RESOURCES = Path(__file__).parents[1] / "Resources"


class Effect(AbstractScriptedSegmentEditorEffect):
    """An effect whose file, icon and form, with a `messageLabel`, are named after its class."""

    def clone(self) -> Any:
        from qSlicerSegmentationsEditorEffectsPythonQt import qSlicerSegmentEditorScriptedEffect

        effect = qSlicerSegmentEditorScriptedEffect(None)
        effect.setPythonSource(Path(__file__).with_name(f"{type(self).__name__}.py").as_posix())
        return effect

    def icon(self) -> Any:
        return qt.QIcon(str(RESOURCES / "Icons" / f"{type(self).__name__}.png"))

    def setupOptionsFrame(self) -> None:
        form = slicer.util.loadUI(str(RESOURCES / "UI" / f"{type(self).__name__}.ui"))
        self.ui = slicer.util.childWidgetVariables(form)
        self.scriptedEffect.addOptionsWidget(form)

    def attempt(self, step: Callable[[], str]) -> None:
        """Show what the step says, or why it was refused."""
        from LungCADLib.errors import InputError

        if not packages.ensure():
            return
        try:
            with slicer.util.WaitCursor():
                self.ui.messageLabel.text = step()
        except InputError as error:
            self.ui.messageLabel.text = str(error)

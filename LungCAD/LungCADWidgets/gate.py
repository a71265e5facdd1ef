"""A module's widget. It offers to install missing packages, and only then loads the panel."""

from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from LungCADWidgets import packages

RESOURCES = Path(__file__).parents[1] / "Resources"
_SHORT_WINDOW_PIXELS = 900


class GatedWidget(ScriptedLoadableModuleWidget):
    panel: Any = None
    _folded_probe: Any = None

    def make_panel(self) -> Any:
        """Make the module's `Panel`. It is called only once the packages are installed."""
        raise NotImplementedError

    def setup(self) -> None:
        super().setup()
        self._gate = slicer.util.loadUI(str(RESOURCES / "UI" / "LungCADInstall.ui"))
        self._ui = slicer.util.childWidgetVariables(self._gate)
        self._ui.installButton.clicked.connect(self._install)
        self.layout.addWidget(self._gate)
        self._open()

    def enter(self) -> None:
        self._open()  # Another module may have installed them since.
        self._make_room()
        if self.panel:
            self.panel.enter()

    def exit(self) -> None:
        if self._folded_probe:
            self._folded_probe.collapsed, self._folded_probe = False, None
        if self.panel:
            self.panel.exit()

    def cleanup(self) -> None:
        if self.panel:
            self.panel.cleanup()

    def _make_room(self) -> None:
        """Fold the Data Probe on a laptop, where it takes a third of the panel's height."""
        window = slicer.util.mainWindow()
        if window and window.height < _SHORT_WINDOW_PIXELS:
            for probe in slicer.util.findChildren(window, "DataProbeCollapsibleWidget"):
                if not probe.collapsed:
                    probe.collapsed, self._folded_probe = True, probe

    def _open(self) -> None:
        if self.panel:
            return
        if packages.missing():
            self._ui.requestLabel.text = packages.request_text()
            return
        with slicer.util.WaitCursor():
            self.panel = self.make_panel()
        self._gate.hide()
        self.layout.addWidget(self.panel.form)

    def _install(self) -> None:
        self._gate.enabled = False
        self._ui.outcomeLabel.text = "Installing…"
        try:
            with slicer.util.WaitCursor():
                problem = packages.install()
        finally:
            self._gate.enabled = True
        self._ui.outcomeLabel.text = problem
        if not problem:
            self.enter()

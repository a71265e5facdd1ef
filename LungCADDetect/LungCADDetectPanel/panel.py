"""The chain's settings, its stages as nodes, and resampling."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import slicer
from slicer import vtkMRMLScalarVolumeNode
from slicer.parameterNodeWrapper import Choice, WithinRange, parameterNodeWrapper

from LungCAD import LungCADLogic
from LungCADLib.analysis.settings import Settings
from LungCADLib.scene.detection import DetectionLogic
from LungCADLib.scene.nodes import Node
from LungCADWidgets import ownership, slices
from LungCADWidgets.panel import Panel, fill_rows, on_click, path_or_none
from LungCADWidgets.searching import STAGE_TITLES, Searching
from LungCADWidgets.status import Notice, wait


@parameterNodeWrapper
class DetectState:
    """An empty folder is the shipped detector, and a threshold of 0 the detector's own."""

    volume: vtkMRMLScalarVolumeNode
    classifier: Annotated[str, Choice(["default", "network", "forest"])] = "default"
    threshold: Annotated[float, WithinRange(0, 1)] = 0.0
    detector: str
    marks: str
    spacing_mm: Annotated[float, WithinRange(0.4, 5)] = 1.0
    interpolation: Annotated[str, Choice(["cubic", "linear", "area"])] = "cubic"


class DetectPanel(Panel):
    def __init__(self, form_file: str, logic: Any) -> None:
        super().__init__(form_file, logic, DetectState)
        self._detection, ui = DetectionLogic(slicer.mrmlScene, wait), self.ui
        self.warnings = Notice(ui.warningsHolder)
        self.searching = Searching(ui, self.status, self.refresh)
        self._stages: dict[Any, tuple[str, Callable[[DetectionLogic, Node], Node]]] = {
            ui.anatomyButton: ("Finding the lobes", DetectionLogic.show_anatomy),
            ui.lungsButton: ("Finding the lungs", DetectionLogic.show_lungs),
            ui.borderButton: ("Repairing the border", DetectionLogic.show_border),
            ui.blobsButton: ("Filtering", DetectionLogic.show_blob_response),
            ui.candidatesButton: ("Screening candidates", DetectionLogic.show_candidates),
        }
        for button, stage in self._stages.items():
            on_click(button, partial(self._show_stage, *stage))
        on_click(ui.findButton, self._find)
        on_click(ui.resampleButton, self._resample)
        on_click(ui.reviewButton, self._review)

    def stop(self) -> None:
        self.searching.stop()
        self._detection = DetectionLogic(slicer.mrmlScene, wait)
        self.status.show("")

    def refresh(self) -> None:
        self.list_cts()
        ui, volume = self.ui, self.state.volume if self.state else None
        for widget in (ui.findButton, ui.resampleButton, *self._stages):
            widget.enabled = volume is not None
        results = self._detection.results(volume) if volume else None
        ui.resultBox.visible = results is not None
        self.warnings.show("\n".join(results.findings.warnings if results else ()), "Warning")
        if results:
            findings = results.findings
            ui.resultLabel.text = (
                f"Marked: {len(findings.nodules)}. Weaker marks: {len(findings.weak_marks)}."
            )
            seconds = findings.seconds.items()
            fill_rows(
                ui.timeTable,
                [(STAGE_TITLES.get(name, name), f"{time:.2f}") for name, time in seconds],
            )
        if volume and self.is_entered and not results:
            self.searching.warm_up()

    def _show_ct(self) -> None:
        slices.show_ct(self.state.volume)
        ownership.enforce()

    def _show_stage(self, doing: str, stage: Callable[[DetectionLogic, Node], Node]) -> None:
        def show() -> None:
            node = stage(self._detection, self.state.volume)
            self._show_ct()
            if node.IsA("vtkMRMLScalarVolumeNode"):
                slices.overlay(node)
            else:
                node.SetDisplayVisibility(True)
            if node.IsA("vtkMRMLSegmentationNode"):
                node.GetDisplayNode().SetOpacity2DFill(0.15)  # Later stages must show through.
            self.status.show(f"The scene has the node '{node.GetName()}'.")

        self.status.attempt(doing, show)
        self.refresh()

    def _find(self) -> None:
        state = self.state
        settings = Settings(
            classifier=None if state.classifier == "default" else state.classifier,
            threshold=state.threshold or None,
            detector=path_or_none(state.detector),
            marks=path_or_none(state.marks),
        )
        self.searching.start(LungCADLogic().review(state.volume, settings, wait), self._found)

    def _found(self) -> None:
        if self.is_entered:
            self._show_ct()

    def _resample(self) -> None:
        def resample() -> None:
            state = self.state
            state.volume = self._detection.resample(
                state.volume, state.spacing_mm, state.interpolation
            )
            self._show_ct()

        self.status.attempt("Resampling", resample)

    def _review(self) -> None:
        volume = self.state.volume
        slicer.util.selectModule("LungCAD")
        slicer.util.getModuleWidget("LungCAD").panel.read(volume)

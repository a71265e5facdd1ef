"""Choosing or drawing the readers, the preview, and keeping the result."""

from typing import Any

import slicer

from LungCADFusionPanel.readers import Chosen, ReaderTree, segmentations
from LungCADFusionPanel.state import FusionState, Reader
from LungCADLib.fusion_methods import DEFAULT_THRESHOLDS, METHOD_TITLES
from LungCADLib.radiomics.settings import RadiomicsSettings
from LungCADLib.scene import nodes
from LungCADLib.scene.fusion import FUSED_FROM_TAG, FusionLogic, FusionResult
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.radiomics import RadiomicsLogic
from LungCADWidgets import slices
from LungCADWidgets.editor import EDIT_EVENTS, Editor
from LungCADWidgets.panel import Panel, delayed, on_click, quietly
from LungCADWidgets.status import Status, wait

_PAUSE_MILLISECONDS = 250
_FIELD_MM = 60
_TITLES = {
    "nodule": "Nodule",
    "outline": "Outline",
    "volume_mm3": "mm³",
    "long_axis_mm": "Long, mm",
    "dice": "Dice",
    "hausdorff_mm": "Hausdorff, mm",
}


class FusionPanel(Panel):
    def __init__(self, form_file: str, logic: Any) -> None:
        super().__init__(form_file, logic, FusionState)
        ui, scene = self.ui, slicer.mrmlScene
        self._tree = ReaderTree(ui.readerTree, self._choose)
        self.editor = Editor(ui.readerEditor, "LungCADFusion")
        self._preview: list[Node] = []
        self._previewed: object = None
        self._timer = delayed(self.form, _PAUSE_MILLISECONDS, self._update_preview)
        self.addObserver(scene, scene.StartSaveEvent, self._renew_preview)
        ui.methodBox.addItems(list(METHOD_TITLES.values()))
        ui.methodBox.connect("currentIndexChanged(int)", self._method_chosen)
        ui.thresholdSlider.valueChanged.connect(lambda to: setattr(self.state, "threshold", to))
        ui.drawBox.contentsCollapsed.connect(lambda _: self.refresh())
        ui.readerEditor.currentSegmentIDChanged.connect(lambda _: self.later.start())
        on_click(ui.newReaderButton, self._add_reader)
        on_click(ui.applyButton, lambda: self._attempt("Fusing", self._apply))
        on_click(ui.featuresButton, lambda: self._attempt("Extracting features", self._features))

    @property
    def chosen(self) -> Chosen:
        """The chosen segments, less those that were deleted since."""
        chosen: Chosen = {}
        for reader in self.state.readers if self.state else ():
            node, id = reader.segmentation, reader.segment_id
            if node and node.GetScene() and node.GetSegmentation().GetSegment(id):
                chosen.setdefault(node, []).append(id)
        return chosen

    def stop(self) -> None:
        self._timer.stop()
        self._drop_preview()
        self._previewed = None
        self.editor.close()
        self.removeObservers(self._edited)

    def refresh(self) -> None:
        self.list_cts()
        ui, state, chosen = self.ui, self.state, self.chosen
        if not (state and self.is_entered):
            self.stop()
            return
        self._tree.show(segmentations(), chosen)
        self.removeObservers(self._edited)
        for node in segmentations():
            for event in EDIT_EVENTS:
                self.addObserver(node, event, self._edited)
        with quietly(ui.methodBox), quietly(ui.thresholdSlider):
            ui.methodBox.currentIndex = list(METHOD_TITLES).index(state.method)
            ui.thresholdSlider.value = state.threshold
        ui.thresholdSlider.visible = ui.thresholdLabel.visible = self._threshold is not None
        ui.applyButton.enabled = bool(chosen)
        ui.newReaderButton.enabled = state.volume is not None
        ui.featuresButton.enabled = bool(state.volume and self._fused_ids())
        if ui.drawBox.collapsed:
            self.editor.close()
        else:
            drawn_in = ui.readerEditor.segmentationNode() or next(iter(chosen), None)
            self.editor.open(drawn_in, state.volume)
        self._show_agreement(self._preview[1] if self._preview else state.table)
        if self._inputs() != self._previewed:
            self._timer.start()

    def _show_agreement(self, table: Node | None) -> None:
        """Show the table's main columns, since the panel is narrow. The node has them all."""
        view = self.ui.agreementView
        view.setMRMLTableNode(table)
        if table is None:
            return
        for column in range(table.GetNumberOfColumns()):
            name = table.GetColumnName(column)
            view.setColumnHidden(column, name not in _TITLES)
            if name in _TITLES and table.GetColumnTitle(name) != _TITLES[name]:
                table.SetColumnTitle(name, _TITLES[name])
        view.resizeColumnsToContents()

    @property
    def _threshold(self) -> float | None:
        return self.state.threshold if self.state.method in DEFAULT_THRESHOLDS else None

    def _inputs(self) -> object:
        state = self.state
        return state.preview, state.volume, state.method, self._threshold, self.chosen

    def _attempt(self, doing: str, step: Any) -> None:
        self.status.attempt(doing, step)
        self.refresh()

    def _edited(self, node: Node, _event: str) -> None:
        if not Status.busy:
            self._previewed = None if node in self.chosen else self._previewed
            self.later.start()

    def _choose(self, chosen: Chosen) -> None:
        is_first = not self.chosen
        self.state.readers = [Reader(node, id) for node, ids in chosen.items() for id in ids]
        if is_first and chosen and self.state.volume:
            node, ids = next(iter(chosen.items()))
            if not (mask := nodes.mask_from_segment(node, ids[0])).is_empty:
                slices.show_ct(self.state.volume)
                slices.center_on(mask.center_lps_mm, _FIELD_MM)

    def _method_chosen(self, index: int) -> None:
        self.state.method = method = list(METHOD_TITLES)[index]
        self.state.threshold = DEFAULT_THRESHOLDS.get(method, self.state.threshold)

    def _add_reader(self) -> None:
        node = self.ui.readerEditor.segmentationNode()
        if node is None:
            node = nodes.new_segmentation(
                slicer.mrmlScene, slicer.mrmlScene.GenerateUniqueName("Readers")
            )
            node.SetReferenceImageGeometryParameterFromVolumeNode(self.state.volume)
        name = f"Reader {len(FusionLogic.reader_ids(node)) + 1}"
        id = node.GetSegmentation().AddEmptySegment("", name)
        self.editor.open(node, self.state.volume)
        self.state.readers.append(Reader(node, id))
        self.ui.readerEditor.setCurrentSegmentID(id)
        self.ui.readerEditor.setActiveEffectByName("Paint")

    def _fuse(self, output: Node | None, table: Node | None) -> FusionResult:
        (first, ids), *further = self.chosen.items()
        result = self.logic.fuse(
            first,
            ids,
            further=dict(further),
            volume=self.state.volume,
            method=self.state.method,
            threshold=self._threshold,
            output=output,
            table=table,
        )
        self.status.show("\n".join(result.warnings), "Warning")
        return result

    def _update_preview(self) -> None:
        def preview() -> None:
            result = self._fuse(*self._new_preview())
            display = result.segmentation.GetDisplayNode()
            display.SetSliceIntersectionThickness(3)
            display.SetOpacity2DFill(0.3)

        self._previewed = self._inputs()
        self._drop_preview()
        if self.state.preview and self.chosen and not self.status.attempt("Fusing", preview):
            self._drop_preview()
        self.refresh()

    def _new_preview(self) -> list[Node]:
        """A segmentation and a table, which are neither listed nor saved."""
        self._preview = [slicer.vtkMRMLSegmentationNode(), slicer.vtkMRMLTableNode()]
        for node in self._preview:
            node.SetName("Fusion preview")
            node.SetHideFromEditors(True)
            node.SetSaveWithScene(False)
            slicer.mrmlScene.AddNode(node)
        # Slicer logs an error for each segment of a segmentation that has no item there.
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        hierarchy.CreateItem(hierarchy.GetSceneItemID(), self._preview[0])
        self._preview[0].CreateDefaultDisplayNodes()
        self._preview[0].GetDisplayNode().SetSaveWithScene(False)
        self._preview[1].SetLocked(True)
        return self._preview

    def _drop_preview(self) -> None:
        self.ui.agreementView.setMRMLTableNode(None)
        while self._preview:
            slicer.mrmlScene.RemoveNode(self._preview.pop())

    def _renew_preview(self, *_: object) -> None:
        """Drop the preview for now, since its subject-hierarchy item would be saved."""
        if self._preview:
            self._drop_preview()
            self._previewed = None

    def _apply(self) -> None:
        state = self.state
        result = self._fuse(state.output, state.table)
        self._timer.stop()
        self._drop_preview()
        self._previewed = self._inputs()
        state.output, state.table = result.segmentation, result.table
        result.table.SetLocked(True)

    def _fused_ids(self) -> list[str]:
        output = self.state.output
        ids = nodes.segment_ids(output) if output else []
        return [id for id in ids if nodes.segment_tag(output, id, FUSED_FROM_TAG)]

    def _features(self) -> None:
        state, settings = self.state, RadiomicsSettings(spacing_mm=self.state.spacing_mm)
        table = RadiomicsLogic(slicer.mrmlScene, wait).compute(
            state.volume, state.output, self._fused_ids(), settings
        )
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpTableView)
        application = slicer.app.applicationLogic()
        application.GetSelectionNode().SetActiveTableID(table.GetID())
        application.PropagateTableSelection()

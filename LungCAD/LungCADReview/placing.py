"""Adding a nodule by a click in a slice view."""

import slicer

from LungCADLib.scene.nodes import Node
from LungCADReview.session import Session
from LungCADWidgets.panel import delayed, quietly
from LungCADWidgets.slices import slice_logics


class Placing:
    """Slicer's own point placement takes the click, into a point list that is then dropped."""

    def __init__(self, session: Session) -> None:
        self._session, self._button = session, session.ui.addButton
        self._points: Node | None = None
        self._observed: list[tuple[Node, int]] = []
        self._click: tuple[list[float], list[float] | None] | None = None
        # The point list can't be removed from within its own event.
        self._timer = delayed(self._button, 0, self._finish)
        self._button.toggled.connect(lambda on: self._start() if on else self.stop())

    def refresh(self) -> None:
        if not (self._session.review and self._session.is_on(self._session.ui.nodulesTab)):
            self.stop()

    def stop(self) -> None:
        self._timer.stop()
        for node, tag in self._observed:
            node.RemoveObserver(tag)
        points, self._points, self._observed, self._click = self._points, None, [], None
        if points:
            slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
            slicer.mrmlScene.RemoveNode(points)
        with quietly(self._button):
            self._button.checked = False

    def _start(self) -> None:
        points = self._points = slicer.mrmlScene.AddNewNodeByClass(
            "vtkMRMLMarkupsFiducialNode", "New nodule"
        )
        points.SetSaveWithScene(False)
        points.GetDisplayNode().SetSaveWithScene(False)
        points.GetDisplayNode().SetPointLabelsVisibility(False)
        points.GetDisplayNode().SetGlyphType(slicer.vtkMRMLMarkupsDisplayNode.Cross2D)
        # A click on the prior, or on the lungs' surface, is no place in this CT.
        points.GetDisplayNode().SetViewNodeIDs(
            [logic.GetSliceNode().GetID() for logic in slice_logics()]
        )
        application = slicer.app.applicationLogic()
        application.GetSelectionNode().SetReferenceActivePlaceNodeClassName(points.GetClassName())
        application.GetSelectionNode().SetActivePlaceNodeID(points.GetID())
        interaction = application.GetInteractionNode()
        interaction.SwitchToSinglePlaceMode()
        self._observed = [
            (points, points.AddObserver(points.PointPositionDefinedEvent, self._clicked)),
            (
                interaction,
                interaction.AddObserver(
                    interaction.InteractionModeChangedEvent, lambda *_: self._timer.start()
                ),
            ),
        ]

    def _clicked(self, points: Node, _event: str) -> None:
        crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
        view, slab = crosshair.GetCursorPositionXYZ([0.0] * 3), None
        if view and view.GetSlabReconstructionEnabled():
            normal = [view.GetSliceToRAS().GetElement(row, 2) for row in range(3)]
            slab = [part * view.GetSlabReconstructionThickness() for part in normal]
        self._click = list(points.GetNthControlPointPositionWorld(0)), slab
        self._timer.start()

    def _finish(self) -> None:
        click, added = self._click, []
        self.stop()
        if click and self._session.do("Outlining", lambda one: added.append(one.add_at(*click))):
            self._session.select(added[0])

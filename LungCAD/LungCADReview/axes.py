"""The selected nodule's long and short axes, as lines whose ends can be dragged."""

import numpy as np
import slicer
from slicer.util import VTKObservationMixin

from LungCADLib.review.row_texts import axis_ends
from LungCADLib.scene import nodes
from LungCADLib.scene.nodes import Node
from LungCADReview.session import Session
from LungCADWidgets.panel import delayed
from LungCADWidgets.slices import OVERVIEWS, slice_logics

_COLOR = (0.2, 0.9, 1.0)
# A click on a line moves it by less.
_LEAST_DRAG_MM = 0.15
_FLAT_MM = 1.5
_HANDLE_MM = 3.0


class Axes(VTKObservationMixin):
    """Draws the axes, and takes in a drag. The nodule's decision is saved, not the lines."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.lines: dict[str, Node] = {}
        self._timer = delayed(session.ui.nodulesTab, 0, self._measure)

    def refresh(self) -> None:
        session, nodule = self._session, self._session.nodule
        ui, state = session.ui, session.state
        # On the Outline tab they would take the brush's clicks.
        is_wanted = session.is_on() and not (session.is_on(ui.outlineTab) or state.marks_hidden)
        if not (nodule and is_wanted and nodule.decision.state != "rejected"):
            for line in self.lines.values():
                line.SetDisplayVisibility(False)
            return
        view_ids = _views_in_plane(np.concatenate(list(axis_ends(nodule).values())))
        for axis, ends in axis_ends(nodule).items():
            if axis not in self.lines or not self.lines[axis].GetScene():
                self.lines[axis] = self._new_line(axis)
            line = self.lines[axis]
            if not self._timer.active and not np.allclose(nodes.points_from_node(line), ends):
                slicer.util.updateMarkupsControlPointsFromArray(line, nodes.lps_to_ras(ends))
            # Handles of one size would cover a small nodule.
            line.GetDisplayNode().SetGlyphSize(min(nodule.long_axis_mm / 5, _HANDLE_MM))
            line.GetDisplayNode().SetViewNodeIDs(view_ids)
            line.SetDisplayVisibility(bool(view_ids))

    def stop(self) -> None:
        self._timer.stop()
        self.removeObservers()
        lines, self.lines = self.lines, {}
        for line in lines.values():
            if line.GetScene():
                slicer.mrmlScene.RemoveNode(line)

    def _new_line(self, axis: str) -> Node:
        line = slicer.vtkMRMLMarkupsLineNode()
        line.SetName(f"LungCAD {axis} axis")
        line.SetSaveWithScene(False)
        line.SetHideFromEditors(True)
        slicer.mrmlScene.AddNode(line).CreateDefaultDisplayNodes()
        slicer.util.updateMarkupsControlPointsFromArray(line, np.eye(3)[:2])
        line.SetFixedNumberOfControlPoints(True)
        display = line.GetDisplayNode()
        display.SetSaveWithScene(False)
        display.SetPropertiesLabelVisibility(False)
        display.SetVisibility3D(False)
        display.SetSelectedColor(*_COLOR)
        display.SetGlyphTypeFromString("Cross2D")
        display.SetUseGlyphScale(False)
        display.SetLineThickness(0.15)
        display.SetLineColorFadingEnd(1.1)  # It shows only on its own slice.
        self.addObserver(line, line.PointEndInteractionEvent, lambda *_: self._timer.start())
        return line

    def _measure(self) -> None:
        nodule, changes = self._session.nodule, dict[str, object]()
        if nodule is None:
            return
        dragged = {axis: nodes.points_from_node(line) for axis, line in self.lines.items()}
        moves_mm = [dragged[axis] - ends for axis, ends in axis_ends(nodule).items()]
        # Panning with the pointer on a line carries the whole line away.
        if np.sum(np.linalg.norm(moves_mm, axis=-1) > _LEAST_DRAG_MM) != 1:
            self.refresh()
            return
        # The short axis may have been drawn out beyond the long one.
        by_length = sorted(dragged.values(), key=lambda ends: np.linalg.norm(ends[1] - ends[0]))
        for axis, ends in zip(("short", "long"), by_length, strict=True):
            changes[f"{axis}_axis_mm"] = round(float(np.linalg.norm(ends[1] - ends[0])), 1)
            changes[f"{axis}_ends_lps_mm"] = tuple(map(tuple, ends.tolist()))
        self._session.do("Rating again", lambda review: review.decide(nodule.id, **changes))


def _views_in_plane(points_lps_mm: np.ndarray) -> list[str]:
    """Today's views that are parallel to the axes. In another, an end could leave its slice.

    The close-up is left out, so that nothing covers the nodule there.
    """
    views, points = (
        (logic.GetSliceNode() for logic in slice_logics(OVERVIEWS)),
        nodes.lps_to_ras(points_lps_mm),
    )
    return [
        view.GetID()
        for view in views
        if np.ptp(points @ slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2]) < _FLAT_MM
    ]

"""Text in the slice views: whose CT each shows, and a name that touches each outline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.util import VTKObservationMixin

from LungCADLib.geometry.islands import surface_lps_mm
from LungCADLib.geometry.volume import Mask
from LungCADLib.review.labels import place_labels
from LungCADLib.scene.nodes import lps_to_ras

SELECTED_COLOR = (1.0, 1.0, 0.2)
_FONT_PIXELS = 14
# The top corners are the Data Probe's, whose text would run through the title.
_TITLE_XY = (4, 1)


@dataclass(frozen=True)
class Label:
    id: str
    text: str
    mask: Mask
    color: Sequence[float]


class Annotations(VTKObservationMixin):
    """Draws titles and labels. A label shows only while its view shows the nodule."""

    def __init__(self) -> None:
        super().__init__()
        self._views: dict[str, tuple[str, Sequence[Label]]] = {}
        self._actors: dict[str, list[Any]] = {}
        self._surfaces: dict[Mask, np.ndarray] = {}

    def show(self, views: Mapping[str, tuple[str, Sequence[Label]]]) -> None:
        """A title and labels for each view, by its name. Other views are cleared."""
        self._views = {name: content for name, content in views.items() if _widget(name)}
        masks = [label.mask for _, labels in views.values() for label in labels]
        known, self._surfaces = self._surfaces, {}
        for mask in masks:
            points = known.get(mask)
            self._surfaces[mask] = lps_to_ras(surface_lps_mm(mask)) if points is None else points
        self.removeObservers()
        for name in self._views:
            self.addObserver(
                _widget(name).mrmlSliceNode(), vtk.vtkCommand.ModifiedEvent, self._moved
            )
        for name in {*self._actors, *self._views}:
            self._draw(name)

    def is_on_screen(self, id: str, names: Sequence[str]) -> bool:
        """Whether one of these views shows a part of that outline."""
        return any(
            len(self._visible_xy(name, label.mask))
            for name in names
            if name in self._views and _widget(name).visible
            for label in self._views[name][1]
            if label.id == id
        )

    def retitle(self, name: str, title: str) -> None:
        if name in self._views and title != self._views[name][0]:
            self._views[name] = title, self._views[name][1]
            self._draw(name)

    def texts(self, name: str) -> dict[str, tuple[float, float]]:
        """What a view says, with the pixel of each text's lower left corner."""
        actors = self._actors.get(name, [])
        return {actor.GetInput(): actor.GetPosition() for actor in actors if actor.GetVisibility()}

    def _moved(self, view: Any, _event: str) -> None:
        self._draw(view.GetLayoutName())

    def _draw(self, name: str) -> None:
        if (widget := _widget(name)) is None:
            return
        title, labels = self._views.get(name, ("", ()))
        size = round(_FONT_PIXELS * widget.devicePixelRatioF())
        texts: list[tuple[str, Sequence[float]]] = [(title, (1, 1, 1))]
        edges = []
        for label in labels:
            if label.text and len(xy := self._visible_xy(name, label.mask)):
                texts.append((label.text, label.color))
                edges.append(xy)
        actors = self._actors.setdefault(name, [])
        while len(actors) < len(texts):
            actors.append(_text_actor(widget, size))
        for actor in actors:
            actor.SetVisibility(False)
        for actor, (text, color) in zip(actors, texts, strict=False):
            actor.SetInput(text)
            actor.GetTextProperty().SetColor(*color)
            actor.SetVisibility(bool(text))
        names = actors[1 : len(texts)]
        sizes = [_size_xy(widget, actor) for actor in names]
        corners = place_labels(edges, sizes, widget.mrmlSliceNode().GetDimensions()[:2])
        for actor, xy in zip(names, corners, strict=True):
            actor.SetPosition(*xy)
        widget.sliceView().scheduleRender()

    def _visible_xy(self, name: str, mask: Mask) -> np.ndarray:
        """The pixels of the outline's edge in the view's slice or slab."""
        view, points = _widget(name).mrmlSliceNode(), self._surfaces[mask]
        to_ras = slicer.util.arrayFromVTKMatrix(view.GetXYToRAS())
        normal = to_ras[:3, 2] / np.linalg.norm(to_ras[:3, 2])
        reach_mm = 0.51 * np.abs(normal @ np.abs(mask.grid.steps_lps_mm)).max()
        if view.GetSlabReconstructionEnabled():  # A nodule without its name would look missed.
            reach_mm += view.GetSlabReconstructionThickness() / 2
        near = points[np.abs((points - to_ras[:3, 3]) @ normal) <= reach_mm]
        xy = np.linalg.solve(to_ras[:3, :3], (near - to_ras[:3, 3]).T).T[:, :2]
        return xy[((xy >= 0) & (xy < view.GetDimensions()[:2])).all(axis=1)]


def _widget(name: str) -> Any:
    manager = slicer.app.layoutManager()
    return manager and manager.sliceWidget(name)


def _text_actor(widget: Any, size: int) -> Any:
    actor = vtk.vtkTextActor()
    actor.SetPosition(*_TITLE_XY)
    font = actor.GetTextProperty()
    font.SetFontSize(size)
    font.SetBackgroundColor(0, 0, 0)
    font.SetBackgroundOpacity(0.55)
    _renderer(widget).AddViewProp(actor)
    return actor


def _size_xy(widget: Any, actor: Any) -> list[float]:
    size = [0.0, 0.0]
    actor.GetSize(_renderer(widget), size)
    return size


def _renderer(widget: Any) -> Any:
    return widget.sliceView().renderWindow().GetRenderers().GetFirstRenderer()

"""Adding a nodule by a click in a slice view."""

from functools import partial
from typing import Any

import qt
import slicer
import vtk

from LungCADReview.keys import shortcut
from LungCADReview.session import Session
from LungCADWidgets.panel import delayed, quietly
from LungCADWidgets.slices import VIEWS

# Ahead of the view's own tools, so that none of them takes the click.
_PRIORITY = 10.0


class Placing:
    """While the button is down, the next click in a view of this CT is taken, wherever it is."""

    def __init__(self, session: Session) -> None:
        self._session, self._button = session, session.ui.addButton
        self._watched: dict[Any, int] = {}
        self._click: tuple[list[float], list[float] | None] | None = None
        self._timer = delayed(self._button, 0, self._finish)  # Not within the view's own event.
        self._escape = shortcut("Esc", self.stop)
        self._button.toggled.connect(lambda on: self._start() if on else self.stop())

    def refresh(self) -> None:
        if not (self._session.review and self._session.is_on(self._session.ui.nodulesTab)):
            self.stop()

    def stop(self) -> None:
        self._timer.stop()
        for widget, tag in self._watched.items():
            widget.sliceView().interactor().RemoveObserver(tag)
            widget.sliceView().unsetViewCursor()
        self._watched, self._click, self._escape.enabled = {}, None, False
        with quietly(self._button):
            self._button.checked = False

    def _start(self) -> None:
        self._escape.enabled = True
        for widget in filter(None, map(slicer.app.layoutManager().sliceWidget, VIEWS)):
            widget.sliceView().setViewCursor(qt.QCursor(qt.Qt.CrossCursor))
            self._watched[widget] = (
                widget.sliceView()
                .interactor()
                .AddObserver(
                    vtk.vtkCommand.LeftButtonPressEvent, partial(self._pressed, widget), _PRIORITY
                )
            )

    def _pressed(self, widget: Any, interactor: Any, _event: str) -> None:
        interactor.GetCommand(self._watched[widget]).SetAbortFlag(True)
        view, slab = widget.mrmlSliceNode(), None
        if view.GetSlabReconstructionEnabled():
            normal = [view.GetSliceToRAS().GetElement(row, 2) for row in range(3)]
            slab = [part * view.GetSlabReconstructionThickness() for part in normal]
        ras_mm = view.GetXYToRAS().MultiplyPoint([*interactor.GetEventPosition(), 0, 1])[:3]
        self._click = list(ras_mm), slab
        self._timer.start()

    def _finish(self) -> None:
        session, click, added = self._session, self._click, []
        self.stop()
        if click and session.do("Outlining", lambda review: added.append(review.add_at(*click))):
            session.select(added[0])

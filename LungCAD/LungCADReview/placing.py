"""Taking one click in a slice view, to add a nodule or a part of another finding."""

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
    """While a button is down, the next click in a view of this CT is taken, wherever it is."""

    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        self._buttons = ui.addButton, ui.partButton
        self._watched: dict[Any, int] = {}
        self._click: tuple[list[float], list[float] | None] | None = None
        self._timer = delayed(ui.addButton, 0, self._finish)  # Not within the view's own event.
        self._escape = shortcut("Esc", self.stop)
        for button in self._buttons:
            button.connect("toggled(bool)", partial(self._toggled, button))

    def refresh(self) -> None:
        session, ui = self._session, self._session.ui
        has_lost_its_finding = ui.partButton.checked and not ui.partButton.visible
        if has_lost_its_finding or not (session.review and session.is_on(ui.nodulesTab)):
            self.stop()

    def stop(self) -> None:
        self._timer.stop()
        for widget, tag in self._watched.items():
            widget.sliceView().interactor().RemoveObserver(tag)
            widget.sliceView().unsetViewCursor()
        self._watched, self._click, self._escape.enabled = {}, None, False
        for button in self._buttons:
            with quietly(button):
                button.checked = False

    def _toggled(self, button: Any, is_down: bool) -> None:
        self.stop()  # This also lets the other button up.
        if is_down:
            with quietly(button):
                button.checked = True
            self._start()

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
        other = session.other if session.ui.partButton.checked else None
        self.stop()
        if click and other:
            session.do("Measuring", lambda review: review.click(other.id, *click))
        elif click and session.do("Outlining", lambda review: added.append(review.add_at(*click))):
            session.select(added[0])

"""A form whose settings are saved with the scene, and which follows the scene's life."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer
import vtk
from slicer.parameterNodeWrapper import GuiConnector, parameterNodeGuiConnector
from slicer.util import VTKObservationMixin

from LungCADWidgets.selector import Identities, Selector, scene_cts
from LungCADWidgets.slices import shown_volume
from LungCADWidgets.status import Status


class Panel(VTKObservationMixin):
    """A module's form and its state.

    The form has a `volumeSelector` and a `statusHolder`, and the state a `volume`.
    """

    def __init__(self, form_file: str, logic: Any, state_class: type) -> None:
        super().__init__()
        self.form = slicer.util.loadUI(form_file)
        self.form.setMRMLScene(slicer.mrmlScene)
        for selector in slicer.util.findChildren(self.form, className="qMRMLNodeComboBox"):
            if selector.property("SlicerParameterName"):  # An editor sees to its own.
                selector.setMRMLScene(slicer.mrmlScene)
        self.ui = slicer.util.childWidgetVariables(self.form)
        self.logic, self.status = logic, Status(self.ui.statusHolder)
        self.state: Any = None
        self.is_entered, self._state_class, self._gui_tag = False, state_class, None
        self.identities = Identities()
        self._selector = Selector(
            self.ui.volumeSelector, lambda ct: setattr(self.state, "volume", ct)
        )
        self._wheel_guard = _WheelGuard(self.form)
        for kind in ("QComboBox", "QSlider"):
            for widget in slicer.util.findChildren(self.form, className=kind):
                widget.installEventFilter(self._wheel_guard)
        self.later = delayed(self.form, 0, self.refresh)
        scene = slicer.mrmlScene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            self.addObserver(scene, event, self.refresh_later)
        for event in (scene.StartCloseEvent, scene.StartImportEvent):
            self.addObserver(scene, event, self._let_go)
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self.addObserver(scene, event, self._take_scene)

    def refresh(self) -> None:
        """Show the state, which is None while a scene closes or opens."""
        raise NotImplementedError

    def stop(self) -> None:
        """End whatever runs, and drop the scene's nodes."""

    def enter(self) -> None:
        self.is_entered = True
        self._take_scene()

    def exit(self) -> None:
        self.is_entered = False
        self._disconnect_form()
        self.refresh()

    def cleanup(self) -> None:
        self._let_go()
        self.removeObservers()

    def refresh_later(self, *_: object) -> None:
        """Refresh once the scene's present change is complete."""
        if self.is_entered:
            self.later.start()

    def list_cts(self) -> None:
        """Fill the selector. With no CT chosen, the one that the views show is taken."""
        cts = scene_cts() if self.state else []
        if cts and self.is_entered and self.state.volume not in cts:
            self.state.volume = shown_volume() if shown_volume() in cts else cts[-1]
        titles = {ct: self.identities.title(ct) for ct in cts}
        self._selector.show(titles, self.state and self.state.volume)

    def _take_scene(self, *_: object) -> None:
        if not self.is_entered or slicer.mrmlScene.IsImporting():
            return
        if self.state is None:
            self.state = self._state_class(self.logic.getParameterNode())
            self.addObserver(self.state.parameterNode, vtk.vtkCommand.ModifiedEvent, self._changed)
        if self._gui_tag is None:
            self._gui_tag = self.state.connectGui(self.form)
        self.refresh()

    def _changed(self, *_: object) -> None:
        if self.is_entered:
            self.refresh()

    def _let_go(self, *_: object) -> None:
        self._disconnect_form()
        self.removeObservers(self._changed)
        self.stop()
        self.state = None
        self.refresh()

    def _disconnect_form(self) -> None:
        if self._gui_tag is not None:
            self.state.disconnectGui(self._gui_tag)
        self._gui_tag = None


class _WheelGuard(qt.QObject):
    """Keeps the wheel from changing a value that passes under the pointer as the panel scrolls."""

    def eventFilter(self, _widget: Any, event: Any) -> bool:
        if event.type() != qt.QEvent.Wheel:
            return False
        event.ignore()
        return True


@parameterNodeGuiConnector
class _PathTextConnector(GuiConnector):
    """A path kept as text. Slicer's own connector would show an empty one as "."."""

    @staticmethod
    def canRepresent(widget: Any, datatype: type) -> bool:
        return type(widget) is ctk.ctkPathLineEdit and datatype is str

    @staticmethod
    def create(widget: Any, datatype: type) -> "_PathTextConnector | None":
        fits = _PathTextConnector.canRepresent(widget, datatype)
        return _PathTextConnector(widget) if fits else None

    def __init__(self, widget: Any) -> None:
        super().__init__()
        self._widget = widget

    def _connect(self) -> None:
        self._widget.currentPathChanged.connect(self.changed)
        self._widget.validInputChanged.connect(self.changed)  # Clearing it gives only this.

    def _disconnect(self) -> None:
        self._widget.currentPathChanged.disconnect(self.changed)
        self._widget.validInputChanged.disconnect(self.changed)

    def widget(self) -> Any:
        return self._widget

    def read(self) -> str:
        return self._widget.currentPath

    def write(self, value: str) -> None:
        if value != self.read():
            self._widget.currentPath = value


def path_or_none(text: str) -> Path | None:
    """The path in a field, without the quotes that Windows puts around a copied one."""
    text = text.strip().strip('"')
    return Path(text).expanduser() if text else None


def on_click(button: Any, action: Callable[[], object]) -> None:
    """Call `action`, without arguments, when the button is clicked."""
    button.connect("clicked()", action)


def delayed(widget: Any, milliseconds: int, action: Callable[[], object]) -> Any:
    """A timer that acts once it was left alone that long, and no step is running.

    It ends with `widget`, so that it can't act on a form that is gone.
    """
    timer = qt.QTimer(widget)
    timer.setSingleShot(True)
    timer.interval = max(milliseconds, 10)  # At 0 it would spin while a question is open.
    timer.timeout.connect(lambda: timer.start() if Status.busy else action())
    return timer


@contextmanager
def quietly(widget: Any) -> Iterator[None]:
    """Block a widget's signals, so that showing a value does not count as changing it."""
    was_blocked = widget.blockSignals(True)
    try:
        yield
    finally:
        widget.blockSignals(was_blocked)


def fill_rows(
    table: Any,
    rows: Sequence[Sequence[str]],
    selected: int | None = None,
    fonts: Sequence[Any] = (),
) -> None:
    """Replace a table's texts. A row's font leaves out the first column, which holds a sign."""
    with quietly(table):
        table.setRowCount(len(rows))
        for row, cells in enumerate(rows):
            for column, text in enumerate(cells):
                item = qt.QTableWidgetItem(text)
                if fonts and column:
                    item.setFont(fonts[row])
                table.setItem(row, column, item)
        # Once: as a mode of the header, it would measure every cell after each change of one.
        for column in range(table.columnCount - 1):  # The last takes the room that is left.
            table.resizeColumnToContents(column)
        table.clearSelection()
        if selected is not None:
            table.selectRow(selected)


def selected_row(table: Any) -> int | None:
    return next((item.row() for item in table.selectedItems()), None)

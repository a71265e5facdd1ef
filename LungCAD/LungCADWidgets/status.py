"""Running a user's step, and telling how it went. Messages can name files, so none is logged."""

import logging
from collections.abc import Callable
from concurrent import futures
from typing import Any, ParamSpec, TypeVar

import qt
import slicer

from LungCADLib.errors import InputError, NeedsOptionError, as_words, explain
from LungCADLib.review.reading import DeclinedError
from LungCADWidgets.gate import RESOURCES

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_FRAME_SECONDS = 0.05

# Slicer's log takes even debug messages, and these name result folders and quote the PACS.
logging.getLogger("filelock").propagate = logging.getLogger("pynetdicom").propagate = False


def wait(
    work: Callable[_Arguments, _Result], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    """Work in a thread while the window draws. Clicks wait, so the scene stays as it is."""
    with futures.ThreadPoolExecutor(1) as pool:
        future = pool.submit(work, *args, **kwargs)
        while not futures.wait([future], _FRAME_SECONDS).done:
            slicer.app.processEvents(qt.QEventLoop.ExcludeUserInputEvents)
        return future.result()


def confirm(question: str, action: str, is_warning: bool = True) -> bool:
    """Ask whether to do `action`. Enter does it, but cancels if the question is a warning."""
    box = qt.QMessageBox(slicer.util.mainWindow())
    box.windowTitle = "LungCAD"
    box.icon = qt.QMessageBox.Warning if is_warning else qt.QMessageBox.Question
    box.textFormat, box.text = qt.Qt.PlainText, question
    agree = box.addButton(action, qt.QMessageBox.AcceptRole)
    cancel = box.addButton(qt.QMessageBox.Cancel)
    box.setDefaultButton(cancel if is_warning else agree)
    slicer.app.setOverrideCursor(qt.Qt.ArrowCursor)
    box.exec_()
    slicer.app.restoreOverrideCursor()
    agreed = box.buttonRole(box.clickedButton()) == qt.QMessageBox.AcceptRole
    box.deleteLater()
    return agreed


class Notice:
    """A line of plain text with an icon, which is hidden while it is empty."""

    def __init__(self, holder: Any) -> None:
        self._form = slicer.util.loadUI(str(RESOURCES / "UI" / "LungCADNotice.ui"))
        self._ui, self._holder = slicer.util.childWidgetVariables(self._form), holder
        holder.layout().addWidget(self._form)
        self.show("")

    @property
    def text(self) -> str:
        return self._ui.noticeLabel.text

    def show(self, text: str, kind: str = "Information") -> None:
        """`kind` is also "Warning" or "Critical"."""
        icon = self._form.style().standardIcon(getattr(qt.QStyle, f"SP_MessageBox{kind}"))
        self._ui.noticeIcon.setPixmap(icon.pixmap(20, 20))
        self._ui.noticeLabel.text = text
        self._holder.visible = bool(text)


class Status(Notice):
    # Of any panel. Timers fire during `wait`, and must not start a step within a step.
    busy = False

    def attempt(self, doing: str, step: Callable[[], object], keep_message: bool = False) -> bool:
        """Whether the step ran and succeeded. If it failed, its cause is shown."""
        if Status.busy:
            return False
        Status.busy = True
        if not keep_message:
            self.show("")
        slicer.util.showStatusMessage(f"{doing}…")
        # Slicer's WaitCursor would run the keys that were typed ahead, and they would be lost.
        slicer.app.setOverrideCursor(qt.Qt.WaitCursor)
        try:
            # Slicer would otherwise draw every view after each of a step's many changes.
            with slicer.util.RenderBlocker():
                step()
        except DeclinedError as error:
            self.show(str(error))
        except NeedsOptionError as error:
            self.show(f"{error.cause}.", "Critical")
        except (InputError, OSError) as error:
            self.show(explain(error, as_words)[1], "Critical")
        except Exception as error:
            self.show(explain(error)[1], "Critical")
            raise
        else:
            return True
        finally:
            Status.busy = False
            slicer.app.restoreOverrideCursor()
            slicer.util.showStatusMessage("")
        return False

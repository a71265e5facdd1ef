"""A search with its progress bar and its Cancel button, and a worker that is kept ready for it."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer

from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.search import Search
from LungCADLib.workflows.worker_process import Launch, ScanWorker
from LungCADWidgets.panel import on_click
from LungCADWidgets.status import Status

STAGE_TITLES = {
    "reading": "Reading the CT",
    "lungs": "Finding the lungs",
    "lobes": "Finding the lobes",
    "border": "Repairing their border",
    "candidates": "Finding candidates",
    "classifying": "Weighing candidates",
    "outlining": "Outlining",
    "scoring": "Measuring and scoring",
    "other findings": "Measuring other findings",
    "comparing": "Comparing",
    "writing": "Finishing",
}
_POLL_MILLISECONDS = 50


class Searching:
    """Runs a search, during which `progressBar` and `cancelButton` replace `findButton`."""

    # One for all panels. It has done its imports by the time that a button is pressed.
    _spare: ScanWorker | None = None

    def __init__(self, ui: Any, status: Status, changed: Callable[[], None]) -> None:
        self._ui, self._status, self._changed = ui, status, changed
        self._search: Search | None = None
        self._then: Callable[[], object] = changed
        self._timer = qt.QTimer(ui.findButton)
        self._timer.interval = _POLL_MILLISECONDS
        self._timer.timeout.connect(self._poll)
        on_click(ui.cancelButton, self.cancel)
        slicer.app.connect("aboutToQuit()", self._end_workers)  # The form may be gone by then.
        self._set(None)

    @property
    def is_running(self) -> bool:
        return self._search is not None

    def warm_up(self) -> None:
        """Have a worker ready, since a search is likely."""
        if Searching._spare is None and not self.is_running:
            launch = Launch(shutil.which("PythonSlicer"), scratch=Path(slicer.app.temporaryPath))
            Searching._spare = ScanWorker(launch)

    def start(self, review: ReviewLogic, then: Callable[[], object]) -> None:
        """Start a search, and call `then` once its result is in the scene."""

        def launch() -> None:
            self.warm_up()
            self._show_progress("Starting", 0)
            self._then = then
            self._set(Search(review, Searching._spare, self._show_progress))
            Searching._spare = None

        if not self.is_running:
            self._status.attempt("Reading the CT", launch)
            self._changed()

    def cancel(self, why: str = "The search was cancelled.") -> None:
        if self.is_running:
            self.stop()
            self._status.show(why)
            self._changed()

    def stop(self) -> None:
        if self._search:
            self._search.cancel()
        self._set(None)

    def _end_workers(self) -> None:
        for worker in (self._search, Searching._spare):
            if worker:
                worker.cancel()
        self._search = Searching._spare = None

    def _poll(self) -> None:
        search = self._search
        if search is None or Status.busy:
            return
        if not slicer.mrmlScene.IsNodePresent(search.review.volume):
            self.cancel("The search was cancelled, since its CT was removed.")
        elif search.has_ended():
            with slicer.util.RenderBlocker():
                self._finish(search)

    def _finish(self, search: Search) -> None:
        self._show_progress("Showing the result", 0.95)
        try:
            found = self._status.attempt("Showing the result", search.finish)
        finally:
            self.stop()
            self._changed()
        if found:
            self._then()

    def _show_progress(self, stage: str, share: float) -> None:
        self._ui.progressBar.format = STAGE_TITLES.get(stage, stage)
        self._ui.progressBar.value = round(100 * share)

    def _set(self, search: Search | None) -> None:
        self._search, ui = search, self._ui
        ui.findButton.visible = ui.volumeSelector.enabled = search is None
        ui.progressBar.visible = ui.cancelButton.visible = search is not None
        if search:
            self._timer.start()
        else:
            self._timer.stop()

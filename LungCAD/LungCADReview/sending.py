"""Sending signed reads to the PACS. What it does not take stays in view, and is tried again."""

from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from pathlib import Path

import qt
import slicer

from LungCADLib.errors import InputError, as_words, explain
from LungCADLib.pacs.destination import Destination
from LungCADLib.scene.outbox import Outbox
from LungCADReview.session import Session
from LungCADWidgets import archive
from LungCADWidgets.background import Background
from LungCADWidgets.panel import on_click
from LungCADWidgets.status import Status, wait

_RETRY_MILLISECONDS = 60_000


class Sending:
    def __init__(self, session: Session) -> None:
        self._session, ui = session, session.ui
        self.outbox = Outbox(Path(slicer.app.userSettings().fileName()).parent / "LungCAD-unsent")
        # Most of its time goes into waiting for the PACS.
        self._background: Background[None] = Background(ui.unsentRow, 0.2, self._retried)
        self._refusal = ""
        self._timer = qt.QTimer(ui.unsentRow)
        self._timer.interval = _RETRY_MILLISECONDS
        self._timer.timeout.connect(self._retry)
        self._timer.start()
        on_click(ui.retryButton, self._retry_now)

    def refresh(self) -> None:
        ui, unsent = self._session.ui, self.outbox.unsent
        ui.unsentRow.visible = bool(unsent)
        ui.unsentLabel.text = f"{len(unsent)} signed, not sent"

    def send(self, folder: Path) -> str:
        """Send now, within a step, and say what was stored."""
        with self._noting_a_refusal():
            return wait(self.outbox.send, folder, self._pacs())

    @contextmanager
    def _noting_a_refusal(self) -> Iterator[None]:
        """Remember the error that the panel will show, to take it away once a retry succeeds."""
        try:
            yield
        except InputError as error:
            self._refusal = explain(error, as_words)[1]
            raise

    def _pacs(self) -> Destination:
        site = self._session.site
        if not site["pacs"]:
            raise InputError("No PACS is named under Settings")
        return archive.destination(site["pacs"], site["pacs_title"], site["own_title"])

    def _retry_now(self) -> None:
        def retry() -> None:
            with self._noting_a_refusal():
                wait(self.outbox.retry, self._pacs())

        self._session.status.attempt("Sending", retry)
        self._session.refresh()

    def _retry(self) -> None:
        if self.outbox.unsent and not (Status.busy or self._background.is_running):
            try:
                self._background.start(self.outbox.retry, self._pacs())
            except InputError as error:
                self._session.ui.unsentLabel.toolTip = explain(error, as_words)[1]

    def _retried(self, work: futures.Future[None]) -> None:
        error = work.exception()
        self._session.ui.unsentLabel.toolTip = explain(error, as_words)[1] if error else ""
        if not error and self._session.status.text == self._refusal:
            self._session.status.show("")
        self._session.refresh()

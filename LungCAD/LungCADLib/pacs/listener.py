"""The listener: it receives studies, analyses each when it has gone quiet, and sends the result.

Two queues on disk carry the work: studies to analyse, and results to send. Every step can be
repeated without harm, so after a kill it is enough to start again.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from LungCADLib.errors import InputError, explain
from LungCADLib.files import locked
from LungCADLib.pacs.destination import Destination
from LungCADLib.pacs.inbox import STUDIES_FOLDER, Inbox
from LungCADLib.pacs.queue import Queue, Turn
from LungCADLib.pacs.receiving import receiving
from LungCADLib.pacs.sending import is_sent, send_result
from LungCADLib.pacs.settings import NodeSettings
from LungCADLib.pacs.studies import Studies
from LungCADLib.reports.template import use_template
from LungCADLib.results.folder import read_findings
from LungCADLib.workflows.batch.running import Options, open_batch
from LungCADLib.workflows.job import Request, model_versions

log = logging.getLogger(__name__)

RECEIVED_FOLDER = ".received"
_LOOK_EVERY_SECONDS = 0.1
_TIDY_EVERY_SECONDS = 60


def listen(settings: NodeSettings) -> None:
    """Work until the process is stopped. Settings that can't work are refused at once."""
    assert settings.out
    out, address = settings.out.absolute(), settings.listening_address()
    pacs = settings.destination(settings.to) if settings.to else None
    priors_from = settings.destination(settings.priors_from) if settings.priors_from else None
    if priors_from and priors_from.url:
        raise InputError("priors_from must be TITLE@HOST:PORT; DICOMweb is used only to send")
    if tls := settings.tls_for("send"):
        tls.for_calling()
    use_template(settings.report_template)
    received, options = out / RECEIVED_FOLDER, settings.analysis.model_dump(exclude_none=True)
    request = Request.from_options(scan=received / STUDIES_FOLDER, out=out, **options)
    with ExitStack() as stack:
        batch = stack.enter_context(open_batch(request, Options(workers=1)))
        received.mkdir(exist_ok=True)
        stack.enter_context(locked(received / "lock", out))
        inbox = Inbox(received, settings)
        outbox = Queue(received / "to-send") if pacs else None
        port = stack.enter_context(receiving(settings, address, inbox))
        log.info("Listening as %s on port %d of %s", settings.title, port, address)
        if pacs and outbox:
            # A thread of its own, so that a PACS that is slow or down holds up no analysis.
            threading.Thread(target=_keep_sending, args=(outbox, out, pacs), daemon=True).start()
        # A first job starts the worker, so that the first study does not wait for its imports.
        batch.runner.outcome(batch.runner.submit(partial(model_versions, request)))
        _keep_analysing(Studies(inbox, outbox, batch, priors_from), settings.delete_after_days)


def _keep_analysing(studies: Studies, delete_after_days: float | None) -> None:
    queue, has_news, tables_due, tidying_due = studies.inbox.queue, True, 0.0, 0.0
    while True:
        if turn := studies.next_turn():
            with _tried_again_on_error(queue, turn):
                studies.take(turn)
            has_news = True
        else:
            studies.look_ahead()
            time.sleep(_LOOK_EVERY_SECONDS)
        started = time.monotonic()
        try:
            if has_news and started > tables_due:
                studies.batch.write_tables()
                # The tables grow with the archive, and may take a twentieth of the time.
                has_news, tables_due = False, started + 20 * (time.monotonic() - started)
            if delete_after_days is not None and started > tidying_due:
                tidying_due = started + _TIDY_EVERY_SECONDS
                studies.delete_finished(delete_after_days)
        except Exception as error:
            log.warning("The results folder could not be brought up to date (%s)", _cause(error))
            tables_due = started + _TIDY_EVERY_SECONDS


def _keep_sending(outbox: Queue, out: Path, pacs: Destination) -> None:
    while True:
        for turn in outbox.due():
            with _tried_again_on_error(outbox, turn):
                _send(outbox, turn, out / turn.name, pacs)
        time.sleep(_LOOK_EVERY_SECONDS)


def _send(outbox: Queue, turn: Turn, folder: Path, pacs: Destination) -> None:
    if turn.failures and not folder.exists():  # At first, it may be being replaced.
        log.warning("%s: it was removed before it could be sent", turn.name)
        outbox.done(turn)
        return
    findings = read_findings(folder)
    is_draft = findings.reviewed and not findings.signed
    if not (is_draft or is_sent(folder)):
        delivery = send_result(folder, pacs, only_missing=True)
        said = delivery.describe(with_comments=False)
        if not delivery.is_settled:
            if outbox.try_later(turn, said):
                log.warning("%s: %s It will be sent again.", turn.name, said)
            return
        log.info("%s: %s", turn.name, said)
    outbox.done(turn)


@contextmanager
def _tried_again_on_error(queue: Queue, turn: Turn) -> Iterator[None]:
    """Whatever goes wrong with one study, the listener goes on, and the study stays queued."""
    try:
        yield
    except Exception as error:
        if queue.try_later(turn, cause := _cause(error)):
            log.warning("%s: %s. It will be tried again.", turn.name, cause)


def _cause(error: Exception) -> str:
    """An error in words that are fit for the log. An unexpected one's could quote a header."""
    cause, message = explain(error)
    return message.partition(":")[0] if cause == "crash" else message

"""Calling a DICOM node over DICOM's own network protocol (DIMSE), and storing objects on it."""

import logging
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from pydicom.dataset import Dataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, Association, evt

from LungCADLib.pacs.destination import Destination
from LungCADLib.pacs.statuses import NOT_SUPPORTED, Answer, PacsError


class _Complaints(logging.Handler):
    """pynetdicom's errors by thread. It tells the cause of a failed connection only to its log."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.by_thread: dict[int | None, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if cause := re.search(r"\[(Errno|WinError|SSL).*|timed out", record.getMessage()):
            self.by_thread[record.thread] = cause[0]


@contextmanager
def associated(destination: Destination, sop_classes: Iterable[str]) -> Iterator[Association]:
    """Open a connection for these kinds of object or query, or raise a `PacsError`."""
    us, seconds = AE(destination.own_title), destination.patience_seconds
    us.connection_timeout = us.acse_timeout = us.dimse_timeout = seconds
    us.network_timeout = None  # We are busy between requests, and each has its own limit.
    for sop_class in sop_classes:
        us.add_requested_context(sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
    tls = (destination.tls.for_calling(), destination.host) if destination.tls else None
    complaints, log = _Complaints(), logging.getLogger("pynetdicom")
    log.addHandler(complaints)
    try:
        link = us.associate(
            destination.host,
            destination.port,
            ae_title=destination.title,
            tls_args=tls,
            evt_handlers=[(evt.EVT_CONN_OPEN, tune_socket, [seconds])],
        )
    except OSError as error:
        raise PacsError(f"the PACS could not be reached: {error}") from error
    finally:
        log.removeHandler(complaints)
    if not link.is_established:
        raise PacsError(_why_not(link, destination, complaints.by_thread.get(link.dul.ident)))
    try:
        yield link
    finally:
        link.release()


def tune_socket(event: evt.Event, seconds: float) -> None:
    """Send small messages at once, and give up on a peer that is silent in the midst of one."""
    if (connection := event.assoc.dul.socket) and connection.socket:
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.socket.settimeout(seconds)


@contextmanager
def storing(
    destination: Destination, sop_classes: Iterable[str]
) -> Iterator[Callable[[Dataset], Answer]]:
    """Yield a function that stores one object by C-STORE."""
    with associated(destination, sop_classes) as link:
        yield partial(_store, link)


def _store(link: Association, dataset: Dataset) -> Answer:
    if dataset.SOPClassUID not in {taken.abstract_syntax for taken in link.accepted_contexts}:
        return NOT_SUPPORTED
    try:
        status = link.send_c_store(dataset)
    except RuntimeError as error:
        raise PacsError("the PACS ended the connection") from error
    if "Status" not in status:
        return Answer("failed", "the PACS ended the connection, or did not answer in time")
    return Answer.of_status(status.Status, str(status.get("ErrorComment", "")))


def _why_not(link: Association, destination: Destination, complaint: str | None) -> str:
    if link.is_rejected and link.acceptor.primitive:
        return (
            f"the PACS refused our call as {destination.own_title} to {destination.title}: "
            f"{link.acceptor.primitive.reason_str}"
        )
    if link.rejected_contexts:
        return "the PACS offers none of the services that we asked for"
    if complaint:
        return f"the PACS could not be reached: {complaint}"
    doubt = "that it trusts our certificate" if destination.tls else "whether it needs TLS"
    return (
        "the PACS took the connection, but ended it or did not answer. "
        f"Check that this is its DICOM port, and {doubt}"
    )

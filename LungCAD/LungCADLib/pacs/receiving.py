"""The listener's DICOM server: it answers C-ECHO, and stores CT images in the inbox."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast
from weakref import WeakSet

from pydicom import uid
from pydicom.dataset import Dataset
from pynetdicom import AE, Association, build_context, evt
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.service_class import StorageServiceClass
from pynetdicom.sop_class import uid_to_service_class

from LungCADLib.errors import InputError
from LungCADLib.pacs.dimse import tune_socket
from LungCADLib.pacs.inbox import Inbox, NoRoomError
from LungCADLib.pacs.settings import NodeSettings
from LungCADLib.reports.dicom_items import item

log = logging.getLogger(__name__)

CT_CLASSES = (
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
)
LOSSLESS_SYNTAXES = (
    *uid.UncompressedTransferSyntaxes,
    *(uid.RLELossless, uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless),
    *(uid.JPEG2000Lossless, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL),
    uid.UID("1.2.840.10008.1.2.8.1"),  # Deflated frames, which pydicom 3.0 has no name for.
)
LOSSY_SYNTAXES = (
    *(uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless),
    *(uid.JPEG2000, uid.HTJ2K),
)
_VERIFICATION = "1.2.840.10008.1.1"
_OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0xA700, 0xC000
_MOST_CALLERS = 32
_PATIENCE_SECONDS = 120


@contextmanager
def receiving(settings: NodeSettings, address: str, inbox: Inbox) -> Iterator[int]:
    """Serve in other threads while the block runs. It yields the port."""
    us, tls = AE(settings.title), settings.tls_for("listen")
    us.require_calling_aet = list(settings.callers)
    us.maximum_associations, us.network_timeout = _MOST_CALLERS, _PATIENCE_SECONDS
    us.maximum_pdu_size = 2**20
    us.add_supported_context(_VERIFICATION)
    store = _Store(inbox, settings.max_image_mb)
    handlers: list = [
        (evt.EVT_CONN_OPEN, tune_socket, [_PATIENCE_SECONDS]),
        (evt.EVT_REQUESTED, _offer),
        (evt.EVT_REJECTED, _log_refusal),
        (evt.EVT_PDU_RECV, store.limit_size),
        (evt.EVT_C_STORE, store),
    ]
    context = tls.for_listening() if tls else None
    try:
        server = us.start_server(
            (address, settings.port or 0), block=False, ssl_context=context, evt_handlers=handlers
        )
    except OSError as error:
        raise InputError(
            f"LungCAD cannot listen on port {settings.port} of {address}: {error.strerror}"
        ) from error
    assert server
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        for link in us.active_associations:  # Or the process would wait for its callers to end.
            if link.is_established:
                link.abort()
            elif link.dul.socket:
                link.dul.socket.close()


def _offer(event: evt.Event) -> None:
    """Take each kind of stored object that is proposed, in the caller's own favourite encoding.

    A lossy encoding comes last, so that no caller compresses an image lossily for our sake.
    """
    syntaxes: dict[str, list[str]] = {}
    for proposed in event.assoc.requestor.requested_contexts:
        kind = proposed.abstract_syntax
        if kind and (kind == _VERIFICATION or uid_to_service_class(kind) is StorageServiceClass):
            known = [one for one in proposed.transfer_syntax if one in LOSSLESS_SYNTAXES]
            syntaxes.setdefault(kind, []).extend(known)
    event.assoc.acceptor.supported_contexts = [
        build_context(kind, [*dict.fromkeys(lossless), *LOSSY_SYNTAXES])
        for kind, lossless in syntaxes.items()
    ]


def _log_refusal(event: evt.Event) -> None:
    caller, answer = event.assoc.requestor, event.assoc.acceptor.primitive
    reason = answer.reason_str if answer else ""
    log.warning("Refused a call from %r at %s: %s", caller.ae_title, caller.address, reason)


class _Store:
    """Answers each C-STORE."""

    def __init__(self, inbox: Inbox, max_image_mb: float) -> None:
        self._inbox, self._max_image_mb = inbox, max_image_mb
        self._too_large: WeakSet[Association] = WeakSet()
        self._logged: WeakSet[Association] = WeakSet()

    def limit_size(self, event: evt.Event) -> None:
        """Drop an image that is too large as it arrives, since it is gathered in memory."""
        message = event.assoc.dimse.message
        if message and message.data_set and message.data_set.tell() > self._max_image_mb * 1e6:
            self._too_large.add(event.assoc)
            message.data_set.seek(0)
            message.data_set.truncate()

    def __call__(self, event: evt.Event) -> int | Dataset:
        request = cast(C_STORE, event.request)
        data = request.DataSet.getbuffer() if request.DataSet else memoryview(b"")
        is_too_large = event.assoc in self._too_large or len(data) > self._max_image_mb * 1e6
        self._too_large.discard(event.assoc)
        # A refusal would make a PACS that forwards whole studies try again for ever. Dropping the
        # rest also keeps us from starting on our own objects.
        if request.AffectedSOPClassUID not in CT_CLASSES:
            return 0
        try:
            if is_too_large:
                raise NoRoomError(f"The image is over the limit of {self._max_image_mb:g} MB")
            start = bytes(128) + b"DICM" + encode_file_meta(event.file_meta)
            self._inbox.store((start, data), len(data))
        except NoRoomError as error:
            return self._refuse(event, _OUT_OF_RESOURCES, str(error))
        except OSError as error:
            return self._refuse(event, _OUT_OF_RESOURCES, f"Not written: {error.strerror}")
        except InputError:
            return self._refuse(event, _CANNOT_UNDERSTAND, "The image is damaged, or lacks a UID")
        return 0

    def _refuse(self, event: evt.Event, status: int, reason: str) -> Dataset:
        if event.assoc not in self._logged:  # Once, and not for each image of a series.
            self._logged.add(event.assoc)
            log.warning("Refused an image from %r. %s", event.assoc.requestor.ae_title, reason)
        return item(Status=status, ErrorComment=reason.encode("ascii", "replace")[:64].decode())

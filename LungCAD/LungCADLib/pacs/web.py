"""Storing objects by DICOMweb (STOW-RS)."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from io import BytesIO
from typing import Any, cast
from urllib.parse import urlsplit

import requests
from dicomweb_client import DICOMwebClient
from pydicom import dcmread
from pydicom.dataset import Dataset
from requests.adapters import HTTPAdapter

from LungCADLib.pacs.destination import Destination
from LungCADLib.pacs.statuses import Answer, PacsError
from LungCADLib.pacs.tls import Tls


class _WithTls(HTTPAdapter):
    """Connects with the site's certificates."""

    def __init__(self, tls: Tls) -> None:
        self._tls = tls
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        options["ssl_context"] = self._tls.for_calling()
        options["assert_hostname"] = None if self._tls.check_name else False
        super().init_poolmanager(*arguments, **options)


@contextmanager
def storing(destination: Destination) -> Iterator[Callable[[Dataset], Answer]]:
    """Yield a function that stores one object. Each is posted alone, to have its own answer."""
    with requests.Session() as session:
        session.auth = destination.login
        # A proxy that the environment names would see unencrypted reports.
        session.trust_env = destination.url.startswith("https")
        session.hooks["response"].append(_look_at)
        if destination.tls:
            session.mount("https://", _WithTls(destination.tls))
        client = DICOMwebClient(
            destination.url,
            session,
            headers={"Accept": "application/dicom+json"},
            chunk_size=2**40,  # Many servers take no chunks.
            timeout=destination.patience_seconds,
        )
        client.set_http_retry_params(retry=False)
        yield partial(_store, client)


def _store(client: DICOMwebClient, dataset: Dataset) -> Answer:
    """An object counts as stored only if the answer lists it so. A login page is also "200 OK"."""
    # The client adds neither the preamble nor the file's header that DICOMweb needs.
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    try:
        answer = client.store_instances([dcmread(BytesIO(file.getvalue()))])
    except requests.HTTPError as error:
        refusal = cast(requests.Response, error.response)
        return Answer("failed", f"the PACS answered HTTP {refusal.status_code} {refusal.reason}")
    except (ValueError, LookupError, TypeError, AttributeError, SyntaxError):
        answer = Dataset()  # It claims to be DICOM's JSON or XML, and is not.
    except OSError as error:
        raise PacsError(f"the PACS could not be reached: {_first_cause(error)}") from error
    for failure in answer.get("FailedSOPSequence", ()):
        return Answer.of_status(failure.get("FailureReason") or 0x0110)
    stored = [
        one.get("ReferencedSOPInstanceUID") for one in answer.get("ReferencedSOPSequence", ())
    ]
    if dataset.SOPInstanceUID in stored:
        return Answer("stored")
    if answer:  # So Orthanc answers when it is full.
        return Answer("failed", "the PACS did not keep it, and gave no reason. It may be full")
    return Answer(
        "failed",
        "the answer does not confirm it, and may be a login page. Check the URL and the login",
    )


def _look_at(response: requests.Response, **_: object) -> None:
    """Follow no redirect, and let the client read the answers that it would pass over."""
    if response.is_redirect:
        place = urlsplit(response.headers["Location"])._replace(query="", fragment="").geturl()
        raise PacsError(
            f"the PACS redirects to {place}, and LungCAD sends only to the address that it is given"
        )
    # The client compares the whole header, and raises on a conflict without reading its reason.
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    response.headers["Content-Type"] = kind
    if response.status_code == HTTPStatus.CONFLICT and kind.startswith("application/dicom+"):
        response.status_code = HTTPStatus.ACCEPTED


def _first_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error

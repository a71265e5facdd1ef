"""Encrypting DICOM connections with TLS."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from LungCADLib.errors import InputError


@dataclass(frozen=True)
class Tls:
    """The PEM files of TLS: our own `certificate` and `key`, and the certificates that we trust.

    With none `trusted`, a PACS is checked against the system's authorities, and a caller is not
    asked for a certificate. With `check_name`, a PACS's certificate must name its host.
    """

    certificate: Path | None = None
    key: Path | None = None
    trusted: tuple[Path, ...] = ()
    check_name: bool = True

    def for_calling(self) -> ssl.SSLContext:
        context = self._loaded(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        context.check_hostname = self.check_name
        if not self.trusted:
            context.load_default_certs()
        return context

    def for_listening(self) -> ssl.SSLContext:
        if not self.certificate:
            raise InputError("To listen with TLS, the settings must name a certificate and its key")
        context = self._loaded(_LateHandshake(ssl.PROTOCOL_TLS_SERVER))
        context.verify_mode = ssl.CERT_REQUIRED if self.trusted else ssl.CERT_NONE
        return context

    def _loaded(self, context: ssl.SSLContext) -> ssl.SSLContext:
        try:
            if path := self.certificate:
                # Without a password, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(path, self.key, password="")
            for path in self.trusted:
                context.load_verify_locations(path)
        except OSError as error:
            raise InputError(
                f"The TLS certificate {path} or its key cannot be used ({error.strerror}). "
                "Each must be a readable PEM file with no password"
            ) from error
        return context


class _LateHandshake(ssl.SSLContext):
    """pynetdicom would shake hands as it accepts, and so one silent caller would hold up all."""

    def wrap_socket(self, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        options["do_handshake_on_connect"] = False
        return super().wrap_socket(*arguments, **options)

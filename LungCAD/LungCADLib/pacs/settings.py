"""The settings file, which `lungcad listen` and `lungcad send` share."""

import ipaddress
import socket
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationError

from LungCADLib.errors import InputError, Setting, faults
from LungCADLib.guidelines.choice import GuidelineName
from LungCADLib.guidelines.facts import Frozen
from LungCADLib.pacs.destination import OWN_TITLE, Destination, checked_title
from LungCADLib.pacs.tls import Tls

Title = Annotated[str, AfterValidator(checked_title)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class TlsSettings(Frozen):
    """The files of `Tls`, and whether it is used to `listen` and to `send`."""

    certificate: Path | None = None
    key: Path | None = None
    trusted: Path | None = None
    check_name: bool = True
    listen: bool = True
    send: bool = True


class AnalysisSettings(Frozen):
    """The options of `lungcad analyze` that can hold for all of a site's exams."""

    exam: Literal["screening", "incidental"] | None = None
    guideline: GuidelineName | None = None
    threshold: float | None = None
    detector: Path | None = None
    outliner: Path | None = None
    chest_model: Path | None = None
    model: Path | None = None


class NodeSettings(Frozen):
    """How LungCAD works as a DICOM node. docs/pacs.md explains each setting."""

    format: Literal[1] = 1
    title: Title = OWN_TITLE
    to: str | None = None
    priors_from: str | None = None
    out: Path | None = None
    address: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
    callers: tuple[Title, ...] = ()
    quiet_seconds: Amount = 60
    min_free_gb: Amount = 2
    max_study_gb: Amount = 8
    max_image_mb: Amount = 1000
    delete_after_days: Amount | None = None
    report_template: Path | None = None
    tls: TlsSettings | None = None
    analysis: AnalysisSettings = AnalysisSettings()

    @classmethod
    def read(cls, path: Path | None, **options: Any) -> Self:
        """The settings in a TOML file, if one is given. `options` that are not None come first."""
        given = {name: value for name, value in options.items() if value is not None}
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
            stored = _from_folder(cls.model_validate(values), path.parent if path else Path())
        except (tomllib.TOMLDecodeError, UnicodeError) as error:
            raise InputError(f"{path} is not a TOML file in UTF-8: {error}") from error
        except ValidationError as error:
            raise InputError(f"In {path}, {faults(error)[0]}") from error
        try:
            return cls.model_validate(dict(stored) | given)
        except ValidationError as error:
            fault = faults(error)[0]
            raise InputError(Setting(str(fault.place[0])), f" {fault.problem}") from error

    def destination(self, address: str) -> Destination:
        """A PACS, to be called with our title and TLS."""
        return Destination.parse(address, own_title=self.title, tls=self.tls_for("send"))

    def tls_for(self, use: Literal["listen", "send"]) -> Tls | None:
        if not (self.tls and getattr(self.tls, use)):
            return None
        trusted = (self.tls.trusted,) if self.tls.trusted else ()
        return Tls(self.tls.certificate, self.tls.key, trusted, self.tls.check_name)

    def listening_address(self) -> str:
        """The IP address to listen on. One that other computers can reach needs `callers`."""
        try:
            address = str(socket.getaddrinfo(self.address, None)[0][4][0])
        except (OSError, UnicodeError) as error:
            raise InputError(f"The address {self.address!r} is not known: {error}") from error
        if not (self.callers or ipaddress.ip_address(address).is_loopback):
            raise InputError(
                f"Other computers can reach {self.address}, so the settings must list the AE "
                'titles that may call, as in callers = ["CT1", "ARCHIVE"]'
            )
        return address


def _from_folder(settings: Frozen, folder: Path) -> Frozen:
    """With each path counted from `folder`, so that a service finds it from anywhere."""
    changes = {
        name: folder / value if isinstance(value, Path) else _from_folder(value, folder)
        for name, value in settings
        if isinstance(value, Path | Frozen)
    }
    return settings.model_copy(update=changes)

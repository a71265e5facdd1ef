"""Where a PACS is, and how we introduce ourselves to it."""

import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from LungCADLib.errors import InputError
from LungCADLib.pacs.tls import Tls

OWN_TITLE = "LUNGCAD"
_NODE = re.compile(r"((?P<title>.*)@)?(?P<host>\w[\w.-]*|\[[\da-fA-F:.]+\]):(?P<port>\d+)")


@dataclass(frozen=True)
class Destination:
    """A DICOM node at `host` and `port`, or a DICOMweb service at `url`.

    `title` is the node's AE title, and `own_title` the one that we call as. `login` is a user and
    a password for DICOMweb. A PACS that is silent for `patience_seconds` is taken to be down.
    """

    title: str = ""
    host: str = ""
    port: int = 0
    url: str = ""
    own_title: str = OWN_TITLE
    tls: Tls | None = None
    login: tuple[str, str] | None = field(default=None, repr=False)
    patience_seconds: float = 30

    @classmethod
    def parse(
        cls, address: str, title: str = "", own_title: str = OWN_TITLE, tls: Tls | None = None
    ) -> Self:
        """From TITLE@HOST:PORT or a URL. With `title`, HOST:PORT is enough."""
        address, own_title = address.strip(), checked_title(own_title)
        if web := re.fullmatch(r"(?i)(https?://)([^/]*@)?([\w.-]+(:\d{1,5})?(/\S*)?)", address):
            user, password = urlsplit(address).username, urlsplit(address).password
            login = (unquote(user), unquote(password or "")) if user else None
            return cls(url=web[1].lower() + web[3].rstrip("/"), tls=tls, login=login)
        node = _NODE.fullmatch(address)
        if not (node and (node["title"] or title) and 0 < int(node["port"]) < 2**16):
            raise InputError(
                "The PACS must be given as TITLE@HOST:PORT, such as ARCHIVE@10.0.0.5:104, "
                "or as the URL of its DICOMweb service"
            )
        title, host = checked_title(node["title"] or title), node["host"].strip("[]")
        return cls(title, host, int(node["port"]), own_title=own_title, tls=tls)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.url or f"{self.title}@{host}:{self.port}"


def checked_title(title: str) -> str:
    """An AE title, which is the name of a DICOM node, without the spaces around it."""
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title := title.strip()):
        raise InputError(
            f"The AE title {title!r} must have 1 to 16 ASCII characters, and no backslash"
        )
    return title

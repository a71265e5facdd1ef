"""One self-contained HTML page, with each of its tables in full beside it as CSV."""

import base64
import io
import json
import math
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from LungCADLib.studies.cache import library_versions
from LungCADLib.tables import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_FILE = "report.html"

Table = list[dict[str, object]]


@dataclass(frozen=True)
class Listing:
    """A table. The page shows `headers`' columns of the first `most` rows; with none, a link."""

    name: str
    caption: str
    rows: Table
    headers: Mapping[str, str] = field(default_factory=dict)
    most: int | None = None


@dataclass(frozen=True)
class Picture:
    """One image as a data URI, or several that stand side by side."""

    images: str | Sequence[str]
    caption: str


@dataclass(frozen=True)
class Chapter:
    title: str
    text: str = ""
    listings: Sequence[Listing] = ()
    pictures: Sequence[Picture] = ()


@dataclass(frozen=True)
class Ending:
    """A summary and notes, to print and to head the report.

    A study is `whole` unless a scan was left out or its model could not be saved.
    """

    summary: str
    notes: list[str]
    whole: bool = True


def settings_listing(settings: Mapping[str, object]) -> Listing:
    """A study's settings, and the versions that it ran with."""
    versions = {"python": platform.python_version()} | library_versions()
    rows: Table = [
        {"setting": name, "value": value if isinstance(value, str) else json.dumps(value)}
        for name, value in {**settings, **versions}.items()
        if value not in (None, "")
    ]
    return Listing("settings", "As run:", rows, {"setting": "Setting", "value": "Value"})


def write_report(folder: Path, title: str, ending: Ending, chapters: Sequence[Chapter]) -> None:
    pages = Environment(
        loader=PackageLoader("LungCADLib.studies", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["shown"] = _shown
    page = pages.get_template(REPORT_FILE).render(
        title=title, summary=ending.summary, notes=ending.notes, chapters=chapters
    )
    (folder / REPORT_FILE).write_text(page, encoding="utf-8")
    for listing in (listing for chapter in chapters for listing in chapter.listings):
        if listing.rows:
            write_table(folder / f"{listing.name}.csv", listing.rows)


def _shown(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return "" if math.isnan(value) else f"{value:z.3f}".replace("-", "−")


def data_uri(figure: "Figure", kind: str = "svg") -> str:
    from matplotlib import rc_context  # An audit draws without it, and needs no extra.

    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "lungcad"}):  # With no date, a rerun gives the same page.
        figure.savefig(buffer, format=kind, metadata={"Date": None})
    return image_uri(buffer.getvalue(), kind)


def image_uri(data: bytes, kind: str) -> str:
    media = "svg+xml" if kind == "svg" else kind
    return f"data:image/{media};base64,{base64.b64encode(data).decode()}"

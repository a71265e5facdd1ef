"""The report as one web page, which needs no other file and runs no script."""

import base64
from functools import cache
from pathlib import Path

from jinja2 import Environment, StrictUndefined, Template

from LungCADLib.findings.analysis import Analysis
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports.content import build_report
from LungCADLib.reports.document import Image, illustrated

_MEDIA_TYPES = {"jpg": "image/jpeg", "svg": "image/svg+xml"}


def render_page(scan: Scan, analysis: Analysis) -> str:
    """The page as HTML."""
    report = build_report(analysis.findings, scan)
    return _layout().render(
        document=illustrated(report, scan.volume, analysis),
        style=Path(__file__).with_name("report.css").read_text(encoding="utf-8"),
        uri=_uri,
    )


@cache
def _layout() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(
        Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    )


def _uri(image: Image) -> str:
    return f"data:{_MEDIA_TYPES[image.format]};base64,{base64.b64encode(image.data).decode()}"

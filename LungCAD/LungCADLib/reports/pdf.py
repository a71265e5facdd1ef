"""The report as a PDF, which Typst lays out."""

import json
from dataclasses import asdict
from pathlib import Path

from LungCADLib.findings.analysis import Analysis
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports.content import build_report
from LungCADLib.reports.document import illustrated

_LAYOUT = Path(__file__).with_name("report.typ")


def render_pdf(scan: Scan, analysis: Analysis) -> bytes:
    """The PDF file's bytes, which are the same each time."""
    import typst

    report = build_report(analysis.findings, scan)
    document = asdict(illustrated(report, scan.volume, analysis))
    # It goes in as data, so no text of a user's is read as markup. Bytes become lists of numbers.
    inputs = {"document": json.dumps(document, default=list)}
    return typst.compile(_LAYOUT, sys_inputs=inputs)

"""The earlier name of `text.report_text`, until its callers have moved."""

from LungCADLib.findings.types import Findings
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports import text


def report_text(scan: Scan, findings: Findings) -> str:
    return text.report_text(findings, scan)

"""The report as plain text, to paste into another system."""

from LungCADLib.findings.types import Findings
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports.content import Report, build_report


def report_text(findings: Findings, scan: Scan | None = None) -> str:
    """The report on these findings, without the appendix. Only with `scan` is the patient named."""
    return as_text(build_report(findings, scan))


def as_text(report: Report) -> str:
    identity = " | ".join(f"{label}: {value}" for label, value in report.identity.items())
    # Indented, no line of the reader's own text can pass for a heading.
    sections = ["\n  ".join((section.heading, *section.lines)) for section in report.sections]
    heading = "\n".join(filter(None, (report.status, report.title, identity)))
    return "\n\n".join((heading, *sections, report.say.text("notice")))

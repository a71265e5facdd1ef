"""The detector's own marks, which marks.csv lists and which no review changes."""

from LungCADLib.analysis.pipeline import MAX_MARKS, mark_of
from LungCADLib.findings.nodule import WeakMark
from LungCADLib.findings.types import Findings

MARK_COLUMNS = ("seriesuid", "coordX", "coordY", "coordZ", "probability")


def detector_marks(findings: Findings) -> list[WeakMark]:
    """The best marks of the search, shown and weak alike, the most confident first.

    Results from before version 0.3 did not keep them apart, so theirs are gathered from the
    detected nodules, the rejected ones included, and the weak marks.
    """
    detected = (nodule for nodule in findings.every_nodule if nodule.origin == "detected")
    marks = findings.detector_marks or [*map(mark_of, detected), *findings.weak_marks]
    return sorted(marks, key=lambda mark: -mark.confidence)[:MAX_MARKS]


def mark_rows(findings: Findings) -> list[dict[str, object]]:
    """The rows of marks.csv, in LUNA16's columns."""
    name = findings.scan.name
    rows = ((name, *mark.center_lps_mm, mark.confidence) for mark in detector_marks(findings))
    return [dict(zip(MARK_COLUMNS, row, strict=True)) for row in rows]

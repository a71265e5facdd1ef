"""What a site's result folders hold for a CT in the scene: its signed read, and earlier exams."""

from collections.abc import Sequence
from pathlib import Path

from LungCADLib.analysis.pipeline import scan_facts
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.types import Findings
from LungCADLib.results.history import History, StoredExam, choose_prior, stored_exams
from LungCADLib.results.signed import signed_versions
from LungCADLib.review import steps
from LungCADLib.review.reassessing import Reassessor
from LungCADLib.scene.review import ReviewLogic


def signed_exams(series_uid: str, roots: Sequence[Path]) -> list[StoredExam]:
    """The results in which a DICOM series was signed, also those that are being amended.

    Like `earlier_results`, this is slow on a large folder and touches no node: use a thread.
    """
    return [
        exam
        for exam in _exams_under(roots)
        if exam.scan.series_uid == series_uid and (exam.signed or signed_versions(exam.folder))
    ]


def signed_result(review: ReviewLogic, exams: Sequence[StoredExam]) -> Path | None:
    """The folder of the one among `signed_exams` that has this very CT's latest version."""
    # A cropped or filtered copy of a series keeps its UID.
    same = [exam for exam in exams if exam.scan.signature == scan_facts(review.scan).signature]
    latest = max(same, key=lambda exam: len(signed_versions(exam.folder)), default=None)
    return latest.folder if latest else None


def earlier_results(findings: Findings, roots: Sequence[Path]) -> list[StoredExam]:
    """The same patient's results of earlier days, the best prior first."""
    return History(_exams_under(roots)).before(findings.scan)


def compare_with_best(review: ReviewLogic, exams: Sequence[StoredExam]) -> Findings:
    """Compare with the prior that a batch would choose. If none will do, the findings say why."""

    def compare(tools: Reassessor, analysis: Analysis) -> steps.Step:
        choice = choose_prior(tools.scan, analysis, exams)
        if choice.earlier:
            return steps.compare(tools, analysis, choice.earlier, choice.unused)
        unused = tools.finish(analysis.updated(unused_prior=choice.unused))
        return steps.Step("looking for a prior", unused)

    review.require_unsigned()
    return review.take(compare).analysis.findings


def _exams_under(roots: Sequence[Path]) -> list[StoredExam]:
    return [exam for root in dict.fromkeys(roots) for exam in stored_exams(root)]

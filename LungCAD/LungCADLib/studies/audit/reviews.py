"""The reviewed results under a folder, each reduced to what its reader said of each mark."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from LungCADLib.analysis.pipeline import scan_facts
from LungCADLib.errors import InputError
from LungCADLib.file_kinds import check_exists
from LungCADLib.findings.exam import ScanFacts
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.stored_ct import read_ct
from LungCADLib.findings.types import Findings
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.results.folder import CT_FILE, read_findings, read_source
from LungCADLib.results.history import result_folders, with_patient_keys
from LungCADLib.results.manifest import FINDINGS_FILE
from LungCADLib.results.marks import detector_marks
from LungCADLib.studies.froc import Annotation, Froc, Mark, ScoredNodule

Verdict = Literal["accepted", "added", "rejected", "undecided"]
Warn = Callable[[str], None]
# A mark points at a nodule from as far outside its radius as this.
_REACH_MM = 2.0
UNREADABLE = "could not be read"


@dataclass(frozen=True)
class Judged:
    """A nodule or mark, and its reader's verdict.

    It is "added" if the reader accepted it and it was no mark of LungCAD's detector. `score` is
    the detector's confidence at that place, and None where it had no candidate.
    """

    id: str
    verdict: Verdict
    center_lps_mm: tuple[float, float, float]
    diameter_mm: float
    density: str
    score: float | None
    resized: bool

    @property
    def is_nodule(self) -> bool:
        return self.verdict in ("accepted", "added")

    def holds(self, point_lps_mm: Iterable[float]) -> bool:
        return math.dist(self.center_lps_mm, point_lps_mm) < self.diameter_mm / 2 + _REACH_MM


@dataclass(frozen=True)
class Review:
    """One exam whose lungs were read. `name` is a number, such as E7, that gives nobody away.

    `threshold` is the one that the search ran with. `false_marks` are the detector's marks on no
    nodule, also those too weak to be shown. `categories` are the software's first Lung-RADS
    category and the reader's, where they are known.
    """

    name: str
    folder: Path
    scan: ScanFacts
    detector: str
    threshold: float
    judged: tuple[Judged, ...]
    false_marks: tuple[Mark, ...]
    categories: tuple[str | None, str | None]
    signed: bool

    @property
    def patient(self) -> str:
        """Equal for one patient's exams. A scan that names nobody is a patient of its own."""
        keys = self.scan.patient
        return keys.listed or keys.code or keys.written or self.scan.signature

    @property
    def nodules(self) -> list[Judged]:
        return [one for one in self.judged if one.is_nodule]

    def was_shown(self, one: Judged) -> bool:
        return one.score is not None and one.score >= self.threshold

    def is_false(self, point_lps_mm: Iterable[float]) -> bool:
        """The lungs were read, so a mark is false unless it is on a nodule or an undecided mark."""
        return not any(one.holds(point_lps_mm) for one in self.judged if one.verdict != "rejected")

    def annotation(self, one: Judged) -> Annotation:
        return Annotation(self.name, one.center_lps_mm, one.diameter_mm)

    def read_ct(self, warn: Warn) -> Volume:
        """The original CT or, if that has gone, the compressed copy that the result keeps."""
        with suppress(InputError, OSError):
            scan = read_scan(*read_source(self.folder))
            if scan_facts(scan).signature == self.scan.signature:
                return scan.volume
        warn(f"The CT of {self.name} is no longer where it was, so its compressed copy is used")
        return read_ct(self.folder / CT_FILE)


def read_reviews(results: Path, warn: Warn) -> tuple[list[Review], Counter[str]]:
    """The exams that count, and how many results were left out for each reason.

    Where one scan has several reviews, a signed one counts before others, and then the newest.
    """
    check_exists(results)
    left_out, best = Counter[str](), dict[object, tuple[tuple[bool, float], Path]]()
    for folder in result_folders(results):
        try:
            findings = read_findings(folder)
        except (InputError, OSError) as error:
            warn(str(error))
            left_out[UNREADABLE] += 1
            continue
        if reason := _why_not(findings):
            left_out[reason] += 1
            continue
        scan, signed = findings.scan, findings.signed
        rank = (
            bool(signed),
            signed.at.timestamp() if signed else (folder / FINDINGS_FILE).stat().st_mtime,
        )
        if (key := (scan.signature, scan.name, scan.patient_key)) in best:
            left_out["are a second review of the same scan"] += 1
        best[key] = max(best.get(key, (rank, folder)), (rank, folder))
    if not best:
        found = "; ".join(f"those that {reason}: {count}" for reason, count in left_out.items())
        raise InputError(
            f"{results} holds no reviewed result whose lungs were read ({found or 'no results'}). "
            "Review each exam, confirm that the lungs were read in full, and save it"
        )
    folders = sorted(folder for _, folder in best.values())
    return [_review(f"E{n}", folder) for n, folder in enumerate(folders, 1)], left_out


def as_froc(reviews: Sequence[Review]) -> Froc:
    """The detector's marks, scored against the readers' nodules."""
    nodules = (
        ScoredNodule(review.annotation(one), one.score)
        for review in reviews
        for one in review.nodules
    )
    false = (mark for review in reviews for mark in review.false_marks)
    names = tuple(review.name for review in reviews)
    return Froc(names, tuple(nodules), tuple(sorted(false, key=lambda mark: -mark.score)))


def own_marks(name: str, findings: Findings) -> list[Mark]:
    """The marks of LungCAD's detector, as they were before the review."""
    marks = (mark for mark in detector_marks(findings) if not mark.source)
    return [Mark(name, mark.center_lps_mm, mark.confidence) for mark in marks]


def _why_not(findings: Findings) -> str:
    if findings.operating_point is None:
        return "were not searched by the detector"
    if not findings.reviewed:
        return "are not reviewed"
    return "" if findings.exam.lungs_read else "lack the reader's word that the lungs were read"


def _review(name: str, folder: Path) -> Review:
    findings = read_findings(folder)
    first, marks = findings.first_answer, own_marks(name, findings)
    threshold = first.operating_point if first else findings.operating_point
    assert threshold is not None
    # A nodule that the reader added or another detector marked, and that was rejected, is nothing.
    listed = [n for n in findings.every_nodule if _is_own(n) or n.decision.state != "rejected"]
    judged = tuple(_judged(nodule, marks) for nodule in listed)
    # The likely category leaves out doubtful marks that the reader did not decide on.
    final = findings.conclusion.likely_lung_rads or findings.conclusion.lung_rads
    # Where the software had no confident mark, it gave no category, which is as good as 1.
    said = (first.likely_lung_rads or "1").removesuffix("S") if first and final else None
    review = Review(
        name,
        folder,
        with_patient_keys(folder, findings.scan),
        findings.versions.get("detector", ""),
        threshold,
        judged,
        (),
        (said, final and final.removesuffix("S")),
        findings.signed is not None,
    )
    false = [(one.center_lps_mm, one.score or 0) for one in judged if one.verdict == "rejected"]
    false += [
        (mark.center_lps_mm, mark.confidence)
        for mark in findings.weak_marks
        if not mark.source and mark.confidence < threshold and review.is_false(mark.center_lps_mm)
    ]
    return replace(review, false_marks=tuple(Mark(name, *mark) for mark in false))


def _is_own(nodule: Nodule) -> bool:
    return nodule.origin == "detected" and not nodule.source


def _judged(nodule: Nodule, marks: Sequence[Mark]) -> Judged:
    decision = nodule.decision
    one = Judged(
        nodule.id,
        "undecided" if decision.state == "proposed" else decision.state,
        nodule.center_lps_mm,
        nodule.equivalent_diameter_mm,
        nodule.density,
        nodule.confidence,
        decision.corrects_axes or decision.outline_edited or bool(decision.solid_part_mm),
    )
    if _is_own(nodule):
        return one
    score = max((mark.score for mark in marks if one.holds(mark.center_lps_mm)), default=None)
    return replace(one, verdict="added" if one.is_nodule else one.verdict, score=score)

"""A patient's earlier exams, looked up among results, and the choice of one as the prior.

A batch, the listener and Slicer all ask here. Only result folders count, so a history does not
depend on which scans are still at hand.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import cast, get_args

import numpy as np

from LungCADLib.errors import DoubtfulPriorError, InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.exam import ScanFacts
from LungCADLib.findings.priors import UnusedPrior
from LungCADLib.findings.stored_ct import read_grid
from LungCADLib.followup.comparison import Earlier, aligned, as_earlier, earlier_of
from LungCADLib.guidelines.facts import Category
from LungCADLib.imaging.catalogue.entries import digest
from LungCADLib.imaging.dicom.sources import (
    FILE_LIST_ENDING,
    SourceFile,
    list_files,
    read_file_list,
)
from LungCADLib.imaging.patients import PatientKeys, patient_keys, same_patient
from LungCADLib.imaging.scan import Scan
from LungCADLib.results import folder as stored
from LungCADLib.results.manifest import FINDINGS_FILE
from LungCADLib.review.identity import Identity, read_identity

MAX_FOLDERS = 50_000
# Each try takes seconds, and an anonymiser may have given thousands of patients one ID.
MOST_TRIED = 5
# An exam that spans less of today's lungs than this, such as an abdomen CT, is tried last.
_PARTIAL_SHARE = 0.7
_FILES_TRIED = 5
_DAMAGED = "its stored result is damaged or incomplete"


@dataclass(frozen=True)
class StoredExam:
    """An exam that is known from a result folder.

    `content` is a digest of its findings, and `prior` is the scan that it was compared with. If
    it `is_kept_prior`, it is not the folder's own exam but the copy that the folder keeps of its
    prior. An exam with a `problem` is known to exist, but has no result.
    """

    folder: Path
    scan: ScanFacts
    content: str = ""
    reviewed: bool = False
    signed: bool = False
    lung_rads: Category | None = None
    prior: ScanFacts | None = None
    is_kept_prior: bool = False
    problem: str = ""

    @property
    def patient(self) -> PatientKeys:
        return self.scan.patient

    @property
    def kept_prior(self) -> "StoredExam | None":
        """The exam that this one was compared with, as this folder keeps it."""
        return StoredExam(self.folder, self.prior, is_kept_prior=True) if self.prior else None


@dataclass(frozen=True)
class PriorChoice:
    """The exam to compare with, if any, and a later one that could not be used."""

    exam: StoredExam | None = None
    earlier: Earlier | None = None
    unused: UnusedPrior | None = None


class History:
    """Exams by patient. A later exam of the same folder replaces the one before."""

    def __init__(self, exams: Iterable[StoredExam] = ()) -> None:
        self.by_folder: dict[Path, StoredExam] = {}
        self._folders: dict[str, set[Path]] = defaultdict(set)
        for exam in exams:
            self.add(exam)

    def add(self, exam: StoredExam) -> None:
        self.by_folder[exam.folder] = exam
        for key in exam.patient.known:
            self._folders[key].add(exam.folder)

    def of(self, patient: PatientKeys) -> list[StoredExam]:
        """All exams of a patient."""
        folders = sorted({folder for key in patient.known for folder in self._folders[key]})
        exams = (self.by_folder[folder] for folder in folders)
        return [exam for exam in exams if same_patient(exam.patient, patient)]

    def before(self, scan: ScanFacts) -> list[StoredExam]:
        """The patient's exams of earlier days, the best prior first."""
        today = scan.study_date or date.min
        exams = [exam for exam in self.of(scan.patient) if (exam.scan.study_date or today) < today]
        return best_first(exams, scan)


def earlier_exams(root: Path, scan: ScanFacts) -> list[StoredExam]:
    """The results under `root` of this scan's patient from earlier days, the best prior first."""
    return History(stored_exams(root)).before(scan)


def exams_of(root: Path, patient: PatientKeys) -> list[StoredExam]:
    """All results of one patient under `root`."""
    return History(stored_exams(root)).of(patient)


def stored_exams(root: Path) -> list[StoredExam]:
    """Every readable result under `root`. It reads no image, and no findings twice."""
    return list(filter(None, map(stored_exam, result_folders(root))))


def result_folders(root: Path) -> Iterator[Path]:
    """Each folder at or under `root` that has findings. Hidden folders are passed over."""
    for count, (parent, folders, files) in enumerate(os.walk(root)):
        if count > MAX_FOLDERS:
            raise InputError(
                f"{root} has over {MAX_FOLDERS:,} folders, too many to search; "
                "choose the folder that holds only the results"
            )
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if FINDINGS_FILE in files:
            yield Path(parent)


def stored_exam(folder: Path) -> StoredExam | None:
    """The exam in a result folder, or None if its findings can't be read."""
    with suppress(InputError, OSError):
        status = (folder / FINDINGS_FILE).stat()
        return _read_exam(folder.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns))
    return None


def stored_identity(folder: Path, scan: ScanFacts) -> Identity:
    """Whose result this is, from its own SR or, without one, from the first files of its CT."""
    if (report := stored.report_object(folder)) and (identity := read_identity(SourceFile(report))):
        return identity
    with suppress(InputError, OSError):
        path = stored.read_source(folder)[0]
        files = read_file_list(path) if path.name.endswith(FILE_LIST_ENDING) else list_files(path)
        for file in islice(files, _FILES_TRIED if scan.series_uid else 0):
            if (identity := read_identity(file)) and identity.series_uid in (scan.series_uid, ""):
                return identity
    return Identity(study_date=scan.study_date)


def best_first(exams: Iterable[StoredExam], scan: ScanFacts) -> list[StoredExam]:
    """The latest first. Of one day's, a reader's comes first, and then the most like `scan`."""

    def merit(exam: StoredExam) -> tuple[object, ...]:
        then = exam.scan
        unlikeness_mm = abs(then.slice_thickness_mm - scan.slice_thickness_mm)
        usable = not exam.problem, not exam.is_kept_prior
        read = exam.signed, exam.reviewed
        day = then.study_date or date.min
        return day, usable, read, then.whole_lungs, -unlikeness_mm, then.signature

    return sorted(exams, key=merit, reverse=True)


def choose_prior(scan: Scan, analysis: Analysis, exams: Sequence[StoredExam]) -> PriorChoice:
    """Align `exams` with the scan in turn, until one covers its nodules and most of its lungs.

    If none does, the one that covers most is taken.
    """
    if not (exams and analysis.lungs):
        return PriorChoice(unused=_unused(exams[0], "no lungs were found now") if exams else None)
    places = [n.center_lps_mm for n in analysis.findings.nodules if not n.doubtful]
    corners = np.concatenate(
        [lung.trimmed().grid.corners_lps_mm() for lung in analysis.lungs.values()]
    )
    least_mm = _PARTIAL_SHARE * np.ptp(corners[:, 2])
    in_turn = sorted(exams, key=lambda exam: _height_mm(exam) < least_mm)[:MOST_TRIED]

    best, most, failed = PriorChoice(), (-1, False), []
    for exam in in_turn:
        try:
            earlier = aligned(_read(exam, analysis.findings.scan), scan, analysis)
        except DoubtfulPriorError:
            failed.append(_unused(exam, "its lungs do not line up with these"))
        except InputError:
            failed.append(_unused(exam, exam.problem or _DAMAGED))
        else:
            assert earlier.registration
            covered = sum(map(earlier.registration.covers, places))
            coverage = covered, earlier.registration.covered_share >= _PARTIAL_SHARE
            if coverage > most:
                # What failed before it was a better prior, unless it is of the same day.
                missed = (one for one in failed if one.study_date != exam.scan.study_date)
                best, most = PriorChoice(exam, earlier, next(missed, None)), coverage
            if coverage == (len(places), True):
                break
    return best if best.earlier else PriorChoice(unused=failed[0])


@lru_cache(maxsize=MAX_FOLDERS)
def _read_exam(folder: Path, _file_state: object) -> StoredExam:
    findings = stored.read_findings(folder)
    category = (findings.conclusion.likely_lung_rads or "").removesuffix("S")
    return StoredExam(
        folder,
        with_patient_keys(folder, findings.scan),
        content=digest(findings.model_dump_json(exclude={"seconds"})),
        reviewed=findings.reviewed,
        signed=bool(findings.signed),
        lung_rads=cast(Category, category) if category in get_args(Category) else None,
        prior=findings.prior.scan if findings.prior else None,
    )


def with_patient_keys(folder: Path, scan: ScanFacts) -> ScanFacts:
    """A result's facts with all of its patient's keys. Before version 0.3, only one was stored."""
    if scan.patient_key and not scan.patient_keys:
        who = stored_identity(folder, scan)
        keys = patient_keys(who.patient_id, f"{who.birth_date:%Y%m%d}" if who.birth_date else "")
        if keys.written == scan.patient_key:
            return scan.model_copy(update={"patient_keys": keys})
    return scan


def _height_mm(exam: StoredExam) -> float:
    """How much of the patient an exam's stored CT spans. If that is unknown, it may be all."""
    with suppress(InputError):
        name = stored.PRIOR_CT_FILE if exam.is_kept_prior else stored.CT_FILE
        return float(np.ptp(read_grid(exam.folder / name).corners_lps_mm()[:, 2]))
    return np.inf


def _read(exam: StoredExam, now: ScanFacts) -> Earlier:
    if exam.problem:
        raise InputError(exam.problem)
    if exam.is_kept_prior:
        return earlier_of(stored.read_analysis(exam.folder))
    findings = stored.read_findings(exam.folder).model_copy(update={"scan": exam.scan})
    return as_earlier(findings, stored.read_prior_images(exam.folder, findings), now)


def _unused(exam: StoredExam, reason: str) -> UnusedPrior:
    return UnusedPrior(reason=reason, study_date=exam.scan.study_date, lung_rads=exam.lung_rads)

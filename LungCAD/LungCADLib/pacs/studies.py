"""What the listener does with a received study: choose its series, find a prior, and analyse."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from weakref import WeakKeyDictionary

from LungCADLib.imaging.dicom.headers import SeriesHeader, read_header, read_source_datasets
from LungCADLib.imaging.dicom.series import Series
from LungCADLib.imaging.dicom.sources import FileOpener, SourceFile
from LungCADLib.imaging.patients import same_patient
from LungCADLib.pacs.choosing import Choice, choose
from LungCADLib.pacs.destination import Destination
from LungCADLib.pacs.inbox import Inbox, study_name
from LungCADLib.pacs.querying import earlier_chest_studies, fetch
from LungCADLib.pacs.queue import Queue, Turn
from LungCADLib.pacs.statuses import PacsError
from LungCADLib.reports.dicom_files import read_sent_note
from LungCADLib.results.history import exams_of, stored_exam
from LungCADLib.workflows.batch.running import Batch, BatchResult

log = logging.getLogger(__name__)

# Failures that may pass, as when another program has taken the memory.
_PASSING = ("system error", "killed")
_TRY_FOR_SECONDS = 1800


@dataclass
class Studies:
    """Takes studies from the `inbox` through the `batch`, and puts their results in `outbox`."""

    inbox: Inbox
    outbox: Queue | None
    batch: Batch
    priors_from: Destination | None
    _headers: dict[str, SeriesHeader | None] = field(default_factory=dict)
    _ahead: WeakKeyDictionary[Turn, Choice | None] = field(default_factory=WeakKeyDictionary)

    def next_turn(self) -> Turn | None:
        """The study that has been quiet longest, unless an earlier exam of its patient waits."""
        if not (due := self.inbox.queue.due()):
            return None
        self._headers = {
            turn.name: self._headers.get(turn.name) or self._header(turn.name)
            for turn in self.inbox.queue.turns()
            if not turn.failures
        }
        waiting = list(filter(None, self._headers.values()))
        for turn in sorted(due, key=lambda turn: turn.failures > 0):
            own = self._headers.get(turn.name)
            if not (own and any(_is_earlier(other, own) for other in waiting)):
                return turn
        return None

    def look_ahead(self) -> None:
        """Use the second half of the next study's quiet time to choose its series."""
        queue = self.inbox.queue
        for turn in queue.due(in_seconds=queue.wait_seconds / 2)[:1]:
            if turn not in self._ahead:
                self._ahead[turn] = None
                with suppress(Exception):  # It will happen again in its turn, and be logged then.
                    self._ahead[turn] = choose(self.inbox.studies / turn.name)

    def take(self, turn: Turn) -> None:
        """Analyse a study. It leaves the queue, unless something failed that may yet work."""
        queue, study = self.inbox.queue, turn.name
        self._headers.pop(study, None)
        trouble = ""
        if series := self._choose(study, self._ahead.pop(turn, None)):
            try:
                self._fetch_priors(study, series)
            except PacsError as error:
                trouble = f"No earlier exam could be fetched, because {error}"
            result = self._analyse(study, series)
            passing = [problem.cause for problem in result.problems if problem.cause in _PASSING]
            trouble = f"The analysis failed ({passing[0]})" if passing else trouble
            # If more images came meanwhile, this result is outdated before it is sent.
            if queue.is_current(turn):
                self._queue_to_send(result, series.header)
        if trouble and turn.failing_seconds < _TRY_FOR_SECONDS:
            if queue.try_later(turn, trouble):
                log.warning("%s: %s. It will be tried again.", study, trouble)
        else:
            queue.done(turn)

    def delete_finished(self, days: float) -> None:
        """Delete the images of each study that is this old, and has no case that is not signed."""
        for study, folders in self.inbox.analysed_before(time.time() - days * 86400):
            exams = [stored_exam(self.batch.request.out / folder) for folder in folders]
            if all(exam and exam.signed for exam in exams) and self.inbox.delete(study):
                log.info("%s: its received images were deleted", study)

    def _header(self, study: str) -> SeriesHeader | None:
        path = next((self.inbox.studies / study).glob("*.dcm"), None)
        with FileOpener() as opener:
            header = path and read_header(SourceFile(path), opener)
        return header.series if header else None

    def _choose(self, study: str, made_ahead: Choice | None = None) -> Series | None:
        choice = made_ahead or choose(self.inbox.studies / study)
        log.info("%s: %s", study, choice.account)
        if not choice.series:
            self.inbox.note_results(study, [])
        return choice.series

    def _analyse(self, study: str, series: Series) -> BatchResult:
        result = self.batch.add(self.inbox.studies / study, series.key, name=study)
        for problem in result.problems:
            log.warning("%s: failed (%s); summary.csv gives the cause", study, problem.cause)
        self.inbox.note_results(study, [folder.name for folder in result.folders] or None)
        for folder in result.folders:
            exam = stored_exam(folder)
            state = "is new" if folder in result.written else "is unchanged"
            if exam and exam.reviewed:
                state = "holds a reader's work, and is kept even if the images have changed"
            log.info("%s: its result %s %s", study, folder.name, state)
        return result

    def _fetch_priors(self, study: str, series: Series) -> None:
        """If no earlier exam of the patient is at hand, get the last chest CT from the PACS."""
        patient, today = series.header.patient_keys, series.header.study_date
        if not (self.priors_from and patient and today and series.slices):
            return
        exams = exams_of(self.batch.request.out, patient)
        if any((e.scan.study_date or today) < today and e.scan.whole_lungs for e in exams):
            return
        (image,) = read_source_datasets([series.slices[0].file])
        fetched = []
        for uid in earlier_chest_studies(self.priors_from, image, today):
            if not self.inbox.knows(name := study_name(uid)):
                log.info("%s: fetching the earlier %s", study, name)
                with self.inbox.not_queueing(name):
                    fetch(self.priors_from, uid)
                fetched.append(name)
        for name in fetched:
            if earlier := self._choose(name):
                self._analyse(name, earlier)

    def _queue_to_send(self, result: BatchResult, header: SeriesHeader) -> None:
        """Queue the study's result, and the patient's others, which it may have changed.

        A fetched exam is never sent, so of the others only those count that were queued before.
        """
        if not self.outbox:
            return
        others = [
            exam.folder
            for exam in exams_of(self.batch.request.out, header.patient_keys)
            if not exam.reviewed
            and (exam.folder.name in self.outbox or read_sent_note(exam.folder))
        ]
        for folder in dict.fromkeys([*result.folders, *others]):
            self.outbox.put(folder.name)


def _is_earlier(first: SeriesHeader, second: SeriesHeader) -> bool:
    is_before = (first.study_date or date.max) < (second.study_date or date.min)
    return is_before and same_patient(first.patient_keys, second.patient_keys)

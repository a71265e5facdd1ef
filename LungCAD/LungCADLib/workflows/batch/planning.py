"""Deciding, for each scan in its turn, whether its result stands or what would make it."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.findings.doubt import listed
from LungCADLib.imaging.catalogue.entries import digest
from LungCADLib.imaging.catalogue.finding import are_unchanged, files_of
from LungCADLib.imaging.catalogue.survey import files_stamp
from LungCADLib.imaging.catalogue.walking import image_files
from LungCADLib.imaging.dicom.sources import FILE_LIST_ENDING, read_file_list, write_file_list
from LungCADLib.imaging.patients import are_different_patients
from LungCADLib.jobs.process import Failure
from LungCADLib.results.folder import CT_FILE, NODULES_FILE, read_analysis
from LungCADLib.results.history import StoredExam, best_first
from LungCADLib.results.manifest import changed_files, file_digest, folder_entries
from LungCADLib.workflows.batch.entries import Item, Outcome
from LungCADLib.workflows.batch.ledger import Ledger
from LungCADLib.workflows.batch.memory import Memory
from LungCADLib.workflows.batch.task import RECEIPT_FILE, NoChest, Receipt, Task, read_receipt
from LungCADLib.workflows.batch.turns import Turns
from LungCADLib.workflows.job import Known, Request

# No patient has more earlier exams that matter, and an anonymiser may have given all one ID.
_MOST_EXAMS = 20


class Plan:
    """The state of a run. `start` and `settle` give the tasks that can now run.

    `outcomes` are by result folder. `departed` are other exams of these patients whose scans are
    not in this input: a new earlier exam may change their comparison.
    """

    def __init__(
        self,
        items: Sequence[Item],
        request: Request,
        versions: dict[str, str],
        ledger: Ledger,
        memory: Memory,
        priors: bool,
        on_cluster: bool,
    ) -> None:
        self._request, self._versions, self._on_cluster = request, versions, on_cluster
        self._ledger, self._memory, self._priors = ledger, memory, priors
        memory.remember(item for item in items if memory.exam(item.folder))
        self.departed = self._other_exams(items) if priors else {}
        self._items = [*items, *self.departed.values()]
        self.total = len(self._items)
        self.outcomes: dict[str, Outcome] = {}
        self._turns = Turns(self._items if priors else (), self.outcomes)

    @property
    def revisited(self) -> list[Item]:
        """The departed scans that there is something to say about."""
        outcomes = ((item, self.outcomes.get(folder)) for folder, item in self.departed.items())
        return [item for item, said in outcomes if said and (said.state != "kept" or said.message)]

    def start(self) -> list[tuple[Item, Task]]:
        return self._tasks(item for item in self._items if not self._turns.waits(item))

    def settle(self, item: Item, failure: Failure | None) -> list[tuple[Item, Task]]:
        if isinstance(failure, NoChest):
            item = replace(item, beside_chest=True)
        outcome = Outcome("failed", failure.message) if failure else Outcome("analysed")
        return self._tasks(self._record(item, outcome))

    def _other_exams(self, items: Sequence[Item]) -> dict[str, Item]:
        known, here = self._memory.items, {item.folder for item in items}
        return {
            name: known[name]
            for patient in {item.patient for item in items}
            for exam in self._memory.history.of(patient)
            if (name := exam.folder.name) not in here and name in known and not exam.problem
        }

    def _record(self, item: Item, outcome: Outcome) -> list[Item]:
        if outcome.state != "kept":
            self._memory.remember([item], failed=outcome.state == "failed")
        why = self._turns.why_no_prior(item) if self._priors else "Priors were switched off"
        self.outcomes[item.folder] = replace(outcome, no_prior=why)
        return self._turns.released_by(item)

    def _tasks(self, items: Iterable[Item]) -> list[tuple[Item, Task]]:
        tasks, ready = [], deque(items)
        while ready:
            item = ready.popleft()
            step = self._step(item)
            if isinstance(step, Task):
                tasks.append((item, step))
            else:
                ready += self._record(item, step)
        return tasks

    def _step(self, item: Item) -> Task | Outcome:
        exam, task = self._memory.exam(item.folder), self._task_for(item)
        receipt, wanted = read_receipt(task.request.out), task.receipt
        if item.folder in self.departed:
            return self._revisit(item, exam, receipt, task) if exam and receipt else Outcome("kept")
        if item.problem:
            return Outcome("kept" if exam and exam.signed else "failed", item.problem)
        if item.file_keys:
            self._list_files(item, task.request.scan)
        if exam and (receipt or exam.signed):
            has_news = not receipt or receipt.lacks_history_of(wanted)
            is_outdated = has_news or not receipt or receipt.stamp != wanted.stamp
            if kept := self._kept(exam, is_outdated):
                missed = _missed_exam(exam, task.known.exams) if has_news else ""
                return Outcome("kept", f"{kept.message} {missed}".strip())
        elif _is_foreign(task.request.out) and not task.request.overwrite:
            message = f"{item.folder} was not written by a batch; move it, or give --overwrite"
            return Outcome("failed", message)
        return task

    def _revisit(
        self, item: Item, exam: StoredExam, receipt: Receipt, task: Task
    ) -> Task | Outcome:
        """The step for a result whose scan is not in this input."""
        if not receipt.lacks_history_of(task.receipt):
            return Outcome("kept")
        missed = _missed_exam(exam, task.known.exams)
        if exam.reviewed or changed_files(exam.folder):
            return Outcome("kept", missed)
        if self._is_at_hand(item):
            return task
        # It will lose its DICOM objects, so a prior that was only made again is no reason.
        visits = set(task.receipt.visits or ())
        if not (missed if receipt.visits is None else visits - set(receipt.visits)):
            return Outcome("kept")
        # Without a stamp, it is made whole again if its scan returns.
        return replace(task, receipt=task.receipt.model_copy(update={"stamp": ""}), is_gone=True)

    def _task_for(self, item: Item) -> Task:
        request, exam = self._request_for(item), self._memory.exam(item.folder)
        earlier = self._memory.history.before(item.facts)[:_MOST_EXAMS] if self._priors else []
        wanted = self._receipt_for(item, request, earlier)
        if own := self._kept_prior(exam, item):
            earlier = best_first([*earlier, own], item.facts)
        known = Known(earlier, item.known_facts)
        return Task(request, known, wanted, self._versions if self._on_cluster else None)

    def _kept(self, exam: StoredExam, is_outdated: bool) -> Outcome | None:
        """The outcome of a result that stands. A signed one always does."""
        changed, overwrite = changed_files(exam.folder), self._request.overwrite
        note = f"Changed or damaged since: {listed(sorted(changed))}." if changed else ""
        if exam.signed:
            return Outcome("kept", note)
        is_edited = changed == {NODULES_FILE} and _opens(exam.folder)
        if is_outdated and (exam.reviewed or is_edited) and not overwrite:
            reason = "It holds a reader's work, so it is kept as it was made."
            return Outcome("kept", f"{reason} {note}".strip())
        drops_prior = overwrite and not self._priors and exam.prior
        is_sound = not changed or is_edited or (exam.reviewed and not overwrite)
        return Outcome("kept", note) if is_sound and not (is_outdated or drops_prior) else None

    def _kept_prior(self, exam: StoredExam | None, item: Item) -> StoredExam | None:
        """The prior of the result that is to be replaced, so that no comparison is ever lost.

        It is given up only on request, or once a list says that it is another patient's.
        """
        own = exam and exam.kept_prior
        if not own or (self._request.overwrite and not self._priors):
            return None
        receipt = read_receipt(own.folder)
        source = self._memory.exam(receipt.prior) if receipt and receipt.prior else None
        return None if are_different_patients((source or own).patient, item.patient) else own

    def _request_for(self, item: Item) -> Request:
        # Given its folder, a worker would read the headers of every series there.
        file_list = self._ledger.folder / "series" / f"{item.folder}{FILE_LIST_ENDING}"
        fields: dict[str, object] = {
            "scan": item.path or file_list,
            "series": item.series or None,
            "out": self._ledger.out / item.folder,
        }
        for name, value in item.settings.items():
            is_facts = isinstance(value, dict)
            fields[name] = (
                getattr(self._request, name).model_copy(update=value) if is_facts else Path(value)
            )
        return self._request.model_copy(update=fields)

    def _receipt_for(self, item: Item, request: Request, earlier: Sequence[StoredExam]) -> Receipt:
        # Where the files lie does not matter: models count by their versions.
        settings = {name: value for name, value in request if not isinstance(value, Path)}
        del settings["overwrite"]
        given = filter(None, (request.marks, request.lobes))  # Either may be a folder.
        settings["files"] = files_stamp(file for path in given for file in (path, *path.glob("*")))
        return Receipt(
            stamp=digest(item.stamp, item.known_facts, settings, self._versions),
            files=item.stamp,
            file_count=len(files_of(item.file_keys, self._ledger)),
            history=digest(*map(_state_of, earlier)) if earlier else "",
            visits=tuple(digest(e.scan.study_date, e.content * e.reviewed)[:8] for e in earlier),
        )

    def _is_at_hand(self, item: Item) -> bool:
        """Whether a scan that is not in this input still lies where it did, unchanged."""
        if item.path:
            return files_stamp(image_files(item.path)) == item.stamp
        return bool(item.file_keys) and are_unchanged(item.file_keys, self._ledger)

    def _list_files(self, item: Item, path: Path) -> None:
        """Note where a series' files are, also for a result that stands: they may have moved."""
        files = files_of(item.file_keys, self._ledger)
        with suppress(InputError, OSError):
            if read_file_list(path) == files:
                return
        write_file_list(path, files)


def _state_of(exam: StoredExam) -> list[object]:
    """All of an earlier exam that a comparison depends on. Its outlines may be edited in place."""
    state: list[object] = [exam.content, exam.scan.study_date]
    with suppress(OSError):
        state += [file_digest(exam.folder / NODULES_FILE), (exam.folder / CT_FILE).stat().st_size]
    return state


def _missed_exam(exam: StoredExam, earlier: Sequence[StoredExam]) -> str:
    """A note if a result that stands was made without the patient's latest earlier exam."""
    latest = next((one.scan.study_date for one in earlier if not one.is_kept_prior), None)
    used = exam.prior and exam.prior.study_date
    if not latest or (exam.prior and (used or latest) >= latest):
        return ""
    return f"It was read without the exam of {latest}, which came later; compare them in Slicer."


def _is_foreign(folder: Path) -> bool:
    """Whether a folder holds something that no batch wrote. Emptied files hold nothing."""
    has_content = folder.is_dir() and any(path.stat().st_size for path in folder_entries(folder))
    return has_content and not (folder / RECEIPT_FILE).exists()


def _opens(folder: Path) -> bool:
    with suppress(InputError, OSError):
        return bool(read_analysis(folder))
    return False

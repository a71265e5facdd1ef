"""Deciding, for each scan in its turn, whether its result stands or what would make it."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.imaging.dicom.sources import FILE_LIST_ENDING, write_file_list
from LungCADLib.results.folder import read_findings
from LungCADLib.results.manifest import folder_entries, is_reviewed, is_whole, revision
from LungCADLib.workflows.batch.entries import Entry, Outcome, digest
from LungCADLib.workflows.batch.finding import files_of
from LungCADLib.workflows.batch.history import Histories
from LungCADLib.workflows.batch.ledger import Ledger
from LungCADLib.workflows.batch.task import Receipt, Task, read_receipt
from LungCADLib.workflows.job import Request

_EARLIER_FAILED = "It was not compared with the patient's latest earlier scan, which failed."


class Plan:
    """`start` and `settle` give the tasks that can now run. `outcomes` are by result folder."""

    def __init__(
        self,
        entries: Sequence[Entry],
        request: Request,
        versions: dict[str, str],
        ledger: Ledger,
        priors: bool,
        on_cluster: bool,
    ) -> None:
        self.total = len(entries)
        self.outcomes: dict[str, Outcome] = {}
        self._entries, self._request, self._on_cluster = entries, request, on_cluster
        self._versions, self._ledger = versions, ledger
        self._histories = Histories(entries if priors else (), self.outcomes)
        self._stamps: dict[str, str] = {}

    def start(self) -> list[tuple[Entry, Task]]:
        return self._tasks(entry for entry in self._entries if not self._histories.waits(entry))

    def settle(self, entry: Entry, outcome: Outcome) -> list[tuple[Entry, Task]]:
        return self._tasks(self._record(entry, outcome))

    def _record(self, entry: Entry, outcome: Outcome) -> list[Entry]:
        if outcome.state != "failed" and self._histories.prior(entry)[1]:
            outcome = replace(outcome, message=_EARLIER_FAILED)
        self.outcomes[entry.folder] = outcome
        return self._histories.released_by(entry)

    def _tasks(self, entries: Iterable[Entry]) -> list[tuple[Entry, Task]]:
        tasks, ready = [], deque(entries)
        while ready:
            entry = ready.popleft()
            step = self._step(entry)
            if isinstance(step, Task):
                tasks.append((entry, step))
            else:
                ready += self._record(entry, step)
        return tasks

    def _step(self, entry: Entry) -> Task | Outcome:
        if entry.problem:
            return Outcome("failed", entry.problem)
        prior, _ = self._histories.prior(entry)
        request = self._request_for(entry, prior)
        # Where the files lie does not matter: models count by their versions.
        settings = {name: value for name, value in request if not isinstance(value, Path)}
        del settings["overwrite"]
        stamp = digest(entry.stamp, settings, self._versions, prior and self._stamps[prior.folder])
        self._stamps[entry.folder] = stamp

        wanted = Receipt(stamp=stamp)
        if request.prior:
            review = revision(request.prior) if is_reviewed(request.prior) else ""
            wanted = Receipt(stamp=stamp, prior=request.prior.name, prior_review=review)
        if entry.file_keys:  # Also for a result that stands, whose scan may have been moved.
            write_file_list(request.scan, files_of(entry.file_keys, self._ledger))

        receipt = read_receipt(request.out)
        if receipt and _stands(request.out, receipt, wanted):
            return Outcome("kept")
        is_foreign = not receipt and request.out.is_dir() and folder_entries(request.out)
        if is_foreign and not request.overwrite:
            message = f"{entry.folder} was not written by a batch; move it, or give --overwrite"
            return Outcome("failed", message)
        return Task(request, wanted, self._versions if self._on_cluster else None)

    def _request_for(self, entry: Entry, prior: Entry | None) -> Request:
        # Given its folder, a worker would read the headers of every series there.
        file_list = self._ledger.folder / "series" / f"{entry.folder}{FILE_LIST_ENDING}"
        fields: dict[str, object] = {
            "scan": entry.path or file_list,
            "series": entry.series or None,
            "out": self._ledger.out / entry.folder,
        }
        fields |= {
            name: getattr(self._request, name).model_copy(update=facts)
            for name, facts in entry.facts.items()
        }
        if prior and prior.study_date and entry.study_date:
            interval_days = (entry.study_date - prior.study_date).days
            fields |= {"prior": self._ledger.out / prior.folder, "interval_days": interval_days}
        return self._request.model_copy(update=fields)


def _stands(folder: Path, receipt: Receipt, wanted: Receipt) -> bool:
    if receipt.stamp != wanted.stamp or not is_whole(folder):
        return False
    try:
        findings = read_findings(folder)
    except (InputError, OSError):
        return False
    # A better comparison is not worth a clinician's review.
    comparison_stands = not receipt.try_again and receipt.prior_review == wanted.prior_review
    return comparison_stands or findings.reviewed

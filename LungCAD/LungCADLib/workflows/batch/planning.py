"""Deciding, for each scan in its turn, whether its result stands or what would make it."""

from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.imaging.catalogue.entries import digest
from LungCADLib.imaging.catalogue.finding import files_of
from LungCADLib.imaging.catalogue.survey import files_stamp
from LungCADLib.imaging.dicom.sources import FILE_LIST_ENDING, write_file_list
from LungCADLib.results.folder import read_findings
from LungCADLib.results.manifest import folder_entries, is_reviewed, is_whole, revision
from LungCADLib.workflows.batch.entries import Item, Outcome
from LungCADLib.workflows.batch.history import Histories
from LungCADLib.workflows.batch.ledger import Ledger
from LungCADLib.workflows.batch.task import Receipt, Task, read_receipt
from LungCADLib.workflows.job import Request

_EARLIER_FAILED = "It was not compared with the patient's latest earlier scan, which failed."


class Plan:
    """The state of a batch. `start` and `settle` give the tasks that can now run.

    `outcomes` are by result folder.
    """

    def __init__(
        self,
        items: Sequence[Item],
        request: Request,
        versions: dict[str, str],
        ledger: Ledger,
        priors: bool,
        on_cluster: bool,
    ) -> None:
        self.total = len(items)
        self.outcomes: dict[str, Outcome] = {}
        self._items, self._request, self._on_cluster = items, request, on_cluster
        self._versions, self._ledger = versions, ledger
        self._histories = Histories(items if priors else (), self.outcomes)
        self._priors = priors
        self._stamps: dict[str, str] = {}

    def start(self) -> list[tuple[Item, Task]]:
        return self._tasks(item for item in self._items if not self._histories.waits(item))

    def settle(self, item: Item, outcome: Outcome) -> list[tuple[Item, Task]]:
        return self._tasks(self._record(item, outcome))

    def _record(self, item: Item, outcome: Outcome) -> list[Item]:
        if outcome.state != "failed":
            prior, latest_failed = self._histories.prior(item)
            why = self._histories.why_no_prior(item) if self._priors else "Priors were switched off"
            outcome = Outcome(outcome.state, _EARLIER_FAILED * latest_failed, "" if prior else why)
        self.outcomes[item.folder] = outcome
        return self._histories.released_by(item)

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
        if item.problem:
            return Outcome("failed", item.problem)
        prior, _ = self._histories.prior(item)
        request = self._request_for(item, prior)
        # Where the files lie does not matter: models count by their versions.
        settings = {name: value for name, value in request if not isinstance(value, Path)}
        del settings["overwrite"]
        given = filter(None, (request.marks, request.lobes))  # Either may be a folder.
        settings["files"] = files_stamp(file for path in given for file in (path, *path.glob("*")))
        stamp = digest(item.stamp, settings, self._versions, prior and self._stamps[prior.folder])
        self._stamps[item.folder] = stamp

        wanted = Receipt(stamp=stamp)
        if request.prior:
            review = revision(request.prior) if is_reviewed(request.prior) else ""
            wanted = Receipt(stamp=stamp, prior=request.prior.name, prior_review=review)
        if item.file_keys:  # Also for a result that stands, whose scan may have been moved.
            write_file_list(request.scan, files_of(item.file_keys, self._ledger))

        receipt = read_receipt(request.out)
        if receipt and _stands(request.out, receipt, wanted):
            return Outcome("kept")
        is_foreign = not receipt and request.out.is_dir() and folder_entries(request.out)
        if is_foreign and not request.overwrite:
            message = f"{item.folder} was not written by a batch; move it, or give --overwrite"
            return Outcome("failed", message)
        return Task(request, wanted, self._versions if self._on_cluster else None)

    def _request_for(self, item: Item, prior: Item | None) -> Request:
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
                getattr(self._request, name).model_copy(update=value) if is_facts else value
            )
        if prior and prior.study_date and item.study_date:
            interval_days = (item.study_date - prior.study_date).days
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

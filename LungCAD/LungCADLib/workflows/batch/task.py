"""One scan of a batch, and the receipt that it leaves in its folder."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from LungCADLib.anatomy.lungs import NoLungsError
from LungCADLib.errors import InputError, explain
from LungCADLib.findings.types import Findings
from LungCADLib.jobs.process import Failure
from LungCADLib.jobs.worker import report_progress
from LungCADLib.workflows.batch.recomparing import compare_again
from LungCADLib.workflows.job import Known, Request, model_versions, run_request

RECEIPT_FILE = "batch.json"


class Receipt(BaseModel):
    """What a result was made from. It is renamed into place with the result, so it cannot lie.

    `files` is a digest of the scan's files, `stamp` one of those with the settings and the models,
    and `history` one of the earlier exams that there were to choose from. `visits` has one for
    each exam's date and review. `prior` is the folder of the one that was chosen. With
    `try_again`, the comparison failed for a reason that may pass.
    """

    format: Literal[1] = 1
    stamp: str
    files: str = ""
    file_count: int | None = None
    history: str = ""
    visits: tuple[str, ...] | None = None
    prior: str = ""
    try_again: bool = False

    def lacks_history_of(self, wanted: "Receipt") -> bool:
        """Whether the result was made without the earlier exams as they are now."""
        return self.try_again or self.history != wanted.history


@dataclass(frozen=True)
class NoChest(Failure):
    """The failure of a scan that shows no lungs, and so is no part of its patient's history."""


@dataclass(frozen=True)
class Task:
    """One scan's job. With `versions`, the worker checks that it has the same models.

    If its scan `is_gone`, its result is only compared again.
    """

    request: Request
    known: Known
    receipt: Receipt
    versions: dict[str, str] | None = None
    is_gone: bool = False

    def __call__(self) -> NoChest | None:
        """Analyse the scan. This runs in a worker."""
        if self.versions and (versions := model_versions(self.request)) != self.versions:
            raise OSError(f"A Dask worker has other models: {versions}")
        if self.is_gone:
            compare_again(self.request, self.known, self.finish)
            return None
        try:
            run_request(self.request, report_progress, known=self.known, add_files=self.finish)
        except NoLungsError as error:
            return NoChest(*explain(error))
        return None

    def finish(self, folder: Path, findings: Findings) -> None:
        """Write the receipt, unless these findings would lose an earlier run's comparison."""
        if self._was_compared and not findings.prior:
            raise InputError("It could not be compared with its prior again")
        prior = findings.prior and findings.prior.scan
        used = (e.folder.name for e in self.known.exams if e.scan == prior and not e.is_kept_prior)
        replaced = read_receipt(self.request.out)
        name = next(used, replaced.prior if replaced else "") if prior else ""
        text = self.receipt.model_copy(update={"prior": name}).model_dump_json(indent=2) + "\n"
        (folder / RECEIPT_FILE).write_text(text, encoding="utf-8")

    def without_prior(self, failure: Failure) -> "Task | None":
        """The same task without a comparison, if that may have caused this failure."""
        has_priors = any(not exam.problem for exam in self.known.exams)
        is_unrelated = failure.cause in ("bad input", "cancelled", "disk full")
        if not has_priors or is_unrelated or self._was_compared or self.is_gone:
            return None
        exams = [replace(exam, problem="the comparison failed") for exam in self.known.exams]
        receipt = self.receipt.model_copy(update={"try_again": True})
        return replace(self, known=replace(self.known, exams=exams), receipt=receipt)

    @property
    def _was_compared(self) -> bool:
        return any(exam.is_kept_prior for exam in self.known.exams)


def read_receipt(folder: Path) -> Receipt | None:
    try:
        return Receipt.model_validate_json((folder / RECEIPT_FILE).read_bytes())
    except (OSError, ValidationError):
        return None

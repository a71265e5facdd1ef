"""One scan of a batch, and the receipt that it leaves in its folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from LungCADLib.jobs.process import Failure
from LungCADLib.jobs.worker import report_progress
from LungCADLib.workflows.job import Request, model_versions, run_request

RECEIPT_FILE = "batch.json"


class Receipt(BaseModel):
    """What a result was made from. It is renamed into place with the result, so it cannot lie.

    `stamp` is a digest of the scan's files, the settings, the models and the prior's own stamp.
    `prior_review` is a digest of the prior's findings if a clinician had reviewed them.
    With `try_again`, the comparison failed for a reason that may pass.
    """

    format: Literal[1] = 1
    stamp: str
    prior: str = ""
    prior_review: str = ""
    note: str = ""
    try_again: bool = False


@dataclass(frozen=True)
class Task:
    """One scan's job. With `versions`, the worker checks that it has the same models."""

    request: Request
    receipt: Receipt
    versions: dict[str, str] | None = None

    def __call__(self) -> None:
        """Analyse the scan. This runs in a worker."""
        if self.versions and (versions := model_versions(self.request)) != self.versions:
            raise OSError(f"A Dask worker has other models: {versions}")
        run_request(
            self.request, report_progress, add_files=lambda folder, _: self.write_receipt(folder)
        )

    def write_receipt(self, folder: Path) -> None:
        text = self.receipt.model_dump_json(indent=2) + "\n"
        (folder / RECEIPT_FILE).write_text(text, encoding="utf-8")

    def without_prior(self, failure: Failure) -> "Task | None":
        """The same task without its prior, if the prior may have caused this failure."""
        prior = self.request.prior
        if not prior or failure.cause in ("cancelled", "disk full"):
            return None
        reason = failure.message.replace(str(prior), prior.name)
        note = f"It was not compared with the earlier scan in {prior.name}: {reason}"
        return Task(
            self.request.model_copy(update={"prior": None, "interval_days": None}),
            self.receipt.model_copy(
                update={"prior": "", "note": note, "try_again": failure.cause != "bad input"}
            ),
            self.versions,
        )


def read_receipt(folder: Path) -> Receipt | None:
    try:
        return Receipt.model_validate_json((folder / RECEIPT_FILE).read_bytes())
    except (OSError, ValidationError):
        return None

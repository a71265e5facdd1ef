"""One scan of a batch, here or on a Dask worker, and the receipt that it leaves in its folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from LungCADLib.workflows.cluster import is_abandoned
from LungCADLib.workflows.job import Request, model_versions
from LungCADLib.workflows.worker_process import Failure, Launch, Worker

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
    request: Request
    launch: Launch
    receipt: Receipt
    versions: dict[str, str]


def read_receipt(folder: Path) -> Receipt | None:
    try:
        return Receipt.model_validate_json((folder / RECEIPT_FILE).read_bytes())
    except (OSError, ValidationError):
        return None


def run_task(task: Task, is_cancelled: Callable[[], bool]) -> Failure | None:
    """Analyse the scan. Where that fails with its prior, it is analysed again without."""

    def attempt(request: Request, receipt: Receipt) -> Failure | None:
        files = {RECEIPT_FILE: receipt.model_dump_json(indent=2) + "\n"}
        for _ in range(2):  # What killed it, such as a neighbour's memory, may have passed.
            failure = Worker(request, task.launch, extra_files=files).wait(is_cancelled)
            if not failure or failure.cause != "killed":
                break
        return failure

    prior = task.request.prior
    failure = attempt(task.request, task.receipt)
    if not failure or not prior or failure.cause in ("cancelled", "disk full"):
        return failure
    reason = failure.message.replace(str(prior), prior.name)
    note = f"It was not compared with the earlier scan in {prior.name}: {reason}"
    return attempt(
        task.request.model_copy(update={"prior": None, "interval_days": None}),
        task.receipt.model_copy(
            update={"prior": "", "note": note, "try_again": failure.cause != "bad input"}
        ),
    )


def run_task_on_cluster(task: Task) -> Failure | None:
    from distributed import Reschedule

    if not task.request.out.parent.is_dir():
        message = f"A Dask worker cannot see {task.request.out.parent}; it must be on a shared disk"
        return Failure("system error", message)
    if (versions := model_versions(task.request)) != task.versions:
        return Failure("system error", f"A Dask worker has other models: {versions}")
    failure = run_task(task, is_abandoned)
    if failure and failure.cause == "cancelled":
        raise Reschedule  # Another worker takes it, if the batch still wants it.
    return failure

"""One scan of a batch, here or on a Dask worker, and the receipt that it leaves in its folder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from LungCADLib.workflows.job import Request, model_versions
from LungCADLib.workflows.worker_process import Failure, Launch, Worker

RECEIPT_FILE = "batch.json"


class Receipt(BaseModel):
    """What a result was made from. It is renamed into place with the result, so it cannot lie.

    `stamp` is a digest of the scan's files, the settings, the models and the prior's own stamp.
    With `try_again`, the comparison failed for a reason that may pass.
    """

    format: Literal[1] = 1
    stamp: str
    prior: str = ""
    note: str = ""
    try_again: bool = False


@dataclass(frozen=True)
class Task:
    request: Request
    launch: Launch
    stamp: str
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
        return Worker(request, task.launch, extra_files=files).wait(is_cancelled)

    prior = task.request.prior
    failure = attempt(task.request, Receipt(stamp=task.stamp, prior=prior.name if prior else ""))
    if not failure or not prior or failure.cause in ("cancelled", "disk full"):
        return failure
    note = f"It was not compared with the earlier scan in {prior.name}: {failure.message}"
    return attempt(
        task.request.model_copy(update={"prior": None, "interval_days": None}),
        Receipt(stamp=task.stamp, note=note, try_again=failure.cause != "bad input"),
    )


def run_task_on_cluster(task: Task) -> Failure | None:
    from LungCADLib.workflows.cluster import is_abandoned

    if not task.request.out.parent.is_dir():
        message = f"A Dask worker cannot see {task.request.out.parent}; it must be on a shared disk"
        return Failure("system error", message)
    if (versions := model_versions(task.request)) != task.versions:
        return Failure("system error", f"A Dask worker has other models: {versions}")
    return run_task(task, is_abandoned)

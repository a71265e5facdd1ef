"""Running a batch: what is missing or outdated is analysed, and a bad scan fails alone."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from LungCADLib.errors import InputError
from LungCADLib.files import recover_folder, recover_folders
from LungCADLib.imaging.catalogue.finding import Mapper, search_roots
from LungCADLib.jobs.dispatch import open_runner
from LungCADLib.jobs.process import Launch
from LungCADLib.jobs.runner import Runner
from LungCADLib.workflows.batch.entries import BatchInput, Item, Outcome
from LungCADLib.workflows.batch.inputs import read_input
from LungCADLib.workflows.batch.ledger import open_ledger, scratch_of
from LungCADLib.workflows.batch.planning import Plan
from LungCADLib.workflows.batch.summary import PASSED_OVER_FILE, Tables
from LungCADLib.workflows.batch.task import Task
from LungCADLib.workflows.job import Request, model_versions

Report = Callable[[str], None]

_TABLES_EVERY_SECONDS = 60
_LINE_EVERY_SECONDS = 10
_BYTES_PER_WORKER = 2 * 2**30


@dataclass(frozen=True)
class Options:
    """How a batch runs. `workers` counts scans at once; in Slicer, `python` is PythonSlicer."""

    workers: int | None = None
    scheduler: str | None = None
    timeout_seconds: float = 1800
    priors: bool = True
    python: str | None = None

    def __post_init__(self) -> None:
        if not self.timeout_seconds > 0:
            raise InputError(f"The timeout must be above 0 seconds, not {self.timeout_seconds}")


@dataclass(frozen=True)
class BatchResult:
    """A batch's counts, and the `folders` that are ok, of which `kept` were up to date already."""

    folders: list[Path]
    kept: int
    failed: int
    passed_over: int


def run_batch(
    request: Request, options: Options | None = None, report: Report = lambda line: None
) -> BatchResult:
    """Analyse the folder tree or list `request.scan` into `request.out`, with its other settings.

    `report` gets lines of progress, which never name an input.
    """
    options = options or Options()
    # Workers elsewhere have another current folder. Links stay, as their names are the user's.
    paths = {name: value for name, value in request if isinstance(value, Path)}
    absolute = {name: Path(os.path.abspath(path)) for name, path in paths.items()}  # noqa: PTH100
    request = request.model_copy(update=absolute)
    search, versions = read_input(request.scan), model_versions(request)
    if request.scan.is_dir() and request.scan.resolve().is_relative_to(request.out.resolve()):
        raise InputError(f"The input {request.scan} must not be within the output folder")

    launch = Launch(options.python, None, options.timeout_seconds, scratch_of(request.out))
    with ExitStack() as workers:
        runner = open_runner(options.workers, options.scheduler, launch, _BYTES_PER_WORKER)
        workers.enter_context(runner)
        with open_ledger(request.out) as ledger:
            report(f"Looking for scans, with {runner.description}")
            mapper = _reporting(runner.map, report)
            found = search(lambda roots, base: search_roots(roots, base, ledger, mapper))
            on_cluster = options.scheduler is not None
            plan = Plan(found.items, request, versions, ledger, options.priors, on_cluster)
            tables = Tables(ledger, report, final=True)
            try:
                with workers:  # They are stopped before the tables, which can take minutes.
                    _carry_out(plan, runner, found, Tables(ledger, report))
            except BaseException:
                with suppress(Exception):  # What stopped the run matters more.
                    recover_folders(request.out)
                    tables.write(found, plan.outcomes)
                raise
            folders = tables.write(found, plan.outcomes)
    if not found.items:
        raise InputError(
            f"{request.scan} holds no chest CT; {request.out / PASSED_OVER_FILE} says what it holds"
        )
    kept = sum(outcome.state == "kept" for outcome in plan.outcomes.values())
    return BatchResult(folders, kept, len(found.items) - len(folders), len(found.passed_over))


def _carry_out(plan: Plan, runner: Runner, found: BatchInput, tables: Tables) -> None:
    waiting, report = deque(plan.start()), tables.report
    report(f"{plan.total} scan(s) found, {plan.total - len(plan.outcomes)} to analyse")
    running: dict[Future[Any], tuple[Item, Task]] = {}
    ended: SimpleQueue[Future[Any]] = SimpleQueue()
    started, analysed, tables_due = time.monotonic(), 0, 0.0
    while waiting or running:
        while waiting and len(running) < runner.workers:
            item, task = waiting.popleft()
            future = runner.submit(task)
            running[future] = item, task
            future.add_done_callback(ended.put)
        if (now := time.monotonic()) > tables_due:
            tables.write(found, plan.outcomes)
            tables_due = now + max(_TABLES_EVERY_SECONDS, 20 * (time.monotonic() - now))
        try:
            future = ended.get(timeout=0.5)  # An endless wait would ignore Ctrl-C on Windows.
        except Empty:
            continue
        item, task = running.pop(future)
        if failure := runner.outcome(future):
            recover_folder(task.request.out)
            if alone := task.without_prior(failure):
                waiting.appendleft((item, alone))
                continue
        outcome = Outcome("failed", failure.message) if failure else Outcome("analysed")
        waiting += plan.settle(item, outcome)
        if failure and failure.cause == "disk full":
            raise OSError("The disk is full. Make room and run the command again; it will go on")
        analysed += 1
        left = plan.total - len(plan.outcomes)
        time_left = timedelta(seconds=round(left * (time.monotonic() - started) / analysed))
        report(
            f"[{len(plan.outcomes)}/{plan.total}] {item.folder} "
            + (f"failed ({failure.cause})" if failure else "ok")
            + (f"; about {time_left} left" if left else "")
        )


def _reporting(mapper: Mapper, report: Report) -> Mapper:
    def mapped(*arguments: Any) -> Iterator[Any]:
        last = time.monotonic()
        for count, result in enumerate(mapper(*arguments), 1):
            if time.monotonic() - last > _LINE_EVERY_SECONDS:
                report(f"Read the headers in {count} folders")
                last = time.monotonic()
            yield result

    return mapped

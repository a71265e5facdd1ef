"""Running a batch: what is missing or outdated is analysed, and a bad scan fails alone."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from LungCADLib.errors import InputError
from LungCADLib.files import recover_folder, recover_folders
from LungCADLib.imaging.catalogue.finding import Mapper, search_roots
from LungCADLib.jobs.dispatch import open_runner
from LungCADLib.jobs.process import Failure, Launch
from LungCADLib.workflows.batch.entries import BatchInput, Item
from LungCADLib.workflows.batch.inputs import Finder, find_one, read_input
from LungCADLib.workflows.batch.ledger import SCANS_KEY, Ledger, open_ledger, scratch_of
from LungCADLib.workflows.batch.memory import Memory
from LungCADLib.workflows.batch.places import Places
from LungCADLib.workflows.batch.planning import Plan
from LungCADLib.workflows.batch.summary import PASSED_OVER_FILE, Tables, scan_rows
from LungCADLib.workflows.batch.task import Task
from LungCADLib.workflows.job import Request, model_versions

Report = Callable[[str], None]

_TABLES_EVERY_SECONDS = 60
_LINE_EVERY_SECONDS = 10
_BYTES_PER_WORKER = 2 * 2**30
# Slicer may be writing the tables of a folder that scans are being added to.
_TABLES_WAIT_SECONDS = 120
_DISK_FULL = "The disk is full. Make room and run the command again; it will go on"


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
    """A run's counts, and the `folders` that are ok, of which `kept` were up to date already.

    `written` has each folder that was written, also those of later exams that were compared again.
    `problems` are the failures.
    """

    folders: list[Path]
    kept: int
    failed: int
    passed_over: int
    written: tuple[Path, ...] = ()
    problems: tuple[Failure, ...] = ()


def run_batch(
    request: Request, options: Options | None = None, report: Report = lambda line: None
) -> BatchResult:
    """Analyse the folder tree or list `request.scan` into `request.out`, with its other settings.

    `report` gets lines of progress, which never name an input.
    """
    request = _with_absolute_paths(request)
    search = read_input(request.scan)
    if request.scan.is_dir() and request.scan.resolve().is_relative_to(request.out.resolve()):
        raise InputError(f"The input {request.scan} must not be within the output folder")
    with ExitStack() as workers:
        batch = Batch(request, options or Options(), report, workers)
        with open_ledger(request.out) as ledger:
            report(f"Looking for scans, with {batch.runner.description}")
            found, plan = batch.plan(search, ledger)

            def write_tables(final: bool = False) -> None:
                rows = scan_rows([*found.items, *plan.revisited], plan.outcomes)
                Tables(ledger, report, final).write(rows, found)

            try:
                with workers:  # They are stopped before the tables, which can take minutes.
                    problems = batch.carry_out(plan, write_tables)
            except BaseException:
                with suppress(Exception):  # What stopped the run matters more.
                    recover_folders(request.out)
                    write_tables(final=True)
                raise
            write_tables(final=True)
    if not found.items:
        raise InputError(
            f"{request.scan} holds no chest CT; {request.out / PASSED_OVER_FILE} says what it holds"
        )
    return batch.result(found, plan, problems)


@contextmanager
def open_batch(
    request: Request, options: Options | None = None, report: Report = lambda line: None
) -> Iterator["Batch"]:
    """Make `request.out` a batch folder, to which scans are added one by one as they arrive."""
    with ExitStack() as workers:
        batch = Batch(_with_absolute_paths(request), options or Options(), report, workers)
        with open_ledger(batch.request.out):
            pass
        yield batch


class Batch:
    """A batch folder and its workers, which last until `workers` is closed.

    The folder is locked only during a call, so Slicer can bring its tables up to date in between.
    """

    def __init__(
        self, request: Request, options: Options, report: Report, workers: ExitStack
    ) -> None:
        self.request, self._options, self._report = request, options, report
        self._versions = model_versions(request)
        launch = Launch(options.python, None, options.timeout_seconds, scratch_of(request.out))
        self.runner = workers.enter_context(
            open_runner(options.workers, options.scheduler, launch, _BYTES_PER_WORKER)
        )

    def add(self, path: Path, series: str | None = None, name: str | None = None) -> BatchResult:
        """Analyse the scans at `path`, or only one `series`, unless their results stand.

        With `name`, there must be one scan, and its result folder follows from that name alone.
        The tables wait for `write_tables`.
        """
        search = partial(find_one, path.absolute(), self.request.scan, series, name)
        with open_ledger(self.request.out, wait_seconds=_TABLES_WAIT_SECONDS) as ledger:
            found, plan = self.plan(search, ledger)
            problems = self.carry_out(plan, lambda: None)
            Tables(ledger).note(scan_rows([*found.items, *plan.revisited], plan.outcomes))
        return self.result(found, plan, problems)

    def write_tables(self) -> None:
        """Write the tables of all scans that were ever added."""
        with open_ledger(self.request.out, wait_seconds=_TABLES_WAIT_SECONDS) as ledger:
            Tables(ledger, self._report).write_results(ledger.get(SCANS_KEY) or [])

    def plan(
        self, search: Callable[[Finder], BatchInput], ledger: Ledger
    ) -> tuple[BatchInput, Plan]:
        """Find the scans, each with its result folder."""
        mapper, memory = _reporting(self.runner.map, self._report), Memory(ledger)
        found = search(lambda roots, base: search_roots(roots, base, ledger, mapper))
        items = Places(ledger, memory, self.runner).given_to(found.items)
        priors, on_cluster = self._options.priors, self._options.scheduler is not None
        plan = Plan(items, self.request, self._versions, ledger, memory, priors, on_cluster)
        return replace(found, items=items), plan

    def carry_out(self, plan: Plan, write_tables: Callable[[], object]) -> dict[str, Failure]:
        """Run the plan's tasks, and write the tables now and then. Gives the failures by folder."""
        waiting, runner, failures = deque(plan.start()), self.runner, {}
        self._report(f"{plan.total} scan(s) found, {plan.total - len(plan.outcomes)} to analyse")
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
                write_tables()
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
                failures[item.folder] = failure
            waiting += plan.settle(item, failure)
            if failure and failure.cause == "disk full":
                raise OSError(_DISK_FULL)
            analysed += 1
            left = plan.total - len(plan.outcomes)
            time_left = timedelta(seconds=round(left * (time.monotonic() - started) / analysed))
            self._report(
                f"[{len(plan.outcomes)}/{plan.total}] {item.folder} "
                + (f"failed ({failure.cause})" if failure else "ok")
                + (f"; about {time_left} left" if left else "")
            )
        return failures

    def result(self, found: BatchInput, plan: Plan, failures: dict[str, Failure]) -> BatchResult:
        out, own = self.request.out, {i.folder: plan.outcomes[i.folder] for i in found.items}
        problems = tuple(
            failures.get(folder) or Failure("bad input", outcome.message)
            for folder, outcome in own.items()
            if outcome.state == "failed"
        )
        return BatchResult(
            folders=[out / name for name, outcome in own.items() if outcome.state != "failed"],
            kept=sum(outcome.state == "kept" for outcome in own.values()),
            failed=len(problems),
            passed_over=len(found.passed_over),
            written=tuple(out / name for name, o in plan.outcomes.items() if o.state == "analysed"),
            problems=problems,
        )


def _with_absolute_paths(request: Request) -> Request:
    # Workers elsewhere have another current folder. Links stay, as their names are the user's.
    paths = {name: value for name, value in request if isinstance(value, Path)}
    absolute = {name: Path(os.path.abspath(path)) for name, path in paths.items()}  # noqa: PTH100
    return request.model_copy(update=absolute)


def _reporting(mapper: Mapper, report: Report) -> Mapper:
    def mapped(*arguments: Any) -> Iterator[Any]:
        last = time.monotonic()
        for count, result in enumerate(mapper(*arguments), 1):
            if time.monotonic() - last > _LINE_EVERY_SECONDS:
                report(f"Read the headers in {count} folders")
                last = time.monotonic()
            yield result

    return mapped

"""Doing one thing to every nodule of a cohort, on all cores. A bad row fails alone."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from tqdm import tqdm

from LungCADLib.errors import InputError
from LungCADLib.tables import Row
from LungCADLib.workflows.cohort import CohortNodule, Loading, load_image, load_nodule

T = TypeVar("T")

_THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
_QUEUED_PER_WORKER = 8
_MOST_WORKERS = 61  # Windows' limit.


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """A row's `value`, or else the `error` that it failed with."""

    row: Row
    value: T | None = None
    error: str = ""
    warnings: tuple[str, ...] = ()


def map_cohort(
    function: Callable[[CohortNodule], T],
    rows: Sequence[Row],
    loading: Loading | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Iterator[Outcome[T]]:
    """Yield an outcome for each row, in order. Rows that share an image read it once.

    With several workers, which is the default, `function` and its result must be picklable.
    The progress bar shows only on a terminal.
    """
    if workers is not None and workers < 1:
        raise InputError(f"There must be at least one worker, not {workers}")
    by_image: dict[str, list[Row]] = {}
    for row in rows:
        by_image.setdefault(row.get("image"), []).append(row)
    jobs = list(by_image.values())
    work = partial(_work, function, loading or Loading())
    workers = min(workers or _usable_cores(), len(jobs), _MOST_WORKERS)
    finished: dict[int, Outcome[T]] = {}
    waiting = deque(rows)
    with tqdm(total=len(rows), unit="nodule", disable=None if progress else True) as bar:
        for outcomes in _in_workers(work, jobs, workers) if workers > 1 else map(work, jobs):
            bar.update(len(outcomes))
            finished.update((outcome.row.line, outcome) for outcome in outcomes)
            while waiting and waiting[0].line in finished:
                yield finished.pop(waiting.popleft().line)


def _work(
    function: Callable[[CohortNodule], T], loading: Loading, rows: list[Row]
) -> list[Outcome[T]]:
    try:
        image = load_image(rows[0], loading)
    except Exception as error:
        return [Outcome(row, error=_reason(error)) for row in rows]
    outcomes: list[Outcome[T]] = []
    for row in rows:
        try:
            nodule = load_nodule(row, loading, image)
            outcomes.append(Outcome(row, function(nodule), warnings=nodule.warnings))
        except Exception as error:
            outcomes.append(Outcome(row, error=_reason(error)))
    return outcomes


def _reason(error: Exception) -> str:
    if isinstance(error, InputError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}"


def _in_workers(
    work: Callable[[list[Row]], list[Outcome[T]]], jobs: list[list[Row]], workers: int
) -> Iterator[list[Outcome[T]]]:
    """A worker that dies takes its pool along, so the first job left is then tried by itself."""
    left = deque(jobs)
    while left:
        try:
            with _pool(workers) as pool:
                running: deque[Future[list[Outcome[T]]]] = deque()
                while left:
                    while len(running) < min(len(left), workers * _QUEUED_PER_WORKER):
                        running.append(pool.submit(work, left[len(running)]))
                    yield running.popleft().result()
                    left.popleft()
        except BrokenProcessPool:
            rows = left.popleft()
            try:
                with _pool(1) as pool:
                    yield pool.submit(work, rows).result()
            except BrokenProcessPool:
                yield [Outcome(row, error="its worker died, perhaps out of memory") for row in rows]


@contextmanager
def _pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    # Libraries read these as they load, which is before a worker can run anything of ours.
    added = [name for name in _THREAD_SETTINGS if name not in os.environ]
    os.environ.update(dict.fromkeys(added, "1"))
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        for name in added:
            del os.environ[name]


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # Unlike cpu_count, it knows a cluster job's share.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

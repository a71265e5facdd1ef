"""Worker processes for a cohort.

Only the standard library is imported here, so that a worker is set up before its slow imports.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
_QUEUED_PER_WORKER = 8
_MOST_WORKERS = 61  # Windows' limit.


def map_in_workers(
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    workers: int,
    if_died: Callable[[Job], Result],
) -> Iterator[Result]:
    """Results in order. A job that kills its worker gives `if_died(job)`, and harms no other."""
    unread = iter(jobs)
    left = deque(islice(unread, min(workers, _MOST_WORKERS)))
    workers = len(left)
    if workers <= 1:
        yield from map(work, chain(left, unread))
        return

    def topped_up() -> deque[Job]:
        left.extend(islice(unread, workers * _QUEUED_PER_WORKER - len(left)))
        return left

    while topped_up():
        try:
            with _pool(workers) as pool:
                running: deque[Future[Result]] = deque()
                while topped_up():
                    while len(running) < len(left):
                        running.append(pool.submit(work, left[len(running)]))
                    yield running.popleft().result()
                    left.popleft()
        except BrokenProcessPool:  # It does not say which job, so the first is tried by itself.
            job = left.popleft()
            with _pool(1) as pool:
                pool.submit(int).result()  # Raises if no worker can start, whatever its job.
                try:
                    yield pool.submit(work, job).result()
                except BrokenProcessPool:
                    yield if_died(job)


@contextmanager
def _pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    # Libraries read these as they load, which is before a worker can run anything of ours.
    added = [name for name in THREAD_SETTINGS if name not in os.environ]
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


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # Unlike cpu_count, it knows a cluster job's share.
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

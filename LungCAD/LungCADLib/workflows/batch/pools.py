"""Where a batch's work is done: on this computer's cores, or on a Dask cluster."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from LungCADLib.workflows.batch.finding import Mapper
from LungCADLib.workflows.batch.task import Task, run_task, run_task_on_cluster
from LungCADLib.workflows.cluster import MOST_IN_FLIGHT, WorkersDiedError, connect
from LungCADLib.workflows.cohort_workers import map_in_workers, usable_cores
from LungCADLib.workflows.worker_process import Failure

_BYTES_PER_WORKER = 2 * 2**30


@dataclass(frozen=True)
class Pool:
    """`room` is how many tasks are handed over at a time, and `threads` how many each may use."""

    description: str
    room: int
    threads: int
    map: Mapper
    submit: Callable[[Task], Future[Failure | None]]
    result: Callable[[Future[Failure | None]], Failure | None]


@contextmanager
def local_pool(workers: int | None, in_slicer: bool) -> Iterator[Pool]:
    """Leaving the block kills the workers that are still running."""
    count = workers or _default_workers()
    readers = 1 if in_slicer else min(count, usable_cores())  # Slicer has no `multiprocessing`.
    stop = threading.Event()
    with ThreadPoolExecutor(count) as watchers:
        try:
            yield Pool(
                f"{count} worker(s)",
                room=count,
                threads=max(usable_cores() // count, 1),
                map=lambda work, jobs, if_died: map_in_workers(work, jobs, readers, if_died),
                submit=lambda task: watchers.submit(run_task, task, stop.is_set),
                result=Future.result,
            )
        finally:
            stop.set()


@contextmanager
def cluster_pool(scheduler: str, workers: int | None) -> Iterator[Pool]:
    with connect(scheduler) as cluster:

        def result(future: Future[Failure | None]) -> Failure | None:
            try:
                return cluster.result(future)
            except WorkersDiedError:
                return Failure("crash", "Each Dask worker that was given this scan died")

        yield Pool(
            f"a Dask cluster that now has {cluster.threads} thread(s)",
            room=workers or MOST_IN_FLIGHT,
            threads=1,
            map=cluster.map,
            submit=lambda task: cluster.submit(run_task_on_cluster, task),
            result=result,
        )


def _default_workers() -> int:
    if not hasattr(os, "sysconf"):
        return max(usable_cores() // 2, 1)  # Windows' memory is not asked for, so leave room.
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(min(usable_cores(), memory_bytes // _BYTES_PER_WORKER), 1)

"""Choosing where jobs run: in this process, in workers on this computer, or on a cluster."""

import time
from collections.abc import Callable, Generator, Iterable

import psutil

from LungCADLib.errors import InputError
from LungCADLib.jobs.cluster import ClusterRunner
from LungCADLib.jobs.process import Launch
from LungCADLib.jobs.runner import Job, Result, Runner
from LungCADLib.threads import usable_cores

_WORKER_START_SECONDS = 0.7


def open_runner(
    workers: int | None, scheduler: str | None, launch: Launch, bytes_per_worker: int = 1
) -> Runner:
    """A runner on the cluster of `scheduler` or, without one, here.

    The default is a worker for each core, as far as the memory goes.
    """
    if workers is not None and workers < 1:
        raise InputError(f"There must be at least one worker, not {workers}")
    if scheduler is not None:
        return ClusterRunner(scheduler, workers, launch)
    room = psutil.virtual_memory().total // bytes_per_worker
    return Runner(workers or max(min(usable_cores(), room), 1), launch)


def map_in_workers(
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    workers: int | None,
    if_died: Callable[[Job], Result],
    scheduler: str | None = None,
) -> Generator[Result, None, None]:
    """`Runner.map`, on workers of one thread each that last for this one call.

    Without `workers`, this process begins, and they are started only if the work proves long.
    """
    jobs, deadline = iter(jobs), time.monotonic() + _WORKER_START_SECONDS
    if workers is None and scheduler is None:
        for job in jobs:
            yield work(job)
            if time.monotonic() > deadline:
                break
    with open_runner(workers, scheduler, Launch(threads=1, echo=True)) as runner:
        yield from runner.map(work, jobs, if_died)

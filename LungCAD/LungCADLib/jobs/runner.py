"""The one runner for many jobs, on this computer's cores or on a Dask cluster.

Each job runs in a worker process, so one that crashes or hangs fails alone. Workers are kept from
job to job, which saves their imports.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, Self, TypeVar

from LungCADLib.errors import InputError
from LungCADLib.jobs.process import Failure, Launch, WorkerProcess
from LungCADLib.threads import usable_cores

Job = TypeVar("Job")
Result = TypeVar("Result")

_QUEUED_PER_WORKER = 8


class IdleWorkers:
    """Worker processes between their jobs. Any thread may call `run`."""

    def __init__(self) -> None:
        self._idle: list[WorkerProcess] = []
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def run(
        self, work: Callable[[], object], launch: Launch, is_cancelled: Callable[[], bool]
    ) -> Any:
        """What `work` returns in a worker, or a `Failure`."""
        with self._lock:
            process = next((idle for idle in self._idle if idle.launch == launch), None)
            if process:
                self._idle.remove(process)
        process = process or WorkerProcess(launch)
        for _ in range(2):  # What killed it, such as a neighbour's memory, may have passed.
            process.start(work)
            failure = process.wait(is_cancelled)
            if not failure or failure.cause != "killed":
                break
        outcome, process.result = failure or process.result, None
        with self._lock:
            self._idle.append(process)
        return outcome

    def stop_if_unused_for(self, seconds: float) -> None:
        """Call `stop` after a while, unless this is called again before."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(seconds, self.stop)
            self._timer.daemon = True
            self._timer.start()

    def stop(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().cancel()


class Runner:
    """Runs jobs on this computer, `workers` at once. Leaving its block kills those that run.

    The cores are divided among the workers, unless `launch` gives their threads. A lower
    OMP_NUM_THREADS holds too.
    """

    def __init__(self, workers: int, launch: Launch) -> None:
        self.workers, self.description = workers, f"{workers} worker(s)"
        share = max(usable_cores() // workers, 1)
        if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
            share = min(share, int(asked) or share)
        self.launch = replace(launch, threads=launch.threads or share)
        self._watchers, self._idle = ThreadPoolExecutor(workers), IdleWorkers()
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._watchers.shutdown(cancel_futures=True)
        self._idle.stop()

    def submit(self, work: Callable[[], object]) -> Future[Any]:
        return self._watchers.submit(self._idle.run, work, self.launch, self._stopped.is_set)

    def outcome(self, future: Future[Any]) -> Any:
        """What a submitted job returned, or a `Failure`."""
        while True:
            try:
                return future.result(timeout=0.5)  # An endless wait ignores Ctrl-C on Windows.
            except TimeoutError:
                if future.done():
                    raise

    def map(
        self, work: Callable[[Job], Result], jobs: Iterable[Job], if_died: Callable[[Job], Result]
    ) -> Iterator[Result]:
        """Results in order. A job that kills its worker gives `if_died(job)`; an error is raised.

        With one worker or one job, the work is done in this process.
        """
        unread = iter(jobs)
        first = list(islice(unread, 2))
        if self.workers == 1 or len(first) < 2:
            return map(work, chain(first, unread))
        return self._map(work, chain(first, unread), if_died, self.workers * _QUEUED_PER_WORKER)

    def _map(
        self,
        work: Callable[[Job], Result],
        jobs: Iterator[Job],
        if_died: Callable[[Job], Result],
        most_queued: int,
    ) -> Iterator[Result]:
        queued: deque[tuple[Job, Future[Any]]] = deque()
        while True:
            for job in islice(jobs, most_queued - len(queued)):
                queued.append((job, self.submit(partial(work, job))))
            if not queued:
                return
            job, future = queued.popleft()
            outcome = self.outcome(future)
            if not isinstance(outcome, Failure):
                yield outcome
            elif outcome.died:
                yield if_died(job)
            else:
                kinds = {"bad input": InputError, "crash": RuntimeError}
                raise kinds.get(outcome.cause, OSError)(outcome.message)

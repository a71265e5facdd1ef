"""Running jobs on an existing Dask cluster whose workers share our file system."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from LungCADLib import __version__
from LungCADLib.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

Job = TypeVar("Job")
Result = TypeVar("Result")

# Enough to keep a large cluster busy and to make an adaptive one grow.
MOST_IN_FLIGHT = 2000
CONNECT_SECONDS = 10


class WorkersDiedError(Exception):
    """Each Dask worker that was given a job died. The scheduler has already tried others."""


class Cluster:
    def __init__(self, client: "Client") -> None:
        self._client = client
        self._executor = client.get_executor(pure=False)

    @property
    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def submit(self, work: Callable[[Job], Result], job: Job) -> Future[Result]:
        if self._client.status != "running":
            raise _lost()
        return self._executor.submit(partial(_run, __version__), work, job)

    @staticmethod
    def result(future: Future[Result]) -> Result:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker as error:
            raise WorkersDiedError from error
        except CancelledError as error:
            raise _lost() from error

    def map(
        self, work: Callable[[Job], Result], jobs: Iterable[Job], if_died: Callable[[Job], Result]
    ) -> Iterator[Result]:
        """Results in order. A job that kills its workers gives `if_died(job)`."""
        running: deque[tuple[Job, Future[Result]]] = deque()

        def first() -> Result:
            job, future = running.popleft()
            with suppress(WorkersDiedError):
                return self.result(future)
            with suppress(WorkersDiedError):  # It may only have run beside the job at fault.
                return self.result(self.submit(work, job))
            return if_died(job)

        for job in jobs:
            running.append((job, self.submit(work, job)))
            if len(running) >= MOST_IN_FLIGHT:
                yield first()
        while running:
            yield first()


@contextmanager
def connect(scheduler: str) -> Iterator[Cluster]:
    """`scheduler` is an address, or the file that `dask scheduler --scheduler-file` wrote.

    Leaving the block drops the jobs that are left, and leaves the cluster running.
    """
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install '.[cluster]'") from error
    is_file = Path(scheduler).is_file()
    if not scheduler.strip() or (scheduler.endswith(".json") and not is_file):
        raise InputError(f"'{scheduler}' is neither an address nor a scheduler file that exists")
    place: dict[str, Any] = {"scheduler_file" if is_file else "address": scheduler}
    try:
        client = Client(**place, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    try:
        yield Cluster(client)
    finally:
        client.close()


def is_abandoned() -> bool:
    """Within a job: whether its caller or its worker is gone. Dask cannot stop a running job."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    is_closing = worker.status.name in ("closing", "closed", "failed")
    return is_closing or task is None or task.state == "cancelled"


def _run(version: str, work: Callable[[Job], Result], job: Job) -> Result:
    if version != __version__:
        raise InputError(f"A Dask worker has LungCAD {__version__}, but this is {version}")
    return work(job)


def _lost() -> OSError:
    return ConnectionError("The connection to the Dask scheduler was lost; run the command again")

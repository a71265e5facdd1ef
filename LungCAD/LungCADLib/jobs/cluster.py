"""Running jobs on an existing Dask cluster whose workers share our file system."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from LungCADLib import __version__
from LungCADLib.errors import InputError, Setting
from LungCADLib.jobs.process import Failure, Launch
from LungCADLib.jobs.runner import IdleWorkers, Job, Result, Runner

# Enough to keep a large cluster busy and to make an adaptive one grow.
MOST_IN_FLIGHT = 2000
CONNECT_SECONDS = 10
# On a Dask worker: our processes there, which give their memory back when jobs stop coming.
_IDLE, _IDLE_SECONDS = IdleWorkers(), 10
_LOST = "The connection to the Dask scheduler was lost; run the command again"


class ClusterRunner(Runner):
    """Runs jobs on Dask. `scheduler` is an address, or the file of `--scheduler-file`.

    Leaving its block drops the jobs that are left, and leaves the cluster running.
    """

    def __init__(self, scheduler: str, workers: int | None, launch: Launch) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError(
                Setting("scheduler"), " needs Dask: pip install '.[cluster]'"
            ) from error
        is_file = Path(scheduler).is_file()
        if not scheduler.strip() or (scheduler.endswith(".json") and not is_file):
            raise InputError(
                f"'{scheduler}' is neither an address nor a scheduler file that exists"
            )
        place: dict[str, Any] = {"scheduler_file" if is_file else "address": scheduler}
        try:
            self._client = Client(**place, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
        self._executor = self._client.get_executor(pure=False)
        self.workers, self.launch = workers or MOST_IN_FLIGHT, replace(launch, threads=1)
        threads = sum(self._client.nthreads().values())
        self.description = f"a Dask cluster that now has {threads} thread(s)"

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def submit(self, work: Callable[[], object]) -> Future[Any]:
        if self._client.status != "running":
            raise ConnectionError(_LOST)
        return self._executor.submit(_run_on_dask_worker, __version__, work, self.launch)

    def outcome(self, future: Future[Any]) -> Any:
        from distributed import KilledWorker

        try:
            return super().outcome(future)
        except KilledWorker:  # The scheduler has already tried others.
            return Failure("crash", "Each Dask worker that was given this job died", died=True)
        except CancelledError as error:
            raise ConnectionError(_LOST) from error

    def map(
        self, work: Callable[[Job], Result], jobs: Iterable[Job], if_died: Callable[[Job], Result]
    ) -> Iterator[Result]:
        return self._map(work, iter(jobs), if_died, MOST_IN_FLIGHT)


def _run_on_dask_worker(version: str, work: Callable[[], object], launch: Launch) -> Any:
    from distributed import Reschedule

    if version != __version__:
        raise InputError(f"A Dask worker has LungCAD {__version__}, but this is {version}")
    if launch.scratch and not launch.scratch.is_dir():
        message = f"A Dask worker cannot see {launch.scratch}; it must be on a shared disk"
        return Failure("system error", message)
    outcome = _IDLE.run(work, launch, _is_abandoned)
    _IDLE.stop_if_unused_for(_IDLE_SECONDS)
    if isinstance(outcome, Failure) and outcome.cause == "cancelled":
        raise Reschedule  # Another worker takes it, if the caller still wants it.
    return outcome


def _is_abandoned() -> bool:
    """Within a job: whether its caller or its worker is gone. Dask cannot stop a running job."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    is_closing = worker.status.name in ("closing", "closed", "failed")
    return is_closing or task is None or task.state == "cancelled"

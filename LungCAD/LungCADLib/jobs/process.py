"""Starting, following and stopping a worker, for a batch, a cohort or Slicer's window."""

import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, Self

import cloudpickle
import psutil

import LungCADLib
from LungCADLib.errors import Cause
from LungCADLib.jobs import worker
from LungCADLib.jobs.startup import BLAS_SETTINGS

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS")
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Failure:
    """Why a job gave no result. `message` may name the scan's files; `cause` is safe for a log.

    `died` tells the end of the worker from an error that the job raised.
    """

    cause: Cause
    message: str
    died: bool = False


@dataclass(frozen=True)
class Launch:
    """How a worker is started. In Slicer, `python` is PythonSlicer.

    Without `threads` it uses all cores. `scratch` is where each job's temporary folder is made.
    With `echo`, what a job prints goes to our standard error.
    """

    python: str | None = None
    threads: int | None = None
    timeout_seconds: float | None = None
    scratch: Path | None = None
    echo: bool = False


class WorkerProcess:
    """A process that calls one function after another, and is started anew if it dies.

    After `start`, a window calls `poll` from a timer, and a script calls `wait`. Once either says
    that the job has ended, there is a `failure` or a `result`.
    """

    def __init__(self, launch: Launch | None = None) -> None:
        self.launch = launch or Launch()
        self.failure: Failure | None = None
        self.result: Any = None
        self._process: subprocess.Popen[bytes] | None = None
        self._job: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def start(
        self, work: Callable[[], object], progress: Callable[[str, float], None] | None = None
    ) -> None:
        """Start a job. `work` may be a closure, or come from a notebook."""
        self.failure, self.result, self._progress = None, None, progress
        self._stage, self._last_words, self._started = "starting", "", time.monotonic()
        with ExitStack() as stack:
            scratch = tempfile.TemporaryDirectory(
                prefix="lungcad-", dir=self.launch.scratch, ignore_cleanup_errors=True
            )
            job = Path(stack.enter_context(scratch), "job")
            with job.open("wb") as file:
                cloudpickle.dump(work, file)
            if self._process and self._process.stdin and self._process.poll() is None:
                with suppress(OSError):  # It has just died, which `poll` will find.
                    os.write(self._process.stdin.fileno(), f"{json.dumps(str(job))}\n".encode())
            else:
                self._stop_process()
                self._start_process(job)
            self._job, self._scratch = job, stack.pop_all()

    def poll(self, wait_seconds: float = 0) -> bool:
        """Pass on any progress. True once the job has ended."""
        if self._job is None or self._process is None:
            return True
        has_exited = self._process.poll() is not None
        if has_exited:
            self._stop_process()
        self._take_lines(0 if has_exited else wait_seconds)
        limit = self.launch.timeout_seconds
        if self._job and has_exited:
            self._end(self._death(self._process.returncode))
        elif self._job and limit and time.monotonic() - self._started > limit:
            message = f"The worker timed out after {limit:g} s, at the stage '{self._stage}'"
            self._end(Failure("timeout", message, died=True))
        return self._job is None

    def wait(self, is_cancelled: Callable[[], bool] = lambda: False) -> Failure | None:
        try:
            while not is_cancelled() and not self.poll(_POLL_SECONDS):
                pass
        finally:
            if self._job:
                self.cancel()
        return self.failure

    def cancel(self) -> None:
        """Kill the worker with all that it started."""
        self._stop_process()
        if self._job:
            self._end(Failure("cancelled", "The analysis was cancelled"))

    def _end(self, failure: Failure | None) -> None:
        assert self._job
        job, self._job, self.failure = self._job, None, failure
        with self._scratch:
            if failure is None:
                with job.with_name(worker.RESULT_FILE).open("rb") as file:
                    self.result = pickle.load(file)
            elif failure.cause != "bad input":  # Its state can no longer be trusted.
                self._stop_process()

    def _take_lines(self, wait_seconds: float) -> None:
        while self._job:
            try:
                line = self._lines.get(timeout=wait_seconds).decode(errors="replace").strip()
            except Empty:
                return
            wait_seconds = 0
            if not line.startswith(worker.LINE_START):
                self._last_words = line[:300] or self._last_words
                if line and self.launch.echo:
                    print(line, file=sys.stderr)
                continue
            match json.JSONDecoder().raw_decode(line, len(worker.LINE_START))[0]:
                case {"stage": "starting"}:
                    self._has_started = True
                case {"stage": stage, "share": share}:
                    self._stage = stage
                    if self._progress:
                        self._progress(stage, share)
                case {"cause": cause, "message": message}:
                    self._end(Failure(cause, message))
                case _:
                    self._end(None)

    def _death(self, code: int) -> Failure:
        how = f"exit code {code}" if code >= 0 else signal.strsignal(-code)
        message = f"The worker died ({how}) at the stage '{self._stage}'"
        said = f". Its last output: {self._last_words}" if self._last_words else ""
        if code in (-9, -15, 128 + 15):  # SIGKILL and SIGTERM; Windows has no name for the first.
            return Failure("killed", f"{message}, perhaps for lack of memory", died=True)
        if code >= 0 and not self._has_started:
            return Failure("system error", f"A worker could not start ({how}){said}")
        return Failure("crash", message + said, died=True)

    def _start_process(self, *arguments: Path | str) -> None:
        self._process = subprocess.Popen(
            [self.launch.python or sys.executable, "-P", "-m", worker.__name__, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=_environment(self.launch),
            process_group=None if sys.platform == "win32" else 0,  # Ctrl-C is the caller's.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._has_started = False
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        self._reader = threading.Thread(
            target=_read_lines, args=(self._process.stdout, self._lines), daemon=True
        )
        self._reader.start()

    def _stop_process(self) -> None:
        """Kill the worker and its children, since PythonSlicer is only a launcher."""
        process = self._process
        if process is None or process.stdin is None or process.stdin.closed:
            return
        if process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        child.kill()
            process.kill()
        process.stdin.close()  # This ends an interpreter whose launcher had already died.
        process.wait()
        self._reader.join(timeout=5)


def _environment(launch: Launch) -> dict[str, str]:
    # A child inherits no sys.path, through which Slicer finds us and a script its own modules.
    package = str(Path(LungCADLib.__file__).parents[1])
    paths = [package, os.environ.get("PYTHONPATH", "")]
    if launch.python is None:
        paths = [*(str(Path(path).absolute()) for path in sys.path), package]
    return {
        **os.environ,
        **dict.fromkeys(BLAS_SETTINGS, "1"),
        **dict.fromkeys(_THREAD_SETTINGS if launch.threads else (), str(launch.threads)),
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "PYTHONUTF8": "1",
    }


def _read_lines(output: IO[bytes], lines: SimpleQueue[bytes]) -> None:
    with output:
        for line in output:
            lines.put(line)
    lines.put(b"")  # This wakes whoever waits.

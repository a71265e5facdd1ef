"""Starting, following and stopping a worker, for a batch or for Slicer's window."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Self

import LungCADLib
from LungCADLib.analysis.progress import Progress
from LungCADLib.files import recover_folder
from LungCADLib.workflows import worker
from LungCADLib.workflows.cohort_workers import THREAD_SETTINGS
from LungCADLib.workflows.job import Request

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Failure:
    """`message` may name the scan's files; `cause` is safe for a log."""

    cause: worker.Cause
    message: str


@dataclass(frozen=True)
class Launch:
    """How a worker is started. In Slicer, `python` is PythonSlicer.

    Without `threads` it uses all cores. `scratch` is where its temporary folder is made.
    """

    python: str | None = None
    threads: int | None = None
    timeout_seconds: float | None = None
    scratch: Path | None = None


class Worker:
    """One request, running in a process of its own from the moment that this is made.

    A window calls `poll` from a timer; a script calls `wait`. Once either says that it has ended,
    `failure` is None if the result folder is in place.
    """

    def __init__(
        self,
        request: Request,
        launch: Launch | None = None,
        progress: Progress | None = None,
        extra_files: Mapping[str, str] | None = None,
    ) -> None:
        self.failure: Failure | None = None
        self._request, self._launch, self._progress = request, launch or Launch(), progress
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        self._stage, self._last_words, self._ended = "starting", "", False
        self._started = time.monotonic()
        with ExitStack() as stack:
            scratch = tempfile.TemporaryDirectory(
                prefix="lungcad-", dir=self._launch.scratch, ignore_cleanup_errors=True
            )
            job_file = Path(stack.enter_context(scratch), "job.json")
            job = {"format": 1, "request": request.model_dump(), "extra_files": extra_files or {}}
            job_file.write_text(json.dumps(job, default=str), encoding="utf-8")
            self._process = stack.enter_context(_start(job_file, self._launch))
            self._resources = stack.pop_all()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def poll(self) -> bool:
        """Pass on any progress, without waiting. True once the worker has ended."""
        if self._ended:
            return True
        self._take_lines()
        limit = self._launch.timeout_seconds
        if self._process.poll() is not None:
            self._end(None)
        elif limit and time.monotonic() - self._started > limit:
            message = f"The worker timed out after {limit:g} s, at the stage '{self._stage}'"
            self._end(Failure("timeout", message))
        return self._ended

    def wait(self, is_cancelled: Callable[[], bool] = lambda: False) -> Failure | None:
        with self:
            while not self.poll() and not is_cancelled():
                self._reader.join(_POLL_SECONDS)
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(0 if self._reader.is_alive() else _POLL_SECONDS)
        return self.failure

    def cancel(self) -> None:
        """Kill the worker with all that it started. An earlier result stays as it was."""
        if not self._ended:
            self._end(Failure("cancelled", "The analysis was cancelled"))

    def _end(self, stopped_for: Failure | None) -> None:
        self._ended = True
        _kill_tree(self._process)
        self._reader.join()
        self._resources.close()
        if code := self._process.returncode:
            self._progress = None
            recover_folder(self._request.out)
        self._take_lines()
        if code:
            self.failure = stopped_for or self.failure or self._crash(code)

    def _crash(self, code: int) -> Failure:
        how = f"exit code {code}" if code > 0 else signal.strsignal(-code)
        message = f"The worker died ({how}) at the stage '{self._stage}'"
        if -code in (9, signal.SIGTERM):  # Windows has no name for SIGKILL.
            return Failure("killed", f"{message}, perhaps for lack of memory")
        said = f". Its last output: {self._last_words}" if self._last_words else ""
        return Failure("crash", message + said)

    def _read(self) -> None:
        for line in self._process.stdout or ():
            self._lines.put(line)

    def _take_lines(self) -> None:
        while not self._lines.empty():
            line = self._lines.get().decode(errors="replace").strip()
            fields = None
            with suppress(ValueError):
                fields = json.loads(line)
            match fields:
                case {"cause": cause, "message": message}:
                    self.failure = Failure(cause, message)
                case {"stage": stage, "share": share}:
                    self._stage = stage
                    if self._progress:
                        self._progress(stage, share)
                case _:
                    self._last_words = line[:300] or self._last_words


def _start(job_file: Path, launch: Launch) -> subprocess.Popen[bytes]:
    # Slicer finds the package through its own sys.path, which a child does not inherit.
    paths = [str(Path(LungCADLib.__file__).parents[1]), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "PYTHONUTF8": "1",
        "TMPDIR": str(job_file.parent),  # So that a killed worker's temporary files go too.
    }
    if launch.threads:
        environment |= dict.fromkeys(THREAD_SETTINGS, str(launch.threads))
    return subprocess.Popen(
        [launch.python or sys.executable, "-P", "-m", worker.__name__, job_file],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
        # A group of its own can be killed whole, and leaves Ctrl-C to the caller.
        process_group=None if sys.platform == "win32" else 0,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _kill_tree(process: subprocess.Popen[bytes]) -> None:
    """PythonSlicer is only a launcher: killing it alone would leave the interpreter running."""
    if process.poll() is None:
        if sys.platform == "win32":
            subprocess.run(
                ["taskkill", "/F", "/T", "/PID", str(process.pid)],
                capture_output=True,
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
        else:
            with suppress(ProcessLookupError, PermissionError):  # It has just ended.
                os.killpg(process.pid, signal.SIGKILL)
    if process.stdin:
        process.stdin.close()  # This ends an interpreter whose launcher had already died.

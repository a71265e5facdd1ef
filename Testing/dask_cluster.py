"""Real Dask processes, and waiting for processes."""

import json
import os
import sys
import time

import psutil


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Dask:
    """A scheduler and workers of our own, which listen on loopback only."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        file = folder / "scheduler.json"
        self.file = str(file)
        self.scheduler = self._start("scheduler", "--port", "0")
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self):
        return self._start("worker", "--nthreads", "1", "--no-nanny")

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", self.file]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)}
        process = psutil.Popen(command, cwd=self._folder, env=environment)
        self._stack.enter_context(process)
        self._stack.callback(lambda: process.poll() is None and process.kill())
        return process

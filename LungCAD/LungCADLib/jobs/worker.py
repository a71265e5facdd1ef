"""The process that does jobs. `process.WorkerProcess` starts it and reads its output.

    python -m LungCADLib.jobs.worker (JOB | --import MODULE ...)

JOB is a file in a private folder, with a pickled function. Its result is pickled beside it. Each
line on standard input names a further job. Lines out are JSON: `stage` and `share` for progress,
then `done`, or `cause` and `message` for a failure. The worker ends when its standard input
closes, as it does when the caller dies. Without JOB, it imports the modules while it waits.

Only the standard library is imported here, so that the caller is watched during slow imports.
"""

import _thread
import gc
import json
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from queue import SimpleQueue

from LungCADLib.errors import explain
from LungCADLib.jobs.startup import import_quietly, start_quickly

RESULT_FILE = "result"
# What sets our lines apart from those that a job or a library prints.
LINE_START = "lungcad-worker "
# Time to remove an unfinished result, once the caller is gone.
_CLEAN_UP_SECONDS = 2


def main(arguments: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    jobs: SimpleQueue[Path | None] = SimpleQueue()
    first, *modules = arguments
    if first != "--import":
        jobs.put(Path(first))
    _listen(jobs)
    report_progress("starting", 0)
    start_quickly()
    import_quietly("cloudpickle", *modules)
    while job := jobs.get():
        try:
            _do(job)
        except Exception as error:
            cause, message = explain(error)
            _send(cause=cause, message=message)
        else:
            _send(done=True)
        gc.collect(1)  # A scan's arrays must not wait in a cycle while the next is read.


def report_progress(stage: str, share: float) -> None:
    """Within a job: tell the caller how far it is."""
    _send(stage=stage, share=share)


def _do(job: Path) -> None:
    import cloudpickle

    tempfile.tempdir = str(job.parent)  # So that a killed worker's temporary files go too.
    with job.open("rb") as file:
        work = pickle.load(file)
    job.unlink()
    result = work()
    with job.with_name(RESULT_FILE).open("wb") as file:
        cloudpickle.dump(result, file)


def _send(**fields: object) -> None:
    # A library may have left a line of its own unfinished.
    print(f"\n{LINE_START}{json.dumps(fields)}", flush=True)


def _listen(jobs: SimpleQueue[Path | None]) -> None:
    # On Windows, loading a DLL can block while a thread reads standard input itself.
    lifeline = os.fdopen(os.dup(0), "rb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        for line in lifeline:
            jobs.put(Path(json.loads(line)))
        jobs.put(None)
        _thread.interrupt_main(signal.SIGTERM)
        time.sleep(_CLEAN_UP_SECONDS)
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()


if __name__ == "__main__":
    main(sys.argv[1:])

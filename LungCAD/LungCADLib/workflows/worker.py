"""The process that analyses one scan. `worker_process.Worker` starts it and reads its output.

    python -m LungCADLib.workflows.worker JOB.json

The file holds `format` (1), a `request`, and `extra_files`: text to add to the result, by name.
Each line out is JSON, with `stage` and `share`, or last with `cause` and `message` for a failure.
The worker ends when its standard input closes, as it does when the caller dies.
"""

import errno
import json
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import Literal

from LungCADLib.errors import InputError

Cause = Literal["bad input", "disk full", "system error", "crash", "killed", "timeout", "cancelled"]


def main(job_file: Path) -> int:
    _exit_with_caller()
    try:
        _run(job_file)
    except Exception as error:
        cause, message = explain(error)
        _send(cause=cause, message=message)
        return 1
    return 0


def explain(error: Exception) -> tuple[Cause, str]:
    if isinstance(error, InputError):
        return "bad input", str(error)
    if isinstance(error, OSError):
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return "disk full" if is_full else "system error", str(error)
    if isinstance(error, MemoryError):
        return "system error", "There is not enough memory; use fewer workers"
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(place.filename).name}, line {place.lineno}"
    return "crash", f"Unexpected {type(error).__name__} in {where}: {error}"


def _run(job_file: Path) -> None:
    # Imported only now, so that the caller is watched during the slow imports.
    from LungCADLib.workflows.job import Request, run_request

    job = json.loads(job_file.read_bytes())

    def add_files(folder: Path) -> None:
        for name, text in job["extra_files"].items():
            (folder / name).write_text(text, encoding="utf-8")

    run_request(
        Request.model_validate(job["request"]),
        lambda stage, share: _send(stage=stage, share=share),
        add_files=add_files,
    )


def _send(**fields: object) -> None:
    # A library may have left a line of its own unfinished.
    print("\n" + json.dumps(fields), flush=True)


def _exit_with_caller() -> None:
    # On Windows, loading a DLL can block while a thread reads standard input itself.
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        while os.read(lifeline, 1):
            pass
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

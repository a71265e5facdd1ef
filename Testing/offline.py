"""Running a program with no network and an empty home folder, and seeing what it tries. Linux."""

import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

_WATCH = ["unshare", "-rn", "strace", "-fqq", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmsg"]


@cache
def can_watch():
    if not (shutil.which("unshare") and shutil.which("strace")):
        return False
    return subprocess.run([*_WATCH, "true"], capture_output=True).returncode == 0


def watched(command, folder):
    """What the command left in its home folder, and each attempt to reach an address."""
    with tempfile.TemporaryDirectory() as scratch:
        home, log = Path(scratch, "home"), Path(scratch, "log")
        home.mkdir()
        # The program must switch telemetry off by itself.
        kept = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "OMP_NUM_THREADS")
        environment = {name: os.environ[name] for name in kept if name in os.environ}
        done = subprocess.run(
            [*_WATCH, "-o", log, *map(str, command)],
            cwd=folder,
            env=environment | {"HOME": str(home)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        files = sorted(path.relative_to(home).as_posix() for path in home.rglob("*"))
        return files, re.findall(r".*sa_family=AF_INET.*", log.read_text())

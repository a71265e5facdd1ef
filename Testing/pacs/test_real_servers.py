import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pacs.nodes import program


def test_against_orthanc_and_dcmtk(tmp_path):
    """Their servers can't be bound to loopback, so they run in a network with nothing else."""
    if missing := [name for name in ("Orthanc", "storescp", "dciodvfy") if not program(name)]:
        pytest.skip(f"{', '.join(missing)} is not installed")
    isolated = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("a network namespace can't be made here")
    tests = Path(__file__).with_name("with_real_servers.py")
    command = [sys.executable, "-m", "pytest", tests, "-q", f"--basetemp={tmp_path / 'inner'}"]
    done = subprocess.run([*isolated, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

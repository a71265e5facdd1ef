import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MODULES = ("LungCAD", "LungCADDetect", "LungCADFusion")
SCREEN = "1920x1080x24"
# As it starts, Slicer would ask the internet for its catalogue of extensions.
NO_CATALOGUE = {"SLICER_EXTENSIONS_MANAGER_SERVER_URL": "http://127.0.0.1:1"}


@pytest.fixture(scope="session")
def slicer_command():
    """Slicer with a display, and with none of the user's settings."""
    program = os.environ.get("LUNGCAD_SLICER") or shutil.which("Slicer")
    if not program:
        pytest.skip("Slicer is not on PATH, and LUNGCAD_SLICER does not name it")
    command = [program, "--no-splash", "--disable-settings", "--ignore-slicerrc"]
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        yield command
        return
    if not shutil.which("Xvfb"):
        pytest.skip("there is no display, and no Xvfb")
    # Not xvfb-run, which races for a display's number, and can replace Slicer's exit code.
    line = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", SCREEN]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        yield ["env", f"DISPLAY=:{int(server.stdout.readline())}", *command]
        server.terminate()


@pytest.fixture(scope="session")
def source_tree():
    return [ROOT / module for module in MODULES]


@pytest.fixture(scope="session")
def unpacked_archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    script = ROOT / "Resources" / "make_archive.py"
    subprocess.run([sys.executable, script, "--out", folder], check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.zip"))) as archive:
        archive.extractall(folder)
    return list(folder.glob("*/lib/Slicer-*/qt-scripted-modules"))


@pytest.fixture(scope="session")
def run_slicer(slicer_command):
    def run(module_paths, script, *arguments, options=()):
        paths = ["--additional-module-paths", *module_paths]
        command = [*slicer_command, *options, *paths, "--python-script", script, *arguments]
        return subprocess.run(
            command,
            env=os.environ | NO_CATALOGUE,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=1200,
        )

    return run

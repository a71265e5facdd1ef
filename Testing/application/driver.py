"""Plays one scenario inside Slicer: --python-script driver.py SCENARIO FOLDER [ARGUMENTS]."""

import importlib
import sys
import traceback
from pathlib import Path

import qt
import slicer

HEAVY = ("onnxruntime", "pydantic", "skimage", "LungCADLib.scene", "LungCADLib.imaging")


def main(scenario, folder, *arguments):
    code = 1
    try:
        assert not [name for name in HEAVY if name in sys.modules], "imported at start-up"
        slicer.app.temporaryPath = str(Path(folder, "temporary"))
        slicer.util.mainWindow().resize(1366, 768)
        importlib.import_module(f"scenarios.{scenario}").play(Path(folder), *arguments)
        log = slicer.app.errorLogModel()
        lines = map(log.logEntryDescription, range(log.logEntryCount()))
        assert not [line for line in lines if "Traceback" in line], "an error was logged"
        print(f"Passed: {scenario}")
        code = 0
    except BaseException:
        traceback.print_exc()
    slicer.util.exit(code)


sys.path.insert(0, str(Path(sys.argv[0]).parent))
command = sys.argv[1:]
qt.QTimer.singleShot(0, lambda: main(*command))  # After start-up, when the effects are there.

"""Plays scenarios inside Slicer: --python-script driver.py SCENARIO[:PART,…] FOLDER [ARGUMENTS].

A scenario is a module's `play`. Named parts are other functions of it, each on an empty scene.
"""

import importlib
import sys
import traceback
from pathlib import Path

import qt
import slicer

HEAVY = ("onnxruntime", "pydantic", "skimage", "LungCADLib.scene", "LungCADLib.imaging")
ERRORS = ("Traceback", "subject hierarchy item", "Invalid MRML scene")


def passes(scenario, part, folder, arguments):
    slicer.app.processEvents()  # The last part's failure may not be in the log yet.
    log = slicer.app.errorLogModel()
    first = log.logEntryCount()
    try:
        getattr(importlib.import_module(f"scenarios.{scenario}"), part)(Path(folder), *arguments)
        if scenario != "stopping":  # That one quits during a search.
            slicer.mrmlScene.Clear()
        lines = map(log.logEntryDescription, range(first, log.logEntryCount()))
        errors = [line for line in lines if any(words in line for words in ERRORS)]
        assert not errors, errors
    except BaseException:
        traceback.print_exc()
        return False
    print(f"Passed: {scenario}:{part}")
    return True


def main(name, folder, *arguments):
    scenario, _, parts = name.partition(":")
    outcomes = [not any(module in sys.modules for module in HEAVY)]
    print("Start-up is light" if outcomes[0] else "Too much is imported at start-up")
    slicer.app.temporaryPath = str(Path(folder, "temporary"))
    slicer.util.mainWindow().resize(1366, 768)
    for part in (parts or "play").split(","):
        slicer.mrmlScene.Clear()
        outcomes.append(passes(scenario, part, folder, arguments))
    slicer.util.exit(int(not all(outcomes)))


sys.path[:0] = map(str, Path(sys.argv[0]).resolve().parents[:2])
command = sys.argv[1:]
qt.QTimer.singleShot(0, lambda: main(*command))  # After start-up, when the effects are there.

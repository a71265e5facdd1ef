"""Times the window's three slow buttons, each against its floor, in one run of Slicer.

    Slicer --additional-module-paths LungCAD --python-script Testing/benchmarks/window_speed.py SCAN

SCAN is a DICOM folder. Find and Compare stand against the command in Slicer's own Python, and
Next case against Slicer's DICOM loader. The prior is the scan's own result, with another date.
Next case and its floor are short, so each is the median of three.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from statistics import median

import qt
import slicer

ROOT = Path(sys.argv[0]).resolve().parents[2]
sys.path.insert(0, str(ROOT / "Testing" / "application"))


def seconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    time.sleep(0.02)
    slicer.app.processEvents()  # What the action put off counts too.
    slicer.util.forceRenderAllViews()
    return time.perf_counter() - start


def command(*arguments):
    paths = os.pathsep.join([str(ROOT / "LungCAD"), os.environ.get("PYTHONPATH", "")])
    line = [shutil.which("PythonSlicer"), "-m", "LungCADLib.cli", "analyze", *arguments]
    subprocess.run(line, env=os.environ | {"PYTHONPATH": paths}, check=True, capture_output=True)


def measure(scan, folder):
    from scenarios import hands

    prior, cases = folder / "prior", folder / "cases"
    floors = {"Find": seconds(command, scan, "--out", cases / "1")}
    for copy in (prior, *(cases / name for name in "234")):
        shutil.copytree(cases / "1", copy)
    findings = json.loads((prior / "findings.json").read_bytes())
    findings["scan"]["study_date"] = None
    (prior / "findings.json").write_text(json.dumps(findings))
    compared = ("--prior", prior, "--interval-days", "365", "--out", folder / "compared")
    floors["Compare"] = seconds(command, scan, *compared)

    with hands.dicom_database(folder, scan) as database:
        hands.load_series(database, scan)  # The first load also fills the database's caches.
        loads = []
        for _ in range(3):
            slicer.mrmlScene.Clear()
            loads.append(seconds(hands.load_series, database, scan, 0))
        floors["Next case"] = median(loads)
        panel = hands.open_module("LungCAD")
        ui, times = panel.ui, {}
        hands.pause(floors["Find"])  # The reader looks at the CT, and the worker warms up.

        def find():
            ui.findButton.click()
            hands.until(lambda: not panel.searching.is_running)

        times["Find"] = seconds(find)
        hands.open_tab(ui, "prior")
        panel.state.prior_folder, panel.state.interval = str(prior), "365"
        times["Compare"] = seconds(ui.compareButton.click)
        assert panel.session.findings.prior, panel.status.text

    slicer.mrmlScene.Clear()
    panel.state.worklist_folder = str(cases)
    ui.listCasesButton.click()
    ui.nextCaseButton.click()
    changes = []
    for name in "234":
        hands.answer_all(panel, lambda _: "Y" if panel.session.nodule else "A")
        hands.press("L")
        hands.until(
            lambda: "is ready to sign" in ui.caseLabel.text and not panel.cases.ahead.is_reading
        )
        changes.append(seconds(ui.nextCaseButton.click))
        assert panel.state.volume.GetName() == name, panel.status.text
    times["Next case"] = median(changes)
    for name, floor in floors.items():
        print(f"{name}: {times[name]:.1f} s against {floor:.1f} s, {times[name] / floor:.2f} times")


def main(scan):
    try:
        with tempfile.TemporaryDirectory() as folder:
            measure(scan, Path(folder))
        slicer.util.exit(0)
    except BaseException:
        traceback.print_exc()
        slicer.util.exit(1)


given = Path(sys.argv[1])
qt.QTimer.singleShot(0, lambda: main(given))

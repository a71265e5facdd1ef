"""The CPU time of each feature through each interface, on a small and a large input.

    python Testing/benchmarks/interface_speed.py COHORT.csv SCAN... [--only PART] [--nodules N...]

Each SCAN is a folder of one DICOM series. Each figure is the user and system seconds of a whole
process with its children, so imports count. Not for Windows.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np

import LungCADLib as lungcad
from LungCADLib.cli.benchmark import PLAIN_READ
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.results.folder import read_findings
from LungCADLib.tables import write_table
from LungCADLib.workflows.cohort import mask_columns, read_cohort

LIBRARY = "import sys, LungCADLib; LungCADLib.analyze(sys.argv[1]).save(sys.argv[2])"
# The read stands in for Slicer's own load of the series.
SLICER_LOGIC = """
import sys, slicer
from pathlib import Path
from LungCADLib.imaging.reading import read_scan
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.scans import node_from_scan
from LungCADLib.scene.search import Search
scene = slicer.vtkMRMLScene()
review = ReviewLogic(scene, node_from_scan(scene, read_scan(sys.argv[1]), "CT"))
Search(review).finish()
review.export(Path(sys.argv[2]))
"""
EACH_ROW = """
import csv, LungCADLib as lungcad
for _, image, *masks in list(csv.reader(open("cohort.csv", encoding="utf-8-sig")))[1:]:
    masks = list(filter(None, masks))
    lungcad.{call}
"""


def python(*arguments):
    return [sys.executable, *map(str, arguments)]


def command(*arguments):
    return python("-m", "LungCADLib.cli", *arguments)


def cpu_seconds(lines):
    """Run command lines one after the other."""
    seconds = 0
    for line in lines:
        with tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen(line, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                output.seek(0)
                sys.exit(output.read())
        seconds += usage.ru_utime + usage.ru_stime
    return seconds


def race(title, sides):
    """Run each side's command lines, all sides at once, so that they meet the same load."""
    with ThreadPoolExecutor(len(sides)) as pool:
        seconds = zip(sides, pool.map(cpu_seconds, sides.values()), strict=True)
        print(f"{title:<24}" + "  ".join(f"{name} {s:.2f}" for name, s in seconds), flush=True)


def time_scans(options):
    for number, scan in enumerate([options.scans[0], options.scans[-1]][: len(options.scans)]):
        cpu_seconds([python("-c", PLAIN_READ, scan)])  # This fills the disk's cache.
        sides = {
            "plain read": [python("-c", PLAIN_READ, scan)],
            "command": [command("analyze", scan, "--out", f"command-{number}")],
            "library": [python("-c", LIBRARY, scan, f"library-{number}")],
            "Slicer's logic": [python("-c", SLICER_LOGIC, scan, f"scene-{number}")],
        }
        race(f"analyze, {len(list(scan.iterdir()))} files", sides)


def time_batch(options):
    write_table(Path("scans.csv"), [{"scan": scan} for scan in options.scans])
    sides = {
        "analyze": [command("analyze", scan, "--out", "alone") for scan in options.scans],
        "batch": [command("batch", "scans.csv", "--out", "batch", "--workers=1")],
    }
    race(f"{len(options.scans)} scans", sides)


def time_cohort(options):
    for count in (20, 200):
        rows = [
            {"id": row.get("id")}
            | {name: row.get(name) and row.path(name) for name in ("image", *mask_columns(row))}
            for row in read_cohort(options.cohort)[:count]
        ]
        write_table(Path("cohort.csv"), rows)
        for name, out, call in (
            ("features", "features.csv", "features(image, masks)"),
            ("predict", "scores.csv", "score(image, masks)"),
            ("fuse", f"fused-{count}", "fuse(masks, image=image)"),
        ):
            sides = {
                "command": [command(name, "cohort.csv", "--out", out, "--workers=1")],
                "library": [python("-c", EACH_ROW.format(call=call))],
            }
            race(f"{name}, {len(rows)} nodules", sides)


def time_nodules(options):
    """Balls of 6 mm are painted into the smallest scan's lungs, and searched for or given."""
    volume = read_scan(options.scans[0]).volume
    grid, centers = volume.grid, _places_in_lungs(options.scans[0])
    reach = np.ceil(3 / grid.spacing_mm).astype(int)
    ball = np.argwhere(np.ones(2 * reach + 1)) - reach
    ball = ball[np.linalg.norm(ball * grid.spacing_mm, axis=1) <= 3]
    searches, clicks = {}, {}
    for count in options.nodules:
        hu, indices = volume.voxels.copy(), np.rint(grid.to_index(centers[:count])).astype(int)
        hu[tuple((indices[:, None] + ball).reshape(-1, 3).T)] = 30
        write_volume(Volume(hu, grid), image := Path(f"{count}.nrrd"))
        points = ["--at={},{},{}".format(*point) for point in grid.to_lps(indices)]
        searches[f"{count}:"] = [command("analyze", image, f"--out=searched-{count}")]
        clicks[f"{count}:"] = [command("analyze", image, f"--out=given-{count}", *points)]
    race("nodules, searched for", searches)
    print(
        "  marked:", *(len(read_findings(Path(f"searched-{n}")).nodules) for n in options.nodules)
    )
    race("nodules, given", clicks)


def _places_in_lungs(scan):
    """The points of a 12 mm lattice that lie in a lung, shuffled."""
    places = []
    for lung in lungcad.analyze(scan).analysis.lungs.values():
        steps = np.ceil(12 / lung.grid.spacing_mm).astype(int)
        inside = lung.voxels[:: steps[0], :: steps[1], :: steps[2]]
        places.extend(lung.grid.to_lps((np.argwhere(inside[1:-1]) + np.eye(3)[0]) * steps))
    return np.random.default_rng(0).permutation(places)


PARTS = {"scans": time_scans, "batch": time_batch, "cohort": time_cohort, "nodules": time_nodules}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cohort", type=lambda text: Path(text).resolve())
    parser.add_argument("scans", type=lambda text: Path(text).resolve(), nargs="+")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--nodules", type=int, nargs="+", default=[1, 75, 300])
    options = parser.parse_args()
    options.scans.sort(key=lambda scan: len(list(scan.iterdir())))
    compileall.compile_dir(lungcad.__path__[0], quiet=1)  # As pip does when it installs.
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for part in options.only or PARTS:
            PARTS[part](options)

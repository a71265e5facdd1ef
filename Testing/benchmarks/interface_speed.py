"""The CPU time of each feature through each interface, on a small and a large input.

    python Testing/benchmarks/interface_speed.py --scans FOLDER --cohort COHORT.csv [--only PART]

FOLDER holds DICOM series: the one with the fewest and the one with the most files are taken. Each
figure is the user and system time of a whole process with its children, on one thread. The library
and Slicer's logic run in a fresh process too, so their imports count.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.tables import write_table
from LungCADLib.workflows.cohort import mask_columns, read_cohort
from LungCADLib.workflows.worker_process import THREAD_SETTINGS

PLAIN_READ = """
import SimpleITK as sitk
sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames({scan!r}))
"""
LIBRARY = "import LungCADLib as lungcad\n"
SLICER_LOGIC = """
import slicer
from pathlib import Path
from LungCADLib.imaging.reading import read_scan
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.scans import node_from_scan
from LungCADLib.scene.search import Search
scene = slicer.vtkMRMLScene()
review = ReviewLogic(scene, node_from_scan(scene, read_scan({scan!r}), "CT"))
Search(review).finish()
review.export(Path("scene-out"))
"""
EACH_ROW = """
from pathlib import Path
from LungCADLib.workflows.cohort import mask_columns, read_cohort
for row in read_cohort(Path("cohort.csv")):
    image = row.path("image")
    masks = [row.path(name) for name in mask_columns(row) if row.get(name)]
    {call}
"""


def cpu_seconds(*arguments):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, environment = used(), os.environ | dict.fromkeys(THREAD_SETTINGS, "1")
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode(errors="replace"))
    return used() - before


def command(*arguments):
    return cpu_seconds("-m", "LungCADLib.cli", *map(str, arguments))


def script(code):
    return cpu_seconds("-c", code)


def show(title, seconds):
    print(f"{title:<34}" + "  ".join(f"{name} {s:.2f}" for name, s in seconds.items()), flush=True)


def time_scans(options):
    scans = sorted(options.scans.iterdir(), key=lambda scan: len(list(scan.rglob("*"))))
    for scan in (scans[0], scans[-1]):
        files = max(scan.rglob("*.dcm"), key=lambda file: len(file.parts)).parent
        script(PLAIN_READ.format(scan=str(files)))  # This fills the disk's cache.
        Path("list.csv").write_text("scan\n" + f"{scan}\n" * options.copies)
        batch = ["batch", "list.csv", "--out", f"batch-{scan.name}", "--workers=1"]
        seconds = {
            "plain read": script(PLAIN_READ.format(scan=str(files))),
            "command": command("analyze", scan, "--out", f"out-{scan.name}"),
            "library": script(f"{LIBRARY}lungcad.analyze({str(scan)!r}).save('lib-{scan.name}')"),
            "batch": command(*batch) / options.copies,
            "Slicer's logic": script(
                SLICER_LOGIC.format(scan=str(scan)).replace("scene-out", f"scene-{scan.name}")
            ),
        }
        megabytes = sum(file.stat().st_size for file in Path(f"out-{scan.name}").iterdir()) / 1e6
        show(f"analyze, {len(list(files.glob('*.dcm')))} slices, {megabytes:.0f} MB out", seconds)


def time_batch(options):
    """Different scans, so that the batch reads each one's headers too."""
    scans = sorted(options.scans.iterdir())[: options.copies]
    Path("list.csv").write_text("scan\n" + "".join(f"{scan}\n" for scan in scans))
    alone = sum(command("analyze", scan, "--out", "alone") for scan in scans)
    together = command("batch", "list.csv", "--out", "together", "--workers=1")
    show(
        f"a scan, of {len(scans)}", {"analyze": alone / len(scans), "batch": together / len(scans)}
    )


def time_cohort(options):
    for count in (20, 200):
        rows = [
            {"id": row.get("id")}
            | {name: row.path(name) for name in ("image", *mask_columns(row)) if row.get(name)}
            for row in read_cohort(options.cohort)[:count]
        ]
        write_table(Path("cohort.csv"), rows)
        for name, out, call in (
            ("features", "features.csv", "lungcad.features(image, masks)"),
            ("predict", "scores.csv", "lungcad.score(image, masks)"),
            ("fuse", f"fused-{count}", "lungcad.fuse(masks, image=image)"),
        ):
            seconds = {
                "command": command(name, "cohort.csv", "--out", out, "--workers=1"),
                "library": script(LIBRARY + EACH_ROW.format(call=call)),
            }
            show(f"{name}, {len(rows)} nodules", seconds)


def time_nodules(options):
    """Balls of 6 mm on a lattice in noisy lung, each given as a point, then saved and loaded."""
    grid = Grid((160, 240, 240), (1.25, 1, 1))
    hu = np.random.default_rng(0).normal(-850, 30, grid.shape).astype(np.int16)
    steps = [range(12, size - 11, 16) for size in grid.shape]
    centers = np.stack(np.meshgrid(*steps, indexing="ij"), axis=-1).reshape(-1, 3)
    offsets = np.argwhere(np.ones((7, 7, 7))) - 3
    offsets = offsets[np.linalg.norm(offsets * grid.spacing_mm, axis=1) <= 3]
    hu[tuple((centers[:, None] + offsets).reshape(-1, 3).T)] = 30
    write_volume(Volume(hu, grid), Path("many.nrrd"))
    for count in options.nodules:
        points = ["--at={},{},{}".format(*point) for point in grid.to_lps(centers[:count])]
        seconds = {"command": command("analyze", "many.nrrd", "--out=many", *points)}
        seconds["load"] = script(LIBRARY + "lungcad.load('many')")
        show(f"{count} nodules", seconds | {"ms each": 1000 * seconds["command"] / count})


PARTS = {"scans": time_scans, "batch": time_batch, "cohort": time_cohort, "nodules": time_nodules}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scans", type=lambda text: Path(text).resolve())
    parser.add_argument("--cohort", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--copies", type=int, default=5, help="scans in a batch")
    parser.add_argument("--nodules", type=int, nargs="+", default=[75, 300, 1200])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in options.only or PARTS:
            PARTS[part](options)

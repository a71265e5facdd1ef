"""Measure `lungcad batch` under load, under kills, and on very large scans. Linux only.

python Testing/benchmarks/batch_load.py load FOLDER [--scans 150]
python Testing/benchmarks/batch_load.py faults FOLDER [--kills 20]
python Testing/benchmarks/batch_load.py size FOLDER --scan CT [--slices 2000] [--pixels 512]

FOLDER is made, and holds the inputs and results afterwards.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dask_cluster import Dask, has_ended, until
from dicom_files import ct_slices, save
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.hounsfield import store_hounsfield
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.phantom import chest_phantom
from LungCADLib.imaging.reading import read_scan
from LungCADLib.results.manifest import file_digest
from LungCADLib.tables import read_table

TABLES = ("summary.csv", "nodules.csv", "passed_over.csv")


def small_chest(noise_hu=18):
    """The phantom at 55% of its size, which goes through every stage at a fraction of the cost."""
    volume = chest_phantom(spacing_mm=(3.0, 1.8, 1.8), noise_hu=noise_hu).volume
    return Volume(volume.voxels, replace(volume.grid, spacing_mm=0.55 * volume.grid.spacing_mm))


def start(*arguments):
    return psutil.Popen(
        [sys.executable, "-m", "LungCADLib.cli", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def peak_mb(process):
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024
    return 0


def measured(*arguments):
    """CPU seconds with all workers', wall seconds, and the peak MB of it and of a worker."""
    began, process = time.monotonic(), start(*arguments)
    own_mb = worker_mb = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        own_mb = max(own_mb, peak_mb(process))
        worker_mb = max([worker_mb, *map(peak_mb, process.children())])
        time.sleep(0.2)
    assert ended[1] == 0, f"lungcad {arguments} failed"
    return ended[2].ru_utime + ended[2].ru_stime, time.monotonic() - began, own_mb, worker_mb


def load(folder, arguments):
    chest = small_chest()
    slab = (slice(70, 82), *(slice(0, size) for size in chest.grid.shape[1:]))
    chest = chest.cropped(slab)  # Twelve slices, through the two upper nodules.
    series = save(ct_slices(chest), folder / "series")
    write_volume(chest, folder / "image" / "ct.nrrd")
    for count in (arguments.scans // 10, arguments.scans):
        tree, out = folder / f"in-{count}", folder / f"out-{count}"
        for number in range(count):
            source = folder / "image" if number % 5 else series
            shutil.copytree(source, tree / f"{number:04}", copy_function=os.link)
        for run in ("first run", "rerun"):
            cpu, wall, own_mb, worker_mb = measured("batch", tree, "--out", out)
            assert len(read_table(out / "summary.csv", ["scan"])) == count
            print(
                f"{count} scans, {run}: {cpu / count:.3f} CPU s and {wall / count:.2f} wall s a "
                f"scan; peak {own_mb:.0f} MB in the batch, {worker_mb:.0f} MB in a worker",
                flush=True,
            )


def faults(folder, arguments):
    tree, first, second = folder / "in", small_chest(), small_chest(noise_hu=22)
    for patient in "AB":
        save(ct_slices(first, PatientID=patient, StudyDate="20230101"), tree / patient / "1")
        save(ct_slices(second, PatientID=patient, StudyDate="20240101"), tree / patient / "2")
    write_volume(first, tree / "ct.nrrd")
    (tree / "cut.nrrd").write_bytes((tree / "ct.nrrd").read_bytes()[:5000])
    began = time.monotonic()
    assert start("batch", tree, "--out", folder / "calm").wait() == 1
    seconds = time.monotonic() - began
    assert sum(bool(row.get("prior")) for row in read_table(folder / "calm" / TABLES[0], [])) == 2

    def compare(out):
        same = all((out / t).read_bytes() == (folder / "calm" / t).read_bytes() for t in TABLES)
        left = {path.name for path in out.glob(".*")} - {".lungcad-batch"}
        print(f"{out.name}: tables equal: {same}; leftovers: {len(left)}", flush=True)
        assert same
        assert not left

    chance, kills, out = random.Random(0), 0, None
    while kills < arguments.kills:
        out = out or folder / f"killed-from-{kills}"
        batch = start("batch", tree, "--out", out)
        with suppress(psutil.TimeoutExpired):
            batch.wait(chance.uniform(0.02, 0.55) * seconds)
        if batch.poll() is not None:  # It got to the end, so the kills go on in a new folder.
            compare(out)
            out = None
            continue
        print(f"kill {kills + 1}: {kill(batch, kills % 4)}; {count_whole(out)} whole", flush=True)
        kills += 1
    start("batch", tree, "--out", out).wait()
    compare(out)

    with ExitStack() as stack:
        dask = Dask(folder, stack)
        victim, _ = dask.add_worker(), dask.add_worker()
        batch = start("batch", tree, "--out", folder / "dask", "--scheduler", dask.address)
        until(lambda: len(list(folder.glob("dask/.partial-*"))) == 2, 10 * seconds)
        victim.kill()
        batch.wait()
    compare(folder / "dask")


def kill(batch, kind):
    workers = batch.children(recursive=True)
    if kind == 3:
        for process in (*workers, batch):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    else:
        batch.send_signal((signal.SIGKILL, signal.SIGINT, signal.SIGTERM)[kind])
    batch.wait()
    until(lambda: all(has_ended(process.pid) for process in workers), 20)
    return ("SIGKILL", "SIGINT", "SIGTERM", "SIGKILL of every process")[kind]


def count_whole(out):
    """Each result that can be seen must have all its files, as they were written."""
    folders = list(out.glob("scan-*"))
    for folder in folders:
        digests = json.loads((folder / ".lungcad.json").read_bytes())["sha256"]
        assert "findings.json" in digests
        assert all(file_digest(folder / name) == digest for name, digest in digests.items())
    return len(folders)


def size(folder, arguments):
    points = [f"--at={arguments.at}"] if arguments.at else []
    source = read_scan(arguments.scan).volume.reoriented()
    for slices in (arguments.slices // 8, arguments.slices):
        shape = np.array([slices, arguments.pixels, arguments.pixels])
        spacing_mm = source.grid.spacing_mm * (np.array(source.grid.shape) - 1) / (shape - 1)
        grid = replace(source.grid, shape=tuple(shape), spacing_mm=spacing_mm)
        same = {
            "SeriesInstanceUID": "1.2.3",
            "StudyInstanceUID": "1.2.4",
            "FrameOfReferenceUID": "1.2.5",
        }
        for at in range(0, slices, 50):  # In slabs, as the whole may not fit in memory twice.
            slab = grid.cropped(
                (slice(at, min(at + 50, slices)), *(slice(0, n) for n in shape[1:]))
            )
            voxels = np.empty(slab.shape, np.int16)
            store_hounsfield(resample(source, slab, "linear").voxels, voxels)
            save(ct_slices(Volume(voxels, slab), **same), folder / str(slices), f"{at}-{{}}.dcm")
        out = folder / f"out-{slices}"
        cpu, _, own_mb, _ = measured("analyze", folder / str(slices), "--out", out, *points)
        sizes = [row.get("long_axis_mm") for row in read_table(out / "nodules.csv", ["id"])]
        print(
            f"{slices} slices: {cpu:.1f} CPU s, peak {own_mb:.0f} MB; long axes {sizes}", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("load", "faults", "size"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scan", type=Path)
    parser.add_argument("--at", metavar="X,Y,Z", help="measure this point instead of searching")
    for option, default in {"scans": 150, "kills": 20, "slices": 2000, "pixels": 512}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    given = parser.parse_args()
    given.folder.mkdir(parents=True)
    {"load": load, "faults": faults, "size": size}[given.what](given.folder.resolve(), given)

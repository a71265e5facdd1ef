"""Adapting on a simulated site, whose scans have an artefact that the detector takes for nodules.

    python Testing/benchmarks/adapting_figures.py DATA WORK site adapt random lesions

DATA is the assembled data, and WORK a folder for the site. The steps may be run one at a time:
`site` analyses the 15 LUNA16 scans with the artefact, and reviews each twice by script, once by
LUNA16's reference and once at random. `adapt` and `random` adapt to those reviews. `lesions`
compares the shipped and the adapted detector's marks on the real lesions of lesions.csv.
"""

import argparse
import csv
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import LungCADLib as lungcad
from LungCADLib.anatomy.chest import find_chest
from LungCADLib.cli.main import main
from LungCADLib.detection.dense import DenseDetector
from LungCADLib.errors import InputError
from LungCADLib.geometry.morphology import erode
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.models.loader import Model
from LungCADLib.studies.learning.luna16 import read_annotations

LUNA16 = Path(__file__).resolve().parents[3] / "shared" / "data" / "luna16"
SPOTS = 8


def with_artefact(volume, lungs, rng):
    """Bright spots of 4 to 9 mm with a star of bright and dark streaks, as around small clips."""
    hu, grid = volume.voxels.astype(np.float32), volume.grid
    for center in lungs.grid.to_lps(rng.choice(np.argwhere(lungs.voxels), SPOTS)):
        box = grid.box_around(center, 20)
        x, y, z = np.moveaxis(grid.to_lps(np.moveaxis(np.mgrid[box], 0, -1)) - center, -1, 0)
        radius_mm, across_mm = rng.uniform(2, 4.5), np.hypot(x, y)
        spot = np.clip(radius_mm + 0.5 - np.hypot(across_mm, z), 0, 1)
        rays = np.cos(rng.integers(5, 9) * np.arctan2(y, x) + rng.uniform(0, 7))
        fading = np.exp(-((across_mm / 12) ** 2) - (z / radius_mm) ** 2)
        hu[box] += spot * (rng.uniform(-100, 100) - hu[box])
        hu[box] += rng.uniform(150, 300) * rays * fading * (1 - spot)
    return Volume(hu.clip(-1024, 3000).astype(np.int16), grid)


def is_on(nodule, findings):
    return any(
        np.linalg.norm(np.subtract(nodule.center_lps_mm, one.center_lps_mm))
        < max(one.diameter_mm / 2, 5)
        for one in findings
    )


def site(data, work):
    rng, chest_model = np.random.default_rng(0), Model("chest")
    tables = [read_annotations(LUNA16 / f"annotations{end}.csv") for end in ("", "_excluded")]
    work.mkdir(parents=True, exist_ok=True)
    for folder in sorted((data / "scans").iterdir()):
        scan = read_scan(folder)
        nodules, excluded = ([one for one in table if one.scan == scan.name] for table in tables)
        lungs, volume = find_chest(scan.volume, chest_model).lungs.both, scan.volume.reoriented()
        volume = volume.cropped(volume.grid.box_around(lungs.trimmed().grid.corners_lps_mm(), 30))
        ct = work / f"{folder.name}.mha"
        write_volume(with_artefact(volume, Mask(erode(lungs.voxels, 3), lungs.grid), rng), ct)

        result = lungcad.analyze(ct)
        review, marks = result.review(), result.findings.nodules
        for mark in marks:
            if is_on(mark, nodules) or not is_on(mark, excluded):
                review.decide(mark.id, state="accepted" if is_on(mark, nodules) else "rejected")
        for nodule in nodules:
            if not any(is_on(mark, [nodule]) for mark in marks):
                review.add_at(nodule.center_lps_mm)
        review.set_facts(lungs_read=True)
        result.save(work / "reviews" / folder.name)
        print(
            folder.name, len(marks), "marks,", len(result.findings.rejected), "rejected", flush=True
        )
        for mark in marks:
            review.decide(mark.id, state=str(rng.choice(["accepted", "rejected"], p=(0.3, 0.7))))
        result.save(work / "random-reviews" / folder.name)


def adapt(_, work, prefix=""):
    start = time.process_time()
    options = [f"--reviews={work / f'{prefix}reviews'}", f"--out={work / f'{prefix}adapted'}"]
    main(["train", "detector", *options])
    print(f"{time.process_time() - start:.0f} CPU seconds")


def random(data, work):
    adapt(data, work, "random-")


def lesions(data, work):
    chest_model, models = Model("chest"), [Model("detector"), Model("detector", work / "adapted")]
    detectors, rows = list(map(DenseDetector, models)), []
    for row in csv.DictReader((data / "lesions.csv").open()):
        mask = Mask.from_sitk(sitk.ReadImage(data / row["mask"])).trimmed()
        points, volume = (
            mask.grid.to_lps(np.argwhere(mask.voxels)),
            read_scan(data / row["image"]).volume,
        )
        rows.append([0.0, 0.0])
        with suppress(InputError):
            chest = find_chest(volume, chest_model)
            for n, detector in enumerate(detectors):
                for mark in detector.search(volume, chest, nullcontext).marks:
                    if np.linalg.norm(points - mark.center_lps_mm, axis=1).min() <= 2:
                        rows[-1][n] = max(rows[-1][n], mark.confidence)
    for least in (models[0].card.thresholds["network"], 0.5):
        shipped, adapted = np.transpose(rows) >= least
        print(
            f"Of {len(rows)} at {least}: shipped {shipped.sum()}, adapted {adapted.sum()}; "
            f"lost {np.sum(shipped & ~adapted)}, gained {np.sum(adapted & ~shipped)}"
        )


if __name__ == "__main__":
    steps = {step.__name__: step for step in (site, adapt, random, lesions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("steps", nargs="+", choices=steps)
    arguments = parser.parse_args()
    for name in arguments.steps:
        steps[name](arguments.data, arguments.work)

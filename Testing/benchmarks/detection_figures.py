r"""The detector's figures on real lesions, masses, cavities and rescans, through `analyze`.

    python Testing/benchmarks/detection_figures.py DATA lesions masses false_marks
    python Testing/benchmarks/detection_figures.py DATA cavities part_solid clicks rescans \
        --scans NAME...

DATA is the assembled data. Name only scans that the models did not learn from.
"""

import argparse
import csv
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation
from scipy.stats import binomtest

from LungCADLib.analysis.pipeline import analyze
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.errors import InputError
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.morphology import erode
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.studies.learning.degradation import add_noise
from LungCADLib.training.detector.scoring import score_marks
from LungCADLib.training.training_data import annotated_scans

REFERENCE = Path(__file__).resolve().parents[3] / "shared" / "data"
FAINT_HU = -450


def share(hits):
    low, high = binomtest(int(np.sum(hits)), len(hits)).proportion_ci(method="wilson")
    return f"{np.sum(hits)}/{len(hits)}, {np.mean(hits):.1%} ({low:.1%} to {high:.1%})"


def near(nodules, center, reach_mm):
    return [n for n in nodules if np.linalg.norm(np.subtract(n.center_lps_mm, center)) < reach_mm]


def lesions(data, _, run):
    rows = []
    for row in csv.DictReader((data / "lesions.csv").open()):
        mask = Mask.from_sitk(sitk.ReadImage(data / row["mask"])).trimmed()
        points = mask.grid.to_lps(np.argwhere(mask.voxels))
        try:
            nodules = run(read_scan(data / row["image"])).findings.nodules
        except InputError:
            nodules = ()
        on = [n for n in nodules if np.linalg.norm(points - n.center_lps_mm, axis=1).min() <= 2]
        best = max(on, key=lambda nodule: nodule.volume_mm3, default=None)
        size_mm, hu = float(row["diameter_mm"]), float(row["median_hu"])
        error_mm = best.equivalent_diameter_mm - size_mm if best else np.nan
        rows.append((size_mm, hu, len(on), max((n.confidence for n in on), default=0), error_mm))
        if not on:
            print(f"missed: {row['id']}, {size_mm} mm, {hu:.0f} HU", flush=True)
    sizes_mm, hu, marks, confidences, errors_mm = np.array(rows).T
    for name, chosen in {
        "all": sizes_mm > 0,
        "under 10 mm": sizes_mm < 10,
        "10 mm or more": sizes_mm >= 10,
        "over 30 mm": sizes_mm > 30,
        "faint": hu < FAINT_HU,
        "denser": hu >= FAINT_HU,
    }.items():
        errors = errors_mm[chosen & (marks > 0)]
        print(
            f"{name}: found {share(marks[chosen] > 0)}; at 0.5 or more "
            f"{np.mean(confidences[chosen] >= 0.5):.1%}; marked twice {np.sum(marks[chosen] > 1)}; "
            f"size error {np.median(np.abs(errors)):.2f} mm, bias {np.median(errors):+.2f}"
        )


def masses(data, _, run):
    for row in csv.DictReader((REFERENCE / "masses.csv").open()):
        findings = run(read_scan(data / "masses" / row["id"])).findings
        center, size_mm = [float(row[f"{axis}_lps"]) for axis in "xyz"], float(row["diameter_mm"])
        found = [
            (nodule.confidence, nodule.long_axis_mm, nodule.equivalent_diameter_mm)
            for nodule in near(findings.nodules, center, size_mm / 2)
        ]
        print(f"{row['id']}, {size_mm} mm: confidence, long axis and equivalent diameter {found}")


def false_marks(data, _, run):
    """The marks that LUNA16 counts as false. The shipped models have learnt from these scans."""
    tables = (REFERENCE / "luna16" / f"annotations{end}.csv" for end in ("", "_excluded"))
    scans = annotated_scans(data / "scans", *tables)
    shown = [run(scan.found.read()).findings.every_nodule for scan in scans]
    result = score_marks(scans, [[(*n.center_lps_mm, n.confidence) for n in own] for own in shown])
    names = {scan.uid: scan.name for scan in scans}
    by_center = {nodule.center_lps_mm: nodule for own in shown for nodule in own}
    fours = 0
    for mark in result.false_marks:
        nodule = by_center[tuple(mark.center_lps_mm)]
        fours += (nodule.lung_rads or "").startswith("4")
        print(
            f"{names[mark.scan]} {nodule.id}: {nodule.equivalent_diameter_mm} mm, "
            f"{nodule.density}, category {nodule.lung_rads}, confidence {nodule.confidence:.2f}"
        )
    print(
        f"found {result.at_threshold(0)[0]} of {len(result.nodules)}, among {len(by_center)} "
        f"marks; {len(result.false_marks)} are false, and {fours} of those of category 4"
    )


def host(data, name, run, rng, count, depth=5):
    """A scan, a copy of its CT to paint in, and places well apart and deep in its lungs."""
    scan = read_scan(data / "scans" / name)
    lungs, chosen = run(scan).lungs.values(), []
    sites = np.concatenate([m.grid.to_lps(np.argwhere(erode(m.voxels, depth))) for m in lungs])
    for center in rng.choice(sites, 200):
        if len(chosen) < count and all(np.linalg.norm(center - other) > 60 for other in chosen):
            chosen.append(center)
    return scan, Volume(scan.volume.voxels.astype(np.float32), scan.volume.grid), np.array(chosen)


def paint(ct, center, diameter_mm, share, hu, rng):
    """Move a ball's voxels by this share towards a density."""
    site = ct.cropped(ct.grid.box_around(center, diameter_mm))
    voxels = site.grid.to_lps(np.moveaxis(np.indices(site.grid.shape), 0, -1))
    depth_mm = diameter_mm / 2 - np.linalg.norm(voxels - center, axis=-1)
    fill = share * np.clip(depth_mm / 1.5 + 0.5, 0, 1)
    site.voxels[...] += fill * (rng.normal(hu, 15, fill.shape) - site.voxels)


def cavities(data, names, run):
    rng, rows = np.random.default_rng(0), []
    for name in names:
        scan, ct, sites = host(data, name, run, rng, 10)
        sizes_mm = rng.uniform(10, 45, len(sites))
        for center, size_mm in zip(sites, sizes_mm, strict=True):
            paint(ct, center, size_mm, 1, 35, rng)
            paint(ct, center, size_mm - 2 * rng.uniform(2, 0.3 * size_mm), 1, -980, rng)
        nodules = run(replace(scan, volume=ct)).findings.nodules
        rows += [near(nodules, at, mm / 2) for at, mm in zip(sites, sizes_mm, strict=True)]
    print(f"cavities of 10 to 45 mm: {share([bool(marks) for marks in rows])}")
    print(f"called solid: {share([marks[0].density == 'solid' for marks in rows if marks])}")


def part_solid(data, names, run):
    """Balls of haze of 10 to 25 mm with a solid core, found by the search."""
    rng, rows = np.random.default_rng(0), []
    for name in names:
        scan, ct, sites = host(data, name, run, rng, 8)
        sizes_mm = [(mm := rng.uniform(10, 25), rng.uniform(4.5, 0.6 * mm)) for _ in sites]
        for center, (whole_mm, core_mm) in zip(sites, sizes_mm, strict=True):
            paint(ct, center, whole_mm, rng.uniform(0.18, 0.4), 30, rng)
            paint(ct, center, core_mm, 1, 30, rng)
        # So many subsolid marks are listed together, as an infection.
        nodules = run(replace(scan, volume=ct)).findings.every_nodule
        for center, (whole_mm, core_mm) in zip(sites, sizes_mm, strict=True):
            size = next((n.size for n in near(nodules, center, whole_mm / 2)), None)
            is_called = bool(size) and size.density == "part-solid"
            errors_mm = (
                (size.mean_mm - whole_mm, size.solid_part_mm - core_mm) if is_called else (9, 9)
            )
            rows.append((is_called, *errors_mm))
    called, whole, core = np.array(rows).T
    print(f"called part-solid: {share(called > 0)}")
    print(f"with both sizes within 1.5 mm: {share(np.maximum(abs(whole), abs(core)) <= 1.5)}")
    whole, core = whole[called > 0], core[called > 0]
    print(f"bias: whole {np.median(whole):+.1f} mm, solid part {np.median(core):+.1f} mm")


def clicks(data, names, run):
    """Clicks in a cavity's air, on its wall, at a mass's rim, and on a nodule at the wall."""
    rng, rights, model = np.random.default_rng(0), defaultdict(list), Model("outliner")
    for name in names:
        scan, ct, sites = host(data, name, run, rng, 6, depth=11)
        tried = []
        for number, center in enumerate(sites):
            size_mm, way = rng.uniform(14, 42), Rotation.random(rng=rng).apply([1, 0, 0])
            paint(ct, center, size_mm, 1, 35, rng)
            if number % 3:
                wall_mm = rng.uniform(2, 0.2 * size_mm)
                paint(ct, center, size_mm - 2 * wall_mm, 1, -980, rng)
                tried.append(("in a cavity's air", center + 0.15 * size_mm * way, size_mm))
                tried.append(("on its wall", center + (size_mm - wall_mm) / 2 * way, size_mm))
            else:
                tried.append(("at a solid rim", center + 0.44 * size_mm * way, size_mm))
        lung = max(run(scan).lungs.values(), key=lambda lung: lung.volume_mm3)
        rim = lung.grid.to_lps(np.argwhere(erode(lung.voxels, 1) & ~erode(lung.voxels, 2)))
        for center in rng.choice(rim, 10):
            if np.linalg.norm(sites - center, axis=1).min() > 40:
                sites = np.vstack([sites, center])
                paint(ct, center, 8, 1, 35, rng)
                tried.append(("on 8 mm at the chest wall", center, 8))
        for kind, click, size_mm in tried:
            measured_mm = ball_diameter_mm(outline_nodule(ct, click, model).mask.volume_mm3)
            rights[kind].append(abs(measured_mm - size_mm) < max(2, 0.15 * size_mm))
    for kind, hits in rights.items():
        print(f"clicks {kind}, within 2 mm or 15%: {share(hits)}")


def rescans(data, names, run):
    """Each scan again: half a slice higher, turned by 2 degrees, and with new noise."""
    rng, pairs = np.random.default_rng(0), []
    turn = Rotation.from_euler("z", 2, degrees=True).as_matrix()
    for name in names:
        scan = read_scan(data / "scans" / name)
        grid = scan.volume.grid
        middle = grid.corners_lps_mm().mean(axis=0)
        origin = middle + turn @ (grid.to_lps([0.5, 0, 0]) - middle)
        moved = replace(grid, origin_lps_mm=origin, direction=turn @ grid.direction)
        between = resample(scan.volume, replace(grid, origin_lps_mm=grid.to_lps([0.5, 0, 0])))
        again = add_noise(resample(between, moved, "linear", -1024), 15, rng)
        second = run(replace(scan, volume=again)).findings.nodules
        for nodule in run(scan).findings.nodules:
            twins = near(second, nodule.center_lps_mm, max(nodule.long_axis_mm / 2, 3))
            pairs.append((nodule, twins[0] if twins else None))
    print(f"marks that stay: {share([twin is not None for _, twin in pairs])}")
    print(f"of those above 0.5: {share([bool(twin) for n, twin in pairs if n.confidence > 0.5])}")
    print(f"same type: {share([n.density == twin.density for n, twin in pairs if twin])}")


if __name__ == "__main__":
    every = lesions, masses, false_marks, cavities, part_solid, clicks, rescans
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--scans", nargs="+", default=[])
    parser.add_argument("--detector", type=Path)
    parser.add_argument("--threshold", type=float)
    arguments = parser.parse_args()
    settings = Settings(detector=arguments.detector, threshold=arguments.threshold)
    models = Models(settings)
    for part in arguments.parts:
        parts[part](
            arguments.data, arguments.scans, lambda scan: analyze(scan, settings, None, models)
        )

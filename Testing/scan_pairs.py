"""Two visits of one patient, simulated from one real scan, with nodules whose fate is known."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import LungCADLib as lungcad
from LungCADLib.anatomy.lungs import segment_lungs
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.studies.froc import Annotation
from LungCADLib.studies.learning.degradation import add_noise
from LungCADLib.studies.learning.implants import Donors, Graft, Host, Implant

Fate = Literal["unchanged", "doubled", "new", "gone", "grown"]

NOISE_HU = (15.0, 35.0)
_GAP_MM = 12
_FIELD_MM = 8.0
_VOLUME_RATIOS = {"doubled": 2.0, "grown": 1.35}


@dataclass(frozen=True)
class Course:
    """One nodule. `place_lps_mm` is where the first visit has, or would have, its centre."""

    fate: Fate
    before: Implant | None
    after: Implant | None
    place_lps_mm: np.ndarray


@dataclass(frozen=True)
class Pair:
    before: Volume
    after: Volume
    courses: Sequence[Course]


class Motion:
    """Another position on the table and another breath: a map from the second scan to the first.

    It shifts by up to 150 mm, turns by up to 5° about each axis, stretches by up to 10% along the
    patient and 4% across, and bends smoothly by about 4 mm along each axis.
    """

    def __init__(self, grid: Grid, rng: np.random.Generator) -> None:
        shift_mm = rng.uniform(-1, 1, 3) * (30, 30, 150)
        self.grid = replace(grid, origin_lps_mm=grid.origin_lps_mm + shift_mm)
        around = self.grid.with_spacing(_FIELD_MM)
        around = around.cropped(tuple(slice(-2, size + 2) for size in around.shape))
        points = around.to_lps(np.moveaxis(np.indices(around.shape), 0, -1))
        turn = Rotation.from_euler("xyz", rng.uniform(-5, 5, 3), degrees=True).as_matrix()
        linear = turn * (1 + rng.uniform(-1, 1, 3) * (0.04, 0.04, 0.1))
        field = (points - points.mean(axis=(0, 1, 2))) @ (linear - np.eye(3)).T - shift_mm
        knots = around.with_spacing(70.0)
        for axis in range(3):
            field[..., axis] += resample(
                Volume(rng.normal(0, 4.5, knots.shape), knots), around
            ).voxels
        image = sitk.Compose([Volume(field[..., axis], around).to_sitk() for axis in range(3)])
        self._transform = sitk.DisplacementFieldTransform(image)

    def moved(self, volume: Volume) -> Volume:
        reference = Volume(np.empty(self.grid.shape, np.uint8), self.grid).to_sitk()
        image = sitk.Resample(
            volume.to_sitk(), reference, self._transform, useNearestNeighborExtrapolator=True
        )
        return Volume(sitk.GetArrayFromImage(image), self.grid)

    def back(self, lps_mm: np.ndarray) -> np.ndarray:
        return np.array(self._transform.TransformPoint(lps_mm.tolist()))


def simulate_pair(
    scan: Volume,
    own_nodules: Sequence[Annotation],
    donors: Donors,
    counts: Mapping[Fate, int],
    rng: np.random.Generator,
) -> Pair:
    """Two visits from one scan. Nodules go in last, since they do not stretch with a breath."""
    scan = scan.reoriented()
    lungs = segment_lungs(scan)
    chest = scan.cropped(scan.grid.box_around(lungs.grid.corners_lps_mm()))
    before = Volume(chest.voxels.astype(np.float32), chest.grid)
    motion = Motion(before.grid, rng)
    after = motion.moved(before)
    hosts = Host(before, lungs), Host(after, segment_lungs(after))

    taken = [(np.array(nodule.center_lps_mm), max(nodule.diameter_mm, 6)) for nodule in own_nodules]
    courses: list[Course] = []
    for fate, count in counts.items():
        for _ in range(20 * count):
            if sum(course.fate == fate for course in courses) == count:
                break
            graft = donors.draw(chest.grid.spacing_mm[0], rng)
            site, attachment = hosts[1].site(graft.diameter_mm, rng)
            place = motion.back(site)
            if not before.grid.contains(place) or any(
                np.linalg.norm(place - center) < 0.9 * (size_mm + graft.diameter_mm) + _GAP_MM
                for center, size_mm in taken
            ):
                continue
            visits = [
                (hosts[0], before, graft, place),
                (hosts[1], after, _later(graft, fate), site),
            ]
            visits = {"new": visits[1:], "gone": visits[:1]}.get(fate, visits)
            trials = [
                host.implant(_copy_near(volume, at), own, at, attachment)
                for host, volume, own, at in visits
            ]
            if not _as_fated(trials, fate):
                continue
            made = [host.implant(volume, own, at, attachment) for host, volume, own, at in visits]
            first, second = None if fate == "new" else made[0], None if fate == "gone" else made[-1]
            if first:
                place = first.center_lps_mm
            elif second:
                place = motion.back(second.center_lps_mm)
            courses.append(Course(fate, first, second, place))
            taken.append((place, graft.diameter_mm))
    noisy = [add_noise(ct, sd_hu, rng) for ct, sd_hu in zip((before, after), NOISE_HU, strict=True)]
    before, after = (Volume(np.rint(ct.voxels).astype(np.int16), ct.grid) for ct in noisy)
    return Pair(before, after, courses)


def coarse(volume: Volume) -> Volume:
    """The scan with slices twice as thick, and a softer kernel."""
    image = Volume(volume.voxels.clip(-1024), volume.grid).reoriented().to_sitk()
    soft = sitk.SmoothingRecursiveGaussian(image, (0.8, 0.8, 0.01))
    return Volume.from_sitk(sitk.Cast(sitk.BinShrink(soft, (1, 1, 2)), sitk.sitkInt16))


def stored_visit(
    volume: Volume, folder: Path, points: Sequence[Sequence[float]], release: Path | None = None
) -> Path:
    """A scan's result folder, written by this version or by the sources in `release`."""
    if not release:
        return lungcad.analyze(volume.to_sitk(), at=points).save(folder / "result")
    sitk.WriteImage(volume.to_sitk(), folder / "ct.nrrd")
    command = [sys.executable, "-m", "LungCADLib.cli", "analyze", "ct.nrrd", "--out", "result"]
    command += ["--at={},{},{}".format(*point) for point in points]
    environment = os.environ | {"PYTHONPATH": str(release.resolve())}
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return folder / "result"


def _later(graft: Graft, fate: Fate) -> Graft:
    scale = np.cbrt(_VOLUME_RATIOS.get(fate, 1))

    def scaled(part: Volume) -> Volume:
        grid = part.grid
        spacing_mm, origin = scale * grid.spacing_mm, scale * grid.origin_lps_mm
        return Volume(part.voxels, replace(grid, spacing_mm=spacing_mm, origin_lps_mm=origin))

    return Graft(
        graft.density, scaled(graft.excess_hu), scaled(graft.votes), scale * graft.diameter_mm
    )


def _copy_near(volume: Volume, lps_mm: np.ndarray) -> Volume:
    near = volume.cropped(volume.grid.box_around(lps_mm, 45))
    return Volume(near.voxels.copy(), near.grid)


def _as_fated(implants: Sequence[Implant | None], fate: Fate) -> bool:
    """A wall can hide more of a nodule at one visit. Such a pair is not what its fate says."""
    if not all(implants):
        return False
    ratio = (implants[-1].diameter_mm / implants[0].diameter_mm) ** 3
    return abs(ratio / _VOLUME_RATIOS.get(fate, 1) - 1) <= 0.05

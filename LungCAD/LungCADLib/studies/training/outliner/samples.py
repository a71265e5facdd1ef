"""Patches with the readers' votes, for the outlining network to learn from.

Real nodules bring real vessels and walls, but their crops may end with their contours.
Implanted ones show where a nodule ends above and below, and what a mass looks like.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from LungCADLib.anatomy.lungs import segment_lungs
from LungCADLib.geometry.patches import UNSEEN_HU, cut_patch
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.nodules.outlining import FINEST_STEP_MM, PATCH_SIZE, patch_step_mm
from LungCADLib.studies.data.outlined import OutlinedNodule
from LungCADLib.studies.simulation.degradation import thicken, vary_patient, vary_scanner
from LungCADLib.studies.simulation.implants import Donors, Host

MASS_SHARE = 0.08
VIEWS_PER_IMPLANT = 2
UNKNOWN = 255


@dataclass(frozen=True)
class Sample:
    """`votes` is in percent, and UNKNOWN where nobody looked."""

    hu: np.ndarray
    votes: np.ndarray


def collect_samples(
    nodules: Sequence[OutlinedNodule], hosts: Iterable[Volume], per_host: int, seed: int
) -> list[Sample]:
    rng = np.random.default_rng(seed)
    samples: list[Sample] = []
    for nodule in tqdm(nodules, desc="Cutting patches", mininterval=10):
        samples += real_samples(nodule, 1 + 2 * min(nodule.readers, 4), rng)
    donors = Donors(nodules)
    for host in tqdm(hosts, desc="Implanting"):
        samples += implanted_samples(host, donors, per_host, rng)
    return samples


def real_samples(nodule: OutlinedNodule, count: int, rng: np.random.Generator) -> Iterator[Sample]:
    continued = continue_slices(nodule)
    for _ in range(count):
        center, step_mm = _view(nodule.votes, nodule.diameter_mm, rng)
        patch = cut_patch(nodule.image, center, step_mm, PATCH_SIZE)
        seen = patch.voxels > UNSEEN_HU
        if rng.random() < 0.6:
            patch = cut_patch(continued, center, step_mm, PATCH_SIZE)
        yield _sample(patch, nodule.votes, seen)


def implanted_samples(
    scan: Volume, donors: Donors, count: int, rng: np.random.Generator
) -> Iterator[Sample]:
    scan = scan.reoriented()
    host = Host(scan, segment_lungs(scan))
    thick = [scan, scan, scan, thicken(scan, 3.0), thicken(scan, 5.0)]
    while count > 0:
        is_mass = rng.random() < MASS_SHARE
        source = thick[rng.integers(5 if is_mass else 4)]
        graft = donors.draw(source.grid.spacing_mm[0], rng, is_mass)
        center, attachment = host.site(graft.diameter_mm, rng)
        views = [patch_step_mm(graft.diameter_mm) * _zoom(rng) for _ in range(VIEWS_PER_IMPLANT)]
        reach_mm = max(*views, FINEST_STEP_MM) * PATCH_SIZE / 2 + graft.diameter_mm / 2
        local = source.cropped(source.grid.box_around(center, reach_mm))
        if not local.voxels.size:
            continue
        if (voxel_mm := 0.7 * min(views)) > local.grid.spacing_mm[1]:  # Finer would be wasted.
            coarse = local.grid.with_spacing(np.maximum(local.grid.spacing_mm, voxel_mm))
            local = resample(local, coarse, "area")
        local = vary_patient(local, rng)
        if implant := host.implant(local, graft, center, attachment):
            local = vary_scanner(local, rng)
            for step_mm in views:
                point, _ = _view(implant.votes, implant.diameter_mm, rng)
                patch = cut_patch(local, point, max(step_mm, 0.9 * FINEST_STEP_MM), PATCH_SIZE)
                yield _sample(patch, implant.votes, patch.voxels > UNSEEN_HU)
                count -= 1


def continue_slices(nodule: OutlinedNodule) -> Volume:
    """The image, continued above and below by its mirror image with the nodule painted out."""
    image = nodule.image
    drawn = resample(nodule.votes, image.grid, "linear", 0.0).voxels > 0.01
    drawn = ndimage.binary_dilation(drawn, np.ones((1, 3, 3)), iterations=2)
    nearest = ndimage.distance_transform_edt(
        drawn, sampling=(1000, 1, 1), return_distances=False, return_indices=True
    )
    extra = int(np.ceil(max(20, nodule.diameter_mm) / image.grid.spacing_mm[0]))
    voxels = np.pad(image.voxels[tuple(nearest)], ((extra, extra), (0, 0), (0, 0)), "symmetric")
    voxels[extra:-extra] = image.voxels
    depth, height, width = image.grid.shape
    box = (slice(-extra, depth + extra), slice(0, height), slice(0, width))
    return Volume(voxels, image.grid.cropped(box))


def _zoom(rng: np.random.Generator) -> float:
    """Mostly near the right zoom; sometimes far off, as at a first look."""
    return float(np.exp(rng.normal(0, 0.15) if rng.random() < 0.7 else rng.uniform(-1.3, 0.9)))


def _view(votes: Volume, diameter_mm: float, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    step_mm = max(patch_step_mm(diameter_mm) * _zoom(rng), 0.9 * FINEST_STEP_MM)
    index = np.array(ndimage.center_of_mass(votes.voxels))
    if rng.random() < 0.25:  # A click can land anywhere in the nodule.
        index = rng.choice(np.argwhere(votes.voxels >= 0.5 * votes.voxels.max()))
    return votes.grid.to_lps(index) + rng.normal(0, 0.4 + 0.04 * diameter_mm, 3), step_mm


def _sample(patch: Volume, votes: Volume, seen: np.ndarray) -> Sample:
    percent = np.rint(100 * resample(votes, patch.grid, "area", 0.0).voxels)
    return Sample(patch.voxels.astype(np.int16), np.where(seen, percent, UNKNOWN).astype(np.uint8))

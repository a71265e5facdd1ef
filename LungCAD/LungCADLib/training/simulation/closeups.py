"""Small cubes around one place each, scaled to what lies there, which the judge learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from LungCADLib.detection.layout import DenseLayout
from LungCADLib.geometry.patches import UNSEEN_HU
from LungCADLib.training.simulation import lesions, looks
from LungCADLib.training.simulation.fields import chance, joined, uniform
from LungCADLib.training.simulation.lesions import Stamps
from LungCADLib.training.simulation.painting import TUMOUR_HU, paint
from LungCADLib.training.simulation.sources import (
    SEEN_HU,
    Cubes,
    PackedNodules,
    PackedScan,
    tensor,
)

LAYOUT = DenseLayout()
SIZE, STAMP_SIZE = LAYOUT.patch_voxels, 24
# The wall hides part of a lesion, so a cube may move this many voxels to centre on the rest.
SLACK = 2
# How often a painted lesion is free, at the wall, on a vessel or at a hilum.
NODULE_SITES, MASS_SITES = (0.35, 0.25, 0.35, 0.05), (0.1, 0.3, 0.1, 0.5)
_AT_WALL = 1
# Some lesions at the wall are instead a pad of fat or a spur of bone, which is no nodule.
BUMP_SHARE, BUMP_MM, FAT_HU, BONE_HU = 0.3, (7, 20), (-130, -80), (300, 700)
# The quantiles of the painted diameters, at even steps.
NODULE_MM, MASS_MM = (4.2, 5.5, 6.8, 8.5, 11, 15, 24), (20, 32, 48, 90)


@dataclass(frozen=True)
class Closeups:
    """A `label` is the chance that a reader marks the middle, and -1 where it counts neither way.

    Of a slab only the slices near the middle are real: `real_mm` says how far those reach.
    """

    hu: Tensor
    labels: Tensor
    step_mm: Tensor
    real_mm: Tensor

    def only(self, rows: Tensor) -> "Closeups":
        return Closeups(*(part[rows] for part in vars(self).values()))

    def mirrored(self, rng: np.random.Generator) -> "Closeups":
        hu = self.hu.flip([axis for axis in (1, 2, 3) if rng.random() < 0.5])
        return replace(self, hu=hu.mT if rng.random() < 0.5 else hu)


def painted(
    scans: Sequence[PackedScan],
    nodules: PackedNodules,
    each: int,
    are_masses: bool,
    rng: np.random.Generator,
) -> Closeups:
    """Close-ups of `each` lesions painted into every scan. One in three is real, the rest drawn."""
    count, quantiles = len(scans) * each, MASS_MM if are_masses else NODULE_MM
    diameters_mm = np.quantile(quantiles, rng.random(count))
    steps_mm = LAYOUT.patch_steps(diameters_mm * np.exp(rng.normal(-0.06, 0.15, count)))
    sites = rng.choice(len(NODULE_SITES), count, p=MASS_SITES if are_masses else NODULE_SITES)
    by_scan = zip(scans, sites.reshape(-1, each), steps_mm.reshape(-1, each), strict=True)
    cubes = joined([at_sites(*own, SIZE + 2 * SLACK, rng) for own in by_scan])

    real = count // 3
    sizes_mm, step_mm = (tensor(values).view(-1, 1, 1, 1) for values in (diameters_mm, steps_mm))
    kinds = [
        lesions.real_stamps(nodules, diameters_mm[:real], steps_mm[:real], STAMP_SIZE, rng),
        lesions.drawn_stamps(sizes_mm[real:], step_mm[real:], STAMP_SIZE),
    ]
    stamps, lung = Stamps.dealt(kinds, 1), cubes.lungs.sum(1)
    may_bump = (sites == _AT_WALL) & (diameters_mm > BUMP_MM[0]) & (diameters_mm < BUMP_MM[1])
    is_bump = tensor(may_bump).view_as(step_mm) * chance(count, BUMP_SHARE)
    stamps.fill.lerp_(stamps.votes, is_bump)
    stamps.air.mul_(1 - is_bump)
    bump_hu = torch.lerp(uniform(count, *FAT_HU), uniform(count, *BONE_HU), chance(count, 0.5))
    tissue_hu = torch.lerp(uniform(count, *TUMOUR_HU), bump_hu, is_bump)

    middles = torch.full((count, 1, 3), SIZE // 2 + SLACK)
    hu = looks.vary_patient(cubes.hu, lung, step_mm)
    slice_mm = tensor(np.repeat([scan.spacing_mm[0] for scan in scans], each)).view_as(step_mm)
    hu, _, table = paint(hu, lung, cubes.findings, stamps, middles, step_mm, tissue_hu, slice_mm)
    hu = looks.vary_scanner(hu, step_mm).masked_fill_(cubes.hu < SEEN_HU, UNSEEN_HU)
    hu = _centred(hu, table[:, 0, :3] + 0.4 * torch.randn(count, 3))
    labels = torch.minimum(table[:, 0, 4], 1 - is_bump.view(-1))
    return Closeups(hu, labels, step_mm.view(-1), torch.full((count,), torch.inf))


def at_sites(
    scan: PackedScan, sites: np.ndarray, steps_mm: np.ndarray, size: int, rng: np.random.Generator
) -> Cubes:
    """Cubes around places that are free (0), at the wall (1), on a vessel (2) or at a hilum (3)."""
    kinds = (scan.lung_points_mm, scan.rim_points_mm, scan.vessel_points_mm, scan.hilar_points_mm)
    centers_mm = np.array([rng.choice(kinds[site]) for site in sites])
    centers_mm += rng.normal(0, 1.5, centers_mm.shape) * steps_mm[:, None]
    return scan.cubes(centers_mm, scan.random_poses(steps_mm, rng), size)


def _centred(cubes: Tensor, centers: Tensor) -> Tensor:
    """Each cube cut down to SIZE, as nearly around its centre as the slack allows."""
    corners = (centers - (SIZE - 1) / 2).round().clamp(0, 2 * SLACK).int().tolist()
    pairs = zip(cubes, corners, strict=True)
    return torch.stack([cube[z:, y:, x:][:SIZE, :SIZE, :SIZE] for cube, (z, y, x) in pairs])


def of_scan(
    scan: PackedScan, centers_mm: np.ndarray, steps_mm: np.ndarray, rng: np.random.Generator
) -> Cubes:
    """The cubes around places of a scan, for `unpainted`."""
    centers_mm = centers_mm + rng.normal(0, 0.6, centers_mm.shape) * steps_mm[:, None]
    return scan.cubes(centers_mm, scan.random_poses(steps_mm, rng), SIZE)


def unpainted(cubes: Cubes, labels: np.ndarray, steps_mm: np.ndarray) -> Closeups:
    """Close-ups of the cubes as they are, but for another patient and scanner."""
    step_mm = tensor(steps_mm).view(-1, 1, 1, 1)
    hu = looks.vary_scanner(looks.vary_patient(cubes.hu, cubes.lungs.sum(1), step_mm), step_mm)
    hu.masked_fill_(cubes.hu < SEEN_HU, UNSEEN_HU)
    return Closeups(hu, tensor(labels), step_mm.view(-1), torch.full((len(hu),), torch.inf))


def of_slabs(
    nodules: PackedNodules,
    rows: np.ndarray,
    beside_mm: np.ndarray,
    steps_mm: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
) -> Closeups:
    """Close-ups of places that lie `beside_mm` from outlined nodules, on their own slices."""
    count, step_mm = len(rows), tensor(steps_mm).view(-1, 1, 1, 1)
    sampled_mm = steps_mm * np.exp(rng.normal(-0.06, 0.12, count))
    shifts = rng.normal(0, (0.3, 0.6, 0.6), (count, 3))
    hu, _, is_real, _ = nodules.cubes(rows, sampled_mm, shifts, SIZE, rng, beside_mm)
    hu = looks.vary_slab(hu, step_mm).masked_fill_(hu < SEEN_HU, UNSEEN_HU)
    sides = is_real.view(count, 2, SIZE // 2).sum(2).amin(1)
    return Closeups(hu, tensor(labels), step_mm.view(-1), sides * step_mm.view(-1))

"""Cubes of lung with labelled lesions, which the proposer learns from.

A scan's cube gets lesions painted in, and shows all that is no nodule in three dimensions.
An outlined nodule's cube shows a real one where it grew, though only on its own slices.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, pad

from LungCADLib.geometry.patches import UNSEEN_HU
from LungCADLib.training.simulation import lesions, looks
from LungCADLib.training.simulation.fields import (
    blur,
    chance,
    joined,
    log_uniform,
    offsets,
    pick_voxels,
    uniform,
)
from LungCADLib.training.simulation.lesions import Stamps
from LungCADLib.training.simulation.painting import TUMOUR_HU, paint
from LungCADLib.training.simulation.sources import (
    FINDINGS,
    SEEN_HU,
    Cubes,
    PackedNodules,
    PackedScans,
    tensor,
)

SIZE = 80
# A cube has room for the lesions of any `Painting`, and for the scan's own findings.
SLOTS = 26 + FINDINGS
# The share of wide views that are centred on a hilum, where masses are hardest to see.
HILAR_SHARE = 0.5
CUBES_PER_SCAN = 4


@dataclass(frozen=True)
class Painting:
    """What is painted into a cube with voxels of `step_mm`: so many `drawn` and `real` lesions,
    with diameters between `sizes_mm`. Each must fit a stamp of `stamp_size` voxels a side.
    """

    step_mm: float
    sizes_mm: tuple[float, float]
    drawn: int = 3
    real: int = 2
    stamp_size: int = 48


@dataclass(frozen=True)
class Crops:
    """`known` is 0 where the labels can't be trusted, and `votes` has the lesions' outlines.

    Each sample has SLOTS for lesions, with the outlined ones first. `centers` and `diameters` are
    in voxels. A slot's `label` is the chance that a reader marks it, -1 where it counts neither
    way, and 0 for none. `is_real` marks a sample with no painted lesion.
    """

    hu: Tensor
    known: Tensor
    votes: Tensor
    centers: Tensor
    diameters: Tensor
    labels: Tensor
    step_mm: Tensor
    is_real: Tensor

    def mirrored(self, rng: np.random.Generator) -> "Crops":
        """Mirrored at random, and maybe with rows for columns. Wide views stay upright."""
        is_wide = bool(self.step_mm.max() > 2)
        axes = [axis for axis in ((2,) if is_wide else (0, 1, 2)) if rng.random() < 0.5]
        order = [0, 2, 1] if not is_wide and rng.random() < 0.5 else [0, 1, 2]
        centers = self.centers.clone()
        centers[..., axes] = SIZE - 1 - centers[..., axes]
        cubes = {
            name: getattr(self, name).movedim(0, 3).flip(axes).permute(3, *order)
            for name in ("hu", "known", "votes")
        }
        return replace(self, centers=centers[..., order], **cubes)


@dataclass(frozen=True)
class CropSimulator:
    scans: PackedScans
    nodules: PackedNodules
    rng: np.random.Generator
    learns_scan_nodules: bool = True

    def painted(self, count: int, painting: Painting) -> Crops:
        """Cubes of scans, with lesions painted in."""
        step_mm, sizes_mm, side = painting.step_mm, painting.sizes_mm, painting.stamp_size
        cubes = self._scan_cubes(count, step_mm)
        cubes = _as_blocks(cubes) if step_mm > 2 else cubes
        lung = cubes.lungs.sum(1)
        seen = cubes.hu > SEEN_HU
        hu = looks.vary_patient(cubes.hu, lung, step_mm)

        drawn = lesions.drawn_stamps(log_uniform(count * painting.drawn, *sizes_mm), step_mm, side)
        diameters_mm = np.exp(np.quantile(np.log(sizes_mm), self.rng.random(count * painting.real)))
        real = lesions.real_stamps(self.nodules, diameters_mm, step_mm, side, self.rng)
        stamps, sites = Stamps.dealt([drawn, real], count), _sites(hu, lung, painting)
        tissue_hu = uniform(count, *TUMOUR_HU)
        hu, votes, table = paint(hu, lung, cubes.findings, stamps, sites, step_mm, tissue_hu)

        findings = cubes.findings
        fits = (findings[..., 3] * step_mm).clamp(0.7 * sizes_mm[0], 1.2 * sizes_mm[1])
        is_learnt = (fits == findings[..., 3] * step_mm) & self.learns_scan_nodules
        findings[..., 4] *= 1 - 2 * ((findings[..., 4] > 0) & ~is_learnt)
        table = torch.cat([table, findings], 1)
        hu = looks.vary_scanner(hu, step_mm).masked_fill_(~seen, UNSEEN_HU)
        return _crops(hu, seen.float(), votes, table, step_mm, is_real=False)

    def in_place(self, count: int, step_mm: float) -> Crops:
        """Cubes around outlined nodules, where they grew."""
        rng, nodules = self.rng, self.nodules
        rows = nodules.draw(count, 0.8, rng)
        steps_mm = step_mm * np.exp(rng.normal(-0.08, 0.14, count))
        shifts = rng.uniform(-12, 12, (count, 3))
        hu, votes, is_real, poses = nodules.cubes(rows, steps_mm, shifts, SIZE, rng)
        seen = hu > SEEN_HU

        table = np.zeros((count, SLOTS, 5))
        table[..., :3] = shifts[:, None] + (SIZE - 1) / 2
        table[:, 0, 3] = nodules.table["diameter_mm"][rows] / steps_mm
        table[:, 0, 4] = nodules.labels[rows]
        neighbours = nodules.neighbours[rows]
        others = table[:, 1 : 1 + neighbours.shape[1]]
        others[..., :3] += neighbours[..., :3] @ np.linalg.inv(poses).transpose(0, 2, 1)
        others[..., 3] = neighbours[..., 3] / steps_mm[:, None]
        others[..., 4] = -np.sign(neighbours[..., 3])

        hu = looks.vary_slab(hu, step_mm).masked_fill_(~seen, UNSEEN_HU)
        return _crops(hu, seen * is_real, votes, tensor(table), step_mm, is_real=True)

    def _scan_cubes(self, count: int, step_mm: float) -> Cubes:
        rng, parts = self.rng, []
        for start in range(0, count, CUBES_PER_SCAN):
            scan, some = self.scans.draw(), min(CUBES_PER_SCAN, count - start)
            is_hilar = step_mm > 2 and rng.random() < HILAR_SHARE
            points_mm = scan.hilar_points_mm if is_hilar else scan.lung_points_mm
            centers_mm = rng.choice(points_mm, some) + rng.normal(0, 10, (some, 3))
            own = scan.findings[scan.findings[:, 4] > 0]
            if len(own) and self.learns_scan_nodules and rng.random() < self.scans.own_share:
                centers_mm[0] = rng.choice(own)[:3] + rng.uniform(-20, 20, 3) * step_mm
            poses = scan.random_poses(np.full(some, step_mm), rng)
            parts.append(scan.cubes(centers_mm, poses, SIZE))
        return joined(parts)


def _as_blocks(cubes: Cubes) -> Cubes:
    """At random only a block of the scan, so that a mass is also known with little around it."""
    count, reach = len(cubes.hu), offsets(SIZE).abs().amax(0)
    half = uniform(count, 18, 28) + SIZE * chance(count, 0.6)
    beyond = torch.where(reach < half + 5 * chance(count, 0.6), lesions.TISSUE_HU, UNSEEN_HU)
    is_kept = reach < half
    findings = cubes.findings.clone()
    findings[..., 4] = torch.where(
        half.view(-1, 1) < SIZE, -findings[..., 4].abs(), findings[..., 4]
    )
    return Cubes(torch.where(is_kept, cubes.hu, beyond), cubes.lungs * is_kept[:, None], findings)


def _crops(
    hu: Tensor, known: Tensor, votes: Tensor, table: Tensor, step_mm: float, is_real: bool
) -> Crops:
    table = pad(table, (0, 0, 0, SLOTS - table.shape[1]))
    steps_mm, are_real = torch.full((len(hu),), step_mm), torch.full((len(hu),), is_real)
    return Crops(hu, known, votes, table[..., :3], table[..., 3], table[..., 4], steps_mm, are_real)


def _sites(hu: Tensor, lung: Tensor, painting: Painting) -> Tensor:
    """Voxels for the lesions' centres: free in the lung, at its wall, on a vessel, or central."""
    lung, hu = (avg_pool3d(cubes[:, None], 2)[:, 0] for cubes in (lung, hu))
    slots, margin = painting.drawn + painting.real, painting.stamp_size / 4
    inside = (lung > 0.5) * (offsets(SIZE // 2).abs().amax(0) < (SIZE - 2 * margin) / 4)
    depth = blur(lung, 2.0)
    vessels, central = (hu > -550) * (depth > 0.6), offsets(SIZE // 2).norm(dim=0) < 6
    kinds = [inside * kind for kind in (depth, depth < 0.85, vessels, central)]
    shares = (0.3, 0.3, 0.3, 0.75 / slots)
    weights = sum(
        share * kind / (kind.sum((1, 2, 3), keepdim=True) + 50)
        for share, kind in zip(shares, kinds, strict=True)
    )
    return 2 * pick_voxels(1e3 * weights, slots) + torch.randint(2, (len(hu), slots, 3))

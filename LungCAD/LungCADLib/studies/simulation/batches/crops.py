"""Cubes of lung with labelled lesions, which the detector and the outliner learn from.

A scan's cube gets lesions painted in, and shows all that is no nodule in three dimensions.
An outlined nodule's cube shows a real one where it grew, though only on its own slices.
"""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, pad

from LungCADLib.geometry.patches import UNSEEN_HU
from LungCADLib.studies.simulation.batches import lesions, looks
from LungCADLib.studies.simulation.batches.fields import (
    along_axes,
    blur,
    chance,
    gaussian,
    log_uniform,
    offsets,
    pick_voxels,
    uniform,
)
from LungCADLib.studies.simulation.batches.lesions import Stamps
from LungCADLib.studies.simulation.batches.sources import (
    FINDINGS,
    Cubes,
    PackedNodules,
    PackedScans,
    random_poses,
    tensor,
)

SIZE = 80
DRAWN, REAL = 3, 2
PAINTED = DRAWN + REAL
# Painted lesions stay this many voxels from a cube's faces.
MARGIN = 12
# A lesion counts neither way if it is smaller than this, or adds less to the lung: in all, or
# times its diameter, since the small must be denser to be seen.
SMALLEST_MM, FAINTEST_HU, FAINTEST_HU_MM = 3.3, 50, 620
CUBES_PER_SCAN = 4
_SEEN_HU = -1200


@dataclass(frozen=True)
class Crops:
    """`known` is 0 where the labels can't be trusted, and `owner` is 1 + the slot of the lesion
    whose `votes` a voxel holds.

    Each sample has slots for lesions, of which the first PAINTED have outlines. `centers` and
    `diameters` are in voxels. A slot's `label` is the chance that a reader marks it, -1 where
    it counts neither way, and 0 for none. `is_real` marks a sample with no painted lesion.
    """

    hu: Tensor
    known: Tensor
    votes: Tensor
    owner: Tensor
    centers: Tensor
    diameters: Tensor
    labels: Tensor
    step_mm: Tensor
    is_real: Tensor

    @classmethod
    def joined(cls, parts: list["Crops"]) -> "Crops":
        return cls(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def mirrored(self, rng: np.random.Generator) -> "Crops":
        """Mirrored at random, and maybe with rows for columns. Wide views stay upright."""
        is_wide = bool(self.step_mm.max() > 2)
        axes = [axis for axis in ((2,) if is_wide else (0, 1, 2)) if rng.random() < 0.5]
        order = [0, 2, 1] if not is_wide and rng.random() < 0.5 else [0, 1, 2]
        centers = self.centers.clone()
        centers[..., axes] = SIZE - 1 - centers[..., axes]
        cubes = {
            name: getattr(self, name).movedim(0, 3).flip(axes).permute(3, *order)
            for name in ("hu", "known", "votes", "owner")
        }
        return replace(self, centers=centers[..., order], **cubes)


@dataclass(frozen=True)
class CropSimulator:
    scans: PackedScans
    nodules: PackedNodules
    rng: np.random.Generator
    learns_scan_nodules: bool = True

    def painted(self, count: int, step_mm: float, sizes_mm: tuple[float, float]) -> Crops:
        """Cubes of scans, with lesions of these diameters painted in."""
        cubes = self._scan_cubes(count, step_mm)
        cubes = _as_blocks(cubes) if step_mm > 2 else cubes
        lung = cubes.lungs.sum(1)
        seen = cubes.hu > _SEEN_HU
        hu = looks.vary_lung(looks.vary_blood(cubes.hu, step_mm), lung, step_mm)
        hu = looks.add_dense_layers(hu, lung, step_mm)

        mass_mm = sizes_mm if step_mm > 2 else None
        drawn = lesions.drawn_stamps(log_uniform(count * DRAWN, *sizes_mm), step_mm)
        real = lesions.real_stamps(self.nodules, count * REAL, step_mm, mass_mm, self.rng)
        hu, votes, owner, table = _paint(hu, lung, cubes.findings, [drawn, real], step_mm)

        findings = cubes.findings
        fits = (findings[..., 3] * step_mm).clamp(0.7 * sizes_mm[0], 1.2 * sizes_mm[1])
        is_learnt = (fits == findings[..., 3] * step_mm) & self.learns_scan_nodules
        findings[..., 4] *= 1 - 2 * ((findings[..., 4] > 0) & ~is_learnt)
        table = torch.cat([table, findings], 1)
        hu = looks.vary_scanner(hu, step_mm).masked_fill_(~seen, UNSEEN_HU)
        return _crops(hu, seen.float(), votes, owner, table, step_mm, is_real=False)

    def in_place(self, count: int, step_mm: float) -> Crops:
        """Cubes around outlined nodules, where they grew."""
        rng, nodules = self.rng, self.nodules
        rows = nodules.draw(count, 0.8, rng)
        steps_mm = step_mm * np.exp(rng.normal(-0.08, 0.14, count))
        shifts = rng.uniform(-12, 12, (count, 3))
        hu, votes, is_real, poses = nodules.cubes(rows, steps_mm, shifts, SIZE, rng)
        seen = hu > _SEEN_HU

        table = np.zeros((count, PAINTED + FINDINGS, 5))
        table[..., :3] = shifts[:, None] + (SIZE - 1) / 2
        diameters_mm, agreement = nodules.table["diameter_mm"][rows], nodules.agreement[rows]
        table[:, 0, 3] = diameters_mm / steps_mm
        table[:, 0, 4] = np.interp(agreement, (0.25, 0.75), (0.65, 1))
        neighbours = nodules.neighbours[rows]
        others = table[:, PAINTED : PAINTED + neighbours.shape[1]]
        others[..., :3] += neighbours[..., :3] @ np.linalg.inv(poses).transpose(0, 2, 1)
        others[..., 3] = neighbours[..., 3] / steps_mm[:, None]
        others[..., 4] = -np.sign(neighbours[..., 3])

        hu = looks.fill_air(hu, (hu < -500) * uniform(count, -0.05, 0.1) * chance(count, 0.4))
        hu = torch.lerp(hu, looks.vary_scanner(hu, step_mm, 3.0), chance(count, 0.6))
        hu.masked_fill_(~seen, UNSEEN_HU)
        owner = (votes > 0).float()
        return _crops(hu, seen * is_real, votes, owner, tensor(table), step_mm, is_real=True)

    def _scan_cubes(self, count: int, step_mm: float) -> Cubes:
        rng, parts = self.rng, []
        for start in range(0, count, CUBES_PER_SCAN):
            scan, some = self.scans.draw(), min(CUBES_PER_SCAN, count - start)
            centers_mm = rng.choice(scan.lung_points_mm, some) + rng.normal(0, 10, (some, 3))
            own = scan.findings[scan.findings[:, 4] > 0]
            if len(own) and self.learns_scan_nodules and rng.random() < self._own_share:
                centers_mm[0] = rng.choice(own)[:3] + rng.uniform(-20, 20, 3) * step_mm
            # Thick slices have to stay slices, and a wide view usually shows the body upright.
            is_free = rng.random() < (0.4 if step_mm > 2 else 1)
            tilt = 2.0 if is_free and (step_mm > 2 or scan.spacing_mm[0] < 1.5) else 0.15
            poses = random_poses(some, step_mm, tilt, 3.0 if is_free else 0.25, rng)
            poses *= np.exp(rng.normal(-0.07, 0.16, (some, 1, 1)))
            poses[:, :, 2] *= rng.choice([-1, 1], (some, 1))
            poses[:, :, 0] *= rng.choice([-1, 1], (some, 1)) if is_free else 1
            parts.append(scan.cubes(centers_mm, poses, SIZE))
        return Cubes(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(Cubes)))

    @property
    def _own_share(self) -> float:
        """How often a scan is seen at one of its own nodules. A few would be learnt by heart."""
        return min(len(self.scans) / 200, 1)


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
    hu: Tensor,
    known: Tensor,
    votes: Tensor,
    owner: Tensor,
    table: Tensor,
    step_mm: float,
    is_real: bool,
) -> Crops:
    steps_mm, are_real = torch.full((len(hu),), step_mm), torch.full((len(hu),), is_real)
    return Crops(
        hu, known, votes, owner, table[..., :3], table[..., 3], table[..., 4], steps_mm, are_real
    )


def _paint(
    hu: Tensor, lung: Tensor, findings: Tensor, kinds: list[Stamps], step_mm: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Paint stamps into the lung. Gives the HU, votes and owners, and a row for each stamp."""
    count, side = len(hu), lesions.SIZE
    fill, air, votes, is_lesion = (
        torch.cat([getattr(kind, f.name).unflatten(0, (count, -1)) for kind in kinds], 1).flatten(
            0, 1
        )
        for f in fields(Stamps)
    )
    sites = _sites(hu, lung)
    is_placed = _are_apart(sites, _diameters(votes).view(count, -1), findings).view(-1, 1, 1, 1)
    is_placed = is_placed * chance(len(fill), 0.9)
    # The scanner's blur, which is often wider across the slices.
    sigma = (uniform(len(fill), 0.3, 0.75) / step_mm).clamp(min=0.3)
    across = gaussian(side, sigma + uniform(len(fill), 0, 1) ** 2 / step_mm)
    within, window = gaussian(side, sigma), ((side / 2 - offsets(side).norm(dim=0)) / 3).clamp(0, 1)
    fill, air = (along_axes(part * window, across, within) * is_placed for part in (fill, air))

    # Each stamp's voxels, as flat indices into the cubes padded by half a stamp.
    padded = SIZE + side
    strides = torch.tensor([padded**2, padded, 1])
    starts = (sites * strides).sum(-1) + padded**3 * torch.arange(count)[:, None]
    steps = ((offsets(side) + (side - 1) / 2).long() * strides.view(3, 1, 1, 1)).sum(0)
    index = starts.view(-1, 1, 1, 1) + steps

    def under(cubes: Tensor) -> Tensor:
        return pad(cubes, (side // 2,) * 6).take(index)

    def spread(stamps: Tensor) -> Tensor:
        cubes = torch.zeros(count * padded**3).index_add_(0, index.ravel(), stamps.ravel())
        return pad(cubes.view(count, padded, padded, padded), (-side // 2,) * 6)

    # The lung's mask is coarse, so near the wall the CT itself says where lung ends.
    near = blur(lung, 1.5 / step_mm + 0.3)
    room = (near * 8).clamp_(max=1)
    inner = (near * 10 - 8.5).clamp_(0, 1)
    is_lung = torch.maximum(inner, ((-150 - hu) / 400).clamp_(0, 1) * room)
    whole = votes.sum((1, 2, 3))
    votes = votes * under(is_lung) * is_placed * is_lesion
    volume = votes.sum((1, 2, 3)).clamp(min=1e-3)
    excess_hu = ((fill + air) * votes * under((-hu).clamp(min=0))).sum((1, 2, 3)) / volume
    diameters_mm = _diameters(votes) * step_mm
    is_clear = (volume > 0.4 * whole) & (diameters_mm > SMALLEST_MM)
    is_clear &= (excess_hu > FAINTEST_HU) & (excess_hu * diameters_mm > FAINTEST_HU_MM)
    labels = (volume > 1) * torch.where(is_clear, 1.0, -1.0)
    centers = (votes.flatten(1) @ offsets(side).flatten(1).T) / volume[:, None]
    centers += sites.view(-1, 3) - 0.5
    table = torch.cat([centers, _diameters(votes)[:, None], labels[:, None]], 1)

    filled, emptied = spread(fill) * room, spread(air).clamp_(max=1) * inner
    # Vessels look fuller inside ground glass, and a lesion has noise as other tissue has.
    vessels = ((hu + 800) / 400).clamp_(0, 1) * uniform(count, 0, 1.2)
    filled *= 1 + vessels * (1 - filled).clamp_(min=0)
    hu = looks.fill_air(hu, filled, uniform(count, 10, 80))
    hu = torch.lerp(hu, uniform(count, -1000, -930), emptied)
    grain = uniform(count, 4, 25) / step_mm * torch.randn_like(hu)
    hu += grain * torch.maximum(filled, emptied).clamp_(0, 1)
    slots = torch.arange(1.0, PAINTED + 1).repeat(count).view(-1, 1, 1, 1)
    return hu, spread(votes), spread((votes > 0.01) * slots), table.view(count, PAINTED, 5)


def _sites(hu: Tensor, lung: Tensor) -> Tensor:
    """Voxels for the lesions' centres: free in the lung, at its wall, or on a vessel."""
    lung, hu = (avg_pool3d(cubes[:, None], 2)[:, 0] for cubes in (lung, hu))
    inside = (lung > 0.5) * (offsets(SIZE // 2).abs().amax(0) < (SIZE - 2 * MARGIN) / 4)
    depth = blur(lung, 2.0)
    kinds = (inside * depth, inside * (depth < 0.85), inside * (hu > -550) * (depth > 0.6))
    shares = (0.38, 0.42, 0.2)
    weights = sum(
        share * kind / (kind.sum((1, 2, 3), keepdim=True) + 50)
        for share, kind in zip(shares, kinds, strict=True)
    )
    return 2 * pick_voxels(1e3 * weights, PAINTED) + torch.randint(2, (len(hu), PAINTED, 3))


def _are_apart(sites: Tensor, diameters: Tensor, findings: Tensor) -> Tensor:
    """Whether each site is clear of the scan's own findings, and of the sites that outrank it."""
    gaps = (sites[:, :, None] - sites[:, None]).float().norm(dim=-1)
    ranks = torch.rand_like(diameters) + diameters / 30
    clashes = gaps < 0.7 * (diameters[:, :, None] + diameters[:, None]) + 4
    clashes &= ranks[:, :, None] < ranks[:, None]
    gaps = (sites[:, :, None] - findings[:, None, :, :3]).norm(dim=-1)
    covers = gaps < 0.6 * (diameters[:, :, None] + findings[:, None, :, 3]) + 2
    return ~clashes.any(2) & ~(covers & (findings[:, None, :, 3] > 4.5)).any(2)


def _diameters(votes: Tensor) -> Tensor:
    return (6 / np.pi * votes.sum((1, 2, 3))) ** (1 / 3)

"""Whole chests with disease painted in, which the chest network learns from.

In a healthy scan all of the lung holds air, so a threshold outlines it. What is painted in
afterwards then comes with its labels: where the lung is, and which part of it is opaque.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from LungCADLib.geometry.patches import UNSEEN_HU
from LungCADLib.training.simulation import looks
from LungCADLib.training.simulation.fields import (
    blur,
    chance,
    distances,
    field,
    log_uniform,
    offsets,
    pick_voxels,
    ramp,
    rotations,
    uniform,
)
from LungCADLib.training.simulation.sources import Cubes, PackedScans, random_poses

SIZE, STEP_MM = 80, 4.0
# Lung that has lost this share of its air is opaque. A shallow breath takes less.
OPAQUE_SHARE = 0.24
MASS_MM = (16.0, 115.0)
CHESTS_PER_SCAN = 2


@dataclass(frozen=True)
class Chests:
    """`labels` has a channel each for right lung, left lung, opaque lung and mass."""

    hu: Tensor
    labels: Tensor
    known: Tensor

    def mirrored(self, rng: np.random.Generator) -> "Chests":
        """At random with left for right, and moved a little."""
        hu, labels, known = self.hu, self.labels, self.known
        if rng.random() < 0.35:
            hu, labels, known = hu.flip(-1), labels[:, [1, 0, 2, 3]].flip(-1), known.flip(-1)
        shifts = rng.integers(-3, 4, 3).tolist()
        return Chests(*(part.roll(shifts, (-3, -2, -1)) for part in (hu, labels, known)))


def simulate_chests(scans: PackedScans, count: int, rng: np.random.Generator) -> Chests:
    cubes = _bodies(scans, count, rng)
    seen, positions = cubes.hu > -1200, offsets(SIZE)
    hu, lungs = _with_wide_aorta(cubes.hu, cubes.lungs, positions)
    lung = lungs.sum(1)
    # Disease reaches the wall, which lies in the voxels just outside the mask.
    room = (blur(lung, 0.7) * 8).clamp_(max=1)
    side = torch.lerp(*lungs.unbind(1), chance(count, 0.5))
    side_room = (blur(side, 0.7) * 8).clamp_(max=1)

    hu = looks.vary_lung(looks.vary_blood(hu, STEP_MM), lung, STEP_MM)
    hu = _with_bowel_gas(hu, lung)
    collapse = _lobe(side, positions) * side_room * chance(count, 0.32)
    fluid = _effusion(torch.lerp(side, lung, chance(count, 0.35)), positions) * chance(count, 0.2)
    patches = _patches(lung, positions) * chance(count, 0.3)
    fibrosis = _fibrosis(lung, positions) * chance(count, 0.08)
    # Dependent haze is normal, as long as it is thin or faint.
    dependent = _effusion(lung, positions, 0.2) * uniform(count, 0, 0.2) * chance(count, 0.3)
    hu = looks.fill_air(hu, dependent)
    fill = ((patches + fibrosis) * room).clamp_(max=1)
    hu = looks.fill_air(hu, fill, uniform(count, 10, 70))
    hu = looks.fill_air(hu, collapse, uniform(count, 20, 110))
    hu = torch.lerp(hu, uniform(count, -5, 30), fluid * (hu < 60))
    opaque = torch.maximum(
        ramp((blur(fill, 0.8) - OPAQUE_SHARE) * 8), torch.maximum(collapse, fluid)
    )

    hu, squeezed = _with_pneumothorax(hu, side * chance(count, 0.06))
    opaque = torch.maximum(opaque * (hu > -800), squeezed)
    masses, known = torch.zeros_like(hu), _away_from_findings(cubes.findings)
    for share in (0.65, 0.35):
        hu, mass, beyond = _with_mass(hu, lung, room, positions, chance(count, share))
        masses, known = torch.maximum(masses, mass), known * (1 - beyond)
    hu += (
        uniform(count, 0, 8) * field(SIZE, uniform(count, 1, 4), 24) * torch.maximum(opaque, masses)
    )
    # A mass within dense lung can't be told from it.
    hidden = masses * ramp((blur(opaque, 2.0) - 0.3) * 4)
    labels = torch.cat(
        [lungs, torch.stack([torch.maximum(opaque, masses) * lung, (masses - hidden) * lung], 1)], 1
    )

    push = collapse * uniform(count, -0.2, 1) - 0.3 * fluid * uniform(count, 0, 1)
    stack = torch.cat(
        [(hu.masked_fill(~seen, UNSEEN_HU) - UNSEEN_HU)[:, None], known[:, None], labels], 1
    )
    stack = _warped(stack, push, positions)
    hu = stack[:, 0] + UNSEEN_HU
    seen = hu > -1200
    hu = looks.vary_scanner(hu, STEP_MM, 8.0).masked_fill_(~seen, UNSEEN_HU)
    hu, shown = _narrowed(hu, positions)
    return Chests(hu, stack[:, 2:] * shown[:, None], torch.maximum(stack[:, 1], 1 - shown))


def _bodies(scans: PackedScans, count: int, rng: np.random.Generator) -> Cubes:
    """Chests of every build. A mirrored one has its lungs' labels swapped."""
    parts = []
    for start in range(0, count, CHESTS_PER_SCAN):
        scan, some = scans.draw(), min(CHESTS_PER_SCAN, count - start)
        poses = random_poses(some, STEP_MM, 0.07, 0.15, rng) * np.exp(
            rng.normal(0, 0.06, (some, 1, 3))
        )
        is_child = rng.random((some, 1, 1)) < 0.06
        poses *= np.exp(rng.normal(0.02, 0.08, (some, 1, 1))) * np.where(is_child, 1.5, 1)
        is_mirrored = rng.random() < 0.35
        poses[:, :, 2] *= -1 if is_mirrored else 1
        centers_mm = scan.lung_points_mm[::50].mean(axis=0) + rng.normal(0, (35, 15, 15), (some, 3))
        is_long = not scan.is_cut and rng.random() < 0.3
        centers_mm[:, 0] += is_long * rng.normal(0, 70, some)
        cubes = scan.cubes(centers_mm, poses, SIZE, extended=is_long)
        parts.append(
            (cubes.hu, cubes.lungs.flip(1) if is_mirrored else cubes.lungs, cubes.findings)
        )
    return Cubes(*map(torch.cat, zip(*parts, strict=True)))


def _from_point(weights: Tensor, positions: Tensor) -> Tensor:
    """Each voxel's offset from a point drawn by `weights`, shaped (sample, 3, ...)."""
    point = pick_voxels(weights, 1).view(-1, 3, 1, 1, 1) - (SIZE - 1) / 2
    return positions - point


def _with_wide_aorta(hu: Tensor, lungs: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """At random, the wide and winding aorta of old age, which bulges into the left lung.

    Gives the HU, and the lungs without it.
    """
    count, left = len(hu), lungs[:, 1]

    def middle(weights: Tensor, axis: int) -> Tensor:
        total = weights.sum((1, 2, 3), keepdim=True) + 1e-3
        return (weights * positions[axis]).sum((1, 2, 3), keepdim=True) / total

    height, depth, across = middle(left, 0), middle(left, 1), middle(left, 2)
    between = (across + middle(lungs[:, 0], 2)) / 2
    along = (positions[0] - height) / 20
    wind = torch.cos(along * uniform(count, 0.5, 2) + uniform(count, -1, 1))
    row = depth + uniform(count, 1, 7) + uniform(count, 0, 2) * wind
    column = torch.lerp(
        between, across, uniform(count, 0.25, 0.45) + uniform(count, 0, 0.15) * wind
    )
    # At its top it turns forward into the arch.
    above = (along - uniform(count, 0.5, 0.9)).clamp(min=0) * 20
    ahead = (row - positions[1] - (row - positions[1]).clamp(0, 12) * ramp((above - 0.5) / 3)).abs()
    apart = (ahead.square() + (positions[2] - column).square() + above.square()).sqrt()
    aorta = ramp(uniform(count, 3.3, 5.2) - apart) * chance(count, 0.4)
    return looks.fill_air(hu, aorta, uniform(count, 25, 60)), lungs * (1 - aorta)[:, None]


def _lobe(side: Tensor, positions: Tensor) -> Tensor:
    """A wedge of one lung, bounded by one or two curved planes; at times all of it."""
    count = len(side)
    heights = (rotations(count)[:, :2] @ _from_point(side, positions).flatten(2)).view(
        count, 2, *side.shape[1:]
    )
    heights = heights + (uniform(count, 0.5, 3) * field(SIZE, uniform(count, 8, 20), 8))[:, None]
    # A segment at the lung's edge leaves a cap of a few centimetres.
    top = heights[:, 0].masked_fill(side < 0.5, -1e3).amax((1, 2, 3), keepdim=True).clamp(min=0)
    heights[:, 0] -= (top - uniform(count, 6, 15)) * chance(count, 0.45)
    wedge = torch.minimum(heights[:, 0], heights[:, 1] + 100 * chance(count, 0.7))
    wedge = ramp((wedge + 200 * chance(count, 0.15)) / log_uniform(count, 0.7, 3))
    bronchi = ramp(field(SIZE, uniform(count, 1, 2), 24) - 1.8) * chance(count, 0.3)
    return wedge * (1 - 0.5 * bronchi)


def _effusion(lung: Tensor, positions: Tensor, most: float = 1.0) -> Tensor:
    """Fluid at the back and the base, which climbs the wall."""
    count = len(lung)
    height = uniform(count, 0, 0.7) * positions[0] - positions[1]
    height = (
        height + uniform(count, 0, 22) * blur(lung, 3.5) + field(SIZE, uniform(count, 6, 15), 8)
    )
    floor = height.masked_fill(lung < 0.5, 1e3).amin((1, 2, 3), keepdim=True).clamp(max=100)
    level = floor + 2 + most * uniform(count, 3, 28)
    return ramp(level - height) * (blur(lung, 0.7) * 8).clamp_(max=1)


def _patches(lung: Tensor, positions: Tensor) -> Tensor:
    """Pneumonia: patches or a whole region of ground glass or consolidation."""
    count = len(lung)
    reach = _from_point(lung, positions).norm(dim=1) / log_uniform(count, 7, 70)
    outer = (1 - blur(lung, 3.0)) * uniform(count, 0, 4) * chance(count, 0.5)
    lumps = field(SIZE, log_uniform(count, 2.5, 12), 24) * uniform(count, 0.05, 1)
    amount = (uniform(count, 0.2, 1.2) - uniform(count, 1, 2) * reach.square()).clamp_(max=0.6)
    extent = ramp(
        (amount + lumps + outer - outer.amax((1, 2, 3), keepdim=True) / 2)
        * log_uniform(count, 1.5, 8)
    )
    texture = 1 + uniform(count, 0, 0.3) * field(SIZE, uniform(count, 1, 3), 24)
    return extent * (reach < 1.5) * (log_uniform(count, 0.25, 1.5) * texture).clamp_(0, 1)


def _fibrosis(lung: Tensor, positions: Tensor) -> Tensor:
    """A coarse net under the pleura, worst at the base."""
    count = len(lung)
    outer = ramp((uniform(count, 0.7, 0.98) - blur(lung, 3.0)) * 6)
    basal = ramp((uniform(count, -10, 25) - positions[0] + 0.4 * positions[1]) / 15)
    net = 1 + uniform(count, 0.2, 0.6) * torch.randn_like(lung)
    return outer * basal * (uniform(count, 0.2, 0.6) * net).clamp_(0, 1)


def _with_pneumothorax(hu: Tensor, side: Tensor) -> tuple[Tensor, Tensor]:
    """Air around a lung that has shrunk. Gives the HU, and where the lung became opaque."""
    count = len(hu)
    core = ramp((blur(side, 5.0) - uniform(count, 0.55, 0.85)) * 25) * side
    share = uniform(count, 0, 1).square() * core
    hu = torch.lerp(
        looks.fill_air(hu, share), torch.full_like(hu, -1000), (side - core) * (side > 0.7)
    )
    return hu, ramp((share - OPAQUE_SHARE) * 8)


def _with_mass(
    hu: Tensor, lung: Tensor, room: Tensor, positions: Tensor, is_present: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A lumpy, at times hollow mass, which may grow into the hilum, mediastinum or wall.

    Gives the HU, the mass, and its part outside the lung, which has no sure label.
    """
    count = len(hu)
    medial = torch.exp(-(positions[2] / 14).square() - (positions[1] / 16).square())
    sites = lung * torch.lerp(
        torch.ones_like(lung), medial * (1 - blur(lung, 1.5)), chance(count, 0.35)
    )
    radius = log_uniform(count, *MASS_MM) / (2 * STEP_MM)
    stretch = (0.15 * torch.randn(count, 3, 1)).exp()
    turned = (rotations(count) * stretch) @ _from_point(sites, positions).flatten(2)
    lumps = uniform(count, 0.03, 0.22) * field(SIZE, radius * uniform(count, 0.5, 1.2))
    depth = radius * (1 + lumps) - turned.norm(dim=1).view_as(hu)
    mass = ramp(depth / log_uniform(count, 0.8, 2)) * is_present
    invaded = torch.maximum(room, chance(count, 0.4) * (hu > -200))
    halo = ramp((depth + 2) / 4) * uniform(count, 0, 0.3) * chance(count, 0.4) * is_present
    hu = looks.fill_air(hu, torch.maximum(mass * invaded, halo * room), uniform(count, 20, 85))
    cavity = ramp(depth - radius * uniform(count, 0.2, 0.7)) * chance(count, 0.15) * mass * lung
    return (
        torch.lerp(hu, torch.full_like(hu, -950), cavity),
        mass,
        mass * (invaded - lung).clamp_(min=0),
    )


def _with_bowel_gas(hu: Tensor, lung: Tensor) -> Tensor:
    """Pockets of gas, at times mottled with stool, in the soft tissue below the lungs."""
    count = len(hu)
    below = (lung.flip(1).cumsum(1).flip(1) > 4) & (lung.cumsum(1) < 0.1)
    soft = below * (blur(lung, 1.0) < 0.04) * (blur(((hu > -200) & (hu < 170)).float(), 1.5) > 0.8)
    gas = ramp((field(SIZE, uniform(count, 4, 14)) - uniform(count, 0.3, 1.5)) * 4) * blur(
        soft.float(), 0.6
    )
    gas *= (1 - uniform(count, 0, 0.7) * torch.rand_like(hu) * chance(count, 0.5)) * chance(
        count, 0.35
    )
    return torch.lerp(hu, torch.full_like(hu, -990), gas)


def _away_from_findings(findings: Tensor) -> Tensor:
    """0 around the scan's own large findings, whose outline a threshold gets wrong."""
    apart = distances(findings[..., :3], torch.arange(SIZE)).flatten(2)
    is_near = (apart < 0.8 * findings[..., 3:4] + 1) & (findings[..., 3:4] * STEP_MM > 14)
    return 1 - is_near.any(1).view(-1, SIZE, SIZE, SIZE).float()


def _warped(stack: Tensor, shrinking: Tensor, positions: Tensor) -> Tensor:
    """Another shape of body, in which `shrinking` lung pulls its neighbours in."""
    count = len(stack)
    grain = uniform(count, 10, 22).repeat_interleave(3, 0)
    moves = field(SIZE, grain, 8).view(count, 3, SIZE, SIZE, SIZE) * (
        0.11 * grain * uniform(3 * count, 0, 1)
    ).view(count, 3, 1, 1, 1)
    moves -= 170 * torch.stack(torch.gradient(blur(shrinking, 9.0), dim=(1, 2, 3)), 1)
    grid = ((positions + moves) * (2 / SIZE)).flip(1).permute(0, 2, 3, 4, 1)
    return grid_sample(stack, grid, padding_mode="border", align_corners=False)


def _narrowed(hu: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """At random: a round field of view, a short scan, or a small block set in soft tissue.

    Gives the HU, and 1 where the chest still shows.
    """
    count = len(hu)
    apart = (positions - 14 * torch.randn(count, 3, 1, 1, 1)).abs()
    across = torch.hypot(positions[1] - uniform(count, -9, 5), positions[2] - uniform(count, -5, 9))
    in_field = across < uniform(count, 22, 48) + 100 * chance(count, 0.75)
    in_range = apart[:, 0] < uniform(count, 8, 35) + 100 * chance(count, 0.78)
    half = uniform(count, 11, 20) + 100 * chance(count, 0.92)
    in_block, in_shell = apart.amax(1) < half, apart.amax(1) < half + 3 * chance(count, 0.6)
    hu = torch.where(in_field | (hu <= UNSEEN_HU), hu, -1024)
    hu = torch.where(in_block, hu, 40).masked_fill_(~(in_range & in_shell), UNSEEN_HU)
    return hu, (in_field & in_range & in_block).float()

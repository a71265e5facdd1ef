"""Whole chests with disease painted in, which the chest network learns from.

In a healthy scan all of the lung holds air, so a threshold outlines it. What is painted in
afterwards then comes with its labels: where the lung is, and which part of it is opaque.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from LungCADLib.geometry.patches import UNSEEN_HU
from LungCADLib.training.simulation import looks
from LungCADLib.training.simulation.fields import (
    blur,
    chance,
    distances,
    field,
    lengths,
    log_uniform,
    offsets,
    pick_voxels,
    ramp,
    rotations,
    uniform,
)
from LungCADLib.training.simulation.organs import is_organ, reshaped, vary_contrast, with_hernia
from LungCADLib.training.simulation.sources import SEEN_HU, Cubes, PackedScans, random_poses

SIZE, STEP_MM = 80, 4.0
# Lung that has lost this share of its air is opaque. A shallow breath takes less.
OPAQUE_SHARE = 0.24
MASS_MM = (15.0, 115.0)
MIRRORED_SHARE = 0.25


@dataclass(frozen=True)
class Chests:
    """`labels` has a channel each for right lung, left lung, opaque lung and mass. `organs` holds
    1 + the place in ORGANS, and 0 for any other tissue.
    """

    hu: Tensor
    labels: Tensor
    organs: Tensor
    known: Tensor

    def mirrored(self, rng: np.random.Generator) -> "Chests":
        """At random with left for right, and moved a little."""
        parts = [self.hu, self.labels, self.organs, self.known]
        if rng.random() < MIRRORED_SHARE:
            parts[1] = self.labels[:, [1, 0, 2, 3]]
            parts = [part.flip(-1) for part in parts]
        shifts = rng.integers(-3, 4, 3).tolist()
        return Chests(*(part.roll(shifts, (-3, -2, -1)) for part in parts))


def simulate_chests(
    scans: PackedScans, count: int, rng: np.random.Generator, healthy: bool = False
) -> Chests:
    """Chests of other builds and scanners and, unless they are to be `healthy`, with disease."""
    cubes, organs = _bodies(scans, count, rng)
    seen, positions, lung = cubes.hu > SEEN_HU, offsets(SIZE), cubes.lungs.sum(1)
    hu = looks.vary_lung(vary_contrast(cubes.hu, organs, STEP_MM), lung, STEP_MM)
    hu, lungs, organs = with_hernia(_with_bowel_gas(hu, lung), cubes.lungs, organs)
    labels = torch.cat([lungs, torch.zeros_like(lungs)], 1)
    chests = Chests(hu, labels, organs, _away_from_findings(cubes.findings))
    shrinking = swelling = torch.zeros_like(hu)
    if not healthy:
        chests, shrinking = _with_dense_lung(chests, positions)
        chests, swelling = _with_masses(chests, positions)

    shifted = chests.hu.masked_fill(~seen, UNSEEN_HU) - UNSEEN_HU
    stack = torch.cat([shifted[:, None], chests.known[:, None], chests.labels], 1)
    stack, organs = reshaped(stack, chests.organs, lung, shrinking, swelling)
    hu = stack[:, 0] + UNSEEN_HU
    hu = looks.vary_scanner(hu, STEP_MM, 8.0).masked_fill_(hu <= SEEN_HU, UNSEEN_HU)
    hu, shown = _narrowed(hu, positions)
    known = torch.maximum(stack[:, 1], 1 - shown)
    return Chests(hu, stack[:, 2:] * shown[:, None], organs * shown, known)


def _with_dense_lung(chests: Chests, positions: Tensor) -> tuple[Chests, Tensor]:
    """At random: collapse, fluid, pneumonia, fibrosis or a pneumothorax.

    Also gives how much each voxel shrinks, which pulls its neighbours in.
    """
    hu, lungs, count = chests.hu, chests.labels[:, :2], len(chests.hu)
    lung, side = lungs.sum(1), torch.lerp(*lungs.unbind(1), chance(count, 0.5))
    collapse = _lobe(side, positions) * _room(side) * chance(count, 0.3)
    fluid = _effusion(torch.lerp(side, lung, chance(count, 0.35)), positions) * chance(count, 0.16)
    patches = _patches(lung, positions) * chance(count, 0.27)
    fibrosis = _fibrosis(lung, positions) * chance(count, 0.07)
    # Dependent haze is normal, as long as it is thin or faint.
    dependent = _effusion(lung, positions, 0.2) * uniform(count, 0, 0.2) * chance(count, 0.3)
    hu = looks.fill_air(hu, dependent)
    fill = ((patches + fibrosis) * _room(lung)).clamp_(max=1)
    hu = looks.fill_air(hu, fill, uniform(count, 10, 70))
    hu = looks.fill_air(hu, collapse, uniform(count, 20, 110))
    hu = torch.lerp(hu, uniform(count, -5, 30), fluid * (hu < 60))
    opaque = torch.maximum(
        ramp((blur(fill, 0.8) - OPAQUE_SHARE) * 8), torch.maximum(collapse, fluid)
    )
    hu, squeezed = _with_pneumothorax(hu, side * chance(count, 0.05))
    labels = chests.labels.clone()
    labels[:, 2] = torch.maximum(opaque * (hu > -800), squeezed) * lung
    shrinking = collapse * uniform(count, -0.2, 1) - 0.3 * fluid * uniform(count, 0, 1)
    return replace(chests, hu=hu, labels=labels), shrinking


def _with_masses(chests: Chests, positions: Tensor) -> tuple[Chests, Tensor]:
    """At random, one or two masses. Also gives how much each voxel pushes its neighbours away."""
    hu, labels, known, count = chests.hu, chests.labels.clone(), chests.known, len(chests.hu)
    lung, opaque, masses = labels[:, :2].sum(1), labels[:, 2], torch.zeros_like(hu)
    airless = opaque * (hu > -250)
    for share in (0.7, 0.4):
        before = hu
        hu, mass, unseen = _with_mass(hu, lung, chests.organs, positions, chance(count, share))
        # The haze around a mass is opaque too.
        lost = (hu - before) / (40 - before).clamp(min=100)
        opaque = torch.maximum(opaque, ramp((lost - OPAQUE_SHARE) * 8) * lung)
        masses, known = torch.maximum(masses, mass), known * (1 - unseen)
    texture = uniform(count, 0, 10) * field(SIZE, uniform(count, 1, 4), 24)
    hu = hu + texture * torch.maximum(opaque, masses)
    # A mass within airless lung can't be told from it.
    labels[:, 3] = masses * ramp((0.65 - blur(airless, 2.0)) * 4)
    labels[:, 2] = torch.maximum(opaque, masses * lung)
    swelling = masses * uniform(count, 0, 1) * chance(count, 0.6)
    return replace(chests, hu=hu, labels=labels, known=known), swelling


def _room(lung: Tensor) -> Tensor:
    """Where disease can be. It reaches the wall, which lies in the voxels just outside the mask."""
    return (blur(lung, 0.7) * 8).clamp_(max=1)


def _bodies(scans: PackedScans, count: int, rng: np.random.Generator) -> tuple[Cubes, Tensor]:
    """Chests of every build, and their organs. A mirrored one has its lungs' labels swapped."""
    parts = []
    for _ in range(count):
        scan = scans.draw()
        poses = random_poses(1, STEP_MM, 0.07, 0.15, rng) * np.exp(rng.normal(0, 0.06, 3))
        is_child, is_mirrored = rng.random() < 0.06, rng.random() < MIRRORED_SHARE
        poses *= np.exp(rng.normal(0.02, 0.08)) * (1.5 if is_child else 1)
        poses[:, :, 2] *= -1 if is_mirrored else 1
        centers_mm = scan.lung_points_mm[::50].mean(axis=0) + rng.normal(0, (35, 15, 15), (1, 3))
        is_long = not scan.is_cut and rng.random() < 0.3
        centers_mm[:, 0] += is_long * rng.normal(0, 70)
        cubes = scan.cubes(centers_mm, poses, SIZE, is_long)
        lungs = cubes.lungs.flip(1) if is_mirrored else cubes.lungs
        organs = scan.organs(centers_mm, poses, SIZE, is_long)
        parts.append((cubes.hu, lungs, cubes.findings, organs))
    hu, lungs, findings, organs = map(torch.cat, zip(*parts, strict=True))
    return Cubes(hu, lungs, findings), organs


def _from_point(weights: Tensor, positions: Tensor) -> Tensor:
    """Each voxel's offset from a point drawn by `weights`, shaped (sample, 3, ...)."""
    point = pick_voxels(weights, 1).view(-1, 3, 1, 1, 1) - (SIZE - 1) / 2
    return positions - point


def _lobe(side: Tensor, positions: Tensor) -> Tensor:
    """A wedge of one lung, bounded by one or two curved planes; at times all of it."""
    count = len(side)
    heights = (rotations(count)[:, :2] @ _from_point(side, positions).flatten(2)).view(
        count, 2, *side.shape[1:]
    )
    heights = heights + (uniform(count, 0.5, 3) * field(SIZE, uniform(count, 8, 20), 8))[:, None]
    # A segment at the lung's edge leaves a cap of a few centimetres.
    top = heights[:, 0].masked_fill(side < 0.5, -1e3).amax((1, 2, 3), keepdim=True).clamp(min=0)
    heights[:, 0] -= (top - uniform(count, 3.5, 14)) * chance(count, 0.55)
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
    return ramp(level - height) * _room(lung)


def _patches(lung: Tensor, positions: Tensor) -> Tensor:
    """Pneumonia: patches or a whole region of ground glass or consolidation."""
    count = len(lung)
    reach = lengths(_from_point(lung, positions)) / log_uniform(count, 7, 70)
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
    hu: Tensor, lung: Tensor, organs: Tensor, positions: Tensor, is_present: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A lumpy, at times hollow mass. It may grow through fat, and then wraps the organs there.

    Gives the HU, the mass, and its part in other soft tissue, where it can't be seen.
    """
    count = len(hu)
    # Half lie against the heart, the great vessels or the airways; some of those beside the lung.
    central = blur(is_organ(organs, "aorta", "vessels", "airways", "heart"), 2.5).clamp_(max=0.25)
    is_mediastinal = chance(count, 0.15)
    beside = torch.lerp(lung, (organs == 0) * blur(is_organ(organs, "airways"), 3), is_mediastinal)
    is_central = torch.maximum(chance(count, 0.4), is_mediastinal)
    sites = torch.lerp(lung, beside * central.square(), is_central)
    radius = uniform(count, *np.sqrt(MASS_MM)).square() / (2 * STEP_MM)
    radius = radius * (1 - 0.35 * is_mediastinal)
    stretch = (0.15 * torch.randn(count, 3, 1)).exp()
    turned = (rotations(count) * stretch) @ _from_point(sites, positions).flatten(2)
    lumps = uniform(count, 0.03, 0.3) * field(SIZE, radius * uniform(count, 0.4, 1.2))
    grain = field(SIZE, uniform(count, 1, 2.5), 24)
    ragged = uniform(count, 0, 1.3).square() * grain
    depth = radius * (1 + lumps) + ragged - lengths(turned).view_as(hu)
    mass = ramp(depth / log_uniform(count, 0.8, 2.5)) * is_present

    room, is_invasive = _room(lung), torch.maximum(chance(count, 0.45), is_mediastinal)
    soft = (organs == 0) * (hu > -200) * is_invasive
    soft *= torch.maximum(ramp((blur(lung, 2.5) - 0.1) * 10), ramp((central - 0.05) * 20))
    unseen = mass * soft * (1 - room) * (hu > -20)
    mass *= torch.maximum(room, soft)
    # The lung behind a blocked bronchus is hazy or streaked.
    reach = uniform(count, 1, 2.6).square()
    halo = ramp((depth + reach) / (2 * reach)) * (1 + uniform(count, 0, 0.7) * grain).clamp_(0, 2)
    halo *= uniform(count, 0, 0.42) * chance(count, 0.55) * is_present
    hu = looks.fill_air(hu, torch.maximum(mass, halo * room), uniform(count, 20, 85))
    # Its middle may have died, or emptied.
    core = ramp(depth - radius * uniform(count, 0.2, 0.7)) * mass * lung
    hu = hu - core * uniform(count, 10, 45) * chance(count, 0.3)
    hu = torch.lerp(hu, torch.full_like(hu, -950), core * chance(count, 0.12))
    return hu, mass * torch.maximum(lung, soft), unseen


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


def _narrowed(hu: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """At random: a round field of view, a short scan, or a small block set in soft tissue.

    Gives the HU, and 1 where the chest still shows.
    """
    count = len(hu)
    apart = (positions - 14 * torch.randn(count, 3, 1, 1, 1)).abs()
    across = torch.hypot(positions[1] - uniform(count, -9, 5), positions[2] - uniform(count, -5, 9))
    is_whole = chance(count, 0.95)  # The others are both, as a scan of the heart is.
    in_field = across < uniform(count, 22, 42) + 100 * chance(count, 0.8) * is_whole
    in_range = apart[:, 0] < uniform(count, 8, 35) + 100 * chance(count, 0.82) * is_whole
    half = uniform(count, 11, 20) + 100 * chance(count, 0.92)
    in_block, in_shell = apart.amax(1) < half, apart.amax(1) < half + 3 * chance(count, 0.6)
    hu = torch.where(in_field | (hu <= UNSEEN_HU), hu, -1024)
    hu = torch.where(in_block, hu, 40).masked_fill_(~(in_range & in_shell), UNSEEN_HU)
    return hu, (in_field & in_range & in_block).float()

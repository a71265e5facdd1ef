"""Lesions to paint into a lung: drawn ones of every shape that cancers take, and real ones."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from LungCADLib.training.simulation.fields import (
    blur,
    chance,
    field,
    lengths,
    log_uniform,
    offsets,
    ramp,
    rotations,
    uniform,
)
from LungCADLib.training.simulation.sources import PackedNodules, tensor

TISSUE_HU = 40.0
DISTRACTOR_SHARE = 0.12
# The share of its air that ground glass takes from the lung.
GROUND_GLASS = (0.09, 0.55)


@dataclass(frozen=True)
class Stamps:
    """Lesions in the middle of cubes.

    `fill` is the share of air that turns to tissue, `air` the share of all that turns to air,
    and `votes` the outline. `is_lesion` is 0 for a distractor, which no reader would mark.
    """

    fill: Tensor
    air: Tensor
    votes: Tensor
    is_lesion: Tensor

    @classmethod
    def dealt(cls, kinds: list["Stamps"], cubes: int) -> "Stamps":
        """The stamps in an order that gives each of so many cubes its share of every kind."""
        columns = zip(*(vars(kind).values() for kind in kinds), strict=True)
        shares = ([part.unflatten(0, (cubes, -1)) for part in column] for column in columns)
        return cls(*(torch.cat(share, 1).flatten(0, 1) for share in shares))


def drawn_stamps(diameter_mm: Tensor, step_mm: Tensor | float, size: int) -> Stamps:
    """Solid, part-solid and ground-glass lesions: lobulated, long, spiculated, hollow or with
    air bronchograms. Some are instead the strands and bands of a scarred lung.
    """
    count, radius = len(diameter_mm), diameter_mm / (2 * step_mm)
    is_lesion = 1 - chance(count, DISTRACTOR_SHARE)
    radii = _lesion_radii(radius).clamp_(max=0.42 * size)
    radii = torch.lerp(_distractor_radii_mm(count) / step_mm, radii, is_lesion)
    radius = torch.lerp(radii.amax(1, keepdim=True) / 2, radius, is_lesion)

    bends = field(size, (radius * uniform(count, 0.7, 1.5)).repeat_interleave(3), 8)
    bends = bends.view(count, 3, size, size, size)
    turned = (rotations(count) @ offsets(size).flatten(1)).view_as(bends)
    bent = turned + bends * (radius * uniform(count, 0.1, 0.66).square())[:, None]
    grain = field(size, (0.35 * radius).clamp(min=1.2), 20)
    # 1 on the surface, and 0 in the middle.
    reach = (bent / radii[..., None]).square().sum(1).sqrt()
    reach *= (uniform(count, 0.05, 0.48).square() * grain).exp()
    depth = (1 - reach) * radii.amin(1, keepdim=True)
    body = ramp(depth)

    kind = uniform(count, 0, 1) * is_lesion * (diameter_mm > 4.5)
    kind *= 1 - (diameter_mm > 35) * chance(count, 0.65)  # Most masses are solid.
    is_hazy, has_core = (kind > 0.36).float(), (kind > 0.58).float() * (diameter_mm > 7)
    # Ground glass and its core fade over a few mm, or end as sharply as the scanner can show.
    is_sharp = chance(count, 0.35)
    haze = ((1 - reach) / log_uniform(count, 0.04, 0.8) + 0.3).clamp_(0, 1).lerp_(body, is_sharp)
    haze *= log_uniform(count, *GROUND_GLASS) * (
        1 + uniform(count, 0, 0.7).square() * grain
    ).clamp_(min=0)
    core = uniform(count, 0.2, 0.75) - reach + uniform(count, 0, 0.65).square() * grain
    core = ramp(core * radius * (log_uniform(count, 0.2, 1.4) + is_sharp)) * body * has_core
    haze = torch.maximum(haze, core * (uniform(count, 0.55, 1.4) + 0.3 * is_sharp).clamp_(max=1))
    spicules = _spicules(turned + 0.5 * bends, reach) * is_lesion * (radius > 3)
    solid = torch.maximum(body, spicules * chance(count, 0.6))
    # A solid lesion's halo is thin. With a wider one, it would be a part-solid lesion.
    halo = (1 - (reach - 1) * step_mm * radius / uniform(count, 0.5, 1.5)).clamp_(0, 1) * (
        1 + 0.5 * grain
    ).clamp_(min=0)
    solid = torch.maximum(solid, halo * uniform(count, 0, 0.3) * chance(count, 0.3) * is_lesion)
    haze = torch.maximum(haze, 0.5 * spicules * has_core * chance(count, 0.5))
    fill = torch.lerp(
        solid * torch.lerp(uniform(count, 0.35, 1), 1 + 0 * radius, is_lesion), haze, is_hazy
    )

    is_roomy = (diameter_mm > 8) * is_lesion
    bubbles = ramp((grain - uniform(count, 0.9, 2)) * 2) * chance(count, 0.25)
    # Where two smooth fields are both near zero runs a winding tube.
    bronchi = uniform(count, 0.6, 1.6) / step_mm - torch.hypot(bends[:, 0], bends[:, 1]) * radius
    fill *= 1 - torch.maximum(bubbles, ramp(bronchi) * chance(count, 0.3)) * is_roomy
    wall = torch.lerp(1.5 / step_mm + 0 * radius, 0.65 * radius, uniform(count, 0, 1).square())
    cavity = ramp(depth - wall * (1 + uniform(count, 0, 0.35) * grain).clamp_(min=0.5))
    cavity *= chance(count, 0.3) * is_roomy * (1 - 0.8 * is_hazy)
    return Stamps(fill, (cavity > 0) * cavity * (1 - 0.5 * is_hazy), body, is_lesion)


def real_stamps(
    nodules: PackedNodules,
    diameters_mm: np.ndarray,
    step_mm: np.ndarray | float,
    size: int,
    rng: np.random.Generator,
) -> Stamps:
    """Outlined nodules of about these diameters, scaled to them, with a little of what surrounds
    them, such as spicules and feeding vessels. Some are faded to ground glass.
    """
    count, rows = len(diameters_mm), nodules.draw_near(diameters_mm, rng)
    own_mm = nodules.table["diameter_mm"][rows]
    steps_mm = own_mm / np.minimum(diameters_mm / step_mm, 0.65 * size)
    hu, votes, *_ = nodules.cubes(rows, steps_mm, np.zeros((count, 3)), size, rng)

    lung_hu = tensor(nodules.table["lung_hu"][rows]).view(-1, 1, 1, 1)
    fill = ((hu - lung_hu) / (TISSUE_HU - lung_hu)).clamp_(-0.1, 1.5)
    wall = ((blur((hu > -200) * (1 - votes), 2.0) - 0.15) * 6).clamp_(0, 1)
    around = (3 * blur(votes, uniform(count, 0.5, 2.5))).clamp_(max=1) * (1 - wall)
    fill *= torch.maximum(around, (2 * votes).clamp(max=1))
    # Enlarging spreads a thin edge into a haze.
    is_enlarged = tensor(diameters_mm > 1.5 * own_mm).view_as(lung_hu)
    fill = torch.lerp(fill, (fill * uniform(count, 1, 1.6)).clamp_(max=1), is_enlarged)
    typical = (fill * votes).sum((1, 2, 3), keepdim=True) / votes.sum((1, 2, 3), keepdim=True)
    faded = (log_uniform(count, *GROUND_GLASS) / typical.clamp(min=0.01)).clamp_(max=1)
    is_faded = chance(count, 0.25) * tensor(diameters_mm > 5.5).view_as(faded)
    fill *= torch.lerp(torch.ones_like(faded), faded, is_faded)
    return Stamps(fill, torch.zeros_like(fill), votes, torch.ones_like(faded))


def _lesion_radii(radius: Tensor) -> Tensor:
    """Three half-axes of an ellipsoid with the volume of a ball, shaped (sample, 3, 1, 1)."""
    count = len(radius)
    spread = uniform(count, 0.03, 0.2) + 0.22 * chance(count, 0.25) * (radius > 3.5)
    stretch = torch.randn(count, 3, 1, 1).clamp_(-1.6, 1.6) * spread
    return radius * (stretch - stretch.mean(1, keepdim=True)).exp()


def _distractor_radii_mm(count: int) -> Tensor:
    """No specks: once blurred they look like faint ground glass, and would teach to miss it."""
    thin = uniform(count, 0.4, 1.2)
    wide = torch.lerp(thin, uniform(count, 4, 16), chance(count, 0.5))
    return torch.cat([thin, wide, uniform(count, 10, 20)], 1)


def _spicules(positions: Tensor, reach: Tensor) -> Tensor:
    """Spikes that taper outward: noise that depends on the direction alone, cut ever higher."""
    count = len(positions)
    directions = (positions / (lengths(positions)[:, None] + 1e-6)).permute(0, 2, 3, 4, 1)
    directions = directions * uniform(count, 0.3, 0.9)[..., None]
    noise = grid_sample(torch.randn(count, 1, 24, 24, 24), directions, align_corners=False)[:, 0]
    cut = uniform(count, 0.1, 0.7) + log_uniform(count, 0.4, 1.8) * (reach - 1)
    return ((noise - cut) * 3).clamp_(0, 1) * uniform(count, 0.6, 1)

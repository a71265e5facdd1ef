"""Other patients' organs: with contrast, larger or smaller, bent, pushed and pulled."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, grid_sample, interpolate

from LungCADLib.anatomy.chest_labels import ORGANS
from LungCADLib.training.simulation import looks
from LungCADLib.training.simulation.fields import (
    blur,
    chance,
    field,
    lengths,
    offsets,
    ramp,
    uniform,
)

HERNIA_SHARE = 0.3


def is_organ(organs: Tensor, *names: str) -> Tensor:
    """1 where a label map holds one of these organs, and else 0."""
    return torch.stack([organs == 1 + ORGANS.index(name) for name in names]).float().sum(0)


def vary_contrast(hu: Tensor, organs: Tensor, step_mm: float) -> Tensor:
    """At random: contrast in the blood, in the aorta alone or in the abdomen; or a fatty liver."""
    count = len(hu)
    added_hu = (
        is_organ(organs, "heart", "aorta", "vessels") * uniform(count, 30, 200) * chance(count, 0.2)
        + is_organ(organs, "aorta") * uniform(count, 0, 120) * chance(count, 0.1)
        + is_organ(organs, "abdomen") * uniform(count, -45, 70) * chance(count, 0.3)
    )
    return looks.vary_blood(hu + blur(added_hu, 0.7) * (hu > -30), step_mm)


def with_hernia(hu: Tensor, lungs: Tensor, organs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """At random, a stomach that has slid up behind the heart, which is common and is no mass.

    It lies in a sac of fat, mostly to one side of it. Gives the HU, the lungs and the organs.
    """
    count, positions = len(hu), offsets(hu.shape[1])
    level, row, _ = positions
    heart, aorta = is_organ(organs, "heart"), is_organ(organs, "aorta")
    domes = lungs.sum(1) * is_organ(organs, "abdomen").roll(1, 1)
    height = _middle(domes, level) + uniform(count, 2, 8)
    descending = aorta * ((level - height).abs() < 3) * (row > _middle(heart, row))
    radius = uniform(count, 4, 8.5)
    aside = uniform(count, -4, 7)  # Beside the aorta, it need not lie so far before it.
    shifts = (0, -(radius + 3) * (0.7 - 0.05 * aside.abs()), aside)
    apart = [
        axis - _middle(descending, axis) - shift
        for axis, shift in zip(positions, shifts, strict=True)
    ]
    apart[0] = apart[0] * torch.where(apart[0] < 0, 0.45, 0.85)  # It reaches down to the belly.
    apart[2] = apart[2] * uniform(count, 0.7, 1)  # The heart and the spine flatten it.
    around, grain = torch.stack(apart, 1), field(hu.shape[1], uniform(count, 2, 5))
    # A scan of the apices or of the belly has no place for one.
    is_there = chance(count, HERNIA_SHARE) * (_total(descending) > 30) * (_total(domes) > 30)
    is_there *= _total(heart * (level > height)) > 500
    sac_depth = radius + 0.25 * grain - lengths(around)
    sac = ramp(sac_depth) * is_there * (1 - is_organ(organs, "aorta", "bone", "airways"))
    fat = radius * uniform(count, 0, 0.45)
    off_middle = 0.6 * fat[:, None] * torch.randn(count, 3, 1, 1, 1)
    depth = torch.minimum(radius - fat + 0.6 * grain - lengths(around - off_middle), sac_depth)
    gas = ramp(depth - 1.2) * ramp(2 * (grain - uniform(count, 0.3, 3.5)))
    folds_hu = uniform(count, 0, 22) * field(hu.shape[1], uniform(count, 1, 2.5), 24)
    stomach_hu = torch.lerp(uniform(count, 10, 90) + folds_hu, torch.tensor(-950.0), gas)
    hu = torch.lerp(hu, torch.lerp(uniform(count, -110, -50), stomach_hu, ramp(depth)), sac)
    organs = organs.masked_fill(sac > 0.5, 1 + ORGANS.index("abdomen"))
    return hu, lungs * (1 - sac)[:, None], organs


def _middle(weights: Tensor, axis: Tensor) -> Tensor:
    """Each sample's mean position along an axis."""
    return _total(weights * axis) / (_total(weights) + 1e-3)


def _total(cubes: Tensor) -> Tensor:
    return cubes.sum((1, 2, 3), keepdim=True)


def reshaped(
    stack: Tensor, organs: Tensor, lung: Tensor, shrinking: Tensor, swelling: Tensor
) -> tuple[Tensor, Tensor]:
    """A stack of images and its organs' label map, as in a body of another shape.

    The whole body bends. The aorta widens and winds, the heart and the organs under the diaphragm
    grow, and one side of the diaphragm rises. `shrinking` lung pulls its neighbours in, and a
    `swelling` mass pushes them away.
    """
    count, size = len(stack), organs.shape[1] // 2  # The moves are worked out at half size.

    def halved(cubes: Tensor) -> Tensor:
        return avg_pool3d(cubes[:, None], 2)[:, 0]

    def growth(region: Tensor, reach: float, amount: Tensor | float) -> Tensor:
        return torch.stack(torch.gradient(blur(region * amount, reach), dim=(1, 2, 3)), 1)

    def bends(grain: Tensor) -> Tensor:
        return field(size, grain.repeat_interleave(3, 0), 8).view(count, 3, size, size, size)

    def patchy(grain: float) -> Tensor:
        return (0.5 + 0.5 * field(size, torch.full((count,), grain), 8)).clamp_(-0.2, 1)

    aorta, heart, abdomen = (
        halved(is_organ(organs, name)) for name in ("aorta", "heart", "abdomen")
    )
    grain = uniform(count, 5, 11)
    moves = bends(grain) * (0.11 * grain * uniform(count, 0, 1))[:, None]
    winding = (5 * blur(aorta, 2.2)).clamp_(max=1) * uniform(count, 0, 1.1) * chance(count, 0.6)
    moves += bends(uniform(count, 6, 12)) * winding[:, None]
    moves += growth(aorta, 1.5, patchy(7) * uniform(count, 0, 7.5) * chance(count, 0.6))
    moves += growth(heart, 2.5, uniform(count, -4, 11) * chance(count, 0.6))
    moves += growth(abdomen, 3.5, patchy(14) * uniform(count, 0, 48) * chance(count, 0.55))
    lung, (level, _, column) = halved(lung), offsets(size)
    dome = _middle(lung * abdomen.roll(1, 1), level)
    side = torch.sigmoid((column - _middle(lung, column)) * (chance(count, 0.5) - 0.5))
    within_ribs = (1.6 * blur(lung + abdomen + heart, 1.5) - 0.3).clamp_(0, 1)
    rise = uniform(count, 1, 7) * chance(count, 0.3) * torch.exp(-(((level - dome) / 11) ** 2))
    moves[:, 0] -= rise * side * within_ribs
    moves += growth(halved(swelling), 2.0, 9.0) - growth(halved(shrinking), 4.5, 42.0)

    moves = 2 * interpolate(moves, scale_factor=2, mode="trilinear")
    grid = ((offsets(2 * size) + moves) / size).flip(1).permute(0, 2, 3, 4, 1)
    labels = grid_sample(organs[:, None], grid, "nearest", "border", align_corners=False)
    return grid_sample(stack, grid, "bilinear", "border", align_corners=False), labels[:, 0]

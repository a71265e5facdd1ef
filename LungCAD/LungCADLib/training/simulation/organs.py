"""Other patients' organs: with contrast, larger or smaller, bent, pushed and pulled."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool3d, grid_sample, interpolate

from LungCADLib.anatomy.chest_labels import ORGANS
from LungCADLib.training.simulation import looks
from LungCADLib.training.simulation.fields import blur, chance, field, offsets, uniform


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


def reshaped(
    stack: Tensor, organs: Tensor, shrinking: Tensor, swelling: Tensor
) -> tuple[Tensor, Tensor]:
    """A stack of images and its organs' label map, as in a body of another shape.

    The whole body bends. The aorta widens and winds, the heart and the organs under the diaphragm
    grow, `shrinking` lung pulls its neighbours in, and a `swelling` mass pushes them away.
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
    moves += growth(halved(swelling), 2.0, 9.0) - growth(halved(shrinking), 4.5, 42.0)

    moves = 2 * interpolate(moves, scale_factor=2, mode="trilinear")
    grid = ((offsets(2 * size) + moves) / size).flip(1).permute(0, 2, 3, 4, 1)
    labels = grid_sample(organs[:, None], grid, "nearest", "border", align_corners=False)
    return grid_sample(stack, grid, "bilinear", "border", align_corners=False), labels[:, 0]

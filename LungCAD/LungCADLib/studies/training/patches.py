"""Patches around places in a batch of crops, as the judge and the outliner see them."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from LungCADLib.studies.simulation.batches.fields import offsets


def cut_patches(
    cubes: Tensor, centers: Tensor, steps: Tensor, size: int, mode: str = "bilinear"
) -> Tensor:
    """A patch from each cube. `centers` and `steps` are in its voxels, and beyond it is 0.

    `cubes` has a channel axis, and so has the result.
    """
    positions = centers[..., None, None, None] + steps.view(-1, 1, 1, 1, 1) * offsets(size)
    grid = ((2 * positions + 1) / cubes.shape[-1] - 1).flip(1).permute(0, 2, 3, 4, 1)
    return grid_sample(cubes, grid, mode, align_corners=False)


def drawn_rows(log_weights: Tensor, count: int) -> Tensor:
    """Flat indices drawn without replacement, in proportion to the weights."""
    keys = log_weights.ravel() - torch.empty(log_weights.numel()).exponential_().log()
    return keys.topk(count).indices

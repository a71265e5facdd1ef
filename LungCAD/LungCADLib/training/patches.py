"""Patches around places in a batch of crops, as the judge and the outliner see them."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


def cut_patches(cubes: Tensor, crop: Tensor, centers: Tensor, steps: Tensor, size: int) -> Tensor:
    """A patch from each of the cubes that `crop` names. `centers` and `steps` are in their voxels.

    `cubes` and the result have a first axis for channels. Beyond a cube is 0.
    """
    channels, count, side = cubes.shape[:3]
    along = centers[..., None] + steps.view(-1, 1, 1) * (torch.arange(size) - (size - 1) / 2)
    # The cubes are sampled as one tall stack, so that none has to be copied.
    stacked = (along[:, 0].clamp(0, side - 1) + side * crop[:, None] + 0.5) / count
    z = stacked.masked_fill_((along[:, 0] - (side - 1) / 2).abs() > side / 2, -side)
    y, x = along[:, 1] + 0.5, along[:, 2] + 0.5
    axes = torch.broadcast_tensors(x[:, None, None], y[:, None, :, None], z[:, :, None, None])
    grid = (2 / side * torch.stack(axes, -1) - 1).view(1, -1, size, size, 3)
    patches = grid_sample(cubes.flatten(1, 2)[None], grid, align_corners=False)
    return patches.view(channels, -1, size, size, size)


def drawn_rows(log_weights: Tensor, count: int) -> Tensor:
    """Flat indices drawn without replacement, in proportion to the weights."""
    keys = log_weights.ravel() - torch.empty(log_weights.numel()).exponential_().log()
    return keys.topk(count).indices

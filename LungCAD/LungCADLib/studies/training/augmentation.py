"""Random changes to a batch of patches that leave its labels true."""

import numpy as np
import torch
from torch.nn.functional import affine_grid, grid_sample

from LungCADLib.geometry.patches import UNSEEN_HU, network_input


def turn(rng: np.random.Generator, *batches: torch.Tensor) -> list[torch.Tensor]:
    """One of the 16 turns and flips that keep slices as slices, the same for every batch."""
    flips = [axis for axis in (2, 3, 4) if rng.random() < 0.5]
    swap = rng.random() < 0.5
    return [(batch.transpose(3, 4) if swap else batch).flip(flips) for batch in batches]


def spun(hu: torch.Tensor, most_radians: torch.Tensor) -> torch.Tensor:
    """Each patch turned within its slices by up to its angle, and zoomed a little."""
    angle = most_radians * (2 * torch.rand(len(hu)) - 1)
    zoom = torch.exp(0.24 * (torch.rand(len(hu)) - 0.5))
    cos, sin, zero = zoom * angle.cos(), zoom * angle.sin(), torch.zeros(len(hu))
    turns = torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3)
    slices = hu[:, 0]  # As channels of one picture, which is far faster than sampling in 3D.
    grid = affine_grid(turns, list(slices.shape), align_corners=False)
    return grid_sample(slices, grid, padding_mode="reflection", align_corners=False)[:, None]


def jittered_input(hu: torch.Tensor) -> torch.Tensor:
    """Network input from HU, with each patch's calibration and noise changed a little."""
    gain, offset, noise = torch.randn(3, len(hu), 1, 1, 1, 1)
    grain = torch.randn(1, *hu.shape[1:])
    changed = (hu * (1 + 0.04 * gain)).add_(20 * offset).addcmul_(15 * noise, grain)
    return network_input(changed.masked_fill_(hu <= UNSEEN_HU, UNSEEN_HU))

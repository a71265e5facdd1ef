"""Random changes to a batch of patches that leave its labels true."""

import numpy as np
import torch

from LungCADLib.imaging.patches import UNSEEN_HU, network_input


def turn(rng: np.random.Generator, *batches: torch.Tensor) -> list[torch.Tensor]:
    """One of the 16 turns and flips that keep slices as slices, the same for every batch."""
    flips = [axis for axis in (2, 3, 4) if rng.random() < 0.5]
    swap = rng.random() < 0.5
    return [(batch.transpose(3, 4) if swap else batch).flip(flips) for batch in batches]


def jittered_input(hu: torch.Tensor) -> torch.Tensor:
    """Network input from HU, with each patch's calibration and noise changed a little."""
    gain, offset, noise = torch.randn(3, len(hu), 1, 1, 1, 1)
    grain = torch.randn(1, *hu.shape[1:])
    changed = hu * (1 + 0.04 * gain) + (20 * offset + 15 * noise * grain)
    return network_input(torch.where(hu > UNSEEN_HU, changed, UNSEEN_HU))

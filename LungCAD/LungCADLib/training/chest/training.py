"""Fitting the chest network to simulated chests."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from LungCADLib.anatomy.chest_labels import ORGANS
from LungCADLib.geometry.patches import network_input
from LungCADLib.training.muon import fit_with_muon, run
from LungCADLib.training.simulation.chests import simulate_chests
from LungCADLib.training.simulation.echoes import batches
from LungCADLib.training.simulation.sources import PackedScans


def train_chest(
    network: nn.Module,
    bodies: PackedScans,
    rng: np.random.Generator,
    steps: int,
    batch: int,
    checkpoint: Path,
    healthy: bool = False,
    pace: float = 1.0,
) -> None:
    """Train `network` on chests that are simulated from `bodies`, with disease unless `healthy`."""
    # Opacities and masses fill far fewer voxels than lungs, and matter more than the organs.
    weights = torch.tensor([1.0, 1.0, 2.0, 3.0, *[0.5] * len(ORGANS)])
    numbers = torch.arange(1, len(ORGANS) + 1).view(1, -1, 1, 1, 1)
    stream = batches(lambda: simulate_chests(bodies, batch, rng, healthy), rng, 3)

    def step_loss() -> Tensor:
        chests = next(stream)
        # Neighbouring voxels teach much the same, and the loss on all would take most of the time.
        some = np.s_[..., rng.integers(2) :: 2, rng.integers(2) :: 2, :]
        logits = run(network, network_input(chests.hu))[some].contiguous()
        labels = torch.cat([chests.labels[some], chests.organs[some][:, None] == numbers], 1)
        labels, known = labels.clamp_(0, 1), chests.known[some][:, None]
        error = binary_cross_entropy_with_logits(logits, labels, known * weights.view(-1, 1, 1, 1))
        # A small mass counts nearly as much as a large one.
        predicted, labels = logits.sigmoid() * known, labels * known
        misfit = (predicted - labels).square().sum((2, 3, 4))
        soft_dice = misfit / ((predicted.square() + labels.square()).sum((2, 3, 4)) + 75)
        return 20 * error + (soft_dice * weights.sqrt()).mean()

    fit_with_muon(network, step_loss, steps, "Training the chest network", checkpoint, pace)

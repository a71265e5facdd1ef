"""Fitting the chest network to simulated chests."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from LungCADLib.geometry.patches import network_input
from LungCADLib.training.muon import fit_with_muon, run
from LungCADLib.training.networks import ChestNetwork
from LungCADLib.training.simulation.chests import simulate_chests
from LungCADLib.training.simulation.echoes import batches
from LungCADLib.training.simulation.sources import PackedScans


def train_chest(scans: PackedScans, rng: np.random.Generator, steps: int, batch: int) -> nn.Module:
    network = ChestNetwork()
    # Opacities and masses fill far fewer voxels than lungs.
    weights = torch.tensor([1.0, 1.0, 2.0, 4.0]).view(1, 4, 1, 1, 1)
    stream = batches(lambda: simulate_chests(scans, batch, rng), rng)

    def step_loss() -> Tensor:
        chests = next(stream)
        logits, known = run(network, network_input(chests.hu)), chests.known[:, None]
        labels = chests.labels.clamp(0, 1)
        error = binary_cross_entropy_with_logits(logits, labels, known * weights)
        # A small mass counts nearly as much as a large one.
        predicted, labels = logits.sigmoid() * known, labels * known
        misfit = (predicted - labels).square().sum((2, 3, 4))
        soft_dice = misfit / ((predicted.square() + labels.square()).sum((2, 3, 4)) + 300)
        return 10 * error + soft_dice.mean()

    fit_with_muon(network, step_loss, steps, "Training the chest network")
    return network

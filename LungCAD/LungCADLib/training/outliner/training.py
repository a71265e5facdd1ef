"""Fitting the outlining network to views of real and painted lesions."""

from pathlib import Path

from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from LungCADLib.geometry.patches import network_input
from LungCADLib.training.muon import fit_with_muon, run
from LungCADLib.training.networks import Outliner
from LungCADLib.training.simulation.clicks import painted_views, real_views
from LungCADLib.training.simulation.crops import CropSimulator
from LungCADLib.training.simulation.echoes import batches
from LungCADLib.training.simulation.fields import joined


def train_outliner(simulator: CropSimulator, steps: int, batch: int, checkpoint: Path) -> nn.Module:
    """The trained network. A step shows about four times `batch` views."""
    network, scans, nodules, rng = Outliner(), simulator.scans, simulator.nodules, simulator.rng
    streams = [
        batches(lambda: painted_views(scans, nodules, round(2.6 * batch), rng), rng, 2),
        batches(lambda: real_views(nodules, round(1.4 * batch), rng), rng, 2),
    ]

    def step_loss() -> Tensor:
        views = joined([next(stream) for stream in streams])
        logits, known = run(network, network_input(views.hu))[:, 0], views.known
        # Each nodule counts alike, however many voxels it has.
        error = binary_cross_entropy_with_logits(logits, views.votes, known, reduction="none")
        votes, predicted = views.votes * known, logits.sigmoid() * known
        misfit = (predicted - votes).square().sum((1, 2, 3))
        soft_dice = misfit / ((predicted.square() + votes.square()).sum((1, 2, 3)) + 10)
        return (0.3 * error.sum((1, 2, 3)) / (votes.sum((1, 2, 3)) + 200) + soft_dice).mean()

    fit_with_muon(network, step_loss, steps, "Training the outliner", checkpoint)
    return network

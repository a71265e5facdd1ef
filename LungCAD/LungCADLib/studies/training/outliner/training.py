"""Fitting the outlining network."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from LungCADLib.studies.training.augmentation import jittered_input, turn
from LungCADLib.studies.training.networks import Outliner, fit, forward, to_onnx
from LungCADLib.studies.training.outliner.samples import UNKNOWN, Sample

BATCH = 16


def train_outliner(samples: Sequence[Sample], steps: int, seed: int) -> bytes:
    """The trained network, as ONNX."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)

    def draw() -> tuple[torch.Tensor, torch.Tensor]:
        chosen = [samples[index] for index in rng.integers(len(samples), size=BATCH)]
        hu, votes = turn(
            rng,
            torch.from_numpy(np.stack([sample.hu for sample in chosen])[:, None]),
            torch.from_numpy(np.stack([sample.votes for sample in chosen])[:, None]),
        )
        return jittered_input(hu), votes

    def step_loss(network: torch.nn.Module) -> torch.Tensor:
        patches, percent = draw()
        known = (percent != UNKNOWN).float()
        votes, logits = known * percent / 100, forward(network, patches)
        # Each nodule counts alike, however many voxels it has.
        error = binary_cross_entropy_with_logits(logits, votes, known, reduction="none")
        size = votes.sum((1, 2, 3, 4)) + 100
        predicted = torch.sigmoid(logits) * known
        misfit = ((predicted - votes) ** 2).sum((1, 2, 3, 4))
        soft_dice = misfit / ((predicted**2 + votes**2).sum((1, 2, 3, 4)) + 10)
        return (0.3 * error.sum((1, 2, 3, 4)) / size + soft_dice).mean()

    network = Outliner()
    fit(network, step_loss, steps, "Training the outliner")
    return to_onnx(network, draw()[0].contiguous().numpy())

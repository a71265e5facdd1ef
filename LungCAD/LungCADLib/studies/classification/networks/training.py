"""Training a network on one fold. Early stopping watches patients set aside from that fold."""

import copy
import math
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np
import torch
from torch import nn

from LungCADLib.errors import InputError
from LungCADLib.studies.classification.cases import inner_splits
from LungCADLib.studies.classification.networks.model import NoduleNetwork
from LungCADLib.studies.classification.routes import Facts, Training
from LungCADLib.studies.classification.settings import TrainingSettings
from LungCADLib.studies.learning.loop import best_device, fit, mixed_precision

Batch = tuple[np.ndarray, np.ndarray]  # Patches and their labels.


def focal_loss(logits: torch.Tensor, labels: torch.Tensor, gamma: float) -> torch.Tensor:
    margin = logits * (2 * labels - 1)
    log_right, log_wrong = nn.functional.logsigmoid(margin), nn.functional.logsigmoid(-margin)
    return -((gamma * log_wrong).exp() * log_right).mean()


def batch_loss(network: NoduleNetwork, batch: Batch, gamma: float) -> torch.Tensor:
    patches, labels = (torch.from_numpy(part).to(network.bias.device) for part in batch)
    with mixed_precision(patches.device):
        logits, _ = network(patches)
    return focal_loss(logits, labels.float(), gamma)


def run_epochs(
    network: NoduleNetwork,
    batches: Iterator[Batch],
    steps_per_epoch: int,
    recipe: TrainingSettings,
    should_stop: Callable[[int], bool],
) -> None:
    """Train by the recipe. `should_stop` is asked after each epoch, and told its number."""
    network.to(best_device())
    if not network.is_volumetric:
        network.to(memory_format=torch.channels_last)
    kind = torch.optim.Adadelta if recipe.optimizer == "adadelta" else torch.optim.AdamW
    optimizer = kind([weight for weight in network.parameters() if weight.requires_grad])
    rising_steps = max(recipe.cycle_epochs * steps_per_epoch // 2, 1)
    schedule = torch.optim.lr_scheduler.CyclicLR(
        optimizer, recipe.lowest_rate, recipe.highest_rate, rising_steps, cycle_momentum=False
    )

    def update() -> None:
        optimizer.step()
        schedule.step()

    fit(
        network,
        lambda: batch_loss(network, next(batches), recipe.focal_gamma),
        update,
        recipe.epochs * steps_per_epoch,
        "Training",
        lambda done: done % steps_per_epoch == 0 and should_stop(done // steps_per_epoch),
    )


def train(network: NoduleNetwork, training: Training, recipe: TrainingSettings) -> Facts:
    """Train the network, and keep its best epoch's weights; without early stopping, its last."""
    patches, labels, size = training.values, training.labels, recipe.batch_size
    taught = watched = np.arange(len(labels))
    if recipe.early_stopping:
        taught, watched = inner_splits(labels, training.patients, training.seed)[0]
    rng = np.random.default_rng(training.seed)
    batches = (
        (_turned(patches[rows], rng) if recipe.augment else patches[rows], labels[rows])
        for _ in count()
        for rows in _batches(rng.permutation(taught), size)
    )
    facts, best_loss, best_state = Facts(), math.inf, None

    @torch.no_grad()
    def has_stalled(epoch: int) -> bool:
        nonlocal best_loss, best_state
        if not recipe.early_stopping and epoch < recipe.epochs:
            return False  # Only the last epoch is checked, for a loss that is not a number.
        network.eval()
        loss = sum(
            batch_loss(network, (patches[rows], labels[rows]), recipe.focal_gamma).item()
            * len(rows)
            for rows in _batches(watched, size)
        )
        facts.epochs = epoch
        if loss < best_loss:
            best_loss, facts.best_epoch = loss, epoch
            best_state = copy.deepcopy(network.state_dict())
        return epoch - (facts.best_epoch or 0) > recipe.patience

    run_epochs(network, batches, len(_batches(taught, size)), recipe, has_stalled)
    if best_state is None:
        raise InputError("The training loss is not a number; lower highest_rate under [training]")
    network.load_state_dict(best_state)
    return facts


@torch.no_grad()
def infer(network: NoduleNetwork, patches: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The patches' scores and activation maps, computed in float32 like the saved model's."""
    network.eval()
    scores = np.empty(len(patches))
    activations = np.empty((len(patches), *network.map_shape), np.float32)
    for start in range(0, len(patches), size):
        batch = slice(start, start + size)
        logits, maps = network(torch.from_numpy(patches[batch]).to(network.bias.device))
        scores[batch], activations[batch] = logits.sigmoid().cpu().numpy(), maps.cpu().numpy()
    return scores, activations


def _batches(indices: np.ndarray, size: int) -> list[np.ndarray]:
    """Split into nearly equal batches, since a batch of one would upset batch normalisation."""
    return np.array_split(indices, max(min(math.ceil(len(indices) / size), len(indices) // 2), 1))


def _turned(patches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each patch mirrored and turned by quarters at random."""
    mirrored = (patch[:: rng.choice([1, -1]), :: rng.choice([1, -1])] for patch in patches)
    return np.stack([np.rot90(patch, int(rng.integers(4)), (1, 2)) for patch in mirrored])

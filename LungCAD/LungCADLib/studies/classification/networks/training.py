"""Training a network on one fold, stopped early on patients set aside from that same fold."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from tqdm import trange

from LungCADLib.errors import InputError
from LungCADLib.studies.classification.cases import inner_splits
from LungCADLib.studies.classification.networks.model import NoduleNetwork
from LungCADLib.studies.classification.routes import Facts, Training
from LungCADLib.studies.classification.settings import Recipe


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def focal_loss(logits: torch.Tensor, labels: torch.Tensor, gamma: float) -> torch.Tensor:
    margin = logits * (2 * labels - 1)
    log_right, log_wrong = nn.functional.logsigmoid(margin), nn.functional.logsigmoid(-margin)
    return -((gamma * log_wrong).exp() * log_right).mean()


@dataclass
class Trainer:
    network: NoduleNetwork
    recipe: Recipe
    steps_per_epoch: int

    def __post_init__(self) -> None:
        self.device = best_device()
        self.network.to(self.device)
        if not self.network.is_volumetric:
            self.network.to(memory_format=torch.channels_last)
        kind = torch.optim.Adadelta if self.recipe.optimizer == "adadelta" else torch.optim.AdamW
        self.optimizer = kind([each for each in self.network.parameters() if each.requires_grad])
        self.schedule = torch.optim.lr_scheduler.CyclicLR(
            self.optimizer,
            self.recipe.lowest_rate,
            self.recipe.highest_rate,
            step_size_up=max(self.recipe.cycle_epochs * self.steps_per_epoch // 2, 1),
            cycle_momentum=False,
        )

    def step(self, patches: np.ndarray, labels: np.ndarray) -> float:
        self.network.train()
        loss = self._loss(patches, labels)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.schedule.step()
        return loss.item()

    @torch.no_grad()
    def loss_on(self, patches: np.ndarray, labels: np.ndarray) -> float:
        self.network.eval()
        batches = _batches(np.arange(len(labels)), self.recipe.batch_size)
        losses = [self._loss(patches[each], labels[each]).item() * len(each) for each in batches]
        return sum(losses) / len(labels)

    def _loss(self, patches: np.ndarray, labels: np.ndarray) -> torch.Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, _has_fast_bfloat16(self.device)):
            logits, _ = self.network(torch.from_numpy(patches).to(self.device))
        targets = torch.from_numpy(labels).to(self.device, torch.float32)
        return focal_loss(logits, targets, self.recipe.focal_gamma)


def train(network: NoduleNetwork, training: Training, recipe: Recipe) -> Facts:
    """Leaves the network with the weights of its best epoch."""
    patches, labels = training.values, training.labels
    taught, watched = inner_splits(labels, training.patients, training.seed)[0]
    trainer = Trainer(network, recipe, len(_batches(taught, recipe.batch_size)))
    rng = np.random.default_rng(training.seed)
    best_loss, best_epoch, best_state = math.inf, 0, None
    for epoch in trange(1, recipe.epochs + 1, unit="epoch", leave=False, disable=None):
        for batch in _batches(rng.permutation(taught), recipe.batch_size):
            shown = _turned(patches[batch], rng) if recipe.augment else patches[batch]
            trainer.step(shown, labels[batch])
        if (loss := trainer.loss_on(patches[watched], labels[watched])) < best_loss:
            best_loss, best_epoch, best_state = loss, epoch, copy.deepcopy(network.state_dict())
        if epoch - best_epoch > recipe.patience:
            break
    if best_state is None:
        raise InputError("The training loss is not a number; lower highest_rate under [training]")
    network.load_state_dict(best_state)
    return Facts(epochs=epoch, best_epoch=best_epoch)


@torch.no_grad()
def infer(network: NoduleNetwork, patches: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores and activation maps in float32, as the saved model gives them."""
    network.eval()
    scores = np.empty(len(patches))
    activations = np.empty((len(patches), *network.map_shape), np.float32)
    for start in range(0, len(patches), size):
        batch = slice(start, start + size)
        logits, maps = network(torch.from_numpy(patches[batch]).to(network.bias.device))
        scores[batch], activations[batch] = logits.sigmoid().cpu().numpy(), maps.cpu().numpy()
    return scores, activations


def _batches(indices: np.ndarray, size: int) -> list[np.ndarray]:
    """Of nearly equal sizes, since a last batch of one would upset batch normalisation."""
    return np.array_split(indices, max(min(math.ceil(len(indices) / size), len(indices) // 2), 1))


def _turned(patches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each patch mirrored and turned by quarters at random."""
    mirrored = (patch[:: rng.choice([1, -1]), :: rng.choice([1, -1])] for patch in patches)
    return np.stack([np.rot90(patch, int(rng.integers(4)), (1, 2)) for patch in mirrored])


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # torch has no public way to ask, and its older releases have none at all.
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()

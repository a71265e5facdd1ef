"""Training one of LungCAD's 3D networks with the Muon optimiser."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from LungCADLib.files import whole_file
from LungCADLib.studies.learning.loop import fit, mixed_precision

_WARM_UP_STEPS = 50
_DECAYING_SHARE = 0.7
_CHECKPOINT_STEPS = 100


def fit_with_muon(
    network: nn.Module,
    step_loss: Callable[[], Tensor],
    steps: int,
    label: str,
    checkpoint: Path | None = None,
    pace: float = 1.0,
) -> None:
    """Train with Muon for the inner convolutions and AdamW for the rest, at a falling rate.

    Training goes on from `checkpoint` if that exists, until it has had `steps` steps in all. A
    `pace` under 1 lowers the rates, for a network that has been trained before.
    """
    network.to(memory_format=torch.channels_last_3d)
    weights = list(network.parameters())
    filters = [part for part in weights if part.ndim == 5 and min(part.shape[:2]) > 8]
    rest = [part for part in weights if all(part is not other for other in filters)]
    matrices = [_as_matrix(part.detach()) for part in filters]
    optimisers = (
        torch.optim.AdamW(rest, 4e-3 * pace, (0.9, 0.99), weight_decay=0.03, fused=True),
        torch.optim.Muon(matrices, 0.012 * pace, weight_decay=0.05, momentum=0.9),
    )
    start = 0
    if checkpoint and checkpoint.exists():
        start, state = torch.load(checkpoint, "cpu", weights_only=True)
        network.load_state_dict(state)
        torch.manual_seed(torch.initial_seed() + start)  # Or it would see the same lessons again.

    def rate(step: int) -> float:
        decay = max(steps - start - step, 0) / (_DECAYING_SHARE * steps)
        return min((step + 1) / _WARM_UP_STEPS, 1, decay)

    schedules = [LambdaLR(optimiser, rate) for optimiser in optimisers]

    def update() -> None:
        for matrix, part in zip(matrices, filters, strict=True):
            matrix.grad = _as_matrix(part.grad)
        for part in (*optimisers, *schedules):
            part.step()
        done = start + schedules[0].last_epoch
        if checkpoint and (done % _CHECKPOINT_STEPS == 0 or done == steps):
            with whole_file(checkpoint) as partial:
                torch.save((done, network.state_dict()), partial)

    fit(network, step_loss, update, max(steps - start, 0), label)


def run(network: nn.Module, inputs: Tensor, *others: Tensor) -> Tensor:
    """The network's output for a batch of cubes."""
    with mixed_precision(inputs.device):
        return network(as_input(inputs), *others).float()


def as_input(cubes: Tensor) -> Tensor:
    """The cubes with their one channel, laid out as the convolutions run fastest."""
    return cubes[:, None].to(memory_format=torch.channels_last_3d)


def _as_matrix(filters: Tensor) -> Tensor:
    """Muon takes only matrices. Of channels-last filters, this one shares the memory."""
    return filters.permute(0, 2, 3, 4, 1).reshape(len(filters), -1)

"""Training one of LungCAD's 3D networks with the Muon optimiser."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from LungCADLib.studies.learning.loop import fit, mixed_precision

_WARM_UP_STEPS = 50
_DECAYING_SHARE = 0.7


def fit_with_muon(
    network: nn.Module, step_loss: Callable[[], Tensor], steps: int, label: str
) -> None:
    """Muon for the inner convolutions and AdamW for the rest, with a rate that falls to zero."""
    network.to(memory_format=torch.channels_last_3d)
    weights = list(network.parameters())
    filters = [part for part in weights if part.ndim == 5 and min(part.shape[:2]) > 8]
    rest = [part for part in weights if all(part is not other for other in filters)]
    matrices = [_as_matrix(part.detach()) for part in filters]
    optimisers = (
        torch.optim.AdamW(rest, 4e-3, (0.9, 0.99), weight_decay=0.03, fused=True),
        torch.optim.Muon(matrices, 0.012, weight_decay=0.05, momentum=0.9),
    )

    def rate(step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1, (steps - step) / (_DECAYING_SHARE * steps))

    schedules = [LambdaLR(optimiser, rate) for optimiser in optimisers]

    def update() -> None:
        for matrix, part in zip(matrices, filters, strict=True):
            matrix.grad = _as_matrix(part.grad)
        for part in (*optimisers, *schedules):
            part.step()

    fit(network, step_loss, update, steps, label)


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

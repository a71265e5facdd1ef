"""How a network's weights follow their gradients over a run of known length."""

from collections.abc import Callable

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR, OneCycleLR

Update = Callable[[], None]
_WARM_UP_STEPS = 50
_DECAYING_SHARE = 0.7


def adamw(network: nn.Module, steps: int) -> Update:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    # torch divides by zero if the warm-up is a single step.
    schedule = OneCycleLR(optimiser, 3e-3, max(steps, 20), pct_start=0.1)

    def update() -> None:
        optimiser.step()
        schedule.step()

    return update


def muon(network: nn.Module, steps: int) -> Update:
    """Muon for the inner convolutions, which must be channels-last, and AdamW for the rest."""
    filters = [one for one in network.parameters() if one.ndim == 5 and one.shape[1] > 1]
    rest = [one for one in network.parameters() if all(one is not other for other in filters)]
    matrices = [_as_matrix(one.detach()) for one in filters]
    optimisers = (
        torch.optim.AdamW(rest, 3e-3, weight_decay=0.05, fused=True),
        torch.optim.Muon(matrices, 0.01, weight_decay=0.05, momentum=0.9),
    )

    def rate(step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1, (steps - step) / (_DECAYING_SHARE * steps))

    schedules = [LambdaLR(optimiser, rate) for optimiser in optimisers]

    def update() -> None:
        for matrix, weights in zip(matrices, filters, strict=True):
            matrix.grad = _as_matrix(weights.grad)
        for part in (*optimisers, *schedules):
            part.step()

    return update


def _as_matrix(filters: torch.Tensor) -> torch.Tensor:
    """Muon takes only matrices. This one shares the filters' memory."""
    return filters.permute(0, 2, 3, 4, 1).view(len(filters), -1)

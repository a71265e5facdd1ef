"""The loop that trains every network, on a GPU where there is one."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import nn
from tqdm import trange

# Reading the loss makes the processor wait for the GPU, so it is done only this often.
_REPORT_STEPS = 100


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> AbstractContextManager:
    """A context in which networks run in bfloat16, on hardware where that is faster."""
    if device.type == "cuda":
        is_fast = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        is_fast = torch.cpu._is_avx512_bf16_supported()  # torch has no public way to ask.
    return torch.autocast(device.type, torch.bfloat16, is_fast)


def fit(
    network: nn.Module,
    step_loss: Callable[[], torch.Tensor],
    update: Callable[[], None],
    steps: int,
    label: str,
    should_stop: Callable[[int], bool] | None = None,
) -> None:
    """Train `network`, and leave it in evaluation mode.

    `step_loss` draws a batch and gives its loss, and `update` steps the optimiser.
    `should_stop` is told the number of steps done after each, and may evaluate the network.
    """
    total = torch.zeros((), device=next(network.parameters()).device)
    with trange(1, steps + 1, desc=label, mininterval=30, leave=False, disable=None) as bar:
        for done in bar:
            network.train()
            loss = step_loss()
            network.zero_grad()
            loss.backward()
            update()
            total += loss.detach()
            if done % _REPORT_STEPS == 0:
                bar.set_postfix(loss=f"{total.item() / _REPORT_STEPS:.4f}", refresh=False)
                total.zero_()
            if should_stop and should_stop(done):
                break
    network.eval()

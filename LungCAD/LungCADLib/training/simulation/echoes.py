"""Showing a simulated batch more than once, since a CPU simulates slower than it learns."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from typing import Protocol, Self, TypeVar

import numpy as np
import torch

REMEMBERED = 24


class Batch(Protocol):
    def mirrored(self, rng: np.random.Generator) -> Self: ...


_Batch = TypeVar("_Batch", bound=Batch)


def batches(
    simulate: Callable[[], _Batch], rng: np.random.Generator, echoes: int = 4
) -> Iterator[_Batch]:
    """Fresh batches on a GPU. On a CPU one in `echoes` is, and the rest are mirrored ones."""
    recent: deque[_Batch] = deque(maxlen=REMEMBERED)
    while torch.get_default_device().type != "cpu":
        yield simulate()
    for step in count():
        if step % echoes == 0 or step < REMEMBERED // 2:
            recent.append(simulate())
            yield recent[-1]
        else:
            yield recent[rng.integers(len(recent))].mirrored(rng)

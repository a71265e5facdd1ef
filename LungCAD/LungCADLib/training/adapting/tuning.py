"""Training the shipped judge further, on a site's lessons."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from LungCADLib.training.adapting.lessons import Kind, Lessons
from LungCADLib.training.muon import fit_with_muon, run

# How many close-ups of each kind a step shows.
_BATCH = {Kind.NODULE: 3, Kind.FALSE_MARK: 10, Kind.WEAK_MARK: 3, Kind.PAINTED: 16}
# The share of a first training's rates. The judge has lost its normalisation, and knows its job.
_PACE = 0.05


def tune_judge(judge: nn.Module, lessons: Lessons, steps: int, rng: np.random.Generator) -> None:
    """Move each vote that is out of its bounds toward them."""
    by_kind = {kind: np.flatnonzero(lessons.kinds == kind) for kind in Kind}

    def step_loss() -> Tensor:
        rows = np.concatenate(
            [rng.choice(own, _BATCH[kind]) for kind, own in by_kind.items() if len(own)]
        )
        patches = lessons.patches[rows].float()
        # A painted lesion's bounds are the vote on that very view, so only real places are turned.
        is_real = lessons.kinds[rows] != Kind.PAINTED
        patches[is_real] = _turned(patches[is_real], rng)
        votes = run(judge, patches, lessons.log_steps[rows])[:, 0]
        return smooth_l1_loss(votes, votes.detach().clamp(lessons.low[rows], lessons.high[rows]))

    fit_with_muon(judge, step_loss, steps, "Adapting the judge", pace=_PACE)


def _turned(patches: Tensor, rng: np.random.Generator) -> Tensor:
    """The close-ups mirrored at random, and with rows and columns swapped half of the time."""
    patches = torch.flip(patches, [axis for axis in (1, 2, 3) if rng.random() < 0.5])
    return patches.mT if rng.random() < 0.5 else patches

"""Fitting the judge to close-ups of lesions, and of the places where the proposer goes wrong."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import cycle
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from LungCADLib.detection.dense import MIRRORS
from LungCADLib.geometry.patches import network_input
from LungCADLib.studies.learning.loop import mixed_precision
from LungCADLib.training.detector.judge_lessons import Lessons
from LungCADLib.training.muon import as_input, fit_with_muon
from LungCADLib.training.networks import Judge
from LungCADLib.training.onnx_networks import from_onnx
from LungCADLib.training.simulation.closeups import Closeups
from LungCADLib.training.simulation.crops import CropSimulator

# A slab's mistake teaches in three dimensions only if its real slices reach this far both ways.
# Nearer to the made-up slices, a vessel's mirror image makes a ball of it.
REAL_MM = 2.5
_FURTHER_PACE = 0.3


def train_judge(
    simulator: CropSimulator,
    proposer: nn.Module,
    steps: int,
    batch: int,
    checkpoint: Path,
    start: Path | None = None,
) -> nn.Module:
    """The trained network, which is new unless a saved one is given to `start` from.

    A step shows about eight times `batch` close-ups.
    """
    network, pace = (from_onnx(Judge(), start), _FURTHER_PACE) if start else (Judge(), 1.0)
    lessons = Lessons(simulator, proposer, max(batch // 6, 1))

    def step_loss() -> Tensor:
        shown = lessons.draw()
        solid, planes = _opinions(network, shown)
        lessons.note((solid[:, 0] / 2 + planes[:, 0] / 2).detach().sigmoid())
        return _loss(shown, solid, planes)

    fit_with_muon(network, step_loss, steps, "Training the judge", checkpoint, pace)
    return network


def distil_judges(
    teachers: Sequence[Judge],
    simulator: CropSimulator,
    proposer: nn.Module,
    steps: int,
    batch: int,
    checkpoint: Path,
) -> nn.Module:
    """A judge that gives the teachers' mean opinions. Each teacher sees a close-up mirrored anew.

    No label is used, so the scans may hold nodules that nobody marked.
    """
    network, lessons = deepcopy(teachers[0]), Lessons(simulator, proposer, max(batch // 6, 1))
    for teacher in teachers:
        teacher.to(memory_format=torch.channels_last_3d).eval()

    def step_loss() -> Tensor:
        shown = lessons.draw()
        with torch.no_grad():
            mirrors = simulator.rng.permutation(len(MIRRORS))
            votes = [
                torch.cat(_opinions(teacher, shown, MIRRORS[mirror]), 1)
                for teacher, mirror in zip(teachers, cycle(mirrors))
            ]
            wanted = torch.stack(votes).mean(0)
        lessons.note(wanted[:, :2].mean(1).sigmoid())
        errors = torch.cat(_opinions(network, shown), 1) - wanted
        # What counts in the end is the vote of both opinions, above all where it is in doubt.
        vote, vote_error = (Judge.vote(both[:, :1], both[:, 1:]) for both in (wanted, errors))
        doubt = 0.3 + torch.exp(-(((vote - 1) / 5) ** 2))
        return (doubt * (vote_error.square() + 0.3 * errors.square().mean(1, keepdim=True))).mean()

    for layer in network.modules():
        if isinstance(layer, nn.Dropout):  # It would only blur what is to be copied.
            layer.p = 0
    fit_with_muon(network, step_loss, steps, "Distilling the judges", checkpoint, pace=0.15)
    return network


def _opinions(judge: Judge, shown: Closeups, mirrored: Sequence[int] = ()) -> tuple[Tensor, Tensor]:
    with mixed_precision(shown.hu.device):
        patches = as_input(network_input(shown.hu.flip([axis + 1 for axis in mirrored])))
        solid, planes = judge.opinions(patches, shown.step_mm.log()[:, None])
    return solid.float(), planes.float()


def _loss(shown: Closeups, solid: Tensor, planes: Tensor) -> Tensor:
    """Each opinion is scored by itself, so that they err in different ways."""
    counts, is_slab = shown.labels >= 0, shown.real_mm.isfinite()
    is_deep = (shown.real_mm >= REAL_MM) | (shown.labels > 0)
    logits = torch.cat([solid, planes, planes.mean(1, keepdim=True)], 1)
    whole = ~is_slab
    weights = torch.stack([is_deep, 0.3 + is_slab, 0.15 * whole, 0.15 * whole, 0.4 * whole], 1)
    # Labels just short of 0 and 1 keep the logits in a range that can be calibrated.
    labels = shown.labels.clamp(0.002, 0.995)[:, None].expand_as(logits)
    return 5 * binary_cross_entropy_with_logits(logits, labels, weights * counts[:, None])

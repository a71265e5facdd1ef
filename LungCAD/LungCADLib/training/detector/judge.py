"""Fitting the judge to close-ups of lesions, and of the places where the proposer goes wrong."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from LungCADLib.detection.dense import MIRRORS
from LungCADLib.geometry.patches import network_input
from LungCADLib.studies.learning.loop import mixed_precision
from LungCADLib.training.detector.mistakes import Mistakes, scan_mistakes, slab_mistakes
from LungCADLib.training.muon import as_input, fit_with_muon
from LungCADLib.training.networks import Judge
from LungCADLib.training.simulation import closeups
from LungCADLib.training.simulation.closeups import LAYOUT, Closeups
from LungCADLib.training.simulation.crops import CropSimulator
from LungCADLib.training.simulation.echoes import batches
from LungCADLib.training.simulation.fields import joined
from LungCADLib.training.simulation.sources import PackedScan

SCANS_PER_STEP = 4
# A slab's mistake teaches in three dimensions only if its real slices reach this far both ways.
# Nearer to the made-up slices, a vessel's mirror image makes a ball of it.
REAL_MM = 2.5


def train_judge(
    simulator: CropSimulator, proposer: nn.Module, steps: int, batch: int, checkpoint: Path
) -> nn.Module:
    """The trained network. A step shows about seven times `batch` close-ups."""
    network, lessons = Judge(), _Lessons(simulator, proposer, max(batch // 6, 1))

    def step_loss() -> Tensor:
        shown = lessons.draw()
        solid, planes = _opinions(network, shown)
        lessons.note((solid[:, 0] / 2 + planes[:, 0] / 2).detach().sigmoid())
        return _loss(shown, solid, planes)

    fit_with_muon(network, step_loss, steps, "Training the judge", checkpoint)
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
    network, lessons = deepcopy(teachers[0]), _Lessons(simulator, proposer, max(batch // 6, 1))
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


class _Lessons:
    """Draws a step's close-ups: mistakes in scans and in slabs, and lesions, real and painted."""

    def __init__(self, simulator: CropSimulator, proposer: nn.Module, share: int) -> None:
        self._simulator, self._proposer, self._share = simulator, proposer, share
        self._in_scans: dict[Path, Mistakes] = {}
        self._drawn: list[tuple[Mistakes, np.ndarray]] = []
        self._in_slabs = slab_mistakes(proposer, simulator.nodules, simulator.rng)
        self._nodules = batches(lambda: self._painted(3 * share, False), simulator.rng, 2)
        self._masses = batches(lambda: self._painted(share, True), simulator.rng, 2)

    def note(self, beliefs: Tensor) -> None:
        """Take the judge's belief in each of the last close-ups, to draw its mistakes again."""
        remaining = beliefs.cpu().numpy()
        for mistakes, rows in self._drawn:
            mistakes.learn(rows, remaining[: len(rows)])
            remaining = remaining[len(rows) :]

    def draw(self) -> Closeups:
        """A step's close-ups, of which the first show mistakes."""
        in_scans, drawn = self._from_scans()
        rng, nodules, slabs = self._simulator.rng, self._simulator.nodules, self._in_slabs
        false, true = slabs.draw(6 * self._share, rng), nodules.draw(5 * self._share, 0.6, rng)
        sizes_mm = nodules.table["diameter_mm"][true] * np.exp(rng.normal(0.05, 0.15, len(true)))
        in_slabs = closeups.of_slabs(
            nodules,
            np.concatenate([slabs.rows[false], true]),
            np.concatenate([slabs.places_mm[false], np.zeros((len(true), 3))]),
            np.concatenate([slabs.steps_mm[false], LAYOUT.patch_steps(sizes_mm)]),
            np.concatenate([0 * false, nodules.labels[true]]),
            rng,
        )
        self._drawn = [*drawn, (slabs, false)]
        return joined([in_scans, in_slabs, next(self._nodules), next(self._masses)])

    def _scans(self) -> list[PackedScan]:
        return [self._simulator.scans.draw() for _ in range(SCANS_PER_STEP)]

    def _painted(self, each: int, are_masses: bool) -> Closeups:
        simulator = self._simulator
        return closeups.painted(self._scans(), simulator.nodules, each, are_masses, simulator.rng)

    def _from_scans(self) -> tuple[Closeups, list[tuple[Mistakes, np.ndarray]]]:
        """Mistakes, most from the scans that have most, and then some of the scans' own nodules."""
        simulator, rng, scans = self._simulator, self._simulator.rng, self._scans()
        for scan in scans:
            if scan.path not in self._in_scans:
                self._in_scans[scan.path] = scan_mistakes(self._proposer, scan, rng)
        totals = np.array([self._in_scans[scan.path].weights.sum() for scan in scans])
        counts = 1 + rng.multinomial(16 * self._share - len(scans), totals / totals.sum())
        parts, drawn = [], []
        for scan, count in zip(scans, counts, strict=True):
            mistakes = self._in_scans[scan.path]
            drawn.append((mistakes, rows := mistakes.draw(count, rng)))
            parts.append((scan, mistakes.places_mm[rows], mistakes.steps_mm[rows], 0 * rows))
        for scan in scans if simulator.learns_scan_nodules else ():
            own = scan.findings[scan.findings[:, 4] > 0]
            if len(own) and rng.random() < simulator.scans.own_share:
                own = rng.choice(own, self._share)
                parts.append((scan, own[:, :3], LAYOUT.patch_steps(own[:, 3]), own[:, 4]))
        cubes = joined([closeups.of_scan(*part[:3], rng) for part in parts])
        steps_mm, labels = (np.concatenate([part[column] for part in parts]) for column in (2, 3))
        return closeups.unpainted(cubes, labels, steps_mm), drawn

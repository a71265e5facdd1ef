"""Fitting the judge to close-ups of lesions, and of the places where the proposer goes wrong."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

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


def train_judge(simulator: CropSimulator, proposer: nn.Module, steps: int, batch: int) -> nn.Module:
    """The trained network. A step shows about seven times `batch` close-ups."""
    network, lessons = Judge(), _Lessons(simulator, proposer, max(batch // 6, 1))

    def step_loss() -> Tensor:
        shown, drawn = lessons.draw()
        with mixed_precision(shown.hu.device):
            patches = as_input(network_input(shown.hu))
            opinions = network.opinions(patches, shown.step_mm.log()[:, None])
        solid, planes = (logits.float() for logits in opinions)
        beliefs = (solid[:, 0] / 2 + planes[:, 0] / 2).detach().sigmoid().cpu().numpy()
        for mistakes, rows in drawn:
            mistakes.learn(rows, beliefs[: len(rows)])
            beliefs = beliefs[len(rows) :]
        return _loss(shown, solid, planes)

    fit_with_muon(network, step_loss, steps, "Training the judge")
    return network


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
        self._in_slabs = slab_mistakes(proposer, simulator.nodules, simulator.rng)
        self._nodules = batches(lambda: self._painted(3 * share, False), simulator.rng, 2)
        self._masses = batches(lambda: self._painted(share, True), simulator.rng, 2)

    def draw(self) -> tuple[Closeups, list[tuple[Mistakes, np.ndarray]]]:
        """The close-ups, and which mistakes the first of them show."""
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
        shown = joined([in_scans, in_slabs, next(self._nodules), next(self._masses)])
        return shown, [*drawn, (slabs, false)]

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

"""Choosing the close-ups that the judge learns from, so that it sees most what it gets wrong."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from LungCADLib.training.detector.mistakes import (
    Mistakes,
    drawing_weights,
    scan_mistakes,
    slab_mistakes,
)
from LungCADLib.training.simulation import closeups
from LungCADLib.training.simulation.closeups import LAYOUT, Closeups
from LungCADLib.training.simulation.crops import CropSimulator
from LungCADLib.training.simulation.echoes import batches
from LungCADLib.training.simulation.fields import joined
from LungCADLib.training.simulation.sources import PackedScan

SCANS_PER_STEP = 4
# Painted nodules are kept for about so many steps, to be shown again if they were missed.
REMEMBERED_STEPS = 100


class Lessons:
    """Draws a step's close-ups: mistakes in scans and in slabs, and lesions, real and painted."""

    def __init__(self, simulator: CropSimulator, proposer: nn.Module, share: int) -> None:
        self._simulator, self._proposer, self._share = simulator, proposer, share
        self._in_scans: dict[Path, Mistakes] = {}
        self._drawn: list[tuple[Mistakes, np.ndarray]] = []
        self._in_slabs = slab_mistakes(proposer, simulator.nodules, simulator.rng)
        self._nodules = _PaintedNodules(lambda: self._painted(3 * share, False), 14 * share)
        self._masses = batches(lambda: self._painted(share, True), simulator.rng, 3)

    def draw(self) -> Closeups:
        """A step's close-ups. The painted nodules come first, and then the mistakes."""
        rng, nodules, slabs = self._simulator.rng, self._simulator.nodules, self._in_slabs
        in_scans, drawn, own_nodules = self._from_scans()
        false, true = slabs.draw(6 * self._share, rng), nodules.draw(6 * self._share, 0.3, rng)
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
        parts = *self._nodules.draw(rng), in_scans, in_slabs, *own_nodules, next(self._masses)
        return joined(parts)

    def note(self, beliefs: Tensor) -> None:
        """Take the judge's belief in each of the last close-ups, to draw its mistakes again."""
        remaining = self._nodules.learn(beliefs.cpu().numpy())
        for mistakes, rows in self._drawn:
            mistakes.learn(rows, remaining[: len(rows)])
            remaining = remaining[len(rows) :]

    def _scans(self) -> list[PackedScan]:
        return [self._simulator.scans.draw() for _ in range(SCANS_PER_STEP)]

    def _painted(self, each: int, are_masses: bool) -> Closeups:
        simulator = self._simulator
        return closeups.painted(self._scans(), simulator.nodules, each, are_masses, simulator.rng)

    def _from_scans(self) -> tuple[Closeups, list[tuple[Mistakes, np.ndarray]], list[Closeups]]:
        """Mistakes, most from the scans that have most; where they are from; and at times some of
        the scans' own nodules.
        """
        simulator, rng, scans = self._simulator, self._simulator.rng, self._scans()
        for scan in scans:
            if scan.path not in self._in_scans:
                self._in_scans[scan.path] = scan_mistakes(self._proposer, scan, rng)
        totals = np.array([self._in_scans[scan.path].weights.sum() for scan in scans])
        counts = 1 + rng.multinomial(16 * self._share - len(scans), totals / totals.sum())
        cubes, steps_mm, drawn, own_nodules = [], [], [], []
        for scan, count in zip(scans, counts, strict=True):
            mistakes = self._in_scans[scan.path]
            drawn.append((mistakes, rows := mistakes.draw(count, rng)))
            steps_mm.append(mistakes.steps_mm[rows])
            cubes.append(closeups.of_scan(scan, mistakes.places_mm[rows], steps_mm[-1], rng))
        for scan in scans if simulator.learns_scan_nodules else ():
            own = scan.findings[scan.findings[:, 4] > 0]
            if len(own) and rng.random() < simulator.scans.own_share:
                own = rng.choice(own, self._share)
                own_mm = LAYOUT.patch_steps(own[:, 3])
                around = closeups.of_scan(scan, own[:, :3], own_mm, rng)
                own_nodules.append(closeups.unpainted(around, own[:, 4], own_mm))
        every_mm = np.concatenate(steps_mm)
        return closeups.unpainted(joined(cubes), 0 * every_mm, every_mm), drawn, own_nodules


@dataclass
class _Painted:
    closeup: Closeups
    error: float = 1.0
    showings: int = 0


class _PaintedNodules:
    """Draws `count` painted nodules for each step. Painting takes longer than learning, and most
    nodules are easy. So only every other step paints, and those that were missed come back.
    """

    def __init__(self, paint: Callable[[], Closeups], count: int) -> None:
        self._paint, self._count, self._steps = paint, count, 0
        self._kept: deque[_Painted] = deque(maxlen=REMEMBERED_STEPS * count // 3)
        self._drawn: list[_Painted] = []

    def draw(self, rng: np.random.Generator) -> list[Closeups]:
        if self._steps % 2 == 0 or len(self._kept) < 3 * self._count:
            fresh = self._paint()
            self._kept += [_Painted(fresh.only(row)) for row in (fresh.labels >= 0).nonzero()]
        self._steps += 1
        errors, showings = np.reshape([(one.error, one.showings) for one in self._kept], (-1, 2)).T
        weights = drawing_weights(errors + 1e-3, showings) + 10 * (showings == 0)
        keys = np.log(weights) + rng.gumbel(size=len(weights))
        self._drawn = [self._kept[row] for row in np.argsort(-keys)[: self._count]]
        return [one.closeup.mirrored(rng) for one in self._drawn]

    def learn(self, beliefs: np.ndarray) -> np.ndarray:
        """Take the beliefs in those that were drawn last, and give back the rest."""
        for one, belief in zip(self._drawn, beliefs, strict=False):
            one.error, one.showings = abs(float(one.closeup.labels) - belief), one.showings + 1
        return beliefs[len(self._drawn) :]

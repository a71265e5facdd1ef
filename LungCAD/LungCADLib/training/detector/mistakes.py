"""The places where the proposer sees a nodule and there is none, which the judge must reject."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn.functional import max_pool3d, pad

from LungCADLib.detection.layout import CELL, decode_cells
from LungCADLib.geometry.patches import UNSEEN_HU, network_input
from LungCADLib.training.muon import run
from LungCADLib.training.simulation.closeups import LAYOUT
from LungCADLib.training.simulation.sources import PackedNodules, PackedScan

LEAST_LOGIT = -2.5
# Even a place that the judge has learnt to reject is shown again at times.
LEAST_WEIGHT = 0.008
# After so many showings, a close-up is drawn half as often.
PATIENT_SHOWINGS = 12
WIDE_VIEWS, WIDE_MM = 60, (10, 80)
_SLAB_SIZE, _SLABS_AT_ONCE = 72, 16


@dataclass(frozen=True)
class Mistakes:
    """Each has a place, the voxel size of its close-up, the judge's recent belief in it, and a
    count of its showings. In a slab, the place is measured from the nodule in `rows`.
    """

    places_mm: np.ndarray
    steps_mm: np.ndarray
    beliefs: np.ndarray
    showings: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, parts: Sequence[tuple[np.ndarray, ...]]) -> "Mistakes":
        places_mm, steps_mm, logits, rows = map(np.concatenate, zip(*parts, strict=True))
        return cls(places_mm, steps_mm, expit(logits - 3), np.zeros(len(rows)), rows)

    @property
    def weights(self) -> np.ndarray:
        least = LEAST_WEIGHT * self.steps_mm.clip(max=3)
        return drawing_weights(self.beliefs, self.showings) + least

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if not len(self.beliefs):  # Crops that end with their nodules have no room for any.
            return self.rows
        return rng.choice(len(self.beliefs), count, p=self.weights / self.weights.sum())

    def learn(self, drawn: np.ndarray, beliefs: np.ndarray) -> None:
        self.beliefs[drawn] += 0.3 * (beliefs - self.beliefs[drawn])
        self.showings[drawn] += 1


def drawing_weights(errors: np.ndarray, showings: np.ndarray) -> np.ndarray:
    """How often to show each close-up, from the judge's last error in it.

    One that is never learnt comes ever more seldom. It may be a nodule that nobody marked, or a
    painted one that can't be seen, and to learn it by heart would teach the wrong thing.
    """
    return errors.clip(max=0.4) / (1 + showings / PATIENT_SHOWINGS)


def scan_mistakes(proposer: nn.Module, scan: PackedScan, rng: np.random.Generator) -> Mistakes:
    """The mistakes in one scan.

    Wide views of healthy places join them, or the judge would take all that is large for a lesion.
    """
    kinds = (scan.hilar_points_mm, scan.rim_points_mm, scan.vessel_points_mm)
    places_mm = np.concatenate([rng.choice(points, WIDE_VIEWS) for points in kinds])
    sizes_mm = rng.permutation(np.geomspace(*WIDE_MM, len(places_mm)))
    is_false = _is_clear(places_mm, sizes_mm, scan.findings[scan.findings[:, 3] > 8])
    zeros = np.zeros(is_false.sum(), dtype=int)
    parts = [(places_mm[is_false], LAYOUT.patch_steps(sizes_mm[is_false]), zeros, zeros)]
    for step_mm in LAYOUT.steps_mm:
        hu, lung = scan.whole(step_mm)
        _, centers, diameters, logits = _peaks(proposer, hu[None], step_mm)
        near_lung = (
            max_pool3d(max_pool3d(lung[None], CELL, ceil_mode=True), 5, 1, 2)[0].cpu().numpy()
        )
        cells = (centers // CELL).astype(int).clip(0, np.array(near_lung.shape) - 1)
        places_mm = (centers + 0.5) / hu.shape * scan.extent_mm
        is_false = near_lung[tuple(cells.T)] > 0
        is_false &= _is_clear(places_mm, diameters * step_mm, scan.findings)
        columns = places_mm, step_mm * LAYOUT.patch_steps(diameters), logits, 0 * cells[:, 0]
        parts.append(tuple(column[is_false] for column in columns))
    return Mistakes.of(parts)


def slab_mistakes(
    proposer: nn.Module, nodules: PackedNodules, rng: np.random.Generator
) -> Mistakes:
    """The mistakes on the outlined nodules' own slices."""
    parts, sizes_mm = [], nodules.table["diameter_mm"]
    for start in range(0, len(sizes_mm), _SLABS_AT_ONCE):
        rows = np.arange(start, min(start + _SLABS_AT_ONCE, len(sizes_mm)))
        hu, _, is_real, poses = nodules.cubes(
            rows, np.ones(len(rows)), np.zeros((len(rows), 3)), _SLAB_SIZE, rng
        )
        middle = slice(_SLAB_SIZE // 2 - 20, _SLAB_SIZE // 2 + 20)
        slabs, centers, diameters, logits = _peaks(proposer, hu[:, middle], 1.0)
        centers[:, 0] += middle.start
        for slab, row in enumerate(rows):
            offsets = centers[slabs == slab] - (_SLAB_SIZE - 1) / 2
            places_mm, own_mm = offsets @ poses[slab].T, diameters[slabs == slab]
            levels = np.rint(centers[slabs == slab, 0]).astype(int).clip(0, _SLAB_SIZE - 1)
            is_false = is_real[slab].view(-1).cpu().numpy()[levels] > 0
            is_false &= np.abs(offsets).max(axis=1, initial=0) < _SLAB_SIZE / 2 - 4
            known = np.vstack([[0, 0, 0, 1.2 * sizes_mm[row]], nodules.neighbours[row]])
            is_false &= _is_clear(places_mm, own_mm, known)
            columns = places_mm, LAYOUT.patch_steps(own_mm), logits[slabs == slab], 0 * levels + row
            parts.append(tuple(column[is_false] for column in columns))
    return Mistakes.of(parts)


@torch.no_grad()
def _peaks(proposer: nn.Module, hu: Tensor, step_mm: float) -> tuple[np.ndarray, ...]:
    """Each proposal's sample, centre, diameter and logit. Even a poor proposer gives a few."""
    margins = [side for size in hu.shape[:0:-1] for side in (0, -size % (2 * CELL))]
    inputs = network_input(pad(hu, margins, value=UNSEEN_HU))
    output = run(proposer, inputs, torch.full((len(hu), 1), np.log(step_mm)))
    logits = output[:, :1]
    is_peak = (logits == max_pool3d(logits, 3, 1, 1))[:, 0]
    least = min(LEAST_LOGIT, logits[:, 0][is_peak].topk(min(40, int(is_peak.sum()))).values[-1])
    is_peak &= logits[:, 0] >= least
    cells = is_peak.nonzero().cpu().numpy()
    scores, moves, diameters = decode_cells(output.movedim(1, -1)[is_peak].cpu().numpy(), np.exp)
    return cells[:, 0], CELL * cells[:, 1:] + (CELL - 1) / 2 + moves, diameters, scores


def _is_clear(places_mm: np.ndarray, diameters_mm: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each place is off all the known findings, whose rows are a place and a diameter."""
    gaps_mm = np.linalg.norm(places_mm[:, None] - known[:, :3], axis=2)
    return (gaps_mm > 0.6 * known[:, 3] + np.maximum(0.3 * diameters_mm[:, None], 4)).all(axis=1)

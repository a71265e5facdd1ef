"""The default detector: one network proposes places all over the lungs, and others judge them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from scipy import ndimage
from scipy.special import expit

from LungCADLib.anatomy.chest import Chest
from LungCADLib.detection.layout import DenseLayout
from LungCADLib.detection.marks import Search, Timer, one_mark_per_place
from LungCADLib.detection.proposals import Level, Proposal, blocks_over, propose
from LungCADLib.geometry.morphology import components
from LungCADLib.geometry.patches import network_input, patch_grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model, usable_threads

# The best few proposals are always judged, and the likely ones up to the most.
FEWEST_JUDGED, MOST_JUDGED, LIKELY_LOGIT = 30, 1500, -1.5
# A proposal that scores this much at first sight is seen from every side, unless it is one of a
# crowd that is beyond doubt.
FINALIST_LOGIT, SURE_LOGIT, CROWD = -4.0, 3.0, 20
MIN_MASS_MM = 20
# The axes that each look mirrors.
_LOOKS = ((), (2,), (0, 1), (0, 2), (1, 2), (0,))
_BATCH = 4


@dataclass(frozen=True)
class DenseSettings:
    """A mark's logit is the judges' mean, plus the proposer's times `proposer_weight`. It gains
    `mass_bonus` where the chest network sees a mass, and loses `outside_penalty` where that sees
    no lung. `calibration` is the slope and intercept that turn it into the odds of a nodule.
    """

    calibration: tuple[float, float]
    layout: DenseLayout
    proposer_weight: float = 0.5
    mass_bonus: float = 4.0
    outside_penalty: float = 4.0


class DenseDetector:
    def __init__(self, model: Model) -> None:
        self._model, self._settings = model, model.settings(DenseSettings)
        self._judges = model.roles("judge")

    def search(self, volume: Volume, chest: Chest, stage: Timer) -> Search:
        with stage("candidates"):
            proposals = self._proposals(volume, chest)
            likely = sum(proposal.logit > LIKELY_LOGIT for proposal in proposals)
            proposals = proposals[: np.clip(likely, FEWEST_JUDGED, MOST_JUDGED)]
        with stage("classifying"):
            slope, intercept = self._settings.calibration
            confidences = expit(slope * self._logits(proposals, chest) + intercept)
        return Search(one_mark_per_place(proposals, confidences), likely > MOST_JUDGED)

    def _proposals(self, volume: Volume, chest: Chest) -> list[Proposal]:
        """From the likeliest down, without repeats."""
        fine_mm, coarse_mm = self._settings.layout.steps_mm
        fine, coarse = (
            Level(volume.reoriented(), fine_mm, "area"),
            Level(chest.hu, coarse_mm, "linear"),
        )
        blocks = [
            block for lung in chest.lungs.by_side.values() for block in blocks_over(lung, fine)
        ]
        blocks += blocks_over(chest.lungs.both, coarse)
        with ThreadPoolExecutor(min(usable_threads(), 2)) as pool:
            found = pool.map(lambda block: propose(block, self._model), blocks)
            proposals = [proposal for some in found for proposal in some]
        return _distinct([*proposals, *_masses(chest, coarse)])

    def _logits(self, proposals: Sequence[Proposal], chest: Chest) -> np.ndarray:
        settings, lung = self._settings, chest.labels.lung
        priors = np.array(
            [
                settings.proposer_weight * proposal.logit
                + settings.mass_bonus
                * _mean_within(chest.labels.mass, proposal)
                * (proposal.diameter_mm >= MIN_MASS_MM)
                - settings.outside_penalty * np.clip(1.2 - 4 * _mean_within(lung, proposal), 0, 1)
                for proposal in proposals
            ]
        )
        logits = np.zeros(len(proposals))
        for start in range(0, len(proposals), _BATCH):
            rows = np.arange(start, min(start + _BATCH, len(proposals)))
            patches, log_steps = map(
                np.stack, zip(*(self._patch(proposals[row]) for row in rows.tolist()), strict=True)
            )
            looks = zip(cycle(self._judges), _LOOKS)
            first = self._judge(*next(looks), patches, log_steps)
            logits[rows] = first
            is_open = first + priors[rows] > FINALIST_LOGIT
            is_open &= (rows < CROWD) | (first + priors[rows] < SURE_LOGIT)
            if is_open.any():
                more = [self._judge(*look, patches[is_open], log_steps[is_open]) for look in looks]
                logits[rows[is_open]] = np.mean([first[is_open], *more], axis=0)
        return logits + priors

    def _patch(self, proposal: Proposal) -> tuple[np.ndarray, np.ndarray]:
        """The judge's two inputs."""
        level, layout = proposal.level, self._settings.layout
        step = float(layout.patch_steps(np.array(proposal.diameter_mm / level.step_mm)))
        cube = level.cube(proposal.center_lps_mm, np.full(3, int(step * layout.patch_voxels) + 2))
        grid = patch_grid(
            cube.grid, proposal.center_lps_mm, step * level.step_mm, layout.patch_voxels
        )
        return network_input(resample(cube, grid, "linear").voxels), np.log([step * level.step_mm])

    def _judge(
        self, role: str, mirrored: tuple[int, ...], patches: np.ndarray, log_steps: np.ndarray
    ) -> np.ndarray:
        batch = np.flip(patches, tuple(axis + 1 for axis in mirrored))[:, None]
        return self._model.run(role, batch, log_steps)[0][:, 0]


def _masses(chest: Chest, level: Level) -> list[Proposal]:
    """What the chest network takes for a mass, with the whole chest in view."""
    mass = chest.labels.mass
    pieces, sizes = components(mass.voxels > 0.4)
    diameters_mm = np.cbrt(6 / np.pi * sizes * mass.grid.voxel_mm3)
    large = np.flatnonzero(diameters_mm >= MIN_MASS_MM)
    centers = ndimage.center_of_mass(mass.voxels, pieces, large) if len(large) else []
    return [
        Proposal(mass.grid.to_lps(center), float(diameter_mm), 0.0, level)
        for center, diameter_mm in zip(centers, diameters_mm[large], strict=True)
    ]


def _distinct(proposals: Sequence[Proposal]) -> list[Proposal]:
    """From the likeliest down, without those that repeat a likelier one of about their size."""
    ranked = sorted(proposals, key=lambda proposal: -proposal.logit)[: 4 * MOST_JUDGED]
    centers = np.array([proposal.center_lps_mm for proposal in ranked])
    diameters_mm = np.array([proposal.diameter_mm for proposal in ranked])
    is_repeat, kept = np.zeros(len(ranked), dtype=bool), []
    for row, proposal in enumerate(ranked):
        if not is_repeat[row]:
            kept.append(proposal)
            is_near = np.linalg.norm(centers - centers[row], axis=1) < max(
                0.25 * diameters_mm[row], 3
            )
            is_repeat |= is_near & (np.abs(np.log(diameters_mm / diameters_mm[row])) < 0.4)
    return kept


def _mean_within(chance: Volume, proposal: Proposal) -> float:
    """The mean of one of the chest network's outputs over the middle of a proposal."""
    box = chance.grid.box_around(proposal.center_lps_mm, max(0.25 * proposal.diameter_mm, 3))
    return float(chance.voxels[box].mean()) if chance.voxels[box].size else 0.0

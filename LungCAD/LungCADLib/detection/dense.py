"""The default detector: one network proposes places all over the lungs, and others judge them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from LungCADLib.anatomy.chest import Chest
from LungCADLib.detection.layout import DenseLayout
from LungCADLib.detection.marks import Search, Timer, one_mark_per_place
from LungCADLib.detection.proposals import Level, Proposal, blocks_over, propose
from LungCADLib.geometry.morphology import components
from LungCADLib.geometry.patches import network_input, patch_grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model, usable_threads

# Proposals are judged from the likeliest down: at least the first number, at most the second,
# and until the third in a row have come nowhere near the operating point.
FEWEST_JUDGED, MOST_JUDGED, PATIENCE = 32, 1600, 20
# A proposal whose logit at first sight is within this of the operating point is seen from every
# side. In a crowded scan, one that is as far above it needs no second look.
DOUBT_LOGIT, CROWD = 2.5, 20
# Among this many nodules, close neighbours hide each other from the proposer.
COUNTLESS = 200
MIN_MASS_MM = 20
THIN_TO_THICK_MM = (1.25, 2.5)
# The axes that each look mirrors.
_LOOKS = ((), (0, 1), (0, 2), (1, 2))
_BATCH = 4
# What stands in for the proposer's logit where the chest network proposes a mass.
_MASS_LOGIT = 2.0


@dataclass(frozen=True)
class DenseSettings:
    """A mark's logit is the judges' mean, plus the proposer's times `proposer_weight`.

    By the chest network, it gains `mass_bonus` within a mass, and loses `outside_penalty` where
    its middle is no lung, as the aorta's, and `far_penalty` where it touches none, as stool.
    It loses `thick_penalty` on thick slices, where a piece of vessel can pass for a nodule.
    `favour` is added at each of `favoured_mm`, since the larger is worse to miss. `calibration`
    is the slope and intercept that turn the sum into the odds of a nodule.
    """

    calibration: tuple[float, float]
    layout: DenseLayout
    proposer_weight: float = 0.5
    mass_bonus: float = 4.0
    outside_penalty: float = 3.0
    far_penalty: float = 6.0
    thick_penalty: float = 1.2
    favoured_mm: tuple[float, ...] = (4.5, 7.0, 12.0, 25.0, 45.0)
    favour: tuple[float, ...] = (-1.0, 0.0, 0.4, 0.7, 2.0)


class DenseDetector:
    def __init__(self, model: Model) -> None:
        self._model, self._settings = model, model.settings(DenseSettings)
        self._judges = model.roles("judge")
        slope, intercept = self._settings.calibration
        self._operating_logit = (logit(model.card.thresholds["network"]) - intercept) / slope

    def search(self, volume: Volume, chest: Chest, stage: Timer) -> Search:
        with stage("candidates"):
            waiting = _distinct(self._proposals(volume, chest))
        judged: list[Proposal] = []
        logits: list[float] = []
        with stage("classifying"):
            while len(judged) < MOST_JUDGED and self._is_fruitful(logits):
                if not (batch := list(islice(waiting, _BATCH))):
                    break
                logits += self._logits(batch, is_crowded=len(judged) >= CROWD).tolist()
                judged += [proposal for proposal, _ in batch]
        slope, intercept = self._settings.calibration
        marks = one_mark_per_place(judged, expit(slope * np.array(logits) + intercept))
        is_cut_short = len(judged) >= MOST_JUDGED and self._is_fruitful(logits)
        shown = sum(value > self._operating_logit for value in logits)
        return Search(marks, is_cut_short or bool(shown >= COUNTLESS))

    def _is_fruitful(self, logits: Sequence[float]) -> bool:
        least = self._operating_logit - DOUBT_LOGIT / 2
        return len(logits) < FEWEST_JUDGED or bool(max(logits[-PATIENCE:]) > least)

    def _proposals(self, volume: Volume, chest: Chest) -> list[tuple[Proposal, float]]:
        """Each with its prior, from the likeliest down."""
        fine_mm, coarse_mm = self._settings.layout.steps_mm
        fine = Level(volume.reoriented(), fine_mm, "area")
        coarse = Level(chest.hu, coarse_mm, "linear")
        lungs = chest.lungs.by_side.values()
        blocks = [block for lung in lungs for block in blocks_over(lung, fine)]
        blocks += blocks_over(chest.lungs.both, coarse)
        with ThreadPoolExecutor(min(usable_threads(), 2)) as pool:
            found = pool.map(lambda block: propose(block, self._model), blocks)
            proposals = [proposal for some in found for proposal in some]
        proposals = sorted(proposals, key=lambda proposal: -proposal.logit)[: 2 * MOST_JUDGED]
        lung, mass = chest.labels.lung, chest.labels.mass
        slice_mm = fine.source.grid.spacing_mm[0]
        doubt = float(np.interp(slice_mm, THIN_TO_THICK_MM, (0, self._settings.thick_penalty)))
        pairs = [
            (proposal, self._prior(proposal, lung, mass) - doubt)
            for proposal in (*proposals, *_masses(chest, coarse))
        ]
        # The judges mostly agree with the proposer, so its logit stands in for theirs.
        return sorted(pairs, key=lambda pair: -pair[0].logit - pair[1])

    def _logits(self, batch: Sequence[tuple[Proposal, float]], is_crowded: bool) -> np.ndarray:
        inputs = zip(*(self._patch(proposal) for proposal, _ in batch), strict=True)
        patches, log_steps = map(np.stack, inputs)
        priors, looks = np.array([prior for _, prior in batch]), zip(cycle(self._judges), _LOOKS)
        votes = self._judge(*next(looks), patches, log_steps)
        margins = votes + priors - self._operating_logit
        is_open = (margins > -DOUBT_LOGIT) & ~(is_crowded & (margins > DOUBT_LOGIT))
        if is_open.any():
            more = [self._judge(*look, patches[is_open], log_steps[is_open]) for look in looks]
            votes[is_open] = np.mean([votes[is_open], *more], axis=0)
        return votes + priors

    def _prior(self, proposal: Proposal, lung: Volume, mass: Volume) -> float:
        """All of a mark's logit that the judges have no part in."""
        settings, size_mm = self._settings, proposal.diameter_mm
        middle_mm, reach_mm = max(0.25 * size_mm, 3), 0.5 * size_mm + 4
        return (
            settings.proposer_weight * proposal.logit
            + settings.mass_bonus
            * _near(mass, proposal, middle_mm).mean()
            * (size_mm >= MIN_MASS_MM)
            - settings.outside_penalty
            * np.clip(1.2 - 4 * _near(lung, proposal, middle_mm).mean(), 0, 1)
            - settings.far_penalty * np.clip(1.5 - 2 * _near(lung, proposal, reach_mm).max(), 0, 1)
            + np.interp(size_mm, settings.favoured_mm, settings.favour)
        )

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
        Proposal(mass.grid.to_lps(center), float(diameter_mm), _MASS_LOGIT, level)
        for center, diameter_mm in zip(centers, diameters_mm[large], strict=True)
    ]


def _distinct(ranked: Sequence[tuple[Proposal, float]]) -> Iterator[tuple[Proposal, float]]:
    """The ranked proposals, without those that repeat an earlier one of about their size."""
    centers = np.array([proposal.center_lps_mm for proposal, _ in ranked])
    diameters_mm = np.array([proposal.diameter_mm for proposal, _ in ranked])
    is_repeat = np.zeros(len(ranked), dtype=bool)
    for row, pair in enumerate(ranked):
        if not is_repeat[row]:
            yield pair
            apart_mm = np.linalg.norm(centers - centers[row], axis=1)
            is_alike = np.abs(np.log(diameters_mm / diameters_mm[row])) < 0.4
            is_repeat |= is_alike & (apart_mm < max(0.25 * diameters_mm[row], 3))


def _near(chance: Volume, proposal: Proposal, reach_mm: float) -> np.ndarray:
    """One of the chest network's outputs around a proposal. Beyond its grid, that is 0."""
    values = chance.voxels[chance.grid.box_around(proposal.center_lps_mm, reach_mm)]
    return values if values.size else np.zeros(1)

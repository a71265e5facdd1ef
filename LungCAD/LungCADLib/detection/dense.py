"""The default detector: one network proposes places all over the lungs, and another judges them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from LungCADLib.anatomy.chest import Chest
from LungCADLib.detection.confidence import MIN_MASS_MM, Bonuses, Confidence, place_clues
from LungCADLib.detection.layout import DenseLayout
from LungCADLib.detection.marks import Search, Timer, one_mark_per_place
from LungCADLib.detection.proposals import Level, Proposal, blocks_over, propose
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.morphology import components
from LungCADLib.geometry.patches import network_input, patch_grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model
from LungCADLib.threads import map_in_threads

# Proposals are judged from the likeliest down: at least the first number, at most the second,
# and until the third in a row have come nowhere near the operating point.
FEWEST_JUDGED, MOST_JUDGED, PATIENCE = 32, 1600, 20
# A proposal whose logit at first sight is within this of the operating point is also seen
# mirrored. In a crowded scan, one that is as far above it needs no second look.
DOUBT_LOGIT, CROWD = 2.0, 20
# Among this many nodules, close neighbours hide each other from the proposer.
COUNTLESS = 200
# The axes that each look mirrors.
MIRRORS = ((), (0, 1), (0, 2), (1, 2))
_BATCH = 4
# What stands in for the proposer's logit where the chest network proposes a mass.
_MASS_LOGIT = 2.0


@dataclass(frozen=True)
class DenseSettings:
    """How the networks see a scan, how many `looks` a doubtful place gets, and what counts for
    the `confidence`. A card of 0.2.0 has `Bonuses` in its place.
    """

    layout: DenseLayout
    confidence: Confidence | None = None
    looks: int = len(MIRRORS)


@dataclass(frozen=True)
class Suspect:
    """A proposal, and the clues that its confidence is worked out from."""

    proposal: Proposal
    clues: dict[str, float]


class DenseDetector:
    def __init__(self, model: Model) -> None:
        self._model, self._settings = model, model.settings(DenseSettings)
        self.confidence = self._settings.confidence or model.settings(Bonuses).as_curves()
        # A detector of 0.2.0 has several judges, which take turns.
        self._looks = list(zip(cycle(model.roles("judge")), MIRRORS[: self._settings.looks]))
        self._operating_logit = logit(model.card.thresholds["network"])

    def search(self, volume: Volume, chest: Chest, stage: Timer) -> Search:
        judged = self.judged(volume, chest, stage)
        logits = [self.confidence.logit(suspect.clues) for suspect in judged]
        marks = one_mark_per_place([suspect.proposal for suspect in judged], expit(logits))
        is_cut_short = len(judged) >= MOST_JUDGED and self._is_fruitful(logits)
        shown = sum(value > self._operating_logit for value in logits)
        return Search(marks, is_cut_short or bool(shown >= COUNTLESS))

    def judged(
        self, volume: Volume, chest: Chest, stage: Timer, finely: bool = True
    ) -> list[Suspect]:
        """The places that were worth the judge's look, each with all its clues.

        Unless it is searched `finely`, a scan is searched only for what is large.
        """
        with stage("candidates"):
            proposals = self._proposals(volume, chest, finely)
            slice_mm = float(volume.reoriented().grid.spacing_mm[0])
            clues = place_clues(proposals, chest.labels, slice_mm)
            # The judge mostly agrees with the proposer, whose logit stands in for its vote.
            hopes = self.confidence.logit(clues | {"judge": clues["proposer"]})
            waiting = (
                Suspect(proposals[row], {name: float(clues[name][row]) for name in clues})
                for row in _distinct_rows(proposals, hopes)
            )
        judged: list[Suspect] = []
        logits: list[float] = []
        with stage("classifying"):
            while len(judged) < MOST_JUDGED and self._is_fruitful(logits):
                if not (batch := list(islice(waiting, _BATCH))):
                    break
                batch = self._with_votes(batch, is_crowded=len(judged) >= CROWD)
                logits += [self.confidence.logit(suspect.clues) for suspect in batch]
                judged += batch
        return judged

    def patch(self, proposal: Proposal) -> tuple[np.ndarray, np.ndarray]:
        """The judge's two inputs: the close-up, and the logarithm of its voxel size in mm."""
        level, layout = proposal.level, self._settings.layout
        step = float(layout.patch_steps(np.array(proposal.diameter_mm / level.step_mm)))
        cube = level.cube(proposal.center_lps_mm, np.full(3, int(step * layout.patch_voxels) + 2))
        grid = patch_grid(
            cube.grid, proposal.center_lps_mm, step * level.step_mm, layout.patch_voxels
        )
        return network_input(resample(cube, grid, "linear").voxels), np.log([step * level.step_mm])

    def _is_fruitful(self, logits: Sequence[float]) -> bool:
        least = self._operating_logit - DOUBT_LOGIT / 2
        return len(logits) < FEWEST_JUDGED or bool(max(logits[-PATIENCE:]) > least)

    def _proposals(self, volume: Volume, chest: Chest, finely: bool) -> list[Proposal]:
        fine_mm, coarse_mm = self._settings.layout.steps_mm
        fine = Level(volume.reoriented(), fine_mm, "area")
        coarse = Level(chest.hu, coarse_mm, "linear")
        lungs = chest.lungs.by_side.values() if finely else ()
        blocks = [block for lung in lungs for block in blocks_over(lung, fine)]
        blocks += blocks_over(chest.lungs.both, coarse)
        found = map_in_threads(partial(propose, model=self._model), blocks)
        proposals = [proposal for some in found for proposal in some]
        proposals.sort(key=lambda proposal: -proposal.logit)
        return [*proposals[: 2 * MOST_JUDGED], *_masses(chest, coarse)]

    def _with_votes(self, batch: Sequence[Suspect], is_crowded: bool) -> list[Suspect]:
        inputs = zip(*(self.patch(suspect.proposal) for suspect in batch), strict=True)
        patches, log_steps = map(np.stack, inputs)
        clues = {name: [suspect.clues[name] for suspect in batch] for name in batch[0].clues}
        first, *others = self._looks
        votes = self._judge(*first, patches, log_steps)
        margins = self.confidence.logit(clues | {"judge": votes}) - self._operating_logit
        is_open = (margins > -DOUBT_LOGIT) & ~(is_crowded & (margins > DOUBT_LOGIT))
        if is_open.any():
            more = [self._judge(*look, patches[is_open], log_steps[is_open]) for look in others]
            votes[is_open] = np.mean([votes[is_open], *more], axis=0)
        return [
            Suspect(suspect.proposal, suspect.clues | {"judge": float(vote)})
            for suspect, vote in zip(batch, votes, strict=True)
        ]

    def _judge(
        self, role: str, mirrored: tuple[int, ...], patches: np.ndarray, log_steps: np.ndarray
    ) -> np.ndarray:
        batch = np.flip(patches, tuple(axis + 1 for axis in mirrored))[:, None]
        return self._model.run(role, batch, log_steps)[0][:, 0]


def _masses(chest: Chest, level: Level) -> list[Proposal]:
    """What the chest network takes for a mass, with the whole chest in view."""
    mass = chest.labels.mass
    pieces, sizes = components(mass.voxels > 0.4)
    diameters_mm = ball_diameter_mm(sizes * mass.grid.voxel_mm3)
    large = np.flatnonzero(diameters_mm >= MIN_MASS_MM)
    centers = ndimage.center_of_mass(mass.voxels, pieces, large) if len(large) else []
    return [
        Proposal(mass.grid.to_lps(center), float(diameter_mm), _MASS_LOGIT, level)
        for center, diameter_mm in zip(centers, diameters_mm[large], strict=True)
    ]


def _distinct_rows(proposals: Sequence[Proposal], hopes: np.ndarray) -> Iterator[int]:
    """The proposals from the most hopeful down, but for repeats of about the same size."""
    centers = np.array([proposal.center_lps_mm for proposal in proposals])
    diameters_mm = np.array([proposal.diameter_mm for proposal in proposals])
    is_repeat = np.zeros(len(proposals), dtype=bool)
    for row in np.argsort(-hopes, kind="stable"):
        if not is_repeat[row]:
            yield row
            apart_mm = np.linalg.norm(centers - centers[row], axis=1)
            is_alike = np.abs(np.log(diameters_mm / diameters_mm[row])) < 0.4
            is_repeat |= is_alike & (apart_mm < max(0.25 * diameters_mm[row], 3))

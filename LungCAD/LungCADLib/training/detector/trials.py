"""Searching scans that a detector never saw: as they are, with nodules, and with masses."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from LungCADLib.anatomy.chest import find_chest
from LungCADLib.anatomy.lungs import NoLungsError
from LungCADLib.detection.confidence import MIN_MASS_MM, USUAL_CLUTTER_PER_LITRE, Confidence
from LungCADLib.detection.dense import DenseDetector
from LungCADLib.detection.marks import strongest_rows
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.morphology import components, dilate
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.models.loader import Model
from LungCADLib.studies.learning.degradation import add_noise, sharpen, thicken
from LungCADLib.studies.learning.examples import IGNORED, NEGATIVE, label_candidates
from LungCADLib.studies.learning.implants import Donors
from LungCADLib.studies.learning.simulator import Simulator
from LungCADLib.training.preparation import seeded_device
from LungCADLib.training.simulation.chests import STEP_MM, simulate_chests
from LungCADLib.training.simulation.sources import PackedScans
from LungCADLib.training.training_data import AnnotatedScan

IMPLANTS, IMPLANTED_MASSES = 20, 2
CHESTS_PER_SCAN = 12
REAL = "real"
_VISIBLE_HU = 100
CONDITIONS: dict[str, Callable[[Volume, np.random.Generator], Volume]] = {
    "plain": lambda volume, rng: volume,
    "doubled noise": lambda volume, rng: add_noise(volume, 3**0.5 * _noise_hu(volume), rng),
    "sharp kernel": lambda volume, rng: sharpen(volume, 1.5),
    "3 mm slices": lambda volume, rng: thicken(volume, 3.0),
    "5 mm slices": lambda volume, rng: thicken(volume, 5.0),
}


class _Place(NamedTuple):
    center_lps_mm: np.ndarray
    diameter_mm: float


@dataclass(frozen=True)
class Trial:
    """One search, as plain values that can be stored.

    `places` and `nodules` are rows of x, y, z and diameter. Each place has its `clues`, and in
    `labels` what `label_candidates` gives. `kinds` has each implant's density and attachment.
    """

    places: list[list[float]]
    clues: list[dict[str, float]]
    labels: list[int]
    nodules: list[list[float]]
    kinds: list[list[str]] = field(default_factory=list)

    def logits(self, confidence: Confidence) -> np.ndarray:
        return np.array([confidence.logit(clues) for clues in self.clues])

    def marked_rows(self, confidence: Confidence) -> list[int]:
        """The places that lie within no surer one, surest first."""
        places = [_Place(np.array(place[:3]), place[3]) for place in self.places]
        return strongest_rows(places, self.logits(confidence))

    def marks(self, confidence: Confidence) -> list[list[float]]:
        """Each mark's x, y, z and confidence."""
        confidences = expit(self.logits(confidence))
        return [[*self.places[row][:3], confidences[row]] for row in self.marked_rows(confidence)]


def run_trials(
    scan: AnnotatedScan,
    detector: Model,
    chest: Model,
    donors: Donors | None,
    rng: np.random.Generator,
) -> dict[str, Trial]:
    """The scan as it is and, if there are `donors`, with implants under each of CONDITIONS."""
    volume, own = scan.read(), [*scan.nodules, *scan.excluded]
    trials = {REAL: _trial(volume, detector, chest, scan.nodules, scan.excluded)}
    if donors:
        simulator = Simulator(volume, own)
        for name, degrade in CONDITIONS.items():
            made = simulator.with_implants(
                simulator.volume, donors, rng, IMPLANTS, IMPLANTED_MASSES
            )
            trials[name] = _trial(degrade(made.volume, rng), detector, chest, made.implants, own)
            trials[name].kinds.extend([one.density, one.attachment] for one in made.implants)
            _ignore_implanted(trials[name], made.volume, simulator.volume)
    return trials


def _ignore_implanted(trial: Trial, implanted: Volume, host: Volume) -> None:
    """A place on a lobe or a spur of an implant is no false mark, however far from its centre."""
    for row, (*center, size_mm) in enumerate(trial.places):
        box = host.grid.box_around(np.array(center), size_mm / 4 + 1)
        added_hu = (implanted.voxels[box] - host.voxels[box]).max(initial=0)
        if trial.labels[row] == NEGATIVE and added_hu > _VISIBLE_HU:
            trial.labels[row] = IGNORED


def mass_trials(body: Path, detector: Model, chest: Model, seed: int) -> list[Trial]:
    """Searches of a packed body, simulated with masses that wrap its organs or lie in dense lung.

    Implants are round and stand free, so they would never show that the judge can miss a mass, or
    take a wide aorta for one.
    """
    trials = []
    with seeded_device(seed, body.name) as rng:
        bodies = PackedScans([body], rng)
        for _ in range(CHESTS_PER_SCAN):
            chests = simulate_chests(bodies, 1, rng)
            hu, known, labels = (
                part[0].cpu().numpy() for part in (chests.hu, chests.known, chests.labels)
            )
            volume = Volume(hu.clip(-1024), Grid(hu.shape, np.full(3, STEP_MM)))
            pieces, sizes = components(labels[3] > 0.5)
            masses = [Mask(pieces == piece, volume.grid) for piece in np.flatnonzero(sizes)]
            targets: list[Any] = [
                _Place(mass.center_lps_mm, size_mm)
                for mass in masses
                if (size_mm := ball_diameter_mm(mass.volume_mm3)) >= MIN_MASS_MM
            ]
            trial = _trial(volume, detector, chest, targets, [], finely=False)
            # What is small can't be judged in voxels so coarse, and dense lung may hide a mass.
            is_unsure = dilate((labels[2:].max(axis=0) > 0.5) | (known < 0.5))
            for row, (*center, size_mm) in enumerate(trial.places):
                # Such a chest has no slices or clutter of its own, so it stands for any scan.
                trial.clues[row]["slice_mm"] = rng.choice([1.25, 2.5, 5.0])
                trial.clues[row]["clutter_per_litre"] = USUAL_CLUTTER_PER_LITRE * rng.uniform(
                    0.5, 1.5
                )
                on_unsure = is_unsure[volume.grid.nearest_voxel(center)]
                if trial.labels[row] == NEGATIVE and (size_mm < MIN_MASS_MM or on_unsure):
                    trial.labels[row] = IGNORED
            trials.append(trial)
    return trials


def _trial(
    volume: Volume,
    detector: Model,
    chest: Model,
    nodules: Sequence[Any],
    others: Sequence[Any],
    finely: bool = True,
) -> Trial:
    try:
        judged = DenseDetector(detector).judged(
            volume, find_chest(volume, chest), nullcontext, finely
        )
    except NoLungsError:
        judged = []
    places: list[Any] = [suspect.proposal for suspect in judged]
    return Trial(
        [_row(place) for place in places],
        [suspect.clues for suspect in judged],
        label_candidates(places, nodules, others).tolist(),
        [_row(nodule) for nodule in nodules],
    )


def _row(place: Any) -> list[float]:
    return [*map(float, place.center_lps_mm), float(place.diameter_mm)]


def _noise_hu(volume: Volume) -> float:
    """The noise's standard deviation, from the fine detail of soft tissue."""
    level = smooth(volume, np.array([0, 2.0, 2.0])).voxels[::4]
    detail = (volume.voxels[::4] - level)[np.abs(level - 40) < 30]
    return float(1.4826 * np.median(np.abs(detail)))

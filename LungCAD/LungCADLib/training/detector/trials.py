"""Searching scans that a detector never saw: as they are, and with real nodules implanted."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from LungCADLib.anatomy.chest import find_chest
from LungCADLib.anatomy.lungs import NoLungsError
from LungCADLib.detection.confidence import Confidence
from LungCADLib.detection.dense import DenseDetector
from LungCADLib.detection.marks import strongest_rows
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model
from LungCADLib.studies.learning.degradation import add_noise, sharpen, thicken
from LungCADLib.studies.learning.examples import NEGATIVE as NEGATIVE
from LungCADLib.studies.learning.examples import label_candidates
from LungCADLib.studies.learning.implants import Donors
from LungCADLib.studies.learning.simulator import Simulator
from LungCADLib.training.training_data import AnnotatedScan

IMPLANTS, IMPLANTED_MASSES = 20, 2
REAL = "real"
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

    def trial(volume: Volume, nodules: Sequence[Any], others: Sequence[Any]) -> Trial:
        try:
            judged = DenseDetector(detector).judged(volume, find_chest(volume, chest), nullcontext)
        except NoLungsError:
            judged = []
        places: list[Any] = [suspect.proposal for suspect in judged]
        return Trial(
            [_row(place) for place in places],
            [suspect.clues for suspect in judged],
            label_candidates(places, nodules, others).tolist(),
            [_row(nodule) for nodule in nodules],
        )

    volume, own = scan.read(), [*scan.nodules, *scan.excluded]
    trials = {REAL: trial(volume, scan.nodules, scan.excluded)}
    if donors:
        simulator = Simulator(volume, own)
        for name, degrade in CONDITIONS.items():
            made = simulator.with_implants(
                simulator.volume, donors, rng, IMPLANTS, IMPLANTED_MASSES
            )
            trials[name] = trial(degrade(made.volume, rng), made.implants, own)
            trials[name].kinds.extend([one.density, one.attachment] for one in made.implants)
    return trials


def _row(place: Any) -> list[float]:
    return [*map(float, place.center_lps_mm), float(place.diameter_mm)]


def _noise_hu(volume: Volume) -> float:
    """The noise's standard deviation, from the fine detail of soft tissue."""
    level = smooth(volume, np.array([0, 2.0, 2.0])).voxels[::4]
    detail = (volume.voxels[::4] - level)[np.abs(level - 40) < 30]
    return float(1.4826 * np.median(np.abs(detail)))

"""Scoring a detector on scans that it never saw: on their real nodules, and on implanted ones."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import get_args

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from LungCADLib.anatomy.chest import find_chest
from LungCADLib.anatomy.lungs import NoLungsError
from LungCADLib.detection.detectors import Classifier, load_detector
from LungCADLib.detection.outlines import outline_marks
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model
from LungCADLib.studies import froc
from LungCADLib.studies.learning.degradation import add_noise, sharpen, thicken
from LungCADLib.studies.learning.implants import Donors
from LungCADLib.studies.learning.simulator import Simulator
from LungCADLib.training.training_data import AnnotatedScan

IMPLANTS, IMPLANTED_MASSES = 24, 1
# Nodules per scan in LUNA16, which sets what a confidence means.
PREVALENCE = 1186 / 888
# Marks this confident, before calibration, are outlined as they would be in use.
OUTLINED_FROM = {"network": 0.3, "forest": 0.7}

CONDITIONS: dict[str, Callable[[Volume, np.random.Generator], Volume]] = {
    "plain": lambda volume, rng: volume,
    "doubled noise": lambda volume, rng: add_noise(volume, 3**0.5 * noise_hu(volume), rng),
    "sharp kernel": lambda volume, rng: sharpen(volume, 1.5),
    "3 mm slices": lambda volume, rng: thicken(volume, 3.0),
}


@dataclass(frozen=True)
class Trial:
    """One scan's marks and what they should have found, as plain values that can be stored.

    A mark is x, y, z and score; a nodule is x, y, z and diameter; a kind is density and attachment.
    """

    marks: list[list[float]]
    nodules: list[list[float]]
    kinds: list[list[str]]


@dataclass(frozen=True)
class Searcher:
    """The models of one fold."""

    detector: Model
    chest: Model
    outliner: Model

    def marks(self, volume: Volume, classifier: Classifier) -> list[list[float]]:
        """The best marks, those that would be shown at the centres of their outlines."""
        try:
            chest = find_chest(volume, self.chest)
        except NoLungsError:
            return []
        marks = load_detector(self.detector, classifier).search(volume, chest, nullcontext).marks
        outlined, weak = outline_marks(
            volume, marks[:100], OUTLINED_FROM[classifier], self.outliner
        )
        return [
            *([*mask.center_lps_mm.tolist(), mark.confidence] for mask, mark in outlined),
            *([*mark.center_lps_mm.tolist(), mark.confidence] for mark in weak),
        ]


def real_trials(scan: AnnotatedScan, volume: Volume, searcher: Searcher) -> dict[str, Trial]:
    """The scan as it is, under each classifier that the detector has."""
    nodules = [[*nodule.center_lps_mm, nodule.diameter_mm] for nodule in scan.nodules]
    offered = [name for name in get_args(Classifier) if name in searcher.detector.card.thresholds]
    return {name: Trial(searcher.marks(volume, name), nodules, []) for name in offered}


def implanted_trials(
    scan: AnnotatedScan,
    volume: Volume,
    searcher: Searcher,
    donors: Donors,
    rng: np.random.Generator,
) -> dict[str, Trial]:
    """The same implants under each of CONDITIONS."""
    simulator = Simulator(volume, [*scan.nodules, *scan.excluded])
    simulated = simulator.with_implants(simulator.volume, donors, rng, IMPLANTS, IMPLANTED_MASSES)
    implants = simulated.implants
    nodules = [[*implant.center_lps_mm.tolist(), implant.diameter_mm] for implant in implants]
    kinds = [[implant.density, implant.attachment] for implant in implants]
    return {
        name: Trial(searcher.marks(degrade(simulated.volume, rng), "network"), nodules, kinds)
        for name, degrade in CONDITIONS.items()
    }


def noise_hu(volume: Volume) -> float:
    """The noise's standard deviation, from the fine detail of soft tissue."""
    level = smooth(volume, np.array([0, 2.0, 2.0])).voxels[::4]
    detail = (volume.voxels[::4] - level)[np.abs(level - 40) < 30]
    return float(1.4826 * np.median(np.abs(detail)))


def score_trials(
    scans: Sequence[AnnotatedScan], trials: Sequence[Trial], implanted: bool = False
) -> froc.Froc:
    """Among implants, a scan's own nodules count neither way."""
    pairs = list(zip(scans, trials, strict=True))
    return froc.score_marks(
        [froc.Mark(scan.uid, row[:3], row[3]) for scan, trial in pairs for row in trial.marks],
        [
            froc.Annotation(scan.uid, row[:3], row[3])
            for scan, trial in pairs
            for row in trial.nodules
        ],
        [
            known
            for scan in scans
            for known in (*scan.excluded, *(scan.nodules if implanted else ()))
        ],
        [scan.uid for scan in scans],
    )


def calibration(real: froc.Froc, positives: froc.Froc) -> tuple[float, float]:
    """The slope and intercept that turn a logit into the odds that a mark is a nodule."""
    hits = [hit.score for hit in positives.nodules if hit.score is not None]
    if not hits or not real.false_marks:
        return 1.0, 0.0
    scores = np.clip([*hits, *(mark.score for mark in real.false_marks)], 1e-7, 1 - 1e-7)
    is_hit = np.arange(len(scores)) < len(hits)
    weights = np.where(is_hit, PREVALENCE * len(real.scans) / len(positives.nodules), 1)
    fitted = LogisticRegression().fit(logit(scores)[:, None], is_hit, weights)
    # A poor detector could get a slope that turns its ranking over.
    return max(round(float(fitted.coef_[0, 0]), 3), 0.1), round(float(fitted.intercept_[0]), 3)


def calibrated(score: float, slope: float, intercept: float) -> float:
    return float(expit(slope * logit(score) + intercept))


def real_figures(result: froc.Froc, threshold: float) -> dict[str, object]:
    found, false_per_scan = result.at_threshold(threshold)
    interval = froc.interval(result.bootstrap().mean(axis=1))
    return {
        "cpm": round(result.cpm, 4),
        "cpm_interval": [round(float(interval.low), 2), round(float(interval.high), 2)],
        "sensitivity": result.sensitivity().round(3).tolist(),
        "nodules": len(result.nodules),
        "found_at_operating_point": found,
        "false_marks_per_scan": round(false_per_scan, 2),
    }


def implanted_figures(
    result: froc.Froc, trials: Sequence[Trial], threshold: float
) -> dict[str, object]:
    """Found and total at the operating point, for each kind of nodule."""
    found = np.array([(hit.score or 0) >= threshold for hit in result.nodules])
    diameters_mm = np.array([hit.nodule.diameter_mm for hit in result.nodules])
    densities, attachments = np.array([kind for trial in trials for kind in trial.kinds]).T
    groups = {
        "all": diameters_mm > 0,
        "under 6 mm": diameters_mm < 6,
        "6 mm or more": diameters_mm >= 6,
        "over 30 mm": diameters_mm > 30,
        **{str(kind): densities == kind for kind in np.unique(densities)},
        **{str(kind): attachments == kind for kind in np.unique(attachments)},
    }
    figures = {name: f"{found[rows].sum()}/{rows.sum()}" for name, rows in groups.items()}
    return figures | {"false_marks_per_scan": round(result.at_threshold(threshold)[1], 2)}

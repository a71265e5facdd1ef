"""Scoring a detector on scans that it never saw: on their real nodules, and on implanted ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from LungCADLib.detection.chain import Chain
from LungCADLib.detection.classifiers import Classifier, Mark, classify, shortlist
from LungCADLib.detection.outlines import outline_marks
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model
from LungCADLib.studies import froc
from LungCADLib.studies.data.training_data import AnnotatedScan
from LungCADLib.studies.simulation.degradation import add_noise, sharpen, thicken
from LungCADLib.studies.simulation.implants import Donors
from LungCADLib.studies.training.detector.simulation import Simulator

IMPLANTS, IMPLANTED_MASSES = 24, 1
FALSE_MARKS_PER_SCAN = 1.5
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
    candidates: int = 0
    among_candidates: int = 0


def real_trial(
    scan: AnnotatedScan, chain: Chain, detector: Model, outliner: Model, classifier: Classifier
) -> Trial:
    marks = classify(chain, detector, classifier)
    outlined, weak = outline_marks(chain.volume, marks, OUTLINED_FROM[classifier], outliner)
    marks = [Mark(mask.center_lps_mm, 0, score) for mask, score in outlined] + weak
    candidates = (
        shortlist(chain, detector)
        if classifier == "network"
        else [region.candidate for region in chain.screened]
    )
    centers = np.array([candidate.center_lps_mm for candidate in candidates])
    among = sum(
        np.linalg.norm(centers - nodule.center_lps_mm, axis=1).min() < nodule.diameter_mm / 2
        for nodule in scan.nodules
    )
    nodules = [[*nodule.center_lps_mm, nodule.diameter_mm] for nodule in scan.nodules]
    return Trial(_rows(marks), nodules, [], len(candidates), int(among))


def implanted_trials(
    scan: AnnotatedScan,
    volume: Volume,
    detector: Model,
    outliner: Model,
    donors: Donors,
    rng: np.random.Generator,
) -> dict[str, Trial]:
    """The same implants under each of CONDITIONS."""
    simulator = Simulator(volume, [*scan.nodules, *scan.excluded])
    simulated = simulator.with_implants(simulator.volume, donors, rng, IMPLANTS, IMPLANTED_MASSES)
    nodules = [[*one.center_lps_mm.tolist(), one.diameter_mm] for one in simulated.implants]
    kinds = [[one.density, one.attachment] for one in simulated.implants]
    trials = {}
    for name, degrade in CONDITIONS.items():
        chain = Chain(degrade(simulated.volume, rng))
        marks = classify(chain, detector, "network")
        outlined, weak = outline_marks(chain.volume, marks, OUTLINED_FROM["network"], outliner)
        marks = [Mark(mask.center_lps_mm, 0, score) for mask, score in outlined] + weak
        trials[name] = Trial(_rows(marks), nodules, kinds)
    return trials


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
        [one for scan in scans for one in (*scan.excluded, *(scan.nodules if implanted else ()))],
        [scan.uid for scan in scans],
    )


def operating_point(real: froc.Froc) -> float:
    """The lowest score that keeps the false marks within FALSE_MARKS_PER_SCAN."""
    scores = [mark.score for mark in real.false_marks] + [0.0, 0.0]
    allowed = min(int(FALSE_MARKS_PER_SCAN * len(real.scans)), len(scores) - 1)
    return float(np.mean([scores[max(allowed - 1, 0)], scores[allowed]]))


def calibration(real: froc.Froc, positives: froc.Froc) -> tuple[float, float]:
    """The slope and intercept that turn a logit into the odds that a mark is a nodule."""
    hits = [one.score for one in positives.nodules if one.score is not None]
    scores = np.clip([*hits, *(mark.score for mark in real.false_marks)], 1e-7, 1 - 1e-7)
    is_hit = np.arange(len(scores)) < len(hits)
    weights = np.where(is_hit, PREVALENCE * len(real.scans) / len(positives.nodules), 1)
    fitted = LogisticRegression().fit(logit(scores)[:, None], is_hit, weights)
    # A poor detector could get a slope that turns its ranking over.
    return max(round(float(fitted.coef_[0, 0]), 3), 0.1), round(float(fitted.intercept_[0]), 3)


def calibrated(score: float, slope: float, intercept: float) -> float:
    return float(expit(slope * logit(score) + intercept))


def real_figures(result: froc.Froc, trials: Sequence[Trial], threshold: float) -> dict[str, object]:
    found, false_per_scan = result.at_threshold(threshold)
    interval = froc.interval(result.bootstrap().mean(axis=1))
    return {
        "cpm": round(result.cpm, 4),
        "cpm_interval": [round(float(interval.low), 2), round(float(interval.high), 2)],
        "sensitivity": result.sensitivity().round(3).tolist(),
        "nodules": len(result.nodules),
        "found_at_operating_point": found,
        "false_marks_per_scan": round(false_per_scan, 2),
        "among_candidates": sum(trial.among_candidates for trial in trials),
        "most_candidates_per_scan": max(trial.candidates for trial in trials),
    }


def implanted_figures(
    result: froc.Froc, trials: Sequence[Trial], threshold: float
) -> dict[str, object]:
    """Found and total at the operating point, for each kind of nodule."""
    found = np.array([(one.score or 0) >= threshold for one in result.nodules])
    diameters_mm = np.array([one.nodule.diameter_mm for one in result.nodules])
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


def _rows(marks: Sequence[Mark]) -> list[list[float]]:
    return [[*mark.center_lps_mm.tolist(), mark.confidence] for mark in marks[:100]]

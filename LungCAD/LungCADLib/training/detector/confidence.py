"""Fitting the curves that turn a place's clues into a confidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from LungCADLib.detection.confidence import LOGITS, MIN_MASS_MM, Confidence
from LungCADLib.studies.learning.examples import NEGATIVE
from LungCADLib.training.detector.trials import Trial

# Nodules a scan in LUNA16, which sets what a confidence means.
PREVALENCE = 1186 / 888
# LUNA16 counts no masses. This many a scan is between a screening programme and a cancer clinic.
MASS_PREVALENCE = 0.2
# For each clue: the values between which its curve is straight, whether it may only rise (1) or
# only fall (-1), and the size of step that is to be expected from one value to the next. The few
# scans at hand can't tell much more than that.
SHAPES: dict[str, tuple[Sequence[float], int, float]] = {
    "judge": (LOGITS, 1, 200),
    "proposer": (LOGITS, 1, 200),
    "diameter_mm": ((4.5, 7, 12, 20, 45), 1, 2),
    "slice_mm": ((1.25, 2.5, 5), -1, 1),
    "clutter_per_litre": ((6, 10, 14), -1, 2),
    "lung": ((0, 0.3), 1, 2),
    "lung_nearby": ((0.25, 0.75), 1, 4),
    "mass": ((0, 0.3, 1), 1, 2),
    "blood": ((0.4, 0.9), -1, 4),
    "other_organ": ((0.3, 0.8), -1, 4),
}
# Each nodule is learnt from by its best place, which the fit itself decides; so it is repeated.
_ROUNDS = 3


def fit_confidence(
    trials: Sequence[Trial], scans: int, start: Confidence, mass_trials: Sequence[Trial] = ()
) -> Confidence:
    """A logistic regression on the judged places of trials that were made from so many scans.

    The nodules and the masses are weighted to be as common as their prevalences say.
    """
    confidence = start
    for _ in range(_ROUNDS):
        # The variants of one scan repeat its false places, so they count as two scans at most.
        nodules = _examples(trials, confidence, min(len(trials), 2 * scans), PREVALENCE)
        masses = _examples(mass_trials, confidence, len(mass_trials), MASS_PREVALENCE)
        large = [one for one in (*nodules, *masses) if one.clues["diameter_mm"] >= MIN_MASS_MM]
        confidence = replace(_fitted(nodules) or start, large=_fitted(large))
    return confidence


class _Example(NamedTuple):
    clues: dict[str, float]
    is_hit: bool
    weight: float


def _examples(
    trials: Sequence[Trial], confidence: Confidence, scans: int, prevalence: float
) -> list[_Example]:
    """Each nodule's best place and each false mark, weighted to count as so many scans."""
    each_hit = prevalence * scans / max(sum(len(trial.nodules) for trial in trials), 1)
    examples = []
    for trial in trials:
        labels, order = np.array(trial.labels, dtype=int), np.argsort(-trial.logits(confidence))
        best = [order[labels[order] == number][0] for number in set(labels[labels >= 0])]
        false = [row for row in trial.marked_rows(confidence) if labels[row] == NEGATIVE]
        examples += [_Example(trial.clues[row], True, each_hit) for row in best]
        examples += [_Example(trial.clues[row], False, scans / len(trials)) for row in false]
    return examples


def _fitted(examples: Sequence[_Example]) -> Confidence | None:
    """None unless there are both nodules and false marks to learn from."""
    if len({example.is_hit for example in examples}) < 2:
        return None
    clues, is_hit, weights = zip(*examples, strict=True)
    scales = np.array([way * size for knots, way, size in SHAPES.values() for _ in knots[1:]])
    rows = np.array([_along_steps(own) for own in clues]) * scales
    intercept, amounts = _regression(rows, np.array(is_hit), np.array(weights))
    return _as_curves(intercept, amounts * scales)


def _along_steps(clues: dict[str, float]) -> np.ndarray:
    """How far the clues have come along each step of their curves, from -0.5 to 0.5."""
    shares = [(clues[name] - np.array(at[:-1])) / np.diff(at) for name, (at, *_) in SHAPES.items()]
    return np.concatenate(shares).clip(0, 1) - 0.5


def _regression(
    rows: np.ndarray, is_hit: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The intercept, and coefficients that are not negative and are expected to be about 1."""

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits = values[0] + rows @ values[1:]
        errors = weights * (expit(logits) - is_hit)
        misfit = weights @ (np.logaddexp(0, logits) - is_hit * logits)
        return misfit + values[1:] @ values[1:] / 2, np.r_[errors.sum(), errors @ rows + values[1:]]

    bounds = [(None, None), *[(0, None)] * rows.shape[1]]
    values = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return float(values[0]), values[1:]


def _as_curves(intercept: float, steps: np.ndarray) -> Confidence:
    curves, remaining = {}, iter(steps)
    for name, (knots, *_) in SHAPES.items():
        heights = np.cumsum([0, *(next(remaining) for _ in knots[1:])])
        curves[name] = (tuple(knots), tuple((heights - heights[-1] / 2).round(2).tolist()))
    return Confidence(round(intercept, 2), curves)

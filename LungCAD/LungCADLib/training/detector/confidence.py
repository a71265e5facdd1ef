"""Fitting the curves that turn a place's clues into a confidence."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from LungCADLib.detection.confidence import LOGITS, Confidence
from LungCADLib.training.detector.trials import NEGATIVE, Trial

# Nodules a scan in LUNA16, which sets what a confidence means.
PREVALENCE = 1186 / 888
# For each clue: the values between which its curve is straight, whether it may only rise (1) or
# only fall (-1), and the size of step that is to be expected from one value to the next. The few
# scans at hand can't tell much more than that.
SHAPES: dict[str, tuple[Sequence[float], int, float]] = {
    "judge": (LOGITS, 1, 200),
    "proposer": (LOGITS, 1, 200),
    "diameter_mm": ((4.5, 7, 12, 25, 45), 1, 1),
    "slice_mm": ((1.25, 2.5, 5), -1, 1),
    "lung": ((0, 0.3), 1, 2),
    "lung_nearby": ((0.25, 0.75), 1, 4),
    "mass": ((0, 0.3, 1), 1, 3),
    "small_mass": ((0, 0.5), 1, 1),
    "blood": ((0, 0.7), -1, 4),
    "other_organ": ((0, 0.7), -1, 4),
}
# Each nodule is learnt from by its best place, which the fit itself decides; so it is repeated.
_ROUNDS = 3


def fit_confidence(trials: Sequence[Trial], scans: int, start: Confidence) -> Confidence:
    """A logistic regression on the judged places of `trials`, which were made from so many scans.

    The nodules are weighted to be as common as they are in LUNA16.
    """
    confidence, nodules = start, sum(len(trial.nodules) for trial in trials)
    steps = [(way, size) for knots, way, size in SHAPES.values() for _ in knots[1:]]
    ways, sizes = np.array(steps, dtype=float).T
    for _ in range(_ROUNDS):
        rows, is_hit = _examples(trials, confidence)
        if is_hit.all() or not is_hit.any():
            return start
        # The variants of one scan repeat its false places, so they count as two scans at most.
        counted = min(len(trials), 2 * scans)
        weights = np.where(is_hit, PREVALENCE * counted / nodules, counted / len(trials))
        intercept, amounts = _regression(rows * ways * sizes, is_hit, weights)
        confidence = _as_curves(intercept, amounts * ways * sizes)
    return confidence


def _examples(trials: Sequence[Trial], confidence: Confidence) -> tuple[np.ndarray, np.ndarray]:
    """How far each example has come along each step of the curves, and whether it is a nodule."""
    rows, hits = [], []
    for trial in trials:
        labels, order = np.array(trial.labels, dtype=int), np.argsort(-trial.logits(confidence))
        best = [order[labels[order] == number][0] for number in set(labels[labels >= 0])]
        false = [row for row in trial.marked_rows(confidence) if labels[row] == NEGATIVE]
        rows += [_along_steps(trial.clues[row]) for row in (*best, *false)]
        hits += [True] * len(best) + [False] * len(false)
    return np.array(rows), np.array(hits)


def _along_steps(clues: dict[str, float]) -> np.ndarray:
    """Each value runs from -0.5 to 0.5, which keeps the intercept small."""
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

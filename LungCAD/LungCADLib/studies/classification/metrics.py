"""The paper's metrics and the clinic's, with intervals from resampling patients."""

from collections.abc import Mapping

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from LungCADLib.malignancy.merit import SIZE_ALONE
from LungCADLib.studies.classification.cases import Cases
from LungCADLib.studies.intervals import share
from LungCADLib.studies.report import Table

THRESHOLD = 0.5
RESAMPLES = 1000
SLOPE = "calibration_slope"
_SUREST = 1e-4
METRICS = {
    "auc": "AUC",
    "auc_over_size": "AUC over size alone",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "balanced_accuracy": "Balanced accuracy",
    "weighted_sensitivity": "Weighted sensitivity",
    "weighted_precision": "Weighted precision",
    "weighted_f1": "Weighted F1",
    "brier": "Brier score",
}


@np.errstate(invalid="ignore")  # A given fold may lack a class.
def measure(labels: np.ndarray, scores: np.ndarray, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric for each row of `counts`, which says how often each nodule is in that sample.

    The weighted metrics are the paper's equations 5 and 6, with each class's size as its weight.
    With two classes its weighted AUC is the plain one. A sample in which a nodule has no score
    has no metrics.
    """
    is_whole, scores = counts @ np.isnan(scores) == 0, np.nan_to_num(scores)
    is_class = np.stack([labels == 0, labels == 1], axis=1)
    called = np.stack([scores < THRESHOLD, scores >= THRESHOLD], axis=1)
    size, calls, hits = counts @ is_class, counts @ called, counts @ (is_class & called)
    recall, total = hits / size, size.sum(axis=1)

    order = np.argsort(scores)
    ties = np.unique(scores[order], return_index=True)[1]
    benign, malignant = (
        np.add.reduceat((counts * chosen)[:, order], ties, axis=1) for chosen in is_class.T
    )
    found = {
        "auc": (malignant * (benign.cumsum(axis=1) - benign / 2)).sum(axis=1) / size.prod(axis=1),
        "sensitivity": recall[:, 1],
        "specificity": recall[:, 0],
        "ppv": hits[:, 1] / calls[:, 1],
        "npv": hits[:, 0] / calls[:, 0],
        "balanced_accuracy": recall.mean(axis=1),
        "weighted_sensitivity": hits.sum(axis=1) / total,
        "weighted_precision": (size * hits).sum(axis=1) / (size * calls).sum(axis=1),
        "weighted_f1": (size * 2 * hits / (size + calls)).sum(axis=1) / total,
        "brier": counts @ (scores - labels) ** 2 / total,
    }
    return {name: np.where(is_whole, values, np.nan) for name, values in found.items()}


def by_fold(labels: np.ndarray, scores: np.ndarray, folds: np.ndarray) -> dict[str, np.ndarray]:
    return measure(labels, scores, (np.unique(folds)[:, None] == folds).astype(float))


def metric_table(cases: Cases, scores: Mapping[str, np.ndarray], seed: int) -> Table:
    """A row for each model, with `_low` and `_high` for each 95% interval.

    `scores` includes size alone. All models share the resamples, so their differences are paired.
    """
    counts = np.vstack([np.ones(len(cases)), _resamples(cases, seed)])
    size_auc = measure(cases.labels, scores[SIZE_ALONE], counts)["auc"]
    table: Table = []
    for model, its_scores in scores.items():
        found = measure(cases.labels, its_scores, counts)
        found["auc_over_size"] = found["auc"] - size_auc
        row: dict[str, object] = {"model": model, "nodules": len(cases)}
        totals = _totals(cases.labels, its_scores)
        for name in METRICS:
            row |= _with_interval(
                name, found[name], totals.get(name), np.bincount(cases.labels).min()
            )
        table.append(row | _calibration(cases.labels, its_scores))
    return table


def _totals(labels: np.ndarray, scores: np.ndarray) -> dict[str, int]:
    """For each metric that is a share of some nodules, how many those are."""
    malignant, called = int(labels.sum()), int(np.sum(scores >= THRESHOLD))
    totals = malignant, len(labels) - malignant, called, len(labels) - called
    return dict(zip(("sensitivity", "specificity", "ppv", "npv"), totals, strict=True))


def _with_interval(
    name: str, values: np.ndarray, total: int | None, pairs: int
) -> dict[str, float]:
    """A metric, which is the first of `values`, with the interval of the others.

    Resampling can't show a mistake that the sample lacks, so a share's interval is never narrower
    than the exact one. Any other perfect figure gets the exact interval for ranking right as many
    `pairs` of a benign and a malignant nodule as the cohort can form.
    """
    value, resampled = float(values[0]), values[1:][np.isfinite(values[1:])]
    if np.isnan(value) or not len(resampled):
        return {name: value, f"{name}_low": np.nan, f"{name}_high": np.nan}
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    if low == high and name in ("auc_over_size", "brier"):
        low = high = np.nan
    elif count := total or (pairs if low == high else 0):
        exact = share("exact", round(value * count), count)
        low, high = min(low, exact["exact_low"]), max(high, exact["exact_high"])
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _calibration(labels: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """The slope of the labels on the scores' logit, with Wald's interval. 1 is calibrated.

    There is none where the classes' scores do not overlap.
    """
    logits = logit(scores.clip(_SUREST, 1 - _SUREST))
    benign, malignant = logits[labels == 0], logits[labels == 1]
    if not (benign.max() > malignant.min() and malignant.max() > benign.min()):
        return {}
    line = LogisticRegression(C=1e9, tol=1e-8, max_iter=1000).fit(logits[:, None], labels)
    weights = line.predict_proba(logits[:, None]).prod(axis=1)
    spread = np.sum(weights * (logits - np.average(logits, weights=weights)) ** 2)
    slope, margin = float(line.coef_[0, 0]), float(1.96 / np.sqrt(spread))
    return {SLOPE: slope, f"{SLOPE}_low": slope - margin, f"{SLOPE}_high": slope + margin}


def net_benefit(labels: np.ndarray, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, the true calls per nodule, less the false ones times its odds."""
    called = scores >= thresholds[:, None]
    return (called @ labels - called @ (1 - labels) * thresholds / (1 - thresholds)) / len(labels)


def _resamples(cases: Cases, seed: int) -> np.ndarray:
    """A patient's nodules are drawn together. Samples that lack a class are left out."""
    patients = cases.patients
    count = patients.max() + 1
    drawn = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    counts = drawn[:, patients]
    return counts[(counts @ cases.labels > 0) & (counts @ (1 - cases.labels) > 0)]


def intraclass_correlation(ratings: np.ndarray) -> np.ndarray:
    """ICC(2,1), absolute agreement, for each feature of (nodules, readers, features).

    A nodule counts where every reader has a value. It is NaN where the feature does not vary.
    """
    known = np.isfinite(ratings).all(axis=1, keepdims=True)
    nodules, readers = known.sum(axis=(0, 1)), ratings.shape[1]
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.where(known, ratings, 0).sum(axis=(0, 1)) / (nodules * readers)
        centred = np.where(known, ratings - mean, 0)
        total = (centred**2).sum(axis=(0, 1))
        of_nodules = readers * (centred.mean(axis=1) ** 2).sum(axis=0)
        of_readers = (centred.sum(axis=0) ** 2).sum(axis=0) / nodules
        error = (total - of_nodules - of_readers) / ((nodules - 1) * (readers - 1))
        between, bias = of_nodules / (nodules - 1), of_readers / (readers - 1)
        icc = (between - error) / (
            between + (readers - 1) * error + readers * (bias - error) / nodules
        )
    return np.where(total > 1e-18 * nodules * np.maximum(mean**2, 1e-6), icc, np.nan)

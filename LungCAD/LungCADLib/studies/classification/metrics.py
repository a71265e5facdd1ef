"""The paper's metrics and the clinic's, with intervals from resampling patients."""

from collections.abc import Mapping

import numpy as np

from LungCADLib.malignancy.merit import SIZE_ALONE
from LungCADLib.studies.classification.cases import Cases
from LungCADLib.studies.report import Table

THRESHOLD = 0.5
RESAMPLES = 1000
METRICS = {
    "auc": "AUC",
    "auc_over_size": "AUC over size alone",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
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
        for name in METRICS:
            low, high = np.percentile(found[name][1:], [2.5, 97.5]).tolist()
            row |= {name: float(found[name][0]), f"{name}_low": low, f"{name}_high": high}
        table.append(row)
    return table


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

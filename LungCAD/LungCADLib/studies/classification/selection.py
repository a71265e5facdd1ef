"""Choosing features. Each function sees one training fold, with missing values filled in."""

import warnings

import numpy as np
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV

from LungCADLib.malignancy.inputs import Scaling
from LungCADLib.studies.classification.cases import Split
from LungCADLib.studies.classification.classifiers import lightgbm_classifier
from LungCADLib.studies.classification.settings import RouteASettings

_ASSUMPTION_LEVEL = 0.05
_PENALTIES = np.geomspace(1, 0.02, 16)  # As shares of the penalty that leaves no feature.


def filled_in(values: np.ndarray) -> np.ndarray:
    """Replace each missing value by its column's median."""
    return np.where(np.isfinite(values), values, Scaling.fit(values).median)


def group_p_values(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The t-test where both classes pass Shapiro-Wilk and Levene's test, else the rank-sum test."""
    groups = values[labels == 0].astype(float), values[labels == 1].astype(float)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A feature may be constant within one class.
        p_values = stats.mannwhitneyu(*groups, method="asymptotic").pvalue
        equal_variance = stats.levene(*groups, axis=0).pvalue > _ASSUMPTION_LEVEL
        for column in np.flatnonzero(equal_variance):
            pair = [group[:, column] for group in groups]
            if all(
                np.ptp(group) and stats.shapiro(group).pvalue > _ASSUMPTION_LEVEL for group in pair
            ):
                p_values[column] = stats.ttest_ind(*pair).pvalue
    return np.nan_to_num(p_values, nan=1.0)


def significant(values: np.ndarray, labels: np.ndarray, settings: RouteASettings) -> np.ndarray:
    p_values = group_p_values(values, labels)
    if settings.p_value:
        return np.flatnonzero(p_values < settings.p_value)
    return np.flatnonzero(stats.false_discovery_control(p_values) <= settings.false_discovery_rate)


def lasso_importance(values: np.ndarray, labels: np.ndarray, splits: list[Split]) -> np.ndarray:
    """LASSO's absolute coefficients, at the penalty that predicts best over `splits`."""
    values = values.astype(float)
    strongest = np.abs(values.T @ (labels - labels.mean())).max() / len(labels)
    lasso = LassoCV(alphas=_PENALTIES * (strongest or 1), cv=splits, tol=1e-3, precompute=False)
    with warnings.catch_warnings():
        # Near copies of a feature trade places.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return np.abs(lasso.fit(values, labels).coef_)


def uncorrelated(values: np.ndarray, limit: float) -> np.ndarray:
    """The columns whose Spearman correlation with every earlier kept one is within `limit`.

    Unfiltered features come first, so of two near copies the plainer one stays.
    """
    ranks = stats.rankdata(values, axis=0)
    alike = np.abs(np.atleast_2d(np.corrcoef(ranks, rowvar=False))) > limit
    kept = np.ones(len(alike), dtype=bool)
    for column in range(len(alike)):
        if kept[column]:
            kept[column + 1 :] &= ~alike[column, column + 1 :]
    return np.flatnonzero(kept)


def lightgbm_importance(values: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """The gain of the splits on each feature."""
    return lightgbm_classifier(len(labels), seed).fit(values, labels).feature_importances_

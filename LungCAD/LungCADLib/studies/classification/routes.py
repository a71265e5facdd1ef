"""Routes: ways of fitting models on a training fold, and scoring the held-out nodules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
from pydantic import BaseModel
from sklearn.linear_model import LogisticRegression

from LungCADLib.malignancy.inputs import RadiomicsInput, Scaling
from LungCADLib.malignancy.merit import SIZE_ALONE
from LungCADLib.radiomics.names import feature_names
from LungCADLib.studies.classification import selection
from LungCADLib.studies.classification.cases import Split, inner_splits
from LungCADLib.studies.classification.classifiers import (
    export_classifier,
    fit_classifier,
    scores_of,
)
from LungCADLib.studies.classification.settings import (
    FeatureSettings,
    RouteASettings,
    RouteBSettings,
)
from LungCADLib.studies.classification.views import Input

SIZE_AND_CLINICAL = "size and clinical"


@dataclass(frozen=True)
class Training:
    """What a route learns from, a row for each nodule. Only the descriptors get unlabelled ones."""

    values: np.ndarray
    labels: np.ndarray
    votes: np.ndarray
    patients: np.ndarray
    seed: int


class Facts(BaseModel):
    """What a fit found. `selected` has each feature's share of the importance, in input order."""

    selected: dict[str, float] = {}
    scaling: Scaling | None = None
    epochs: int | None = None
    best_epoch: int | None = None
    problem: str = ""


@dataclass(frozen=True)
class Fit:
    """One fold's outcome. `scores` has a row for each model, and a column for each test nodule.

    A route gives `to_onnx`, which exports the model of that name. The validator calls it, and
    gives back either the `onnx_model` or why it could not be made.
    """

    scores: np.ndarray
    facts: Facts = field(default_factory=Facts)
    activations: np.ndarray = field(default_factory=lambda: np.empty(0))
    to_onnx: Callable[[str], bytes] | None = None
    onnx_model: bytes = b""
    export_problem: str = ""


class Fitter(Protocol):
    """Fits models on a training fold. Its repr holds all its settings, and is the cache's key."""

    @property
    def title(self) -> str: ...

    @property
    def models(self) -> tuple[str, ...]: ...

    def fit(self, training: Training, test: np.ndarray, export: str | None = None) -> Fit: ...


class Route(Fitter, Protocol):
    def input(self, spacing_mm: float) -> Input: ...

    def only(self, models: Sequence[str]) -> Self: ...


@dataclass(frozen=True)
class Baseline:
    """Logistic regression on the logarithm of the long axis, and on any columns after it."""

    models: tuple[str, ...] = (SIZE_ALONE,)
    title: str = "Baseline"

    def fit(self, training: Training, test: np.ndarray, export: str | None = None) -> Fit:
        values, unseen = (
            np.c_[np.log(rows[:, 0]), rows[:, 1:]] for rows in (training.values, test)
        )
        known = np.isfinite(values).any(axis=0)
        scaled = Scaling.fit(values[:, known]).apply
        model = LogisticRegression(C=100 if values.shape[1] == 1 else 1)
        model.fit(scaled(values[:, known]).astype(float), training.labels)
        return Fit(scores_of(model, scaled(unseen[:, known]).astype(float))[None])


@dataclass(frozen=True)
class RadiomicsRoute:
    """Selects radiomic features, and fits classifiers on them.

    Its values are the features, or those `given` by a table, and then the `clinical` inputs,
    which are always used.
    """

    title: str
    models: tuple[str, ...]
    features: FeatureSettings
    selection: RouteASettings | RouteBSettings
    given: tuple[str, ...] = ()
    clinical: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [*(self.given or feature_names(self.features.at(0))), *self.clinical]

    def input(self, spacing_mm: float) -> RadiomicsInput:
        return RadiomicsInput(settings=self.features.at(spacing_mm))

    def only(self, models: Sequence[str]) -> Self:
        return replace(self, models=tuple(name for name in self.models if name in models))

    def fit(self, training: Training, test: np.ndarray, export: str | None = None) -> Fit:
        names = np.array(self.names)
        splits = inner_splits(training.labels, training.patients, training.seed)
        chosen, importance, problem = self._select(training, self.usable(training.values), splits)
        if not len(chosen):
            return Fit(np.full((len(self.models), len(test)), np.nan), Facts(problem=problem))

        first = len(names) - len(self.clinical)
        clinical = first + np.flatnonzero(_varies(training.values[:, first:]))
        chosen, importance = np.r_[chosen, clinical], np.pad(importance, (0, len(clinical)))
        scaling = Scaling.fit(training.values[:, chosen])
        scaled, unseen = (scaling.apply(values[:, chosen]) for values in (training.values, test))
        fitted = {
            name: fit_classifier(name, scaled, training.labels, splits, training.seed)
            for name in self.models
        }
        shares = dict(zip(names[chosen].tolist(), importance / importance.sum(), strict=True))
        return Fit(
            np.array([scores_of(model, unseen) for model in fitted.values()]),
            Facts(selected=shares, scaling=scaling),
            to_onnx=lambda name: export_classifier(name, fitted[name], scaled),
        )

    def usable(self, values: np.ndarray) -> np.ndarray:
        """The columns that selection chooses from."""
        names = self.names[: len(self.names) - len(self.clinical)]
        is_wanted = [self.features.shape or "_shape_" not in name for name in names]
        return np.flatnonzero(_varies(values[:, : len(names)]) & is_wanted)

    def _select(
        self, training: Training, usable: np.ndarray, splits: list[Split]
    ) -> tuple[np.ndarray, np.ndarray, str]:
        """Select features: their columns, best first, their importance, and why none may pass."""
        if not len(usable):
            return usable, usable, "no feature varies"
        values, settings = training.values[:, usable], self.selection
        filled, scaled = selection.filled_in(values), Scaling.fit(values).apply(values)
        if isinstance(settings, RouteASettings):
            kept = selection.significant(filled, training.labels, settings)
            if not len(kept):
                cut = f"a false discovery rate of {settings.false_discovery_rate:g}"
                cut = f"p < {settings.p_value:g}" if settings.p_value else cut
                return kept, kept, f"no feature passed the tests at {cut}"
            importance = selection.lasso_importance(scaled[:, kept], training.labels, splits)
            most, problem = len(kept), "LASSO kept no feature"
        else:
            kept = selection.uncorrelated(filled, settings.correlation)
            importance = selection.lightgbm_importance(
                scaled[:, kept], training.labels, training.seed
            )
            most, problem = settings.features, "LightGBM used no feature"
        best = np.argsort(-importance, kind="stable")[: min(most, np.count_nonzero(importance))]
        return usable[kept[best]], importance[best], problem


def _varies(values: np.ndarray) -> np.ndarray:
    """For each column, whether most nodules have a value and it varies by more than rounding."""
    known = np.isfinite(values)
    low = np.where(known, values, np.inf).min(axis=0)
    high = np.where(known, values, -np.inf).max(axis=0)
    return (known.mean(axis=0) > 0.5) & (high - low > 1e-9 * np.maximum(np.abs(high), 1e-3))

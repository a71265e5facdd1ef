"""The shipped model's route: a nodule's descriptors, under a linear model and boosted trees.

A study file calls it [traits].
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import onnx.parser
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from LungCADLib.malignancy.descriptors import DESCRIPTORS, SIZE
from LungCADLib.malignancy.explanations import shapley_values
from LungCADLib.malignancy.inputs import DescriptorInput, Scaling
from LungCADLib.studies.classification.cases import UNLABELLED, inner_splits
from LungCADLib.studies.classification.classifiers import (
    export_classifier,
    lightgbm_classifier,
    linear_graph,
    scores_of,
)
from LungCADLib.studies.classification.routes import Facts, Fit, Training
from LungCADLib.studies.learning.export import check_export

# The linear model's share of each model's logit. The trees have the rest.
_LINEAR_SHARE = {"traits-ensemble": 0.5, "traits-linear": 1.0, "traits-trees": 0.0}
_IS_SIZE = np.array([descriptor.group == SIZE for descriptor in DESCRIPTORS.values()])
_SKEWED = [
    at
    for at, descriptor in enumerate(DESCRIPTORS.values())
    if descriptor.unit in ("mm", "%", "HU/mm")
]
_SUREST = 1e-4
_MOST_EXPLAINED = 30


@dataclass(frozen=True)
class _Pair:
    linear: LogisticRegression
    trees: Any

    @classmethod
    def fit(cls, values: np.ndarray, shares: np.ndarray, weights: np.ndarray, seed: int) -> Self:
        """Fit both on soft labels: a nodule is malignant by its share, and benign by the rest."""
        weights = np.r_[weights * (1 - shares), weights * shares]
        used = weights > 0
        rows, classes = np.r_[values, values][used], np.repeat([0, 1], len(values))[used]
        trees = lightgbm_classifier(len(values), seed).set_params(
            n_estimators=500,
            learning_rate=0.03,
            num_leaves=5,
            extra_trees=True,
            # No nodule may look safer for being larger.
            monotone_constraints=_IS_SIZE.astype(int).tolist(),
        )
        models = LogisticRegression(C=0.1, max_iter=1000), trees
        return cls(*(model.fit(rows, classes, weights[used]) for model in models))

    def logits(self, values: np.ndarray) -> np.ndarray:
        """The linear model's logits and the trees', as two columns."""
        linear = values @ self.linear.coef_[0] + self.linear.intercept_[0]
        return np.c_[linear, logit(scores_of(self.trees, values).clip(_SUREST, 1 - _SUREST))]


@dataclass(frozen=True)
class DescriptorRoute:
    models: tuple[str, ...]
    title: str = "Traits"

    def input(self, spacing_mm: float) -> DescriptorInput:
        return DescriptorInput()

    def only(self, models: Sequence[str]) -> Self:
        return replace(self, models=tuple(name for name in self.models if name in models))

    def fit(self, training: Training, test: np.ndarray, export: str | None = None) -> Fit:
        scaling = Scaling.fit(training.values, _SKEWED)
        values, (malignant, weights) = scaling.apply(training.values), _targets(training)

        def fitted(rows: np.ndarray) -> _Pair:
            return _Pair.fit(values[rows], malignant[rows], weights[rows], training.seed)

        # Soft targets leave the scores too timid, so they are calibrated on unseen labels.
        labelled = np.flatnonzero(training.labels != UNLABELLED)
        labels, patients = training.labels[labelled], training.patients[labelled]
        unseen = np.empty((len(labelled), 2))
        for _, watched in inner_splits(labels, patients, training.seed):
            pair = fitted(~np.isin(training.patients, patients[watched]))
            unseen[watched] = pair.logits(values[labelled[watched]])
        lines = {name: _calibrated(unseen, labels, _LINEAR_SHARE[name]) for name in self.models}
        pair = fitted(np.arange(len(values)))

        def score(name: str, scaled: np.ndarray) -> np.ndarray:
            return expit(pair.logits(scaled) @ lines[name][:2] + lines[name][2])

        scores = np.array([score(name, scaling.apply(test)) for name in self.models])
        # Importance is the mean size of a descriptor's part in the scores, as `predict` gives it.
        shown = values[labelled[:: -(-len(labelled) // _MOST_EXPLAINED)]]
        shifts = np.abs(
            [shapley_values(lambda rows: score(export or self.models[0], rows), v) for v in shown]
        ).mean(axis=0)
        shares = dict(zip(DESCRIPTORS, (shifts / (shifts.sum() or 1)).tolist(), strict=True))

        def to_onnx(name: str) -> bytes:
            onnx_model = _exported(pair, lines[name], values)
            check_export(onnx_model, values, score(name, values))
            return onnx_model

        return Fit(scores, Facts(selected=shares, scaling=scaling), to_onnx=to_onnx)


def _targets(training: Training) -> np.ndarray:
    """Each nodule's malignant share, and its weight.

    A label is averaged with its readers' votes. Without one the votes stand alone, and weigh
    more the more readers saw the nodule and took a side: half a label at the most.
    """
    is_labelled = training.labels != UNLABELLED
    benign, undecided, malignant = training.votes.T
    sided = benign + malignant
    shares = np.where(sided > 0, malignant / np.maximum(sided, 1), training.labels == 1)
    weights = sided * (sided + undecided) / max(training.votes.sum(axis=1).max(), 1) ** 2 / 2
    return np.where(
        is_labelled, [(shares + training.labels) / 2, np.ones(len(shares))], [shares, weights]
    )


def _calibrated(logits: np.ndarray, labels: np.ndarray, linear_share: float) -> np.ndarray:
    """The weights of the two logits, and a constant, by Platt's method."""
    mix = np.array([linear_share, 1 - linear_share])
    platt = LogisticRegression().fit((logits @ mix)[:, None], labels)
    return np.r_[mix * platt.coef_[0, 0], platt.intercept_]


def _exported(pair: _Pair, line: np.ndarray, examples: np.ndarray) -> bytes:
    """The calibrated pair as ONNX."""
    slopes, shift = line[0] * pair.linear.coef_[0], line[0] * pair.linear.intercept_[0] + line[2]
    if not line[1]:  # Trees that have no say would still take a third of the time of a score.
        return linear_graph(slopes, shift).SerializeToString()
    model = onnx.load_from_string(export_classifier("lightgbm", pair.trees, examples))
    head = onnx.parser.parse_graph(f"""
        head (float[N, {len(DESCRIPTORS)}] features, float[N] suspicion) => (float[N] calibrated)
        <float[{len(DESCRIPTORS)}] slopes = {{{", ".join(f"{slope:.9e}" for slope in slopes)}}},
         float weight = {{{line[1]:.9e}}}, float shift = {{{shift:.9e}}},
         float whole = {{1.0}}, float least = {{{_SUREST}}}>
        {{
            against = Sub(whole, suspicion)
            for_kept = Max(suspicion, least)
            against_kept = Max(against, least)
            odds = Div(for_kept, against_kept)
            of_trees = Log(odds)
            weighted = Mul(of_trees, weight)
            of_line = MatMul(features, slopes)
            total = Sum(of_line, weighted, shift)
            calibrated = Sigmoid(total)
        }}""")
    model.graph.node.extend(head.node)
    model.graph.initializer.extend(head.initializer)
    model.graph.output[0].CopyFrom(head.output[0])
    return model.SerializeToString()

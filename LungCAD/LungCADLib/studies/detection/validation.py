"""Cross-validating forests, and the paper's figures on balanced candidates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import sklearn

from LungCADLib.studies.cache import Arrays, Cache, digest
from LungCADLib.studies.classification.metrics import by_fold
from LungCADLib.studies.detection.cohort import Rows
from LungCADLib.studies.detection.forest import ForestRecipe, forest_to_onnx, grow_forest

# The trees draw their negatives from this many at most, and an export is checked on as many.
MOST_ROWS = 50_000


@dataclass(frozen=True)
class ForestScores:
    """An out-of-fold score for each row, and the share of the trees that got each feature."""

    scores: np.ndarray
    feature_shares: np.ndarray


class ForestValidator:
    def __init__(self, rows: Rows, cache: Cache, seed: int) -> None:
        self._rows, self._cache, self._seed = rows, cache, seed
        self._tested = [rows.fold == fold for fold in np.unique(rows.fold)]
        self._splits = [(*self._training(~own), rows.features[own]) for own in self._tested]
        self._keys = [digest(*split, sklearn.__version__) for split in self._splits]

    def cross_validate(self, recipes: Sequence[ForestRecipe], title: str) -> Iterator[ForestScores]:
        """Each recipe's out-of-fold scores. Searches and trees see the training folds alone."""
        steps = [
            (digest("fold", recipe, key), partial(_fit_and_score, recipe, *split))
            for recipe in recipes
            for key, split in zip(self._keys, self._splits, strict=True)
        ]
        results = self._cache.require(steps, title)
        for _ in recipes:
            fits = list(islice(results, len(self._tested)))
            scores = np.empty(len(self._rows.fold), dtype=np.float32)
            for tested, fit in zip(self._tested, fits, strict=True):
                scores[tested] = fit["scores"]
            yield ForestScores(scores, np.mean([fit["shares"] for fit in fits], axis=0))

    def refit(self, recipe: ForestRecipe) -> bytes:
        """The ONNX model of a forest that learnt from every fold."""
        training = self._training(np.ones(len(self._rows.fold), dtype=bool))
        key = digest("refit", recipe, *training, sklearn.__version__)
        (fit,) = self._cache.require([(key, partial(_export, recipe, *training))], "Saving")
        return fit["onnx"].tobytes()

    def _training(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self._rows
        negatives = np.flatnonzero(chosen & rows.is_negative)
        negatives = np.random.default_rng(self._seed).permutation(negatives)[:MOST_ROWS]
        return rows.features[chosen & (rows.is_nodule | rows.is_implant)], rows.features[negatives]


def balanced_figures(
    rows: Rows, positives: np.ndarray, scores: np.ndarray
) -> dict[str, np.ndarray]:
    """The paper's Table 3, with a value for each fold.

    All negatives count, weighted to equal the positives. One balanced draw of them would give the
    same figures, plus the luck of the draw.
    """
    used = positives | rows.is_negative
    found = by_fold(positives[used].astype(int), scores[used], rows.fold[used])
    sensitivity, specificity = found["sensitivity"], found["specificity"]
    return {
        "accuracy": found["balanced_accuracy"],
        "sensitivity": sensitivity,
        "specificity": specificity,
        "false_positive_rate": 1 - specificity,
        "f1": 2 * sensitivity / (2 + sensitivity - specificity),
        "auc": found["auc"],
    }


def _fit_and_score(
    recipe: ForestRecipe, nodules: np.ndarray, negatives: np.ndarray, tested: np.ndarray
) -> Arrays:
    forest, subsets = grow_forest(nodules, negatives, recipe)
    scores = forest.predict_proba(tested)[:, 1].astype(np.float32)
    return {"scores": scores, "shares": subsets.mean(axis=0)}


def _export(recipe: ForestRecipe, nodules: np.ndarray, negatives: np.ndarray) -> Arrays:
    forest, _ = grow_forest(nodules, negatives, recipe)
    onnx_model = forest_to_onnx(forest, np.vstack([nodules, negatives]))
    return {"onnx": np.frombuffer(onnx_model, np.uint8)}

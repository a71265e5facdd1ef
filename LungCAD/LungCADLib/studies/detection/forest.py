"""Growing a forest on balanced candidates, and saving it as ONNX."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from LungCADLib.studies.detection.searches import choose_features
from LungCADLib.studies.detection.settings import Hyperparameters, Method, SearchSettings
from LungCADLib.studies.learning.export import OPSET, check_export


@dataclass(frozen=True)
class ForestRecipe:
    method: Method
    hyperparameters: Hyperparameters
    search: SearchSettings | None
    seed: int


def grow_forest(
    nodules: np.ndarray, negatives: np.ndarray, recipe: ForestRecipe
) -> tuple[RandomForestClassifier, np.ndarray]:
    """Grow a forest. Also returns, for each tree, flags for the features that it was given.

    A tree learns from a bootstrap of the nodules and as many negatives. Under one seed, the
    forests of all methods have the same bootstraps, so they differ by their features alone.
    """
    given = recipe.hyperparameters
    labels = np.repeat([True, False], len(nodules))
    trees, subsets = [], np.ones((given.trees, nodules.shape[1]), dtype=bool)
    for subset, rng in zip(
        subsets, np.random.default_rng(recipe.seed).spawn(given.trees), strict=True
    ):
        drawn = [
            (rows, rng.integers(len(rows), size=len(nodules))) for rows in (nodules, negatives)
        ]
        tree = DecisionTreeClassifier(
            max_features=given.features if recipe.method == "plain" else None,
            max_depth=given.depth,
            min_samples_split=given.min_split,
            min_samples_leaf=given.min_leaf,
            random_state=rng.integers(2**31),
        )
        if recipe.method != "plain":
            assert recipe.search
            positive, negative = (rows[np.unique(bag)] for rows, bag in drawn)
            subset[:] = choose_features(
                recipe.method, positive, negative, given.features, recipe.search, rng
            )
        # No tree splits on a constant. So all take the same 25 inputs, and export as any forest.
        trees.append(tree.fit(np.vstack([rows[bag] for rows, bag in drawn]) * subset, labels))
    forest = RandomForestClassifier(given.trees)
    forest.estimators_ = trees
    for name in ("classes_", "n_classes_", "n_outputs_", "n_features_in_"):
        setattr(forest, name, getattr(trees[0], name))
    return forest, subsets


def forest_to_onnx(forest: RandomForestClassifier, examples: np.ndarray) -> bytes:
    """The forest as ONNX, with both classes' votes as its output, checked on `examples`."""
    from skl2onnx import to_onnx  # Slow to import, and most workers only fit.

    model = to_onnx(
        forest, examples[:1], options={"zipmap": False}, target_opset={"": OPSET, "ai.onnx.ml": 3}
    )
    del model.graph.output[0]
    model.graph.name = "forest"  # Otherwise random, and with it the model's version.
    check_export(model.SerializeToString(), examples, forest.predict_proba(examples))
    return model.SerializeToString()

"""Choosing a tree's features, and the forests grown on them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from LungCADLib.models.loader import open_session, run_session
from LungCADLib.studies.detection.forest import ForestRecipe, forest_to_onnx, grow_forest
from LungCADLib.studies.detection.searches import SEARCHES, Distances, Judge, choose_features
from LungCADLib.studies.detection.settings import Hyperparameters, SearchSettings

METHODS = ["relieff", *SEARCHES]


def crossed(seed, count, features=8):
    """Features 2 and 5 tell the classes apart together, and neither does alone."""
    rows = np.random.default_rng(seed).normal(size=(2 * count, features)).astype(np.float32)
    rows[:, 5] = np.abs(rows[:, 5]) * np.sign(rows[:, 2]) * np.repeat([1, -1], count)
    rows[:, 0] *= 1e4  # Noise on a scale that would drown the rest.
    return rows[:count], rows[count:]


@pytest.mark.parametrize("method", METHODS)
def test_features_that_matter_only_together_are_found(method):
    chosen = [
        choose_features(method, *crossed(1, 100), 2, SearchSettings(), rng)
        for rng in np.random.default_rng(0).spawn(10)
    ]
    assert sum(subset[[2, 5]].all() for subset in chosen) >= 7  # By chance, one in 28.


@pytest.mark.parametrize("method", SEARCHES)
def test_a_search_beats_as_many_random_guesses(method):
    def merits(search):
        for seed in range(12):
            rng = np.random.default_rng(seed)
            wanted = rng.permutation(25) < 15
            judge = Judge(lambda subsets, wanted=wanted: (subsets & wanted).sum(axis=1), 15)
            search(judge, rng.random((16, 25)), 15, rng)
            yield (judge.best & wanted).sum()

    def guess(judge, start, iterations, rng):
        judge(rng.random(((iterations + 1) * len(start), 25)))

    assert np.mean(list(merits(SEARCHES[method]))) > np.mean(list(merits(guess))) + 0.5


def test_relieff_and_fitness_follow_their_definitions():
    nodules, negatives = crossed(2, 14)
    ranks = np.vstack([nodules, negatives]).argsort(axis=0).argsort(axis=0) / 28
    subset = np.arange(8) % 3 == 2
    weights, votes = np.zeros(8), []
    for n, probe in enumerate(ranks):
        is_own = (np.arange(28) < 14) == (n < 14)
        hits, misses = ranks[is_own & (np.arange(28) != n)] - probe, ranks[~is_own] - probe
        for sign, gaps in ((-1, np.abs(hits)), (1, np.abs(misses))):
            weights += sign * gaps[np.argsort(gaps.sum(axis=1))[:10]].mean(axis=0) / 28
        hit, miss = ((gaps[:, subset] ** 2).sum(axis=1).min() for gaps in (hits, misses))
        votes.append(miss / (hit + miss))
    neighbours = Distances(nodules, negatives)
    assert neighbours.relieff() == pytest.approx(weights, abs=0.005)  # Ties may fall either way.
    assert neighbours.fitness(subset[None]) == pytest.approx([np.mean(votes)], abs=1e-5)


@given(
    st.sampled_from(METHODS), st.integers(1, 8), st.integers(1, 6), st.integers(1, 6), st.booleans()
)
def test_the_size_asked_for_is_given_however_few_the_rows(method, size, nodules, negatives, same):
    first, second = (rows * (not same) for rows in crossed(3, 6))
    search, rng = SearchSettings(population=2, iterations=2), np.random.default_rng(0)
    chosen = choose_features(method, first[:nodules], second[:negatives], size, search, rng)
    assert chosen.sum() == size


@pytest.mark.parametrize("method", ["plain", *METHODS])
def test_trees_keep_to_their_features_and_export_unchanged(method):
    search = SearchSettings(population=6, iterations=4, examples=64)
    recipe = ForestRecipe(method, Hyperparameters(trees=15, features=4), search, seed=0)
    nodules, negatives = crossed(4, 900)
    forest, subsets = grow_forest(nodules[:150], negatives, recipe)
    assert set(subsets.sum(axis=1)) == {8 if method == "plain" else 4}
    assert method == "plain" or len(np.unique(subsets, axis=0)) > 1
    for tree, subset in zip(forest.estimators_, subsets, strict=True):
        assert subset[tree.tree_.feature[tree.tree_.feature >= 0]].all()
        assert tree.tree_.value[0, 0] == pytest.approx([0.5, 0.5])

    unseen = np.vstack(crossed(5, 200))
    votes = run_session(open_session(forest_to_onnx(forest, nodules[:1])), unseen)[0]
    assert votes == pytest.approx(forest.predict_proba(unseen), abs=1e-5)
    assert roc_auc_score(np.arange(400) < 200, votes[:, 1]) > 0.9

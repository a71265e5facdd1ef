from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from LungCADLib.malignancy.traits import TRAITS
from LungCADLib.models.loader import open_session, run_session
from LungCADLib.studies.cache import Cache
from LungCADLib.studies.classification import classifiers, selection, settings
from LungCADLib.studies.classification.cases import Cases, assign_folds, inner_splits
from LungCADLib.studies.classification.metrics import intraclass_correlation, measure
from LungCADLib.studies.classification.routes import RadiomicsRoute
from LungCADLib.studies.classification.traits_route import TraitsRoute
from LungCADLib.studies.classification.validation import Validator
from LungCADLib.tables import Row

PATIENTS = 100
ROUTE_B = settings.RouteBSettings()


def cases_of(labels, patients, votes=None):
    rows = [Row(Path(), k, {"patient": str(name)}) for k, name in enumerate(patients)]
    return Cases(rows, labels, np.zeros((len(rows), 3), int) if votes is None else votes)


def twins(*shape):
    """Labels that mean nothing, and two like nodules a patient. Any leak makes them learnable."""
    rng = np.random.default_rng(0)
    labels, values = rng.permutation(PATIENTS) % 2, rng.uniform(0, 255, (PATIENTS, *shape))
    patients = np.arange(2 * PATIENTS) // 2
    return cases_of(labels[patients], patients), values[patients]


def assert_chance(validator, route, cases, values):
    validated = validator.cross_validate(route, cases, values)
    for name, scores in validated.scores.items():
        assert np.ptp(scores) > 0, name
        assert metrics.roc_auc_score(cases.labels, scores) == pytest.approx(0.5, abs=0.15), name


@pytest.mark.parametrize(
    ("models", "chooser"),
    [(("svm",), settings.RouteASettings(p_value=0.01)), (ROUTE_B.classifiers, ROUTE_B)],
)
def test_no_radiomics_route_learns_shuffled_labels(models, chooser, tmp_path):
    route = RadiomicsRoute("Route", models, settings.FeatureSettings(), chooser)
    cases, values = twins(1874)
    values[:, 500:] = 0
    assert_chance(Validator(Cache(tmp_path), 2, 0), route, cases, values)


def test_traits_learn_nothing_from_a_test_patients_unlabelled_nodules(tmp_path):
    cases, values = twins(len(TRAITS))
    votes = 4 * np.eye(3, dtype=int)[2 * cases.labels]
    rated = Cases(cases.rows, np.full(len(cases), -1), votes), values
    route = TraitsRoute(settings.TraitsSettings().models)
    assert_chance(Validator(Cache(tmp_path), 2, 0, rated), route, cases, values)


def test_no_network_learns_shuffled_labels(tmp_path):
    pytest.importorskip("timm")
    from LungCADLib.studies.classification.networks.route import NetworkRoute

    cases, values = twins(9, 4, 4)
    patches = values.astype(np.uint8).repeat(16, axis=2).repeat(16, axis=3)
    network = settings.NetworkSettings(name="test_resnet", weights="random")
    route = NetworkRoute(
        network, settings.TrainingSettings(epochs=3, cycle_epochs=2, augment=False)
    )
    assert_chance(Validator(Cache(tmp_path), 2, 0), route, cases, patches)


@pytest.mark.parametrize("name", ["svm", *ROUTE_B.classifiers])
def test_each_classifier_scores_new_nodules_the_same_as_onnx(name):
    values, unseen = np.random.default_rng(0).normal(size=(2, 60, 4)).astype(np.float32)
    labels = (values[:, 0] + unseen[:, 1] > 0).astype(int)
    splits = inner_splits(labels, np.arange(60), 0)
    model = classifiers.fit_classifier(name, values, labels, splits, 0)
    session = open_session(classifiers.export_classifier(name, model, values))
    expected = classifiers.scores_of(model, unseen)
    assert run_session(session, unseen)[0] == pytest.approx(expected, abs=1e-5)
    assert metrics.roc_auc_score(unseen[:, 0] > 0, expected) > 0.8


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 1)), min_size=8), st.integers(2, 5))
def test_folds_keep_patients_whole_and_hold_both_classes(nodules, count):
    patients, labels = np.array(nodules).T
    folds = assign_folds(labels, patients, count, 0)
    assert all(len(set(folds[patients == one])) == 1 for one in patients)
    for label in (0, 1):
        assert len(set(folds[labels == label])) == min(count, len(set(patients[labels == label])))


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 10), st.integers(1, 3))))
def test_metrics_agree_with_scikit_learn(nodules):
    labels, tenths, counts = np.array([*nodules, (0, 2, 1), (1, 7, 1)]).T
    found = measure(labels, tenths / 10, counts[None])
    labels, scores = labels.repeat(counts), tenths.repeat(counts) / 10
    called = scores >= 0.5
    expected = {
        "auc": metrics.roc_auc_score(labels, scores),
        "sensitivity": metrics.recall_score(labels, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, called),
        "weighted_f1": metrics.f1_score(labels, called, average="weighted"),
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)


def test_the_icc_is_that_of_absolute_agreement():
    # By hand: mean squares of 8 for nodules, 6 for readers and no error, so 8 / (8 + 2 * 6 / 3).
    ratings = np.array([[1, 3], [3, 5], [5, 7.0]])
    icc = intraclass_correlation(np.stack([ratings, np.ones((3, 2))], axis=2))
    assert icc == pytest.approx([2 / 3, np.nan], nan_ok=True)


def test_the_t_test_is_used_only_where_its_assumptions_hold():
    normal = stats.norm.ppf(np.linspace(0.01, 0.99, 30))
    labels, values = np.repeat([0, 1], 30), np.r_[normal, normal + 0.5]
    p_values = selection.group_p_values(np.c_[values, np.exp(2 * values)], labels)
    assert p_values[0] == pytest.approx(stats.ttest_ind(normal, normal + 0.5).pvalue)
    assert p_values[1] == pytest.approx(stats.mannwhitneyu(normal, normal + 0.5).pvalue)


def test_of_two_features_that_rank_alike_the_first_stays():
    first, second = np.random.default_rng(0).normal(size=(2, 50))
    assert selection.uncorrelated(np.c_[first, -np.exp(3 * first), second], 0.9).tolist() == [0, 2]


def test_the_papers_preset_fills_in_only_what_is_left_out():
    given = {"kind": "classification", "preset": "paper", "cohort": {"table": "a"}, "route_a": {}}
    study = settings.Study.model_validate(given | {"radiomics": {"shape": True}})
    assert (study.route_a.p_value, study.fusion.method) == (1e-20, "spectrum")
    assert study.radiomics.shape

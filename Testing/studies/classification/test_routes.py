from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn import metrics

from LungCADLib.malignancy.descriptors import DESCRIPTORS
from LungCADLib.models.loader import open_session, run_session
from LungCADLib.studies.cache import Cache
from LungCADLib.studies.classification import classifiers, selection, settings
from LungCADLib.studies.classification.cases import Cases, assign_folds, inner_splits
from LungCADLib.studies.classification.descriptor_route import DescriptorRoute
from LungCADLib.studies.classification.metrics import (
    intraclass_correlation,
    measure,
    metric_table,
    net_benefit,
)
from LungCADLib.studies.classification.routes import RadiomicsRoute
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
    cases, values = twins(len(DESCRIPTORS))
    votes = 4 * np.eye(3, dtype=int)[2 * cases.labels]
    rated = Cases(cases.rows, np.full(len(cases), -1), votes), values
    route = DescriptorRoute(settings.DescriptorSettings().models)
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


def test_lightgbm_is_exported_right_where_it_splits_between_neighbouring_floats():
    labels, low = np.arange(60) % 2, np.float32(0.3)
    for _ in range(2):  # The midpoint rounds down in one case, and up in the other.
        high = np.nextafter(low, np.float32(1))
        values = np.where(labels, high, low)[:, None]
        model = classifiers.fit_classifier("lightgbm", values, labels, [], 0)
        session = open_session(classifiers.export_classifier("lightgbm", model, values))
        assert run_session(session, values)[0] == pytest.approx(labels, abs=0.01)
        low = high


def test_no_mistake_in_24_does_not_promise_none():
    labels = np.arange(48) % 2
    scores = {"size alone": 0.1 + 0.8 * labels}
    (row,) = metric_table(cases_of(labels, range(48)), scores, 0)
    for name in ("sensitivity", "specificity", "ppv", "npv", "auc", "balanced_accuracy"):
        assert (row[name], row[f"{name}_low"]) == pytest.approx((1, 0.8575), abs=1e-4), name
    assert "calibration_slope" not in row


def test_scores_twice_too_extreme_have_a_calibration_slope_of_a_half():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, 1500)
    labels = (rng.random(1500) < expit(logits)).astype(int)
    (row,) = metric_table(cases_of(labels, range(1500)), {"size alone": expit(2 * logits)}, 0)
    low, high = row["calibration_slope_low"], row["calibration_slope_high"]
    assert low < 0.5 < high < low + 0.15


def test_net_benefit_weighs_false_calls_by_the_thresholds_odds():
    labels, scores = np.array([1, 1, 0, 0]), np.array([0.9, 0.3, 0.6, 0.1])
    assert net_benefit(labels, scores, np.array([0.2, 0.5])) == pytest.approx([1.75 / 4, 0])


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
        "ppv": metrics.precision_score(labels, called),
        "npv": metrics.precision_score(labels, called, pos_label=0),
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

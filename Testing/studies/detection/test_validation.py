"""Folds, balanced figures and stages, on tables made up for the purpose."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from LungCADLib.errors import InputError
from LungCADLib.imaging.catalogue import FoundScan, patient_code
from LungCADLib.studies.cache import Cache
from LungCADLib.studies.detection.cohort import Cohort, Surveyed, donor_pools, scan_folds
from LungCADLib.studies.detection.forest import ForestRecipe
from LungCADLib.studies.detection.marks import ALL_STAGES, per_scan
from LungCADLib.studies.detection.settings import Hyperparameters, SearchSettings, Study
from LungCADLib.studies.detection.validation import ForestValidator, balanced_figures
from LungCADLib.studies.learning.examples import IGNORED, NEGATIVE
from LungCADLib.tables import Row

STUDY = Study(kind="detection", folds=3, data={"scans": "scans", "reference": "nodules.csv"})


def surveyed(number, patient, nodules=4, negatives=12):
    """Candidates 20 mm apart, with features of pure noise. The last is on an excluded finding."""
    count = nodules + negatives + 1
    places = np.c_[20.0 * np.arange(count), np.zeros((count, 2)), np.full(count, 6.0)]
    table = {
        "candidates": places,
        "features": np.random.default_rng(number).random((count, 25), dtype=np.float32),
        "labels": np.array([*range(nodules), *[NEGATIVE] * negatives, IGNORED]),
        "nodules": places[:nodules],
        "excluded": places[-1:],
        "passed": np.full(nodules, 4),
    }
    return Surveyed(FoundScan(Path(), f"s{number}", f"s{number}", patient_code(patient), ""), table)


def cohort_of(scans, folds):
    implants = [np.random.default_rng(99 + n).random((2, 25), dtype=np.float32) for n in folds]
    return Cohort(scans, np.array(folds), implants, 0, [], [])


def test_a_patients_scans_share_a_fold_and_each_fold_has_a_nodule():
    patients = ["a", "A ", "b", "c", "d", "d", "e", "f"]
    scans = [surveyed(n, one, nodules=int(n < 4)) for n, one in enumerate(patients)]
    for seed in range(10):
        folds = scan_folds(STUDY.model_copy(update={"seed": seed}), scans, [])
        assert (folds[0], folds[4]) == (folds[1], folds[5])
        assert set(folds[:4]) == {0, 1, 2}
    with pytest.raises(InputError, match="3 folds need 3 patients with a nodule among"):
        scan_folds(STUDY, scans[:3], [])


def test_no_donor_is_a_scanned_patient_or_serves_two_folds():
    patients = ["LIDC-1", "lidc_1", "S1", "p", "p", "P", "q", "r", "s"]
    rows = [Row(Path("donors.csv"), n, {"patient": one}) for n, one in enumerate(patients)]
    sources = [surveyed(0, "Lidc 1").source, surveyed(1, "other").source]
    pools = [{row.get("patient") for row in pool} for pool in donor_pools(STUDY, rows, sources)]
    assert pools == [{"p", "P", "s"}, {"q"}, {"r"}]
    with pytest.raises(InputError, match="do not say whose they are"):
        donor_pools(STUDY, rows, [replace(sources[0], patient="")])
    with pytest.raises(InputError, match=r"2 patient\(s\) besides"):
        donor_pools(STUDY, rows[:7], sources)


def test_a_folds_scores_owe_nothing_to_its_own_labels_or_implants(tmp_path):
    rows = cohort_of([surveyed(n, str(n)) for n in range(6)], [0, 1, 2] * 2).rows
    own = rows.fold == 0
    swapped = replace(
        rows,
        is_nodule=np.where(own, rows.is_negative, rows.is_nodule),
        is_negative=np.where(own, rows.is_nodule | rows.is_implant, rows.is_negative),
        is_implant=rows.is_implant & ~own,
    )
    recipe = ForestRecipe("firefly", Hyperparameters(trees=5), SearchSettings(iterations=2), 0)
    first, second = (
        next(ForestValidator(one, Cache(tmp_path / name, 1), 0).cross_validate([recipe], ""))
        for name, one in (("first", rows), ("second", swapped))
    )
    assert np.array_equal(first.scores[own], second.scores[own])
    assert not np.array_equal(first.scores[~own], second.scores[~own])


def test_weighting_gives_the_figures_of_a_balanced_set():
    rows = cohort_of([surveyed(n, str(n)) for n in range(2)], [0, 1]).rows
    scores = rows.features[:, 0].round(1)
    figures = balanced_figures(rows, rows.is_nodule, scores)
    own = rows.fold == 1
    balanced = np.r_[np.tile(scores[own & rows.is_nodule], 3), scores[own & rows.is_negative]]
    labels, called = np.arange(24) < 12, balanced >= 0.5
    assert {name: folds[1] for name, folds in figures.items()} == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, called),
            "sensitivity": called[labels].mean(),
            "specificity": 1 - called[~labels].mean(),
            "false_positive_rate": called[~labels].mean(),
            "f1": metrics.f1_score(labels, called),
            "auc": metrics.roc_auc_score(labels, balanced),
        }
    )


def test_each_miss_is_laid_to_the_stage_that_lost_it():
    scan, empty = surveyed(0, "a", nodules=3), surveyed(1, "b", nodules=0, negatives=0)
    scan.table["nodules"] = np.vstack([scan.table["nodules"], [0, 90, 0, 6]])
    scan.table["passed"] = np.array([4, 4, 4, 1])
    scan.table["candidates"][3, 0] = 43.2  # Off the third nodule, yet near enough to replace it.
    cohort = cohort_of([scan, empty], [0, 1])
    scores = np.zeros(len(cohort.rows.fold))
    scores[:8] = 0.9, 0.3, 0.7, 0.8, 0.6, 0.5, 0.4, 0.2
    scores[15:17] = 1  # On the excluded findings.
    outcome = per_scan(cohort, scores, seed=0)
    assert [(*ALL_STAGES, "found")[passed] for passed in outcome.passed] == [
        "found",
        "Operating point",
        "One mark per place, best 100",
        "Blob and mass filters",
    ]
    assert outcome.figures["threshold"] == pytest.approx(0.4001)
    assert outcome.figures["false_marks_per_scan"] == 1.5

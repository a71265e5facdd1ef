"""A study's labelled nodules, and their folds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.imaging.patients import patient_code
from LungCADLib.malignancy.columns import require_column, with_clinical
from LungCADLib.studies.classification.settings import ExternalSettings, Study
from LungCADLib.tables import Row, column_key, read_table
from LungCADLib.workflows.cohort import read_cohort

CLASSES = ("benign", "malignant")
UNLABELLED = -1
# Patients of each class: the fewest that a training fold can split again for tuning.
_FEWEST_TRAINED = 3
FEWEST_PATIENTS = 2 * _FEWEST_TRAINED
_INNER_FOLDS = 5
_LOWEST_RATING, _MIDDLE_RATING, _HIGHEST_RATING = 1, 3, 5

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Cases:
    """A cohort's rows. `labels` are 1 for malignant; `votes` count ratings under, at and over 3."""

    rows: Sequence[Row]
    labels: np.ndarray
    votes: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, keep: np.ndarray) -> Self:
        return type(self)(list(compress(self.rows, keep)), self.labels[keep], self.votes[keep])

    def __add__(self, other: Self) -> Self:
        labels, votes = np.r_[self.labels, other.labels], np.r_[self.votes, other.votes]
        return type(self)([*self.rows, *other.rows], labels, votes)

    @property
    def has_votes(self) -> np.ndarray:
        """For each row, whether a reader rated it benign or malignant."""
        return self.votes[:, 0] + self.votes[:, 2] > 0

    def shares_patient(self, other: Self) -> np.ndarray:
        """For each row, whether its patient is also in `other`."""
        theirs = {_patient(row) for row in other.rows}
        return np.array([_patient(row) in theirs for row in self.rows], dtype=bool)

    def shuffled(self, seed: int) -> Self:
        order = np.random.default_rng(seed).permutation(len(self))
        return replace(self, labels=self.labels[order], votes=self.votes[order])

    @property
    def patients(self) -> np.ndarray:
        """A number for each row's patient, in the alphabetical order of their names."""
        names: dict[str, str] = {}
        spelled = [names.setdefault(_patient(r), _spelling(r.get("patient"))) for r in self.rows]
        return np.unique(spelled, return_inverse=True)[1]

    def require_patients(self, fewest: int, where: str) -> None:
        counts = _patients_by_class(self.labels, self.patients)
        for name, count in zip(CLASSES, counts, strict=True):
            if not count:
                raise InputError(f"{where} has no {name} nodule; a study needs both classes")
        for name, count in zip(CLASSES, counts, strict=True):
            if count < fewest:
                raise InputError(
                    f"{where} has too few patients: {count} with a {name} nodule, of {fewest} "
                    f"needed (one for each fold, and at least {FEWEST_PATIENTS})"
                )

    def require_folds(self, study: Study, where: str) -> None:
        """Refuses a cohort that the study's folds can't divide."""
        column = study.cohort.fold
        self.require_patients(max(0 if column else study.folds, FEWEST_PATIENTS), where)
        if not column:
            return
        folds, first = self.given_folds(column), dict[int, int]()
        if any(fold.startswith("train") for fold in folds):
            raise InputError(
                f"The column {column} holds a split, not folds: the test rows would be trained on "
                "in their turn. Name it under [external] instead, with the test rows' values"
            )
        for at, patient in enumerate(self.patients.tolist()):
            if folds[other := first.setdefault(patient, at)] != folds[at]:
                problem = f"line {self.rows[other].line} puts this patient in another fold"
                raise self.rows[at].error(column, problem)
        for fold in np.unique(folds):
            self[folds != fold].require_patients(_FEWEST_TRAINED, f"{where}, without fold {fold},")

    def given_folds(self, column: str) -> np.ndarray:
        """Each row's fold, as the table names it."""
        require_column(self.rows[0], column)
        return np.array([_spelling(row.text(column)) for row in self.rows])


def read_cases(study: Study) -> tuple[Cases, Cases | None, Cases, int]:
    """The labelled cohort, the external one, the cohort's unlabelled rows, and all rows' count."""
    cases, external = _cases(study.cohort.table, study, study.cohort.ratings), None
    if study.external and study.external.table:
        external = _cases(study.external.table, study)
    elif study.external and study.external.column:
        held_out = _held_out(cases, study.external.column, study.external)
        cases, external = cases[~held_out], cases[held_out]
    total = len(cases) + len(external or ())
    cohort, unlabelled = cases[cases.labels != UNLABELLED], cases[cases.labels == UNLABELLED]
    cohort.require_folds(study, study.cohort.table.name)
    if external is not None:
        unlabelled = unlabelled[~unlabelled.shares_patient(external)]
        external = external[external.labels != UNLABELLED]
        external.require_patients(1, "The external cohort")
        _check_apart(cohort, external)
    rated = unlabelled[unlabelled.has_votes]
    if not study.radiomics.table:
        _check_one_patient_per_image((cohort + rated + (external or rated)).rows)
    if study.shuffle_labels:
        cohort, unlabelled = cohort.shuffled(study.seed), unlabelled.shuffled(study.seed)
    return cohort, external, unlabelled, total


def numbers_in(row: Row, column: str) -> list[float]:
    """The numbers in a cell that may hold several, such as a rating from each reader."""
    require_column(row, column)
    parts = filter(None, re.split(r",?\s+|[;|/]", row.get(column)))
    return [replace(row, cells={column_key(column): part}).number(column) for part in parts]


def assign_folds(labels: np.ndarray, patients: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each nodule's fold. Patients are sorted by class, and dealt to the folds in turn.

    Unlike scikit-learn's StratifiedGroupKFold, this gives every fold both classes whenever
    each class has `count` patients.
    """
    patients = np.unique(patients, return_inverse=True)[1]
    nodules, malignant = np.bincount(patients), np.bincount(patients, labels)
    stratum = (malignant > 0).astype(int) + (malignant == nodules)
    order = np.lexsort((np.random.default_rng(seed).random(len(nodules)), nodules, stratum))
    return (np.argsort(order) % count)[patients]


def inner_splits(labels: np.ndarray, patients: np.ndarray, seed: int) -> list[Split]:
    """Splits by patient within a training fold, for tuning and early stopping."""
    count = min(_INNER_FOLDS, *_patients_by_class(labels, patients))
    folds = assign_folds(labels, patients, count, seed)
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(count)]


def _patients_by_class(labels: np.ndarray, patients: np.ndarray) -> list[int]:
    return [len(np.unique(patients[labels == label])) for label in (0, 1)]


def _patient(row: Row) -> str:
    is_used = row.get("label")  # A row that is left out needs no patient.
    return patient_code(row.text("patient") if is_used else row.get("patient"))


def _spelling(text: str) -> str:
    # A spreadsheet may have turned 1 into 1.0.
    return text.strip().casefold().removesuffix(".0").removesuffix(",0")


def _cases(table: Path, study: Study, ratings: str | None = None) -> Cases:
    names, columns = study.cohort, ["patient", "label"]
    if study.radiomics.table:
        rows = read_table(table, ["id", *columns])
    else:
        rows = read_cohort(table, columns)
    if names.clinical_table:
        rows = with_clinical(rows, names.clinical_table)
    meaning = {"": UNLABELLED} | {_spelling(name): 0 for name in names.benign}
    meaning |= {_spelling(name): 1 for name in names.malignant}
    for row in rows:
        if _spelling(row.get("label")) not in meaning:
            raise row.error(
                "label",
                f"{row.get('label')!r} is neither benign ({', '.join(names.benign)}) nor malignant "
                f"({', '.join(names.malignant)}); empty the cell to leave the row out, or list "
                "the word under [cohort]",
            )
    labels = np.array([meaning[_spelling(row.get("label"))] for row in rows])
    return Cases(rows, labels, np.array([_votes(row, ratings) for row in rows]))


def _votes(row: Row, column: str | None) -> list[int]:
    ratings = numbers_in(row, column) if column else []
    if column and not all(_LOWEST_RATING <= rating <= _HIGHEST_RATING for rating in ratings):
        raise row.error(column, f"{row.get(column)!r} is not ratings of 1 to 5, between spaces")
    if ratings:
        row.text("patient")  # Without one, the row could not be kept out of its patient's fold.
    sides = np.sign(np.subtract(ratings, _MIDDLE_RATING)).tolist()
    return [sides.count(side) for side in (-1, 0, 1)]


def _held_out(cases: Cases, column: str, external: ExternalSettings) -> np.ndarray:
    require_column(cases.rows[0], column)
    for row in cases[cases.labels != UNLABELLED].rows:
        row.text(column)  # An empty cell could belong to either side.
    if (least := external.at_least) is not None:
        return np.array([bool(r.get(column)) and r.number(column) >= least for r in cases.rows])
    spelling = patient_code if column_key(column) == "patient" else _spelling
    cells = [spelling(row.get(column)) for row in cases.rows]
    for value in external.values:
        if spelling(value) not in cells:
            raise InputError(f"No row has {value!r} in the column {column}")
    return np.isin(cells, list(map(spelling, external.values)))


def _check_apart(cohort: Cases, external: Cases) -> None:
    for row in external[external.shares_patient(cohort)].rows:
        raise row.error(
            "patient",
            "this patient is in both the training and the external cohort; remove them from "
            "one or, if they are two people, give them different names",
        )


def _check_one_patient_per_image(rows: Sequence[Row]) -> None:
    first: dict[Path, Row] = {}
    for row in rows:
        other = first.setdefault(row.path("image").resolve(), row)
        if _patient(other) != _patient(row):
            raise row.error(
                "patient", f"line {other.line} gives the same image to a different patient"
            )

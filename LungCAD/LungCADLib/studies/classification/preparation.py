"""Preparing a study: building its routes, checking its cohort, and fixing its crop rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from LungCADLib.errors import InputError
from LungCADLib.malignancy.columns import Column, input_names, require_column, row_values
from LungCADLib.malignancy.inputs import DescriptorInput, Fusion, PatchInput
from LungCADLib.malignancy.merit import SIZE_ALONE
from LungCADLib.radiomics import pyradiomics_engine
from LungCADLib.studies.cache import Arrays, Cache
from LungCADLib.studies.classification.cases import Cases, numbers_in, read_cases
from LungCADLib.studies.classification.descriptor_route import DescriptorRoute
from LungCADLib.studies.classification.feature_table import FeatureTable
from LungCADLib.studies.classification.routes import (
    SIZE_AND_CLINICAL,
    Baseline,
    RadiomicsRoute,
    Route,
)
from LungCADLib.studies.classification.settings import SVM, Study
from LungCADLib.studies.classification.validation import Validator
from LungCADLib.studies.classification.views import (
    Input,
    InputView,
    Outline,
    Reader,
    Reading,
    SharedRoom,
    Survey,
    is_tight,
)

_MOST_NAMED = 10


@dataclass(frozen=True)
class Setup:
    """Everything that a study's steps share. `notes` say what the report's reader must know.

    Features come either from the images, cut to `room`, or from `table`. Of the `listed` rows of
    the study's tables, so many are `labelled`.
    """

    study: Study
    routes: list[Route]
    cohort: Cases
    external: Cases | None
    reader: Reader
    validator: Validator
    notes: list[str]
    clinical: list[Column]
    listed: int
    labelled: int
    room: SharedRoom | None = None
    table: FeatureTable | None = None

    @property
    def flow(self) -> dict[str, int]:
        """How many nodules each step left out, and how many stayed."""
        tested = len(self.external or ())
        return {
            "Listed": self.listed,
            "Left out: no label": self.listed - self.labelled,
            "Left out: no outline after fusion": self.labelled - len(self.cohort) - tested,
            "Held out as the external cohort": tested,
            "Cross-validated": len(self.cohort),
        }

    def view(self, source: Input, outline: Outline | None = None) -> InputView:
        assert self.room
        return self.room.view(source, self.study.fusion if outline is None else outline)

    def main_view(self, route: Route) -> InputView:
        return self.view(route.input(self.study.spacing_mm))

    def values(self, cases: Cases, view: InputView) -> np.ndarray:
        return np.stack([found["values"] for found in self.reader.read(cases.rows, view)])

    def inputs(self, route: Route, cases: Cases, view: InputView | None = None) -> np.ndarray:
        """What the route learns from, with a row for each nodule."""
        if self.table:
            values = self.table.of(cases.rows)
        else:
            values = self.values(cases, view or self.main_view(route))
        return self._with_clinical(values, cases) if isinstance(route, RadiomicsRoute) else values

    def surveys(self, cases: Cases) -> list[Arrays]:
        return self.reader.read(cases.rows, Survey(self.study.fusion))

    def sizes_mm(self, cases: Cases) -> np.ndarray:
        if self.table:
            return np.array([self.table.sizes_mm[row.get("id")] for row in cases.rows])
        return np.array([survey["long_axis_mm"] for survey in self.surveys(cases)])

    def baselines(self, cases: Cases, external: Cases | None = None) -> dict[str, np.ndarray]:
        """The baselines' scores, size alone last: out of fold, or on `external` if it is given."""
        values, unseen = (
            self._with_clinical(self.sizes_mm(part), part) for part in (cases, external or cases)
        )
        widths = {SIZE_AND_CLINICAL: values.shape[1]} if self.clinical else {}
        scores = {}
        for name, width in (widths | {SIZE_ALONE: 1}).items():
            given = Baseline((name,)), cases, values[:, :width]
            if external:
                scores[name] = self.validator.fit(*given, unseen[:, :width]).scores[0]
            else:
                scores[name] = self.validator.cross_validate(*given).scores[name]
        return scores

    def _with_clinical(self, values: np.ndarray, cases: Cases) -> np.ndarray:
        return np.c_[values, [row_values(self.clinical, row) for row in cases.rows]]


def set_up(study: Study, cache: Cache) -> Setup:
    """Check the cohort and survey its images. Faults in the tables are refused first."""
    cohort, external, unlabelled, listed = read_cases(study)
    for group in study.subgroup:
        for row in cohort.rows if group.column else []:
            numbers_in(row, str(group.column))
    rows = [*cohort.rows, *(external.rows if external else [])]
    clinical = [Column.found_in(cohort.rows, name) for name in study.cohort.clinical]
    for row in rows:
        for column in clinical:
            require_column(row, column.name)
            column.values(row)
    table = FeatureTable.read(study, rows) if study.radiomics.table else None
    _refuse_copied_label(cohort, clinical, [row_values(clinical, row) for row in cohort.rows])
    if table:
        _refuse_copied_label(cohort, table.columns, table.of(cohort.rows))
    routes = _routes(study, table.columns if table else [], clinical)
    reader, survey = Reader(cache), Survey(study.fusion)
    validator = Validator(cache, study.cohort.fold or study.folds, study.seed)
    notes = []
    if study.shuffle_labels:
        notes.append("The labels are shuffled, so every AUC should be near 0.5. No model is saved.")
    setup = Setup(
        study, routes, cohort, external, reader, validator, notes, clinical, listed, len(rows)
    )
    if table:
        return replace(setup, table=table)

    reader.prepare(rows, [survey])
    surveys = reader.read(cohort.rows, survey)
    room = SharedRoom.of(surveys, study.crop)
    views = [room.view(route.input(study.spacing_mm), study.fusion) for route in routes]
    if study.network:
        notes += _field_notes(views[-1], surveys)
    cohort = _usable(cohort, surveys, views, notes)
    cohort.require_folds(study, "Without its empty outlines, the cohort")
    if external:
        external = _usable(external, reader.read(external.rows, survey), views, notes)
        external.require_patients(1, "Without its empty outlines, the external cohort")
    rated = _rated(unlabelled, reader, room.view(DescriptorInput(), study.fusion), notes)
    validator = replace(validator, rated=rated)
    return replace(setup, cohort=cohort, external=external, validator=validator, room=room)


def _refuse_copied_label(cases: Cases, columns: Sequence[Column], values: ArrayLike) -> None:
    """Raise InputError for a column with one value for benign nodules and another for the rest."""
    for name, own in zip(input_names(columns), np.transpose(values), strict=True):
        known = np.isfinite(own)
        benign, malignant = ({*own[known & (cases.labels == label)]} for label in (0, 1))
        if known.mean() > 0.5 and len(benign) == len(malignant) == 1 and benign != malignant:
            raise InputError(
                f"The column {name} only repeats the label, so a model would look perfect; "
                "leave it out"
            )


def _rated(
    unlabelled: Cases, reader: Reader, view: InputView, notes: list[str]
) -> tuple[Cases, np.ndarray] | None:
    """The unlabelled nodules that a reader rated benign or malignant, and their descriptors."""
    cases = unlabelled[unlabelled.has_votes]
    readings: list[Reading] = [view, Survey(cast(Fusion, view.outline))]
    failed = {row.line for row, _ in reader.attempt(cases.rows, readings)}
    is_read = np.array([row.line not in failed for row in cases.rows], dtype=bool)
    _note(notes, "Unlabelled and unreadable", cases[~is_read])
    found = reader.read(cases[is_read].rows, view)
    cases = cases[is_read][np.array(["values" in arrays for arrays in found], dtype=bool)]
    if left_out := len(unlabelled) - len(cases):
        notes.append(f"{left_out} rows have no label and are left out.")
    if not len(cases):
        return None
    notes.append(f"The descriptors also learn from the ratings of {len(cases)} unlabelled nodules.")
    return cases, np.stack([arrays["values"] for arrays in found if "values" in arrays])


def _routes(study: Study, given: Sequence[Column], clinical: Sequence[Column]) -> list[Route]:
    needed = ["lightgbm"] if study.route_b or study.traits else []
    needed += [name for name in ("catboost",) if name in study.models]
    needed += ["onnxmltools"] if "lightgbm" in study.models or study.traits else []
    needed += ["torch"] if study.network else []
    if missing := [name for name in needed if not find_spec(name)]:
        raise InputError(f"This study needs {', '.join(missing)}: pip install '.[train]'")
    if study.radiomics.engine == "pyradiomics":
        pyradiomics_engine.check_installed()

    routes: list[Route] = []
    if study.traits:
        routes.append(DescriptorRoute(study.traits.models))
    # The table's path must not become part of the cache's keys.
    features = study.radiomics.model_copy(update={"table": None})
    names = tuple(input_names(given)), tuple(input_names(clinical))
    if study.route_a:
        routes.append(RadiomicsRoute("Route A", (SVM,), features, study.route_a, *names))
    if study.route_b:
        models = study.route_b.classifiers
        routes.append(RadiomicsRoute("Route B", models, features, study.route_b, *names))
    if study.network:
        from LungCADLib.studies.classification.networks.route import NetworkRoute

        routes += [NetworkRoute.checked(network, study.training) for network in study.network]
    return routes


def _usable(
    cases: Cases, surveys: Sequence[Arrays], views: Sequence[InputView], notes: list[str]
) -> Cases:
    """Keep the nodules that have a fused outline, and add any warnings about them to `notes`."""
    has_outline = np.array(["long_axis_mm" in survey for survey in surveys])
    tight = np.array([any(is_tight(survey, view) for view in views) for survey in surveys])
    oddities = {
        "Left out, as the fusion leaves nothing of them": ~has_outline,
        "Kept, though their image ends inside the crop rule's margins": tight,
    }
    for warning in dict.fromkeys(str(survey["warnings"]) for survey in surveys):
        if warning:
            oddities[warning] = np.array([survey["warnings"] == warning for survey in surveys])
    for words, chosen in oddities.items():
        _note(notes, words, cases[chosen])
    return cases[has_outline]


def _field_notes(view: InputView, surveys: Sequence[Arrays]) -> list[str]:
    """Notes for the report, where the images are too small for the networks' full patch."""
    patch = cast(PatchInput, view.input)
    notes = []
    if wider := sum(survey.get("long_axis_mm", 0) > patch.field_mm for survey in surveys):
        notes.append(
            f"The images end so close to their nodules that the networks see a square of only "
            f"{patch.field_mm:g} mm, which cuts {wider} nodules. Use wider crops or whole scans."
        )
    if patch.spread:
        notes.append(
            "The images have too few slices for the paper's patch, so the networks' nine slices "
            "are spread over each nodule's own height, and the voxel size applies within them."
        )
    return notes


def _note(notes: list[str], words: str, cases: Cases) -> None:
    if ids := [row.get("id") for row in cases.rows]:
        more = f" and {len(ids) - _MOST_NAMED} more" if len(ids) > _MOST_NAMED else ""
        notes.append(f"{words}: {', '.join(ids[:_MOST_NAMED])}{more}.")

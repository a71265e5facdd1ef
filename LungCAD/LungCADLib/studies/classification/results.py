"""Cross-validating every route, refitting, and testing on the external cohort."""

from dataclasses import dataclass

import numpy as np

from LungCADLib.malignancy.cropping import CropRule
from LungCADLib.malignancy.inputs import SCORER, TASK, PatchInput, Preprocessing, TableInput
from LungCADLib.malignancy.merit import SIZE_ALONE
from LungCADLib.models.card import ModelCard
from LungCADLib.studies.cache import library_versions
from LungCADLib.studies.classification.cases import Cases, numbers_in
from LungCADLib.studies.classification.descriptor_route import DescriptorRoute
from LungCADLib.studies.classification.metrics import THRESHOLD, metric_table
from LungCADLib.studies.classification.preparation import Setup
from LungCADLib.studies.classification.routes import Fit, Route
from LungCADLib.studies.classification.validation import Validated
from LungCADLib.studies.report import Table

Scores = dict[str, np.ndarray]
_FEW = 10


@dataclass(frozen=True)
class RouteResult:
    """A route's folds, and its `refit` on the whole cohort, which scores the external one."""

    route: Route
    validated: Validated
    refit: Fit | None


@dataclass(frozen=True)
class ClassificationResults:
    """Every model's scores and metrics. `chosen` names the model to save."""

    routes: list[RouteResult]
    scores: Scores
    table: Table
    subgroups: Table
    external_scores: Scores
    external_table: Table
    chosen: str | None

    @property
    def export_problem(self) -> str:
        """Why the chosen model could not be saved, if it could not."""
        return "".join(each.refit.export_problem for each in self.routes if each.refit)

    @property
    def figures(self) -> dict[str, Table]:
        """The chosen model's rows and those of size alone, as its card holds them."""
        tables = {"cross_validation": self.table, "external": self.external_table}
        return {
            name: [row for row in table if row["model"] in (self.chosen, SIZE_ALONE)]
            for name, table in (tables | {"subgroups": self.subgroups}).items()
            if table
        }


def evaluate(setup: Setup) -> ClassificationResults:
    study, cohort, external = setup.study, setup.cohort, setup.external
    validated = []
    scores: Scores = {}
    for route in setup.routes:
        validated.append(setup.validator.cross_validate(route, cohort, setup.inputs(route, cohort)))
        scores |= validated[-1].scores
        setup.notes.extend(validated[-1].problems(route.title))
    scores |= setup.baselines(cohort)
    folds = setup.validator.folds_of(cohort)
    if lacking := [fold for fold in np.unique(folds) if not np.ptp(cohort.labels[folds == fold])]:
        setup.notes.append(
            f"{len(lacking)} of the given folds hold one class only, such as fold {lacking[0]}. "
            "Such folds can lower the pooled AUC, and leave the means over folds empty."
        )
    table = metric_table(cohort, scores, study.seed)
    subgroups = subgroup_table(setup, scores)

    chosen = _choose(setup, table)
    results = []
    external_scores: Scores = {}
    for route, its_folds in zip(setup.routes, validated, strict=True):
        export = chosen if chosen in route.models else None
        is_wanted = export or external or not isinstance(route.input(0), PatchInput)
        refit = _refit(setup, route, export) if is_wanted else None
        results.append(RouteResult(route, its_folds, refit))
        if refit and refit.facts.problem:
            ending = " No model is saved." if export else ""
            setup.notes.append(f"{route.title}, on all nodules: {refit.facts.problem}.{ending}")
            chosen = None if export else chosen
        if refit and external:
            external_scores |= dict(zip(route.models, refit.scores, strict=True))
    external_table = []
    if external:
        _note_if_few(setup, external, "The external cohort")
        external_scores |= setup.baselines(cohort, external)
        external_table = metric_table(external, external_scores, study.seed)
    return ClassificationResults(
        results, scores, table, subgroups, external_scores, external_table, chosen
    )


def _choose(setup: Setup, table: Table) -> str | None:
    """The model to save, of those fitted in every fold. The external cohort has no say."""
    study = setup.study
    aucs = {str(row["model"]): float(str(row["auc"])) for row in table}
    wanted = [study.save] if study.save else study.models
    whole = [] if study.shuffle_labels else [name for name in wanted if not np.isnan(aucs[name])]
    return max(whole, key=aucs.__getitem__, default=None)


def subgroup_table(setup: Setup, scores: Scores) -> Table:
    """The metrics of the whole cohort's `scores` within each of the study's subgroups."""
    cohort, table = setup.cohort, []
    for group in setup.study.subgroup:
        if column := group.column:
            values = np.array([np.median(numbers_in(row, column) or np.nan) for row in cohort.rows])
        else:
            values = setup.sizes_mm(cohort)
        low = -np.inf if group.at_least is None else group.at_least
        inside = (low <= values) & (values <= (np.inf if group.at_most is None else group.at_most))
        if len(set(cohort.labels[inside])) < 2:
            setup.notes.append(f"The subgroup {group.name} lacks a class, so it has no metrics.")
            continue
        _note_if_few(setup, cohort[inside], f"The subgroup {group.name}")
        its_scores = {model: each[inside] for model, each in scores.items()}
        about = {"subgroup": group.name, "malignant": int(cohort.labels[inside].sum())}
        table += [about | row for row in metric_table(cohort[inside], its_scores, setup.study.seed)]
    return table


def _note_if_few(setup: Setup, cases: Cases, where: str) -> None:
    if (count := int(np.bincount(cases.labels).min())) < _FEW:
        setup.notes.append(f"{where} has only {count} of one class; its figures say little.")


def _refit(setup: Setup, route: Route, export: str | None) -> Fit:
    values = setup.inputs(route, setup.cohort)
    test = setup.inputs(route, setup.external) if setup.external else values[:0]
    return setup.validator.fit(route, setup.cohort, values, test, export)


def saved_model(setup: Setup, results: ClassificationResults) -> tuple[ModelCard, dict[str, bytes]]:
    """The chosen model's card and parts. The card names no patient and no path."""
    study, cohort, chosen = setup.study, setup.cohort, results.chosen
    result = next(each for each in results.routes if chosen in each.route.models)
    assert result.refit is not None
    rated = setup.validator.rated if isinstance(result.route, DescriptorRoute) else None
    steps = _preprocessing(
        setup, result.route, result.refit, cohort + rated[0] if rated else cohort
    )
    card = ModelCard(
        task=TASK,
        name=f"{study.name} ({chosen})",
        files={SCORER: "scorer.onnx.gz" if steps.scaling else "scorer.onnx"},
        preprocessing=steps.model_dump(),
        feature_names=tuple(result.refit.facts.selected),
        thresholds={TASK: THRESHOLD},
        training={
            "credit": study.cohort.credit,
            "nodules": len(cohort),
            "unlabelled_with_ratings": len(rated[0]) if rated else 0,
            "malignant": int(cohort.labels.sum()),
            "patients": len(set(cohort.patients)),
            "folds": len(result.validated.fits),
            "seed": study.seed,
            "versions": library_versions(),
        },
        figures=results.figures,
    )
    return card, {SCORER: result.refit.onnx_model}


def _preprocessing(setup: Setup, route: Route, refit: Fit, trained: Cases) -> Preprocessing:
    offered = [*(setup.table.columns if setup.table else []), *setup.clinical]
    columns = tuple(column for column in offered if {*column.inputs} & {*refit.facts.selected})
    scaling = refit.facts.scaling
    if setup.table:
        crop = CropRule(in_plane_mm=0, across_mm=0)
        return Preprocessing(input=TableInput(), crop=crop, columns=columns, scaling=scaling)
    view, surveys = setup.main_view(route), setup.surveys(trained)
    facts = np.array([survey["facts"] for survey in surveys])
    ranges = zip(facts.min(axis=0).tolist(), facts.max(axis=0).tolist(), strict=True)
    return Preprocessing(
        input=view.input,
        crop=view.crop,
        columns=columns,
        fusion=setup.study.fusion,
        scaling=scaling,
        ranges=dict(zip(surveys[0]["fact_names"].tolist(), ranges, strict=True)),
    )

"""Cross-validating every route, refitting, and testing on the external cohort."""

from dataclasses import dataclass

import numpy as np

from LungCADLib import __version__
from LungCADLib.malignancy.inputs import SCORER, TASK, PatchInput, Preprocessing
from LungCADLib.models.card import ModelCard
from LungCADLib.studies.classification.cases import Cases, numbers_in
from LungCADLib.studies.classification.metrics import THRESHOLD, metric_table
from LungCADLib.studies.classification.preparation import Setup
from LungCADLib.studies.classification.routes import (
    SIZE_ALONE,
    Fit,
    Route,
    SizeAlone,
)
from LungCADLib.studies.classification.traits_route import TraitsRoute
from LungCADLib.studies.classification.validation import Validated, library_versions
from LungCADLib.studies.report import Table

Scores = dict[str, np.ndarray]
# Resampling so few nodules can't show how much they might differ from the next ones.
_FEW = 10


@dataclass(frozen=True)
class RouteResult:
    """`refit` is on the whole cohort, and its scores are the external cohort's."""

    route: Route
    validated: Validated
    refit: Fit | None


@dataclass(frozen=True)
class Results:
    """`chosen` is the model to save. Without an external cohort, its results are empty."""

    routes: list[RouteResult]
    scores: Scores
    table: Table
    subgroups: Table
    external_scores: Scores
    external_table: Table
    chosen: str | None


def evaluate(setup: Setup) -> Results:
    study, cohort, external = setup.study, setup.cohort, setup.external
    validated = []
    scores: Scores = {}
    for route in setup.routes:
        values = setup.values(cohort, setup.main_view(route))
        validated.append(setup.validator.cross_validate(route, cohort, values))
        scores |= validated[-1].scores
        setup.notes.extend(validated[-1].problems(route.title))
    scores |= setup.size_alone(cohort)
    table = metric_table(cohort, scores, study.seed)
    subgroups = subgroup_table(setup, scores)

    # The external cohort has no say in the choice.
    by_auc = sorted(table, key=lambda row: -float(str(row["auc"])))
    ranked = [str(row["model"]) for row in by_auc if row["model"] != SIZE_ALONE]
    chosen = None if study.shuffle_labels else study.save or ranked[0]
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
    if not external:
        return Results(results, scores, table, subgroups, {}, [], chosen)
    _note_if_few(setup, external, "The external cohort")
    sizes_mm = setup.sizes_mm(cohort), setup.sizes_mm(external)
    external_scores[SIZE_ALONE] = setup.validator.fit(SizeAlone(), cohort, *sizes_mm).scores[0]
    external_table = metric_table(external, external_scores, study.seed)
    return Results(results, scores, table, subgroups, external_scores, external_table, chosen)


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
        setup.notes.append(f"{where} has only {count} of one class; its intervals are too narrow.")


def _refit(setup: Setup, route: Route, export: str | None) -> Fit:
    view = setup.main_view(route)
    values = setup.values(setup.cohort, view)
    test = setup.values(setup.external, view) if setup.external else values[:0]
    return setup.validator.fit(route, setup.cohort, values, test, export)


def saved_model(setup: Setup, results: Results) -> tuple[ModelCard, dict[str, bytes]]:
    """The chosen model's card and parts. The card names no patient and no path."""
    study, cohort, chosen = setup.study, setup.cohort, results.chosen
    result = next(each for each in results.routes if chosen in each.route.models)
    assert result.refit is not None
    rated = setup.validator.rated if isinstance(result.route, TraitsRoute) else None
    view = setup.main_view(result.route)
    surveys = setup.surveys(cohort + rated[0] if rated else cohort)
    facts = np.array([survey["facts"] for survey in surveys])
    ranges = zip(facts.min(axis=0).tolist(), facts.max(axis=0).tolist(), strict=True)
    steps = Preprocessing(
        input=view.input,
        crop=view.crop,
        fusion=study.fusion,
        scaling=result.refit.facts.scaling,
        ranges=dict(zip(surveys[0]["fact_names"].tolist(), ranges, strict=True)),
    )
    tables = {"cross_validation": results.table, "external": results.external_table}
    tables["subgroups"] = results.subgroups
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
            "folds": study.folds,
            "seed": study.seed,
            "versions": {"lungcad": __version__} | library_versions(),
        },
        figures={
            name: [row for row in table if row["model"] in (chosen, SIZE_ALONE)]
            for name, table in tables.items()
            if table
        },
    )
    return card, {SCORER: result.refit.onnx_model}

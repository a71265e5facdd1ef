"""A study's results as the chapters of its report."""

from collections.abc import Iterator, Mapping
from typing import cast

import numpy as np

from LungCADLib.malignancy.inputs import PatchInput
from LungCADLib.malignancy.merit import caution
from LungCADLib.studies.classification import plots
from LungCADLib.studies.classification.cases import CLASSES, Cases
from LungCADLib.studies.classification.feature_table import SIZE_COLUMN
from LungCADLib.studies.classification.metrics import METRICS, RESAMPLES, SLOPE, THRESHOLD, by_fold
from LungCADLib.studies.classification.preparation import Setup
from LungCADLib.studies.classification.results import ClassificationResults, RouteResult, Scores
from LungCADLib.studies.classification.routes import SIZE_AND_CLINICAL, RadiomicsRoute
from LungCADLib.studies.report import Chapter, Listing, Picture, Table, settings_listing

# The weighted metrics are the paper's own, so the page shows them only as the paper does.
_HEADERS = {"model": "Model"} | {
    name: text for name, text in METRICS.items() if "weighted" not in name
}
_HEADERS[SLOPE] = "Calibration slope"
_PAPERS_METRICS = [
    name for name in METRICS if name == "auc" or name.startswith(("balanced", "weighted"))
]
_MOST_FEATURES = 40
_CURVES = (
    "Grey lines are chance, perfect calibration, and calling every nodule or none malignant. Net "
    "benefit is the true calls per nodule, less the false calls weighted by the threshold's odds."
)


def summary(setup: Setup, results: ClassificationResults) -> str:
    """The study in a few sentences: any caution first, and then the lower AUC."""
    folds = len(results.routes[0].validated.fits)
    studied = f"{_counted(setup.cohort)}, in {folds} folds by patient"
    if not results.chosen:
        return f"No model is saved. The study had {studied}."
    figures = results.figures
    tests = {f"in cross-validation on {studied}": figures["cross_validation"]}
    if setup.external:
        tests[f"on the external cohort of {_counted(setup.external)}"] = figures["external"]
    sentences = [f"{warning}." if (warning := caution(figures)) else ""]
    for where, (row, size) in sorted(
        tests.items(), key=lambda test: cast(float, test[1][0]["auc"])
    ):
        is_unsure = cast(float, row["auc_over_size_low"]) <= 0 < cast(float, row["auc_over_size"])
        sentences.append(
            f"AUC {row['auc']:.3f} ({row['auc_low']:.3f} to {row['auc_high']:.3f}) {where}; size "
            f"alone has {size['auc']:.3f}{', and the gain could be chance' if is_unsure else ''}."
        )
    saved = (
        "could not be saved" if results.export_problem else "is saved, refitted on the main cohort"
    )
    sentences.append(f"That is {results.chosen}, which {saved}.")
    if not setup.study.save and len(setup.study.models) > 1:
        sentences.append("It was chosen for its cross-validated AUC, which is thus optimistic.")
    sentences += [
        f"With no other feature, size and the clinical columns have {row['auc']:.3f} in "
        "cross-validation."
        for row in results.table
        if row["model"] == SIZE_AND_CLINICAL
    ]
    return " ".join(sentences).strip()


def main_chapters(setup: Setup, results: ClassificationResults) -> Iterator[Chapter]:
    yield _cross_validation(setup, results)
    if results.subgroups:
        headers = {"subgroup": "Subgroup", "nodules": "Nodules", "malignant": "Malignant"}
        headers |= {name: _HEADERS[name] for name in list(_HEADERS)[:5]}
        caption = "The same out-of-fold scores, with 95% intervals."
        yield Chapter("Subgroups", "", [Listing("subgroups", caption, results.subgroups, headers)])
    if setup.external:
        yield _external(setup.external, results)
    for result in results.routes:
        is_network = isinstance(result.route.input(0), PatchInput)
        yield _network(setup, result) if is_network else _features(result)
    radiomics = [route for route in setup.routes if isinstance(route, RadiomicsRoute)]
    if radiomics and not setup.table:
        yield _feature_table(setup, radiomics[0])


def settings_chapter(setup: Setup) -> Chapter:
    # A folder's name may be a person's.
    paths = {name: {"table", "clinical_table"} for name in ("cohort", "external", "radiomics")}
    settings = setup.study.model_dump(mode="json", exclude=paths, exclude_none=True)
    if not setup.study.network:
        del settings["network"], settings["training"]
    if setup.room:
        settings["crop"] = {way.title: dict(setup.main_view(way).crop) for way in setup.routes}
    return Chapter("Settings and versions", listings=[settings_listing(settings)])


def _cross_validation(setup: Setup, results: ClassificationResults) -> Chapter:
    cases, folds = setup.cohort, setup.validator.folds_of(setup.cohort)
    per_fold = {name: by_fold(cases.labels, each, folds) for name, each in results.scores.items()}
    fold_rows: Table = [
        {"model": model, "fold": fold} | {name: float(v[at]) for name, v in found.items()}
        for model, found in per_fold.items()
        for at, fold in enumerate(np.unique(folds).tolist())
    ]
    mean_rows: Table = [
        {"model": model} | {name: float(values.mean()) for name, values in found.items()}
        for model, found in per_fold.items()
    ]
    mean_headers = {"model": "Model"} | {name: METRICS[name] for name in _PAPERS_METRICS}
    predictions = _predictions(cases, results.scores, {"fold": folds.tolist()})
    return Chapter(
        "Cross-validation",
        "Every nodule is scored by a model that never saw its patient. Selection, scaling, tuning "
        f"and early stopping used the training folds alone. A score of {THRESHOLD} or more counts "
        "as malignant. Size alone is a logistic model of the longest axial diameter. Predictive "
        "values and net benefit hold only where as many nodules are malignant as here. A "
        "calibration slope under 1 means that the scores are too extreme.",
        [
            Listing(
                "metrics",
                f"All folds pooled, with 95% intervals from {RESAMPLES:,} resamples of patients.",
                results.table,
                _HEADERS,
            ),
            Listing("fold_means", "Averaged over folds, as in the paper.", mean_rows, mean_headers),
            Listing("folds", "Each fold:", fold_rows),
            Listing("predictions", "Each nodule's out-of-fold scores:", predictions),
        ],
        [Picture(plots.curves(cases.labels, results.scores), _CURVES)],
    )


def _external(cases: Cases, results: ClassificationResults) -> Chapter:
    predictions = _predictions(cases, results.external_scores, {})
    return Chapter(
        "External test",
        f"{_counted(cases)}, scored by each model after refitting on the main cohort. They had no "
        "part in training or in choosing the model.",
        [
            Listing("external_metrics", "With 95% intervals.", results.external_table, _HEADERS),
            Listing("external_predictions", "Each nodule's scores:", predictions),
        ],
        [Picture(plots.curves(cases.labels, results.external_scores), _CURVES)],
    )


def _features(result: RouteResult) -> Chapter:
    assert result.refit is not None
    title, facts = f"{result.route.title}: features", result.refit.facts
    fits = result.validated.fits
    if not facts.selected:
        return Chapter(title, f"There are none: {facts.problem}.")
    ranked = sorted(facts.selected.items(), key=lambda item: -item[1])
    rows: Table = [
        {
            "rank": rank,
            "feature": name,
            "importance": share,
            "folds": sum(name in fit.facts.selected for fit in fits),
        }
        for rank, (name, share) in enumerate(ranked, 1)
    ]
    headers = {"rank": "Rank", "feature": "Feature", "importance": "Importance"}
    text = (
        "Importance is a descriptor's share of the mean size of the Shapley values. All are used."
    )
    if isinstance(result.route, RadiomicsRoute):
        headers["folds"] = f"Selected in, of {len(fits)} folds"
        text = (
            "Importance is a feature's share of the LASSO coefficients' sizes in route A, and of "
            "LightGBM's gain in route B. Each fold made its own selection. Clinical columns are "
            "always used, and show an importance of 0."
        )
    name = f"features_{result.route.title.lower().replace(' ', '_')}"
    shown = dict(ranked[:_MOST_FEATURES])
    return Chapter(
        title,
        text,
        [Listing(name, "Selected on all nodules.", rows, headers, _MOST_FEATURES)],
        [Picture(plots.importance_bars(shown), "The most important features.")],
    )


def _feature_table(setup: Setup, route: RadiomicsRoute) -> Chapter:
    cases = setup.cohort + setup.external if setup.external else setup.cohort
    values = np.c_[setup.sizes_mm(cases), setup.values(cases, setup.main_view(route))]
    names = [SIZE_COLUMN, *route.names]
    rows: Table = [
        {"id": row.get("id"), **dict(zip(names, own, strict=False))}  # Without the clinical ones.
        for row, own in zip(cases.rows, values.tolist(), strict=True)
    ]
    caption = "Each nodule's features as the routes saw them, which a study can take as its table:"
    return Chapter("Feature table", listings=[Listing("features", caption, rows)])


def _network(setup: Setup, result: RouteResult) -> Chapter:
    cases, fits, name = setup.cohort, result.validated.fits, result.route.title
    scores, folds = result.validated.scores[name], setup.validator.folds_of(cases)
    patches = setup.values(cases, setup.main_view(result.route))
    activations = np.empty((len(cases), *fits[0].activations.shape[1:]))
    for fold, fit in zip(np.unique(folds), fits, strict=True):
        activations[folds == fold] = fit.activations

    pictures = []
    is_right = (scores >= THRESHOLD) == cases.labels
    for words, chosen in (("Classified correctly", is_right), ("Misclassified", ~is_right)):
        shown = []
        for label in (1, 0):  # The nodules at the lower and upper quartile of the scores.
            group = np.flatnonzero(chosen & (cases.labels == label))
            group = group[np.argsort(scores[group])]
            if len(group):
                shown += list(dict.fromkeys(group[[len(group) // 4, 3 * len(group) // 4]]))
        if shown:
            titles = [f"{CLASSES[cases.labels[k]]}, scored {scores[k]:.2f}" for k in shown]
            ids = ", ".join(cases.rows[k].get("id") for k in shown)
            gallery = plots.heat_gallery(list(patches[shown]), list(activations[shown]), titles)
            pictures.append(Picture(gallery, f"{words}: {ids}."))
    epochs = ", ".join(f"{fit.facts.best_epoch} of {fit.facts.epochs}" for fit in fits)
    trained = f"The best epoch in each fold: {epochs}."
    if not setup.study.training.early_stopping:
        trained = f"Each fold trained for {fits[0].facts.epochs} epochs."
    if any(network.compact for network in setup.study.network if network.name == name):
        trained += " A compact network has one map for all slices, weighted toward the centre."
    return Chapter(
        f"{name}: Grad-CAM",
        "Each mosaic holds nine slices, the lowest first; any black frame is the same for all. "
        "Warm colours raised the score. Each map is from the fold that did not train on that "
        f"patient. {trained}",
        pictures=pictures,
    )


def _predictions(cases: Cases, scores: Scores, more: Mapping[str, list[int]]) -> Table:
    columns = {**more, **{name: each.tolist() for name, each in scores.items()}}
    return [
        {"id": row.get("id"), "label": CLASSES[cases.labels[k]]}
        | {name: values[k] for name, values in columns.items()}
        for k, row in enumerate(cases.rows)
    ]


def _counted(cases: Cases) -> str:
    malignant = int(cases.labels.sum())
    return (
        f"{len(cases)} nodules of {len(set(cases.patients))} patients "
        f"({len(cases) - malignant} benign, {malignant} malignant)"
    )

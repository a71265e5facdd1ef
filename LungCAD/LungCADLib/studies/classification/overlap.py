"""How far two routes, or two cohorts, select the same features: the paper's Table 1."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import stats

from LungCADLib.errors import InputError
from LungCADLib.radiomics.names import feature_names
from LungCADLib.studies.classification.preparation import Setup
from LungCADLib.studies.classification.results import Results
from LungCADLib.studies.classification.routes import RadiomicsRoute
from LungCADLib.studies.report import Chapter, Listing, Table

_ALIKE = 0.9
_MOST_SHOWN = 20


def overlap_chapter(setup: Setup, results: Results) -> Iterator[Chapter]:
    """Nothing, unless there are two selections to compare."""
    selections = {name: chosen for name, chosen in _selections(setup, results) if chosen}
    if len(selections) < 2:
        return
    route = next(route for route in setup.routes if isinstance(route, RadiomicsRoute))
    names = feature_names(route.features.at(0))
    features = list(dict.fromkeys(name for chosen in selections.values() for name in chosen))
    values = setup.values(setup.cohort, setup.main_view(route))
    alike = _alike(values[:, [names.index(name) for name in features]])

    pairs: Table = []
    for first, second in combinations(selections, 2):
        fewer, more = sorted((selections[first], selections[second]), key=len)
        shared = len(set(fewer) & set(more))
        near = alike[np.ix_(np.isin(features, fewer), np.isin(features, more))].any(axis=1)
        pairs.append(
            {"first": first, "first_count": len(selections[first])}
            | {"second": second, "second_count": len(selections[second])}
            | {"shared": shared, "overlap": shared / len(fewer), "near": float(near.mean())}
        )
    ranks: Table = [
        {"feature": name}
        | {title: chosen.index(name) + 1 for title, chosen in selections.items() if name in chosen}
        for name in features
    ]
    ranks.sort(key=len, reverse=True)
    headers = {"first": "Selection", "first_count": "Features", "second": "Against"}
    headers |= {"second_count": "Features", "shared": "Shared", "overlap": "Overlap"}
    rank_headers = {"feature": "Feature"} | {title: title for title in selections}
    yield Chapter(
        "Overlap of features",
        "Overlap is the share of the smaller selection that the other also holds. Many features "
        f"are near copies, so the last column also counts a Spearman correlation over {_ALIKE}.",
        [
            Listing("overlap", "Each pair.", pairs, headers | {"near": "With near copies"}),
            Listing("overlap_ranks", "Each feature's rank.", ranks, rank_headers, _MOST_SHOWN),
        ],
    )


def _selections(setup: Setup, results: Results) -> Iterator[tuple[str, list[str]]]:
    for result in results.routes:
        if not (isinstance(result.route, RadiomicsRoute) and result.refit):
            continue
        yield result.route.title, list(result.refit.facts.selected)
        if not setup.external:
            continue
        try:
            setup.external.require_folds(2, "the external cohort")
        except InputError as error:
            setup.notes.append(f"{result.route.title} is not compared between cohorts: {error}.")
            continue
        values = setup.values(setup.external, setup.main_view(result.route))
        fit = setup.validator.fit(
            replace(result.route, models=()), setup.external, values, values[:0]
        )
        if fit.facts.problem:
            setup.notes.append(
                f"{result.route.title}, on the external cohort: {fit.facts.problem}."
            )
        yield f"{result.route.title}, external", list(fit.facts.selected)


def _alike(values: np.ndarray) -> np.ndarray:
    ranks = stats.rankdata(values, axis=0, nan_policy="omit")
    ranks = np.where(np.isnan(ranks), (np.isfinite(ranks).sum(axis=0) + 1) / 2, ranks)
    with np.errstate(invalid="ignore", divide="ignore"):  # A feature may vary in one cohort only.
        correlation = np.corrcoef(ranks, rowvar=False)
    return (np.abs(correlation) > _ALIKE) | np.eye(values.shape[1], dtype=bool)

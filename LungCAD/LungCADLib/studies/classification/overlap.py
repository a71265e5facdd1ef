"""How far two routes, or two cohorts, select the same features.

That is the paper's Table 1, and its claim that isotropic voxels make two centres agree.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.studies.classification.cases import FEWEST_PATIENTS, Cases, assign_folds
from LungCADLib.studies.classification.comparisons import voxel_sizes
from LungCADLib.studies.classification.preparation import Setup
from LungCADLib.studies.classification.results import ClassificationResults
from LungCADLib.studies.classification.routes import RadiomicsRoute
from LungCADLib.studies.classification.views import InputView
from LungCADLib.studies.report import Chapter, Listing, Table

_MOST_SHOWN = 20
_HALVINGS = 5
_MEANING = (
    "Overlap is the share of the smaller selection that the other also holds. Chance is what "
    "random selections of the same sizes give."
)
_HEADERS = {"overlap": "Overlap", "chance": "By chance"}


def _overlap(first: Sequence[str], second: Sequence[str], offered: int) -> dict[str, float]:
    """Compare two selections from so many features. The shares are NaN if either is empty."""
    fewer, more = sorted((len(first), len(second)))
    shared = len({*first} & {*second})
    found = {"first_count": len(first), "second_count": len(second), "shared": shared}
    if not fewer:
        return found | dict.fromkeys(_HEADERS, np.nan)
    return found | {"overlap": shared / fewer, "chance": more / offered}


def _offered(setup: Setup, route: RadiomicsRoute, view: InputView | None) -> int:
    """How many features the selection chooses from."""
    return len(route.usable(setup.inputs(route, setup.cohort, view)))


def overlap_views(setup: Setup) -> dict[str, InputView]:
    """The radiomics view at each voxel size to compare, by that size's name."""
    sizes_mm = voxel_sizes(setup.study.compare.overlap_sizes_mm)
    return {name: setup.view(_routes(setup)[0].input(mm)) for name, mm in sizes_mm.items()}


def overlap_chapters(setup: Setup, results: ClassificationResults) -> Iterator[Chapter]:
    """The chapters on overlap, where the study has two selections to compare."""
    routes, external = _routes(setup), setup.external
    try:
        if routes and external:
            external.require_patients(FEWEST_PATIENTS, "the external cohort")
    except InputError as error:
        setup.notes.append(f"Features are not compared between cohorts: {error}.")
        external = None
    selections = {}
    for result in results.routes:
        if isinstance(route := result.route, RadiomicsRoute) and result.refit:
            selections[route.title] = _without_clinical(route, result.refit.facts.selected)
            if external:
                selections[f"{route.title}, external"] = _select(setup, route, external, None)
    if len(selections) > 1:
        yield _at_one_size(_offered(setup, routes[0], None), selections)
    if views := overlap_views(setup):
        yield _by_voxel_size(setup, routes, external, views)


def _at_one_size(offered: int, selections: dict[str, list[str]]) -> Chapter:
    pairs: Table = [
        {
            "first": first,
            "second": second,
            **_overlap(selections[first], selections[second], offered),
        }
        for first, second in combinations(selections, 2)
    ]
    ranks: Table = [
        {"feature": name}
        | {title: chosen.index(name) + 1 for title, chosen in selections.items() if name in chosen}
        for name in dict.fromkeys(name for chosen in selections.values() for name in chosen)
    ]
    ranks.sort(key=len, reverse=True)
    headers = {"first": "Selection", "first_count": "Features", "second": "Against"}
    headers |= {"second_count": "Features", "shared": "Shared"}
    rank_headers = {"feature": "Feature"} | {title: title for title in selections}
    return Chapter(
        "Overlap of features",
        _MEANING,
        [
            Listing("overlap", "Each pair.", pairs, headers | _HEADERS),
            Listing("overlap_ranks", "Each feature's rank.", ranks, rank_headers, _MOST_SHOWN),
        ],
    )


def _by_voxel_size(
    setup: Setup,
    routes: Sequence[RadiomicsRoute],
    external: Cases | None,
    views: Mapping[str, InputView],
) -> Chapter:
    cohort, seed = setup.cohort, setup.study.seed
    sides = (assign_folds(cohort.labels, cohort.patients, 2, seed + n) for n in range(_HALVINGS))
    splits = {"two cohorts": [(cohort, external)]} if external else {}
    splits["two halves"] = [(cohort[side == 0], cohort[side == 1]) for side in sides]
    rows: Table = []
    for size, view in views.items():
        offered = _offered(setup, routes[0], view)
        for between, pairs in splits.items():
            chosen = {
                route.title: [
                    [_select(setup, route, part, view) for part in pair] for pair in pairs
                ]
                for route in routes
            }
            for first, second in product(chosen, repeat=2):
                found = [
                    _overlap(left[0], right[1], offered)
                    for left, right in zip(chosen[first], chosen[second], strict=True)
                ]
                means = {name: float(np.mean([each[name] for each in found])) for name in found[0]}
                arm = {"routes": f"{first}, {second}", "between": between, "voxel_size": size}
                overlaps = [each["overlap"] for each in found]
                rows.append({**arm, **means, "overlap_range": _range_in_words(overlaps)})
    rows.sort(key=lambda row: (row["routes"], row["between"]))
    headers = {"routes": "Routes", "between": "Between", "voxel_size": "Voxel size"}
    headers |= {"overlap": "Overlap", "overlap_range": "Range"} | _HEADERS
    return Chapter(
        "Overlap of features by voxel size",
        "The paper holds that isotropic voxels make two centres select the same features; it ran "
        "route A on one and route B on the other. Two halves of the main cohort differ by nothing "
        f"but their patients, so they show how much selection varies anyway; they are the mean of "
        f"{_HALVINGS} halvings. A difference within their range says little. {_MEANING}",
        [Listing("overlap_by_voxel_size", "The first route is on the main cohort.", rows, headers)],
    )


def _range_in_words(values: Sequence[float]) -> str:
    is_range = len(values) > 1 and not np.isnan(values).any()
    return f"{min(values):.2f} to {max(values):.2f}" if is_range else ""


def _routes(setup: Setup) -> list[RadiomicsRoute]:
    return [route for route in setup.routes if isinstance(route, RadiomicsRoute)]


def _select(setup: Setup, route: RadiomicsRoute, cases: Cases, view: InputView | None) -> list[str]:
    """The features that the route selects on these nodules, the most important first."""
    values = setup.inputs(route, cases, view)
    fit = setup.validator.fit(replace(route, models=()), cases, values, values[:0])
    return _without_clinical(route, fit.facts.selected)


def _without_clinical(route: RadiomicsRoute, selected: dict[str, float]) -> list[str]:
    return [name for name in selected if name not in route.clinical]

"""Who is in a study: the flow of exclusions, the patients, and the values that they lack."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from LungCADLib.malignancy.columns import Column
from LungCADLib.studies.classification import plots
from LungCADLib.studies.classification.cases import CLASSES, Cases
from LungCADLib.studies.classification.preparation import Setup
from LungCADLib.studies.report import Chapter, Listing, Picture, Table

# Fisher's p under which blank cells are said to give the label away.
_TELLING = 0.01


def cohort_chapter(setup: Setup) -> Chapter:
    """The report's first chapter. It adds a note for each column whose blank cells mislead."""
    cohorts = {"": setup.cohort} | ({"external ": setup.external} if setup.external else {})
    groups = {
        f"{prefix}{name}": cases[cases.labels == label]
        for prefix, cases in cohorts.items()
        for label, name in enumerate(CLASSES)
    }
    described = {name: dict(_described(setup, cases)) for name, cases in groups.items()}
    patients: Table = [
        {"characteristic": line} | {name: own[line] for name, own in described.items()}
        for line in described[CLASSES[0]]
    ]
    headers = {"characteristic": ""} | {name: name.capitalize() for name in groups}
    flow: Table = [{"step": step, "nodules": count} for step, count in setup.flow.items() if count]
    missing = list(_missing(setup))
    sizes_mm = {name: setup.sizes_mm(cases) for name, cases in groups.items()}
    picture = plots.histograms(sizes_mm, np.arange(0, 42, 2), "Long axis, mm", "% of nodules")
    return Chapter(
        "The cohort",
        "" if missing else "No clinical value is missing." * bool(setup.clinical),
        [
            Listing(
                "flow", "From the table to the study.", flow, {"step": "", "nodules": "Nodules"}
            ),
            Listing(
                "patients", "By nodule: median (quartiles), or count (share).", patients, headers
            ),
            Listing(
                "missing",
                "Nodules with a blank cell, which counts as the training folds' median or "
                "commonest word. The p is from Fisher's exact test of the two classes.",
                missing,
                {"column": "Column", "benign": "Benign", "malignant": "Malignant", "p": "p"},
                most=20,
            ),
        ],
        [Picture(picture, "Nodule sizes. The last bin holds all larger ones.")],
    )


def _described(setup: Setup, cases: Cases) -> Iterator[tuple[str, object]]:
    yield "Patients", len(set(cases.patients))
    yield "Nodules", len(cases)
    yield "Long axis, mm", _quartiles(setup.sizes_mm(cases))
    for column in setup.clinical:
        values = _values(column, cases)
        known = values[np.isfinite(values[:, 0])]
        if not column.levels:
            yield column.name, _quartiles(known)
        counts = [len(known) - known.sum(), *known.sum(axis=0)]
        for level, count in zip(column.levels, counts, strict=False):
            yield f"{column.name}: {level}", f"{count:.0f} ({count / len(cases):.0%})"


def _missing(setup: Setup) -> Iterator[dict[str, object]]:
    """A row for each column of the study's tables that has blank cells."""
    cases, sizes = setup.cohort, np.bincount(setup.cohort.labels)
    blanks = {column.name: np.isnan(_values(column, cases)[:, 0]) for column in setup.clinical}
    if setup.table:
        names = [column.name for column in setup.table.columns]
        blanks |= zip(names, np.isnan(setup.table.of(cases.rows)).T, strict=True)
    telling, unused = [], []
    for name, is_blank in blanks.items():
        if not is_blank.any():
            continue
        counts = np.bincount(cases.labels[is_blank], minlength=2)
        p = float(stats.fisher_exact([counts, sizes - counts]).pvalue)
        benign, malignant = (
            f"{count} of {size}" for count, size in zip(counts, sizes, strict=True)
        )
        yield {"column": name, "benign": benign, "malignant": malignant, "p": p}
        if p < _TELLING:
            telling.append(f"{name} is blank for {benign} benign and {malignant} malignant nodules")
        if is_blank.mean() >= 0.5:
            unused.append(name)
    if telling:
        setup.notes.append(
            f"Missing values give the label away: {_first(telling)}. A value that is recorded only "
            "once the diagnosis is known makes every figure too good; leave its column out."
        )
    if unused:
        setup.notes.append(f"Not used, as half of the cells or more are blank: {_first(unused)}.")


def _values(column: Column, cases: Cases) -> np.ndarray:
    return np.array([column.values(row) for row in cases.rows])


def _quartiles(values: np.ndarray) -> str:
    return (
        "{1:.4g} ({0:.4g} to {2:.4g})".format(*np.percentile(values, [25, 50, 75]).round(2))
        if values.size
        else ""
    )


def _first(items: list[str]) -> str:
    return "; ".join(items[:3]) + f"; and {len(items) - 3} more" * (len(items) > 3)

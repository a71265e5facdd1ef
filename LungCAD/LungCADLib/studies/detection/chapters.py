"""A detection study's results as the chapters of its report."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from LungCADLib.detection.paper.features import FEATURE_NAMES
from LungCADLib.studies.classification.metrics import THRESHOLD
from LungCADLib.studies.detection import plots
from LungCADLib.studies.detection.cohort import Cohort
from LungCADLib.studies.detection.gallery import Exhibit
from LungCADLib.studies.detection.marks import ALL_STAGES, FALSE_MARKS_PER_SCAN, PerScan, marks_of
from LungCADLib.studies.detection.paper import FIGURES, TABLE_3, TITLES
from LungCADLib.studies.detection.results import IMPLANTED, REAL, DetectionResults, positives
from LungCADLib.studies.froc import CPM_RATES, table_row
from LungCADLib.studies.intervals import share
from LungCADLib.studies.report import Chapter, Listing, Picture, Table, settings_listing

FEW_NODULES = 100
LARGE_MM = 10
_POSITION = ("coordX", "coordY", "coordZ")


def summary(results: DetectionResults) -> str:
    study, figures = results.study, results.forests[results.chosen].per_scan.figures
    text = (
        f"{figures['nodules']} nodules in {len(results.cohort.scans)} scans, in {study.folds} "
        f"folds by patient. The chosen forest is {results.chosen}. Its "
        f"CPM is {figures['cpm']:.3f} ({figures['cpm_low']:.3f} to {figures['cpm_high']:.3f}); at "
        f"its operating point it finds {figures['found_at_operating_point']} of the nodules, with "
        f"{figures['false_marks_per_scan']:.1f} false marks a scan."
    )
    if not study.save and len(study.forests) > 1:
        text += " It was chosen for that CPM, which is therefore optimistic."
    return text


def notes(results: DetectionResults, misses: Sequence[Exhibit]) -> list[str]:
    """What the report's reader must know. The notes are printed too, so they name no scan."""
    cohort = results.cohort
    found = list(cohort.notes)
    if large := [miss.diameter_mm for miss in misses if (miss.diameter_mm or 0) >= LARGE_MM]:
        found.append(
            f"At its operating point the {results.chosen} forest misses {len(large)} nodule(s) of "
            f"{LARGE_MM} mm or more, the largest of {large[0]:.0f} mm."
        )
    if cohort.left_out:
        found.append(
            f"{len(cohort.left_out)} scan(s) were left out, and their nodules count in no figure. "
            "left_out.csv says why."
        )
    if warned := sum(bool(scan.table["warnings"]) for scan in cohort.scans):
        found.append(f"{warned} scan(s) count despite a warning, which scans.csv gives.")
    nodules = sum(len(scan.nodules) for scan in cohort.scans)
    if cohort.rows.is_nodule.sum() < nodules / 2:
        found.append("Most nodules have no candidate. Check that their positions are LPS mm.")
    if nodules < FEW_NODULES:
        found.append(
            f"With {nodules} real nodules, each is {100 / nodules:.1f} points of sensitivity: too "
            "few to rank the forests, or to confirm the paper's figures."
        )
    return found


def result_chapters(results: DetectionResults) -> Iterator[Chapter]:
    for kind in positives(results.cohort):
        yield _balanced(results, kind)
    yield _per_scan(results)
    yield _stages(results)


def ablation_chapters(
    results: DetectionResults, without: Mapping[str, tuple[Cohort, PerScan]]
) -> Iterator[Chapter]:
    """The chapter on what each stage adds, if the study left any out."""
    if not without:
        return
    whole = {"nothing": (results.cohort, results.forests[results.chosen].per_scan)}
    rows: Table = [
        {
            "without": stage.replace("_", " "),
            "candidates_per_scan": round(cohort.rows.is_negative.sum() / len(cohort.scans)),
            "nodules_with_candidate": int(cohort.rows.is_nodule.sum()),
            "implants_with_candidate": int(cohort.rows.is_implant.sum()),
            **outcome.figures,
        }
        for stage, (cohort, outcome) in {**whole, **without}.items()
    ]
    headers = {"without": "Without", "candidates_per_scan": "False candidates per scan"}
    headers |= {"nodules": "Nodules", "nodules_with_candidate": "With a candidate"}
    if results.cohort.implanted:
        headers["implants_with_candidate"] = f"The same, of {results.cohort.implanted} implants"
    headers |= {"cpm": "CPM", "found_at_operating_point": "Found at the operating point"}
    yield Chapter(
        "What each stage adds",
        f"The scans are searched again without one stage, and the {results.chosen} forest is grown "
        "again on those candidates, in the same folds. Without border repair the lung mask is "
        "still closed, which fills small pits, and the mass filter still looks beyond it.",
        [Listing("ablations", "On whole scans.", rows, headers)],
    )


def gallery_chapters(
    results: DetectionResults,
    misses: Sequence[Exhibit],
    false_marks: Sequence[Exhibit],
    pictures: Mapping[str, Picture],
) -> Iterator[Chapter]:
    headers = {"label": "Label", "scan": "Scan", "score": "Score"}
    headers |= dict(zip(_POSITION, ("x, LPS mm", "y", "z"), strict=True))
    most = results.study.gallery
    for name, caption, exhibits, more in (
        ("misses", "Largest first.", misses, {"diameter_mm": "Size, mm", "lost_at": "Lost at"}),
        ("false_marks", "Surest first.", false_marks, {}),
    ):
        rows: Table = [
            {
                "label": exhibit.label,
                "scan": exhibit.source.name,
                "seriesuid": exhibit.source.uid,
                **dict(zip(_POSITION, exhibit.center_lps_mm, strict=True)),
                "score": exhibit.score,
            }
            | (
                {"diameter_mm": exhibit.diameter_mm, "lost_at": exhibit.stage}
                if exhibit.stage
                else {}
            )
            for exhibit in exhibits
        ]
        yield Chapter(
            name.replace("_", " ").capitalize(),
            f"The {results.chosen} forest has {len(exhibits)} at its operating point. "
            "Each lies at the centre of its pictures.",
            [Listing(name, caption, rows, headers | more if most else {}, most)],
            [pictures[exhibit.label] for exhibit in exhibits if exhibit.label in pictures],
        )


def closing_chapters(results: DetectionResults) -> Iterator[Chapter]:
    if results.curves:
        yield _curves(results)
    if searched := [method for method in results.forests if method != "plain"]:
        rows: Table = [
            {"feature": name}
            | {
                method: float(results.forests[method].validated.feature_shares[n])
                for method in searched
            }
            for n, name in enumerate(FEATURE_NAMES)
        ]
        headers = {"feature": "Feature"} | {str(method): TITLES[method] for method in searched}
        caption = "The share of the trees, over all folds, that were given each feature."
        yield Chapter("Features chosen", listings=[Listing("features", caption, rows, headers)])
    yield _data(results)


def _balanced(results: DetectionResults, kind: str) -> Chapter:
    cohort, is_positive = results.cohort, positives(results.cohort)[kind]
    count = int(is_positive.sum())
    means: Table = []
    folds: Table = []
    for method, result in results.forests.items():
        figures = result.balanced[kind]
        found = int(np.sum(result.validated.scores[is_positive] >= THRESHOLD))
        row: dict[str, object] = {"forest": TITLES[method], "source": "this study"}
        means.append(
            row
            | {name: float(values.mean()) for name, values in figures.items()}
            | share("pooled", found, count)
        )
        if kind == REAL:
            printed = dict(zip(FIGURES, TABLE_3[method], strict=True))
            means.append({**row, "source": "the paper", **printed})
        folds += [
            {"forest": TITLES[method], "fold": fold + 1}
            | {"nodules": int(np.sum(is_positive & (cohort.rows.fold == fold)))}
            | {name: float(values[fold]) for name, values in figures.items()}
            for fold in range(results.study.folds)
        ]
    texts = {
        REAL: f"The {count} real nodules that have a candidate of about their size, against "
        f"{cohort.rows.is_negative.sum():,} false candidates, weighted so that both classes count "
        f"alike. A vote of {THRESHOLD} or more calls a nodule. What the paper calls false "
        "positives per exam is 1 − specificity.",
        IMPLANTED: f"Of {cohort.implanted} implants, {count} have a candidate. Each is scored by "
        "a forest that saw neither its scan nor its donor. They can tell forests apart where real "
        "nodules are few, but are no sample of the nodules that patients have.",
    }
    headers = {"forest": "Forest"} | ({"source": "From"} if kind == REAL else {})
    headers |= FIGURES | {"pooled": "Pooled sensitivity"}
    caption = "Means over the folds, as in the paper's Table 3; last, with a 95% interval."
    return Chapter(
        f"Balanced candidates: {kind} nodules",
        texts[kind],
        [
            Listing(f"balanced_{kind}", caption, means, headers),
            Listing(f"balanced_{kind}_folds", "Each fold:", folds),
        ],
        [
            Picture(
                plots.roc_curves(results, kind), "ROC curves: each fold in grey, and their mean."
            )
        ],
    )


def _per_scan(results: DetectionResults) -> Chapter:
    rates = {f"sensitivity_at_{rate:g}".replace(".", "_"): f"At {rate:g}" for rate in CPM_RATES}
    rows: Table = [
        {"forest": TITLES[method]}
        | result.per_scan.figures
        | dict(zip(rates, result.per_scan.sensitivity.tolist(), strict=True))
        for method, result in results.forests.items()
    ]
    headers = {"forest": "Forest", "cpm": "CPM", **rates, "threshold": "Operating point"}
    headers["found_at_operating_point"] = "Nodules found"
    headers["false_marks_per_scan"] = "False marks per scan"
    headers["false_candidates_per_scan"] = f"False candidates per scan at a vote of {THRESHOLD}"
    scores = results.forests[results.chosen].validated.scores
    marks = list(map(table_row, marks_of(results.cohort, scores)))
    return Chapter(
        "Whole scans",
        "Real nodules only, by the rules of LUNA16: one that never became a candidate is a miss. "
        "CPM is the mean sensitivity at the seven numbers of false marks per scan, with a 95% "
        "interval from resampling scans. The operating point is set on these same marks, to "
        f"allow {FALSE_MARKS_PER_SCAN} false ones a scan. The last column is what "
        "1 − specificity comes to on a whole scan.",
        [
            Listing("per_scan", "Each forest.", rows, headers),
            Listing("marks", "The out-of-fold marks of the saved kind of forest:", marks),
        ],
        [Picture(plots.froc_curves(results), "FROC curves.")],
    )


def _stages(results: DetectionResults) -> Chapter:
    passed = {method: result.per_scan.passed for method, result in results.forests.items()}
    rows: Table = [
        {"stage": stage} | {method: int(np.sum(own == n)) for method, own in passed.items()}
        for n, stage in enumerate((*ALL_STAGES, "Not lost"))
    ]
    headers = {"stage": "Lost at"} | {str(method): TITLES[method] for method in passed}
    return Chapter(
        "Nodules lost at each stage",
        "A nodule is lost at the first stage that leaves no candidate within its radius.",
        [Listing("stages", "Real nodules.", rows, headers)],
    )


def _curves(results: DetectionResults) -> Chapter:
    rows: Table = [
        {"hyperparameter": point.hyperparameter, "value": point.value}
        | {f"accuracy_{kind}": float(folds.mean()) for kind, folds in point.accuracy.items()}
        for point in results.curves
    ]
    picture = plots.validation_curves(results.curves, dict(results.study.hyperparameters))
    return Chapter(
        "Validation curves",
        "The plain forest, with one hyperparameter changed at a time. The curves choose nothing: "
        "a value copied from them into the study file has seen the held-out folds, and makes the "
        "figures above optimistic.",
        [Listing("validation_curves", "The values:", rows)],
        [Picture(picture, "The folds' mean and range. The dotted line is this study's value.")],
    )


def _data(results: DetectionResults) -> Chapter:
    cohort = results.cohort
    scans: Table = [
        {"seriesuid": scan.source.uid, "scan": scan.source.name, "fold": int(fold) + 1}
        | {"nodules": len(scan.nodules), "candidates": len(scan.table["labels"])}
        | {"implants": len(implants), "warnings": str(scan.table["warnings"])}
        for scan, fold, implants in zip(cohort.scans, cohort.folds, cohort.implants, strict=True)
    ]
    left_out: Table = list(map(vars, cohort.left_out))
    reference = [table_row(nodule) for scan in cohort.scans for nodule in scan.nodules]
    excluded = [table_row(finding) for scan in cohort.scans for finding in scan.excluded]
    # A folder's name may be a person's.
    settings = results.study.model_dump(mode="json", exclude={"data": True, "implants": {"donors"}})
    causes = {"scan": "Scan", "seriesuid": "Series", "cause": "Cause"}
    return Chapter(
        "Scans and settings",
        listings=[
            Listing("left_out", "Left out.", left_out, causes, most=20),
            Listing("scans", "Each scan, with its fold:", scans),
            Listing("scored_nodules", "The reference nodules:", reference),
            Listing("ignored_findings", "The findings that count neither way:", excluded),
            settings_listing(settings),
        ],
    )

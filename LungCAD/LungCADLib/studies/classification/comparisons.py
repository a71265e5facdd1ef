"""The paper's comparisons of voxel sizes, fusion thresholds and readers.

The arms of one comparison share their nodules and their folds.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from LungCADLib.errors import InputError
from LungCADLib.malignancy.inputs import Fusion, RadiomicsInput
from LungCADLib.radiomics.names import feature_names
from LungCADLib.studies.cache import Arrays, digest
from LungCADLib.studies.classification import plots
from LungCADLib.studies.classification.cases import Cases
from LungCADLib.studies.classification.metrics import (
    METRICS,
    by_fold,
    intraclass_correlation,
    metric_table,
)
from LungCADLib.studies.classification.preparation import Setup
from LungCADLib.studies.classification.routes import Route
from LungCADLib.studies.classification.settings import PAPER_FUSION
from LungCADLib.studies.classification.views import InputView, Outline
from LungCADLib.studies.report import Chapter, Listing, Picture, Table

_NO_RESAMPLING = "none"
_SHOWN = {
    name: METRICS[name] for name in ("auc", "balanced_accuracy", "sensitivity", "specificity")
}
_ICC_GRADES = {"poor": -np.inf, "moderate": 0.5, "good": 0.75, "excellent": 0.9}


@dataclass(frozen=True)
class Arm:
    """One side of a comparison."""

    name: str
    outline: Outline
    spacing_mm: float


Scores = dict[tuple[str, str], np.ndarray]  # By arm and model.


def voxel_sizes(sizes_mm: Sequence[float]) -> dict[str, float]:
    """The sizes by name, in order, after the 0 that they are compared with."""
    return {
        f"{mm:g} mm" if mm else _NO_RESAMPLING: mm for mm in sorted({0.0, *sizes_mm}) if sizes_mm
    }


class Comparisons:
    def __init__(self, setup: Setup) -> None:
        """Work out the arms of each comparison. Raises InputError if the cohort can't give one."""
        self.setup, study = setup, setup.study
        wanted, spacing_mm = study.compare, study.spacing_mm
        models = wanted.models or [route.models[0] for route in setup.routes]
        self.routes = [route.only(models) for route in setup.routes if {*route.models} & {*models}]
        self.radiomics = RadiomicsInput(settings=study.radiomics.at(spacing_mm))

        sizes_mm = voxel_sizes(wanted.voxel_sizes_mm)
        self.voxel_arms = [Arm(name, study.fusion, mm) for name, mm in sizes_mm.items()]
        self.threshold_arms = [
            Arm(f"{level:g}", Fusion(method=PAPER_FUSION.method, threshold=level), spacing_mm)
            for level in sorted(set(wanted.fusion_thresholds))
        ]
        counts = np.array([int(survey["readers"]) for survey in setup.surveys(setup.cohort)])
        if (wanted.readers or self.threshold_arms) and counts.max() < 2:
            raise InputError("Comparing readers or thresholds needs nodules with several readers")
        self.reader_arms, self.read_by_all = [], setup.cohort
        if wanted.readers:
            readers = Counter(counts[counts > 1].tolist()).most_common(1)[0][0]
            self.read_by_all = setup.cohort[counts == readers]
            self.read_by_all.require_folds(study, f"The cohort with {readers} readers")
            self.reader_arms = [
                Arm("fused, the paper's", PAPER_FUSION, spacing_mm),
                Arm("fused, the default", Fusion(), spacing_mm),
                *(Arm(f"reader {k + 1}", k, spacing_mm) for k in range(readers)),
            ]

    def views(self) -> list[InputView]:
        """Every view that the comparisons need, so that each image is opened only once."""
        arms = [*self.voxel_arms, *self.threshold_arms, *self.reader_arms]
        for_icc = [self.setup.view(self.radiomics, arm.outline) for arm in self.reader_arms[2:]]
        return [self._view(route, arm) for route in self.routes for arm in arms] + for_icc

    def chapters(self) -> Iterator[Chapter]:
        if self.voxel_arms:
            yield self._voxel_sizes()
        if self.threshold_arms:
            yield self._thresholds()
        if self.reader_arms:
            yield self._readers()

    def _voxel_sizes(self) -> Chapter:
        cases = self.setup.cohort
        scores = self._scores(cases, self.voxel_arms)
        folds = self.setup.validator.folds_of(cases)
        per_fold = {key: by_fold(cases.labels, each, folds) for key, each in scores.items()}
        table = self._table(cases, scores, "voxel_size")
        for row, ((arm, model), found) in zip(table, per_fold.items(), strict=False):
            for name in ("auc", "balanced_accuracy"):
                row[f"{name}_fold_mean"] = float(found[name].mean())
                row[f"{name}_fold_sd"] = float(found[name].std(ddof=1))
                if arm != _NO_RESAMPLING:
                    test = stats.ranksums(found[name], per_fold[_NO_RESAMPLING, model][name])
                    row[f"{name}_p"] = float(test.pvalue)
        headers = {"voxel_size": "Voxel size", "model": "Model", **_SHOWN}
        headers |= {"auc_p": "p, AUC", "balanced_accuracy_p": "p, balanced accuracy"}
        return Chapter(
            "Voxel size",
            "Each p is from the rank-sum test of the folds' values against those without "
            "resampling, as in the paper. Folds share training data and nothing corrects for the "
            "number of tests, so it is a rough guide.",
            [Listing("voxel_sizes", f"On {len(cases)} nodules.", table, headers)],
        )

    def _thresholds(self) -> Chapter:
        cases, left_out = self._outlined(self.setup.cohort, self.threshold_arms)
        alike: dict[str, list[Arm]] = {}
        for arm in self.threshold_arms:
            masks = digest(*(arrays["mask_key"] for arrays in self._read(cases, arm)))
            alike.setdefault(masks, []).append(arm)
        arms = [replace(same[0], name=", ".join(a.name for a in same)) for same in alike.values()]
        table = self._table(cases, self._scores(cases, arms), "threshold")
        volumes_mm3: dict[object, int] = {
            arm.name: round(np.median([arrays["volume_mm3"] for arrays in self._read(cases, arm)]))
            for arm in arms
        }
        for row in table:
            row["median_volume_mm3"] = volumes_mm3.get(row["threshold"])
        headers = {"threshold": "Threshold", "model": "Model", **_SHOWN}
        return Chapter(
            "Fusion threshold",
            "The paper's spectrum fusion is a vote, so thresholds that give the same mask for "
            "every nodule share a row.",
            [
                Listing(
                    "fusion_thresholds",
                    f"On {len(cases)} nodules.{left_out}",
                    table,
                    headers | {"median_volume_mm3": "Median volume, mm³"},
                )
            ],
        )

    def _readers(self) -> Chapter:
        cases, left_out = self._outlined(self.read_by_all, self.reader_arms)
        scores = self._scores(cases, self.reader_arms)
        named = {f"{arm}: {model}": each for (arm, model), each in scores.items()}
        each_reader = [self.setup.view(self.radiomics, arm.outline) for arm in self.reader_arms[2:]]
        icc = intraclass_correlation(
            np.stack([self.setup.values(cases, view) for view in each_reader], axis=1)
        )
        names, defined = feature_names(self.radiomics.settings), icc[np.isfinite(icc)]
        counts = np.histogram(defined, [*_ICC_GRADES.values(), np.inf])[0]
        grades = ", ".join(f"{n} {grade}" for n, grade in zip(counts, _ICC_GRADES, strict=True))
        pictures = [
            Picture(
                plots.curves(cases.labels, named | self.setup.baselines(cases)),
                "Fused contours against each reader's.",
            )
        ]
        if len(defined):
            edges = np.linspace(0, 1, 21)
            pictures.append(
                Picture(
                    plots.histograms({"features": defined}, edges, "ICC", "% of features"),
                    f"ICC between readers: median {np.median(defined):.3f}; {grades} (cut at 0.5, "
                    f"0.75 and 0.9). {len(icc) - len(defined)} features do not vary.",
                )
            )
        return Chapter(
            "Readers",
            "Readers are numbered in the order of the mask columns, or of the segments in a file.",
            [
                Listing(
                    "readers",
                    f"On the {len(cases)} nodules with {len(each_reader)} readers.{left_out}",
                    self._table(cases, scores, "contour"),
                    {"contour": "Contour", "model": "Model", **_SHOWN},
                ),
                Listing(
                    "icc",
                    "Each feature's ICC(2,1) between readers:",
                    [{"feature": n, "icc": v} for n, v in zip(names, icc.tolist(), strict=True)],
                ),
            ],
            pictures,
        )

    def _view(self, route: Route, arm: Arm) -> InputView:
        return self.setup.view(route.input(arm.spacing_mm), arm.outline)

    def _read(self, cases: Cases, arm: Arm) -> list[Arrays]:
        return self.setup.reader.read(cases.rows, self._view(self.routes[0], arm))

    def _outlined(self, cases: Cases, arms: list[Arm]) -> tuple[Cases, str]:
        """The nodules that have a mask in every arm, and a sentence about the others."""
        keep = np.all([["values" in each for each in self._read(cases, a)] for a in arms], axis=0)
        cases[keep].require_folds(self.setup.study, "Without its empty outlines, the cohort")
        lost = np.count_nonzero(~keep)
        return cases[keep], f" {lost} more are left out, as a vote empties them." if lost else ""

    def _scores(self, cases: Cases, arms: list[Arm]) -> Scores:
        scores: Scores = {}
        for route in self.routes:
            for arm in arms:
                values = self.setup.inputs(route, cases, self._view(route, arm))
                validated = self.setup.validator.cross_validate(route, cases, values)
                self.setup.notes.extend(validated.problems(f"{route.title} ({arm.name})"))
                scores |= {(arm.name, model): each for model, each in validated.scores.items()}
        return scores

    def _table(self, cases: Cases, scores: Scores, column: str) -> Table:
        """A row for each of `scores`, in order, and then the baselines."""
        scores = scores | {("", name): each for name, each in self.setup.baselines(cases).items()}
        named = {f"{arm} {model}".strip(): each for (arm, model), each in scores.items()}
        rows = metric_table(cases, named, self.setup.study.seed)
        return [
            {column: arm} | row | {"model": model}
            for (arm, model), row in zip(scores, rows, strict=True)
        ]

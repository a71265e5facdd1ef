"""The forests compared, the validation curves, and the detector to save."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from LungCADLib import __version__
from LungCADLib.detection.paper.features import FEATURE_NAMES
from LungCADLib.errors import InputError
from LungCADLib.models.card import ModelCard
from LungCADLib.studies.cache import Cache
from LungCADLib.studies.detection.cohort import Cohort, searched_again
from LungCADLib.studies.detection.forest import ForestRecipe
from LungCADLib.studies.detection.marks import PerScan, per_scan
from LungCADLib.studies.detection.settings import Method, Study
from LungCADLib.studies.detection.validation import ForestScores, ForestValidator, balanced_figures
from LungCADLib.studies.learning.export import write_model

REAL, IMPLANTED = "real", "implanted"


@dataclass(frozen=True)
class ForestResult:
    """One forest's results. `balanced` has each fold's figures, on real and implanted nodules."""

    validated: ForestScores
    balanced: dict[str, dict[str, np.ndarray]]
    per_scan: PerScan


@dataclass(frozen=True)
class CurvePoint:
    """The plain forest's accuracy in each fold, with one hyperparameter changed."""

    hyperparameter: str
    value: int
    accuracy: dict[str, np.ndarray]


@dataclass(frozen=True)
class DetectionResults:
    study: Study
    cohort: Cohort
    forests: dict[Method, ForestResult]
    curves: list[CurvePoint]

    @property
    def chosen(self) -> Method:
        cpm = {method: forest.per_scan.figures["cpm"] for method, forest in self.forests.items()}
        return self.study.save or max(cpm, key=cpm.__getitem__)


def positives(cohort: Cohort) -> dict[str, np.ndarray]:
    kinds = {REAL: cohort.rows.is_nodule, IMPLANTED: cohort.rows.is_implant}
    return {kind: rows for kind, rows in kinds.items() if rows.any()}


def compare_forests(
    study: Study, cohort: Cohort, validator: ForestValidator
) -> dict[Method, ForestResult]:
    recipes = [_recipe(study, method) for method in study.forests]
    return {
        method: ForestResult(
            validated, _balanced(cohort, validated), per_scan(cohort, validated.scores, study.seed)
        )
        for method, validated in zip(
            study.forests, validator.cross_validate(recipes, "Growing forests"), strict=True
        )
    }


def validation_curves(study: Study, cohort: Cohort, validator: ForestValidator) -> list[CurvePoint]:
    """Accuracy along each hyperparameter. No value is picked by it, as it saw the test folds."""
    points = [(name, value) for name, values in study.curves for value in sorted(set(values))]
    recipes = [_recipe(study, "plain", **{name: value}) for name, value in points]
    return [
        CurvePoint(
            *point, {kind: each["accuracy"] for kind, each in _balanced(cohort, validated).items()}
        )
        for point, validated in zip(
            points, validator.cross_validate(recipes, "Validation curves"), strict=True
        )
    ]


def ablations(results: DetectionResults, cache: Cache) -> dict[str, tuple[Cohort, PerScan]]:
    """The candidates and the saved kind of forest's figures, with each named stage left out."""
    study, found = results.study, {}
    for stage in dict.fromkeys(study.without):
        candidates = study.candidates.model_copy(update={stage: False})
        changed = study.model_copy(update={"candidates": candidates})
        cohort = searched_again(changed, results.cohort, cache)
        rows = cohort.rows
        if len(set(rows.fold[rows.is_nodule | rows.is_implant])) < 2:
            raise InputError(f"Without {stage}, too few nodules are candidates to train a forest")
        validator = ForestValidator(rows, cache, study.seed)
        (forest,) = validator.cross_validate([_recipe(study, results.chosen)], f"Without {stage}")
        found[str(stage)] = cohort, per_scan(cohort, forest.scores, study.seed)
    return found


def save_detector(folder: Path, results: DetectionResults, validator: ForestValidator) -> None:
    """Grow the chosen forest on all scans, and save it. Its card names no scan or patient."""
    study, cohort, result = results.study, results.cohort, results.forests[results.chosen]
    recipe = _recipe(study, results.chosen)
    balanced = {
        kind: {name: float(folds.mean()) for name, folds in figures.items()}
        for kind, figures in result.balanced.items()
    }
    card = ModelCard(
        task="detector",
        name=f"{study.name} ({results.chosen})",
        files={"forest": "forest.onnx.gz"},
        preprocessing={"chain": study.candidates.model_dump()},
        feature_names=FEATURE_NAMES,
        thresholds={"forest": result.per_scan.figures["threshold"]},
        training={
            "method": results.chosen,
            "hyperparameters": dict(recipe.hyperparameters),
            "search": recipe.search and dict(recipe.search),
            "scans": len(cohort.scans),
            "nodules": {kind: int(rows.sum()) for kind, rows in positives(cohort).items()},
            "folds": study.folds,
            "seed": study.seed,
            "versions": {"lungcad": __version__},
            "credit": study.credit,
        },
        figures={"forest": result.per_scan.figures, "balanced": balanced},
    )
    write_model(folder, card, {"forest": validator.refit(recipe)})


def _recipe(study: Study, method: Method, **changed: int) -> ForestRecipe:
    search = None if method == "plain" else study.search
    return ForestRecipe(
        method, study.hyperparameters.model_copy(update=changed), search, study.seed
    )


def _balanced(cohort: Cohort, validated: ForestScores) -> dict[str, dict[str, np.ndarray]]:
    return {
        kind: balanced_figures(cohort.rows, rows, validated.scores)
        for kind, rows in positives(cohort).items()
    }

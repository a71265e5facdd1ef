"""Cross-validation. Each fit is cached, so an interrupted study goes on from its last fold."""

from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from LungCADLib.studies.cache import Cache, digest, library_versions
from LungCADLib.studies.classification.cases import Cases, assign_folds
from LungCADLib.studies.classification.descriptor_route import DescriptorRoute
from LungCADLib.studies.classification.routes import Facts, Fit, Fitter, Training


@dataclass(frozen=True)
class Validated:
    """Out-of-fold results: a fit for each fold, and `scores` by model, NaN where none was made."""

    scores: dict[str, np.ndarray]
    fits: list[Fit]

    def problems(self, title: str) -> list[str]:
        found = [fit.facts.problem for fit in self.fits if fit.facts.problem]
        return [
            f"{title}: {problem} in {found.count(problem)} of {len(self.fits)} folds, "
            "so nothing was fitted there, and its pooled figures are left empty."
            for problem in dict.fromkeys(found)
        ]


@dataclass(frozen=True)
class Validator:
    """Fits routes fold by fold. `folds` is their number, or the column that gives them.

    `rated` holds unlabelled nodules with ratings, and their descriptors.
    """

    cache: Cache
    folds: int | str
    seed: int
    rated: tuple[Cases, np.ndarray] | None = None

    def folds_of(self, cases: Cases) -> np.ndarray:
        if isinstance(self.folds, str):
            return cases.given_folds(self.folds)
        return 1 + assign_folds(cases.labels, cases.patients, self.folds, self.seed)

    def cross_validate(self, route: Fitter, cases: Cases, values: np.ndarray) -> Validated:
        folds = self.folds_of(cases)
        scores, fits = np.empty((len(route.models), len(cases))), []
        for fold in tqdm(np.unique(folds), route.title, unit="fold", leave=False, disable=None):
            tested = folds == fold
            unseen = self.without(cases[tested])
            fits.append(unseen.fit(route, cases[~tested], values[~tested], values[tested]))
            scores[:, tested] = fits[-1].scores
        return Validated(dict(zip(route.models, scores, strict=True)), fits)

    def without(self, tested: Cases) -> "Validator":
        """A copy that does not learn from the tested patients' unlabelled nodules."""
        if not self.rated:
            return self
        keep = ~self.rated[0].shares_patient(tested)
        return replace(self, rated=(self.rated[0][keep], self.rated[1][keep]))

    def fit(
        self,
        route: Fitter,
        cases: Cases,
        values: np.ndarray,
        test: np.ndarray,
        export: str | None = None,
    ) -> Fit:
        """Fit the route on `cases` and score `test`, or take that fit from the cache."""
        if self.rated and isinstance(route, DescriptorRoute):
            cases, values = cases + self.rated[0], np.r_[values, self.rated[1]]
        training = Training(values, cases.labels, cases.votes, cases.patients, self.seed)
        key = digest(route, *vars(training).values(), test, export, library_versions())
        if (stored := self.cache.load(key)) is None:
            fit = route.fit(training, test, export)
            try:
                onnx_model = fit.to_onnx(export) if export and fit.to_onnx else b""
            except Exception as error:  # Whatever an exporter raises, the study's figures stand.
                return replace(fit, export_problem=str(error) or type(error).__name__)
            arrays = {
                "scores": fit.scores,
                "facts": fit.facts.model_dump_json(),
                "activations": fit.activations,
                "onnx_model": np.frombuffer(onnx_model, np.uint8),
            }
            stored = self.cache.store(key, arrays)
        facts, onnx_model = (
            Facts.model_validate_json(str(stored["facts"])),
            stored["onnx_model"].tobytes(),
        )
        return Fit(stored["scores"], facts, stored["activations"], onnx_model=onnx_model)

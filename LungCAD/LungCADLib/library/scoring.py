"""The library's suspicion score, for an outline that you already have."""

import os
from functools import cache
from pathlib import Path
from typing import Self

from LungCADLib.analysis.settings import Settings
from LungCADLib.library.arguments import Image, warn
from LungCADLib.library.nodules import Masks, given_nodule
from LungCADLib.malignancy.scorer import Score, Scorer
from LungCADLib.workflows.cohort import Loading


class Suspicion(float):
    """A suspicion score from 0 to 1, with the `reasons` for it and `flags` against trusting it."""

    def __new__(cls, score: Score) -> Self:
        return super().__new__(cls, score.suspicion)

    def __init__(self, score: Score) -> None:
        self.suspicion, self.flags = score.suspicion, score.flags
        self.reasons, self.heat_map = score.reasons, score.heat_map

    def __reduce__(self) -> tuple[type[float], tuple[float]]:
        return float, (self.suspicion,)


def score(
    scan: Image,
    mask: Masks,
    *,
    segment: str | int = "",
    series: str | int | None = None,
    model: str | os.PathLike[str] | None = None,
    age: float | None = None,
    sex: str | None = None,
) -> Suspicion:
    """Score how suspicious one outlined nodule is, from 0 to 1. That is no probability of cancer.

    `model` is the folder of a model that a study saved. `age`, in years, and `sex` are for a model
    that was trained with them.
    """
    patient = Settings.from_options(age=age, sex=sex).patient
    scorer = Scorer(Path(model)) if model else _shipped_scorer()
    fusion = scorer.preprocessing.fusion
    loading = Loading(fusion.method, fusion.threshold)
    scored = scorer.score(*given_nodule(scan, mask, segment, series, loading), patient=patient)
    for flag in scored.flags:
        warn(flag)
    return Suspicion(scored)


@cache
def _shipped_scorer() -> Scorer:
    """The shipped model, opened once. A user's own may change between calls, so it is not kept."""
    return Scorer()

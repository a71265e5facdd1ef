"""What every detector gives: marks, each with a confidence."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from LungCADLib.anatomy.chest import Chest
from LungCADLib.geometry.volume import Mask, Volume

# Called with a stage's name, it gives a context to do that stage in.
Timer = Callable[[str], AbstractContextManager]
MIN_APART_MM = 3.5


@dataclass(frozen=True, eq=False)
class Mark:
    """Another detector's mark has its name as `source`, and may bring an outline and no size."""

    center_lps_mm: np.ndarray
    diameter_mm: float | None
    confidence: float
    source: str | None = None
    outline: Mask | None = None


@dataclass(frozen=True)
class Search:
    """Marks from the most confident down. It `overflowed` if there were too many to find all."""

    marks: list[Mark]
    overflowed: bool = False


class Detector(Protocol):
    def search(self, volume: Volume, chest: Chest, stage: Timer) -> Search: ...


class Place(Protocol):
    @property
    def center_lps_mm(self) -> np.ndarray: ...

    @property
    def diameter_mm(self) -> float: ...


def one_mark_per_place(candidates: Sequence[Place], confidences: np.ndarray) -> list[Mark]:
    """A mark for each candidate that lies within no more confident one."""
    return [
        Mark(candidates[row].center_lps_mm, candidates[row].diameter_mm, float(confidences[row]))
        for row in strongest_rows(candidates, confidences)
    ]


def strongest_rows(candidates: Sequence[Place], scores: np.ndarray) -> list[int]:
    """The candidates that lie within none that scores higher, from the highest down."""
    rows = []
    centers = np.array([candidate.center_lps_mm for candidate in candidates])
    covered = np.zeros(len(candidates), dtype=bool)
    for row in np.argsort(-scores, kind="stable"):
        if not covered[row]:
            rows.append(int(row))
            reach_mm = max(candidates[row].diameter_mm / 2, MIN_APART_MM)
            covered |= np.linalg.norm(centers - centers[row], axis=1) < reach_mm
    return rows

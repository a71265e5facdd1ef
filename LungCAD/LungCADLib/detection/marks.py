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
    """Drop each candidate that lies within a more confident one."""
    marks: list[Mark] = []
    centers = np.array([candidate.center_lps_mm for candidate in candidates])
    covered = np.zeros(len(candidates), dtype=bool)
    for index in np.argsort(-confidences, kind="stable"):
        if not covered[index]:
            diameter_mm = candidates[index].diameter_mm
            marks.append(Mark(centers[index], diameter_mm, float(confidences[index])))
            reach_mm = max(diameter_mm / 2, MIN_APART_MM)
            covered |= np.linalg.norm(centers - centers[index], axis=1) < reach_mm
    return marks

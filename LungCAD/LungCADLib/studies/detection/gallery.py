"""What the saved forest gets wrong: the largest nodules missed, and the surest false marks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.imaging.catalogue import FoundScan
from LungCADLib.studies.cache import Arrays, digest
from LungCADLib.studies.detection.marks import ALL_STAGES
from LungCADLib.studies.detection.results import DetectionResults
from LungCADLib.studies.detection.steps import Step, StepRunner
from LungCADLib.studies.froc import Froc

PIXELS = 129
LEAST_WIDTH_MM = 60.0
FALSE_MARK_MM = 12.0


@dataclass(frozen=True)
class Exhibit:
    """A missed nodule, with the stage that lost it; or a false mark, which has no diameter."""

    label: str
    source: FoundScan
    center_lps_mm: tuple[float, ...]
    score: float | None
    diameter_mm: float | None = None
    stage: str = ""

    @property
    def ring_mm(self) -> float:
        return 1.5 * (self.diameter_mm or FALSE_MARK_MM) + 4

    @property
    def width_mm(self) -> float:
        return max(LEAST_WIDTH_MM, 1.6 * self.ring_mm)


def mistakes(results: DetectionResults, froc: Froc) -> tuple[list[Exhibit], list[Exhibit]]:
    """All missed nodules, and the false marks at the operating point, each worst first."""
    outcome = results.forests[results.chosen].per_scan
    sources = {scan.source.uid: scan.source for scan in results.cohort.scans}
    missed = [
        (scored.nodule, scored.score, ALL_STAGES[passed])
        for scored, passed in zip(froc.nodules, outcome.passed, strict=True)
        if passed < len(ALL_STAGES)
    ]
    missed.sort(key=lambda miss: -miss[0].diameter_mm)
    misses = [
        Exhibit(f"M{n}", sources[one.scan], tuple(one.center_lps_mm), score, one.diameter_mm, stage)
        for n, (one, score, stage) in enumerate(missed, 1)
    ]
    false_marks = [
        Exhibit(f"F{n}", sources[mark.scan], tuple(mark.center_lps_mm), mark.score)
        for n, mark in enumerate(froc.false_marks, 1)
        if mark.score >= outcome.figures["threshold"]
    ]
    return misses, false_marks


def cut_views(exhibits: Sequence[Exhibit], runner: StepRunner) -> dict[str, np.ndarray]:
    """By label, an axial and a coronal view in HU. A scan that can no longer be read has none."""
    by_scan = defaultdict(list)
    for exhibit in exhibits:
        by_scan[exhibit.source].append(exhibit)
    steps = []
    for source, own in by_scan.items():
        places = [(exhibit.center_lps_mm, exhibit.width_mm) for exhibit in own]
        key = digest("views", source.uid, source.stamp, places, PIXELS)
        steps.append(Step(key, partial(_views, source, places)))
    return {
        exhibit.label: pair
        for own, cut in zip(by_scan.values(), runner.attempt(steps, "Gallery"), strict=True)
        if not isinstance(cut, str)
        for exhibit, pair in zip(own, cut["views"], strict=True)
    }


def _views(source: FoundScan, places: Sequence[tuple[tuple[float, ...], float]]) -> Arrays:
    volume, views = source.read().volume.reoriented(), []
    for center_lps_mm, width_mm in places:
        step_mm, pair = width_mm / PIXELS, []
        for shape in ((1, PIXELS, PIXELS), (PIXELS, 1, PIXELS)):
            origin = center_lps_mm - step_mm * (np.array(shape[::-1]) - 1) / 2
            grid = Grid(shape, np.full(3, step_mm), origin)
            pair.append(resample(volume, grid, "linear", outside=-1000).voxels.squeeze())
        views.append([pair[0], pair[1][::-1]])  # The head goes to the top.
    return {"views": np.array(views, dtype=np.int16)}

"""What the saved forest gets wrong: the largest nodules missed, and the surest false marks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from LungCADLib.imaging.catalogue import FoundScan
from LungCADLib.reports.pictures import place_pictures
from LungCADLib.studies.cache import Arrays, Cache, digest
from LungCADLib.studies.detection.marks import ALL_STAGES
from LungCADLib.studies.detection.results import DetectionResults
from LungCADLib.studies.froc import Froc
from LungCADLib.studies.report import Picture, image_uri

_LEAST_FIELD_MM = 48.0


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
    def caption(self) -> str:
        size = f"{self.diameter_mm:.1f} mm, " if self.diameter_mm else ""
        score = "no mark" if self.score is None else f"scored {self.score:.3f}"
        return f"{self.label}: {size}{score}."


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


def pictures_of(exhibits: Sequence[Exhibit], cache: Cache) -> dict[str, Picture]:
    """Each exhibit's picture by its label. A scan that can no longer be read has none."""
    by_scan = defaultdict(list)
    for exhibit in exhibits:
        by_scan[exhibit.source].append(exhibit)
    steps = [(digest("pictures", own), partial(_draw, own)) for own in by_scan.values()]
    return {
        exhibit.label: Picture(drawn[exhibit.label].tolist(), exhibit.caption)
        for own, drawn in zip(by_scan.values(), cache.attempt(steps, "Gallery"), strict=True)
        if not isinstance(drawn, str)
        for exhibit in own
    }


def _draw(exhibits: Sequence[Exhibit]) -> Arrays:
    volume, drawn = exhibits[0].source.read().volume, {}
    for exhibit in exhibits:
        field_mm = max(_LEAST_FIELD_MM, 2 * (exhibit.diameter_mm or 0))
        views = place_pictures(volume, np.array(exhibit.center_lps_mm), field_mm)
        drawn[exhibit.label] = [image_uri(view.jpeg(), "jpeg") for view in views]
    return drawn

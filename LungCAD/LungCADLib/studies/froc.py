"""Free-response ROC scoring, by the rules of the LUNA16 challenge's script."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# False positives per scan at which the competition performance metric (CPM) is read.
CPM_RATES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
MAX_MARKS_PER_SCAN = 100
UNKNOWN_DIAMETER_MM = 10.0
PLACE_COLUMNS = ("seriesuid", "coordX", "coordY", "coordZ")


@dataclass(frozen=True)
class Mark:
    """A detector's claim of a nodule. A higher score is a surer one."""

    scan: str
    center_lps_mm: Sequence[float] | np.ndarray
    score: float


@dataclass(frozen=True)
class Annotation:
    """A reference nodule or an excluded finding. A negative diameter stands for 10 mm."""

    scan: str
    center_lps_mm: Sequence[float] | np.ndarray
    diameter_mm: float


@dataclass(frozen=True)
class ScoredNodule:
    """`score` is that of the best mark on the nodule, and None if there is no mark on it."""

    nodule: Annotation
    score: float | None


@dataclass(frozen=True)
class Interval:
    """The mean and the 95% percentile interval of resampled values."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Froc:
    """Marks matched to a reference. `nodules` keep the order given; `false_marks` go best first."""

    scans: tuple[str, ...]
    nodules: tuple[ScoredNodule, ...]
    false_marks: tuple[Mark, ...]
    marks_over_cap: int = 0
    marks_on_excluded: int = 0

    @property
    def cpm(self) -> float:
        return float(self.sensitivity().mean())

    def sensitivity(self, rates: ArrayLike = CPM_RATES) -> np.ndarray:
        """The share of nodules found at each number of false positives per scan."""
        _, false_per_scan, sensitivity = self.curve()
        return _read_off(rates, false_per_scan, sensitivity)

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Thresholds falling from infinity, with the false positives per scan and sensitivity."""
        ranking = _Ranking(self)
        return ranking.thresholds, *ranking.curve(np.ones(len(self.scans)))

    def at_threshold(self, threshold: float) -> tuple[int, float]:
        """The nodules found, and the false positives per scan, among marks scoring this or more."""
        found = sum(
            scored.score is not None and scored.score >= threshold for scored in self.nodules
        )
        return found, sum(mark.score >= threshold for mark in self.false_marks) / len(self.scans)

    def threshold_for(self, false_marks_per_scan: float) -> float:
        """The lowest threshold, to four decimals, that leaves at most so many false marks."""
        allowed = int(false_marks_per_scan * len(self.scans) + 1e-9)
        too_many = self.false_marks[allowed].score if allowed < len(self.false_marks) else 0
        return min((int(too_many * 1e4 + 1e-6) + 1) / 1e4, 1.0)

    def bootstrap(
        self, rates: ArrayLike = CPM_RATES, resamples: int = 1000, seed: int = 0
    ) -> np.ndarray:
        """Sensitivities with a row per resample of whole scans. One with no nodule is redrawn."""
        ranking, random = _Ranking(self), np.random.default_rng(seed)
        count = len(self.scans)
        rows: list[np.ndarray] = []
        while len(rows) < resamples:
            draws = np.bincount(random.integers(count, size=count), minlength=count)
            if draws @ ranking.nodules_per_scan:
                rows.append(_read_off(rates, *ranking.curve(draws)))
        return np.array(rows)


def table_row(item: Mark | Annotation) -> dict[str, object]:
    """In the columns of LUNA16's tables."""
    row = dict(zip(PLACE_COLUMNS, (item.scan, *map(float, item.center_lps_mm)), strict=True))
    if isinstance(item, Mark):
        return row | {"probability": item.score}
    return row | {"diameter_mm": item.diameter_mm}


def interval(resampled: np.ndarray) -> Interval:
    low, high = np.percentile(resampled, [2.5, 97.5], axis=0)
    return Interval(resampled.mean(axis=0), low, high)


def score_marks(
    marks: Iterable[Mark],
    nodules: Iterable[Annotation],
    excluded: Iterable[Annotation],
    scans: Iterable[str],
    max_marks: int | None = MAX_MARKS_PER_SCAN,
) -> Froc:
    """Match marks to nodules on the scans listed. Anything on another scan is left out."""
    # Sorted, so that the bootstrap does not depend on the order of the list.
    marks_by_scan: dict[str, list[Mark]] = {scan: [] for scan in sorted(scans)}
    for mark in marks:
        if not np.isfinite(mark.score):
            raise ValueError(f"A mark on {mark.scan} has the score {mark.score}")
        if mark.scan in marks_by_scan:
            marks_by_scan[mark.scan].append(mark)
    reference = [nodule for nodule in nodules if nodule.scan in marks_by_scan]
    if not reference:
        raise ValueError("Sensitivity is undefined: the scans listed hold no reference nodule")
    places, excluded_by_scan = defaultdict(list), defaultdict(list)
    for place, nodule in enumerate(reference):
        places[nodule.scan].append(place)
    for finding in excluded:
        excluded_by_scan[finding.scan].append(finding)

    best: dict[int, float] = {}
    false_marks, over_cap, ignored = [], 0, 0
    for scan, given in marks_by_scan.items():
        kept = _capped(given, max_marks)
        over_cap += len(given) - len(kept)
        scores = np.array([mark.score for mark in kept])
        hits = _inside(kept, [reference[place] for place in places[scan]])
        for place, on_nodule in zip(places[scan], hits, strict=True):
            if on_nodule.any():
                best[place] = float(scores[on_nodule].max())
        unmatched = ~hits.any(axis=0)
        on_excluded = _inside(kept, excluded_by_scan[scan]).any(axis=0)
        false_marks += [kept[at] for at in np.flatnonzero(unmatched & ~on_excluded)]
        ignored += int(np.count_nonzero(unmatched & on_excluded))
    return Froc(
        scans=tuple(marks_by_scan),
        nodules=tuple(
            ScoredNodule(nodule, best.get(place)) for place, nodule in enumerate(reference)
        ),
        false_marks=tuple(sorted(false_marks, key=lambda mark: -mark.score)),
        marks_over_cap=over_cap,
        marks_on_excluded=ignored,
    )


def _capped(marks: list[Mark], max_marks: int | None) -> list[Mark]:
    if max_marks is None or len(marks) <= max_marks:
        return marks
    cut = sorted((mark.score for mark in marks), reverse=True)[max_marks]
    return [mark for mark in marks if mark.score > cut]


def _inside(marks: list[Mark], annotations: list[Annotation]) -> np.ndarray:
    """A row per annotation and a column per mark."""
    points = np.array([mark.center_lps_mm for mark in marks], dtype=float).reshape(1, -1, 3)
    centers = np.array(
        [annotation.center_lps_mm for annotation in annotations], dtype=float
    ).reshape(-1, 1, 3)
    diameters_mm = np.array([annotation.diameter_mm for annotation in annotations], dtype=float)
    radii_mm = np.where(diameters_mm < 0, UNKNOWN_DIAMETER_MM, diameters_mm) / 2
    return ((points - centers) ** 2).sum(axis=2) < radii_mm[:, None] ** 2


class _Ranking:
    """Hits and false marks sorted once, so that a resample only has to weigh their scans."""

    def __init__(self, froc: Froc) -> None:
        number = {scan: at for at, scan in enumerate(froc.scans)}
        hits = [
            (scored.score, scored.nodule.scan)
            for scored in froc.nodules
            if scored.score is not None
        ]
        entries = hits + [(mark.score, mark.scan) for mark in froc.false_marks]
        # Marks with equal scores share a step of the curve. Step 0 is its origin.
        scores = np.array([np.inf, *(score for score, _ in entries)])
        negated, steps = np.unique(-scores, return_inverse=True)
        self.thresholds = -negated
        self.nodules_per_scan = np.bincount(
            [number[scored.nodule.scan] for scored in froc.nodules], minlength=len(number)
        )
        self._steps = steps[1:]
        self._scans = np.array([number[scan] for _, scan in entries], dtype=int)
        self._hit_count = len(hits)

    def curve(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """False positives per scan and sensitivity, with each scan counted `draws` times."""
        weights = draws[self._scans]
        hits, false = (
            np.bincount(self._steps[part], weights[part], len(self.thresholds)).cumsum()
            for part in (slice(self._hit_count), slice(self._hit_count, None))
        )
        return false / draws.sum(), hits / (draws @ self.nodules_per_scan)


def _read_off(rates: ArrayLike, false_per_scan: np.ndarray, sensitivity: np.ndarray) -> np.ndarray:
    """Interpolate the curve at these rates. Where it rises exactly at one, the top counts."""
    return np.interp(np.asarray(rates, dtype=float), false_per_scan, sensitivity)

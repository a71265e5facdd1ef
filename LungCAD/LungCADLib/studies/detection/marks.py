"""Scoring a forest on whole scans, by LUNA16's rules."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from LungCADLib.detection.marks import one_mark_per_place
from LungCADLib.detection.paper.candidates import Candidate
from LungCADLib.studies.classification.metrics import THRESHOLD
from LungCADLib.studies.detection.cohort import Cohort
from LungCADLib.studies.detection.survey import STAGES
from LungCADLib.studies.froc import MAX_MARKS_PER_SCAN, Froc, Mark, interval, score_marks
from LungCADLib.studies.froc_plot import PLOT_RATES

ALL_STAGES = (*STAGES, f"One mark per place, best {MAX_MARKS_PER_SCAN}", "Operating point")
# The saved threshold allows this many.
FALSE_MARKS_PER_SCAN = 1.5
# Where candidates are so easy that hardly a false one gets a vote, 0 would mark them all.
LOWEST_THRESHOLD = 0.05


@dataclass(frozen=True)
class PerScan:
    """A forest's FROC results. `passed` counts the ALL_STAGES that each nodule came through."""

    figures: dict[str, float]
    sensitivity: np.ndarray
    curve: np.ndarray
    passed: np.ndarray


def marks_of(cohort: Cohort, scores: np.ndarray) -> Iterator[Mark]:
    """Each scan's best marks: one more than the cap, so that scoring sees a tie at the cut."""
    for scan, own in zip(cohort.scans, cohort.by_scan(scores), strict=True):
        candidates = [Candidate(row[:3], row[3], 0) for row in scan.table["candidates"]]
        for mark in one_mark_per_place(candidates, own)[: MAX_MARKS_PER_SCAN + 1]:
            yield Mark(scan.source.uid, mark.center_lps_mm.tolist(), round(mark.confidence, 6))


def score_scans(cohort: Cohort, scores: np.ndarray) -> Froc:
    return score_marks(
        marks_of(cohort, scores),
        [nodule for scan in cohort.scans for nodule in scan.nodules],
        [finding for scan in cohort.scans for finding in scan.excluded],
        [scan.source.uid for scan in cohort.scans],
    )


def per_scan(cohort: Cohort, scores: np.ndarray, seed: int) -> PerScan:
    froc = score_scans(cohort, scores)
    threshold = max(froc.threshold_for(FALSE_MARKS_PER_SCAN), LOWEST_THRESHOLD)
    found, false_per_scan = froc.at_threshold(threshold)
    cpm = interval(froc.bootstrap(seed=seed).mean(axis=1))
    called = cohort.rows.is_negative & (scores >= THRESHOLD)
    figures = {
        "cpm": froc.cpm,
        "cpm_low": float(cpm.low),
        "cpm_high": float(cpm.high),
        "threshold": threshold,
        "nodules": len(froc.nodules),
        "found_at_operating_point": found,
        "false_marks_per_scan": false_per_scan,
        "false_candidates_per_scan": float(called.sum() / len(cohort.scans)),
    }
    passed = np.concatenate([scan.table["passed"] for scan in cohort.scans])
    passed += [
        0 if scored.score is None else 1 + (scored.score >= threshold) for scored in froc.nodules
    ]
    return PerScan(figures, froc.sensitivity(), froc.sensitivity(PLOT_RATES), passed)

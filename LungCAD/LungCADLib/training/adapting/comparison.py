"""Whether an adapted detector is better than the shipped one, on patients that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import logit

from LungCADLib.detection.marks import Mark
from LungCADLib.studies.audit.reviews import Judged, Review

# A gain counts only if its p is under this.
CHANCE = 0.05
# Reviews count as teaching something only if their p is under this.
NOISE = 0.01
# The confidence of a place that a detector did not mark.
_UNMARKED = 1e-4


@dataclass
class Comparison:
    """Two detectors' marks on reviewed scans. Each pair is the shipped one's, then the adapted's.

    `nodules` and `rejected` have the confidences at the places that readers judged, and
    `false_marks` the number shown on each scan.
    """

    threshold: float
    nodules: list[list[float]] = field(default_factory=list)
    rejected: list[list[float]] = field(default_factory=list)
    false_marks: list[list[int]] = field(default_factory=list)

    def add(self, review: Review, searches: Sequence[Sequence[Mark]]) -> None:
        for one in review.judged:
            if one.verdict != "undecided":
                pair = [_confidence_at(one, marks) for marks in searches]
                (self.nodules if one.is_nodule else self.rejected).append(pair)
        shown = [
            [mark for mark in marks if mark.confidence >= self.threshold] for marks in searches
        ]
        self.false_marks.append(
            [sum(review.is_false(mark.center_lps_mm) for mark in marks) for marks in shown]
        )

    def figures(self) -> dict[str, Any]:
        """Each detector's counts, and why the adapted one is not recommended, if it is not."""
        nodules, rejected = (np.reshape(pairs, (-1, 2)) for pairs in (self.nodules, self.rejected))
        is_found, false = nodules >= self.threshold, np.sum(self.false_marks, axis=0).tolist()
        found = is_found.sum(axis=0).tolist()
        lost = int(np.sum(is_found[:, 0] & ~is_found[:, 1]))
        before, after = (len(nodules) - found[n] + false[n] for n in (0, 1))
        is_right = np.r_[is_found, rejected < self.threshold]
        mended, spoilt = (int(np.sum(is_right[:, n] & ~is_right[:, 1 - n])) for n in (1, 0))

        objection = ""
        if lost:
            objection = f"it misses {lost} nodule(s) that the shipped one finds"
        elif false[1] > false[0] or after >= before:
            objection = (
                "it makes no fewer mistakes" if after >= before else "it has more false marks"
            )
        elif stats.binom.sf(mended - 1, mended + spoilt, 0.5) > CHANCE:
            objection = "its gain is so small that it could be chance"
        elif not _tells_apart(nodules, rejected):
            objection = (
                "nothing shows that it has learnt to tell the readers' nodules from their rejected "
                "marks. The reviews may be too few, or follow no rule that can be seen in the CT"
            )
        return {
            "scans": len(self.false_marks),
            "nodules": len(nodules),
            "shipped": {"found": found[0], "false_marks": false[0]},
            "adapted": {"found": found[1], "false_marks": false[1]},
            "recommended": not objection,
            "objection": objection,
        }


def _confidence_at(one: Judged, marks: Sequence[Mark]) -> float:
    return max((mark.confidence for mark in marks if one.holds(mark.center_lps_mm)), default=0.0)


def _tells_apart(nodules: np.ndarray, rejected: np.ndarray) -> bool:
    """Whether confidence fell further on rejected marks than on nodules, by the rank-sum test.

    A detector that doubts every mark alike loses false marks too, and may spare a few nodules by
    luck. That is all that it can learn from reviews made at random.
    """
    rises = [
        np.diff(logit(pairs.clip(_UNMARKED, 1 - _UNMARKED)))[:, 0] for pairs in (nodules, rejected)
    ]
    return all(map(len, rises)) and stats.mannwhitneyu(*rises, alternative="greater").pvalue < NOISE

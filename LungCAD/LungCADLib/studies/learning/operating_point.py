"""The confidence from which a detector's marks are shown."""

import numpy as np

from LungCADLib.studies import froc

FALSE_MARKS_PER_SCAN = 1.5


def operating_point(real: froc.Froc, false_marks_per_scan: float = FALSE_MARKS_PER_SCAN) -> float:
    """The lowest score that keeps the false marks within this rate."""
    scores = [mark.score for mark in real.false_marks] + [0.0, 0.0]
    allowed = min(int(false_marks_per_scan * len(real.scans)), len(scores) - 1)
    return float(np.mean([scores[max(allowed - 1, 0)], scores[allowed]]))

"""The confidence from which a detector's marks are shown."""

import numpy as np

from LungCADLib.studies import froc

FALSE_MARKS_PER_SCAN = 1.5


def operating_point(real: froc.Froc) -> float:
    """The lowest score that keeps the false marks within FALSE_MARKS_PER_SCAN."""
    scores = [mark.score for mark in real.false_marks] + [0.0, 0.0]
    allowed = min(int(FALSE_MARKS_PER_SCAN * len(real.scans)), len(scores) - 1)
    return float(np.mean([scores[max(allowed - 1, 0)], scores[allowed]]))

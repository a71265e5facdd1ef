"""Which of the paper's candidates lie on a nodule."""

from collections.abc import Sequence

import numpy as np

from LungCADLib.detection.paper.candidates import Candidate
from LungCADLib.studies.froc import UNKNOWN_DIAMETER_MM, Annotation
from LungCADLib.studies.learning.implants import Implant

NEGATIVE, IGNORED = -1, -2
Target = Annotation | Implant


def label_candidates(
    candidates: Sequence[Candidate], nodules: Sequence[Target], others: Sequence[Target]
) -> np.ndarray:
    """A label for each candidate, to learn from.

    It is the number of the nodule that the candidate lies on, if their sizes are alike. It is
    IGNORED on or beside any other finding, and NEGATIVE elsewhere.
    """
    centers = np.array([candidate.center_lps_mm for candidate in candidates]).reshape(-1, 3)
    sizes_mm = np.array([candidate.diameter_mm for candidate in candidates])
    labels = np.full(len(candidates), NEGATIVE)
    for finding in (*others, *nodules):
        diameter_mm = finding.diameter_mm if finding.diameter_mm > 0 else UNKNOWN_DIAMETER_MM / 2
        apart_mm = np.linalg.norm(centers - finding.center_lps_mm, axis=1)
        near = apart_mm < 0.75 * diameter_mm + 2.5 + 0.2 * sizes_mm
        labels[near & (sizes_mm < 4 * diameter_mm)] = IGNORED
        if finding.diameter_mm <= 0:  # LIDC marks a mass over 30 mm with a point alone.
            labels[apart_mm < 0.4 * sizes_mm] = IGNORED
    for number, nodule in enumerate(nodules):
        apart_mm = np.linalg.norm(centers - nodule.center_lps_mm, axis=1)
        ratio = sizes_mm / nodule.diameter_mm
        fits = (ratio > (0.45 if nodule.diameter_mm > 25 else 0.3)) & (ratio < 2.3)
        labels[fits & (apart_mm < max(0.5 * nodule.diameter_mm, 2.5))] = number
    return labels

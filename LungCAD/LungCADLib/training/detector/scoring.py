"""A detector's figures, from its marks on scans that it never saw."""

from collections.abc import Sequence

import numpy as np

from LungCADLib.studies import froc
from LungCADLib.training.training_data import AnnotatedScan

Rows = Sequence[Sequence[float]]


def score_marks(
    scans: Sequence[AnnotatedScan], marks: Sequence[Rows], implants: Sequence[Rows] | None = None
) -> froc.Froc:
    """Score each scan's marks, which are rows of x, y, z and confidence.

    With `implants`, rows of x, y, z and diameter, a scan's own nodules count neither way.
    """
    nodules = [nodule for scan in scans for nodule in scan.nodules]
    excluded = [finding for scan in scans for finding in scan.excluded]
    if implants is not None:
        excluded += nodules
        nodules = [
            froc.Annotation(scan.uid, row[:3], row[3])
            for scan, rows in zip(scans, implants, strict=True)
            for row in rows
        ]
    scored = [
        froc.Mark(scan.uid, row[:3], row[3])
        for scan, rows in zip(scans, marks, strict=True)
        for row in rows
    ]
    return froc.score_marks(scored, nodules, excluded, [scan.uid for scan in scans])


def real_figures(result: froc.Froc, threshold: float) -> dict[str, object]:
    found, false_per_scan = result.at_threshold(threshold)
    interval = froc.interval(result.bootstrap().mean(axis=1))
    return {
        "cpm": round(result.cpm, 4),
        "cpm_interval": [round(float(interval.low), 2), round(float(interval.high), 2)],
        "sensitivity": result.sensitivity().round(3).tolist(),
        "nodules": len(result.nodules),
        "found_at_operating_point": found,
        "false_marks_per_scan": round(false_per_scan, 2),
    }


def implanted_figures(
    result: froc.Froc, kinds: Sequence[Sequence[str]], threshold: float
) -> dict[str, object]:
    """Found and total at the operating point, for each density and attachment in `kinds`."""
    found = np.array([hit.score is not None and hit.score >= threshold for hit in result.nodules])
    diameters_mm = np.array([hit.nodule.diameter_mm for hit in result.nodules])
    densities, attachments = np.array(kinds).T
    groups = {
        "all": diameters_mm > 0,
        "under 6 mm": diameters_mm < 6,
        "6 mm or more": diameters_mm >= 6,
        "over 30 mm": diameters_mm > 30,
        **{str(kind): densities == kind for kind in np.unique(densities)},
        **{str(kind): attachments == kind for kind in np.unique(attachments)},
    }
    figures = {name: f"{found[rows].sum()}/{rows.sum()}" for name, rows in groups.items()}
    return figures | {"false_marks_per_scan": round(result.at_threshold(threshold)[1], 2)}

"""Listing more or fewer of the detector's marks, without a new search."""

import numpy as np

from LungCADLib.analysis.assessment import id_at, next_id
from LungCADLib.analysis.settings import Settings
from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.nodule import Nodule, WeakMark
from LungCADLib.findings.types import Findings
from LungCADLib.geometry.volume import Mask
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.review.outlines import packed, unpacked
from LungCADLib.review.reassessing import Reassessor, is_untouched


def own_threshold(findings: Findings, settings: Settings) -> float | None:
    """The threshold on the detector's card, or None if it is not the one that searched."""
    thresholds = Model("detector", settings.detector).card.thresholds
    return thresholds.get(findings.versions.get("classifier", ""))


def with_threshold(
    tools: Reassessor, analysis: Analysis, threshold: float, own: float | None
) -> Analysis:
    """Outline the weak marks that now count, and put back the untouched that no longer do.

    A mark that is put back keeps its id and its outline for when it returns. If it is at or above
    the detector's `own` threshold, it is withheld, and the conclusion says so.
    """
    Settings(threshold=threshold)  # This refuses what is no confidence.
    findings = analysis.findings
    if findings.operating_point is None:
        raise InputError("The scan has not been searched, so there are no marks to choose from")
    below = [
        nodule
        for nodule in findings.every_nodule
        if is_untouched(nodule) and nodule.confidence < threshold and not nodule.prior_id
    ]
    weak = [mark for mark in findings.weak_marks if mark.confidence < threshold]
    weak += [_put_back(nodule, analysis.masks[nodule.id], own) for nodule in below]
    weak.sort(key=lambda mark: -mark.confidence)
    for mark in findings.weak_marks:
        if mark.confidence >= threshold:
            analysis = _listed(tools, analysis, mark)
    kept = [nodule for nodule in analysis.findings.every_nodule if nodule not in below]
    analysis = analysis.with_nodules(kept)
    return tools.finish(analysis.updated(operating_point=threshold, weak_marks=tuple(weak)))


def _put_back(nodule: Nodule, mask: Mask, own: float | None) -> WeakMark:
    return WeakMark(
        center_lps_mm=nodule.center_lps_mm,
        diameter_mm=round(nodule.equivalent_diameter_mm, 1),
        confidence=nodule.confidence,
        source=nodule.source,
        id=nodule.id,
        outline=packed(mask),
        withheld=own is None or nodule.confidence >= own,
    )


def _listed(tools: Reassessor, analysis: Analysis, mark: WeakMark) -> Analysis:
    """The analysis with this mark as a nodule, unless it lies on one that is there."""
    center = np.array(mark.center_lps_mm)
    if mark.outline:
        mask = unpacked(mark.outline)
    elif any(other.covers(center) for other in analysis.masks.values()):
        return analysis
    else:
        outliner = tools.models.outliner
        mask = outline_nodule(tools.scan.volume, center, outliner, mark.diameter_mm).mask
    if id_at(analysis, mask):
        return analysis
    id, assessor = mark.id or next_id(analysis), tools.assessor(analysis)
    return assessor.put(analysis, mask, id, "detected", mark.confidence, source=mark.source)

"""Giving each nodule the number that it had in the prior."""

from dataclasses import replace
from itertools import count

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.matching import match_nodules


def keep_numbers(analysis: Analysis) -> Analysis:
    """The analysis with matched nodules under the prior's ids, and the rest under unused ones."""
    findings, prior = analysis.findings, analysis.findings.prior
    if prior is None:
        return analysis
    marked = {before.id for before in prior.nodules if before.marked}
    matches = match_nodules(findings.nodules, prior.nodules)
    unused = (f"N{number}" for number in count(prior.last_number + 1))
    ids = {
        nodule.id: matches[nodule.id] if matches.get(nodule.id) in marked else next(unused)
        for nodule in findings.every_nodule
    }
    masks = {ids[id]: mask for id, mask in analysis.masks.items()}
    nodules = [nodule.model_copy(update={"id": ids[nodule.id]}) for nodule in findings.every_nodule]
    # A mark below the threshold may have held one of these numbers.
    weak_marks = tuple(mark.model_copy(update={"id": None}) for mark in findings.weak_marks)
    return replace(analysis, masks=masks).with_nodules(nodules).updated(weak_marks=weak_marks)

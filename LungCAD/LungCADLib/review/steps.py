"""What a clinician does to an analysis. Each step gives a new one, with all that follows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from LungCADLib.analysis.assessment import Assessor, id_at, next_id
from LungCADLib.analysis.pipeline import require_inside, scan_facts
from LungCADLib.analysis.settings import Models
from LungCADLib.anatomy.lobes import Anatomy
from LungCADLib.errors import InputError
from LungCADLib.findings.decisions import Decision, changed
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.types import Analysis, Nodule
from LungCADLib.followup.comparison import Comparison, Earlier, remeasured
from LungCADLib.geometry.volume import Mask
from LungCADLib.guidelines.facts import Exam, Patient
from LungCADLib.imaging.scan import Scan
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.nodules.presence import is_clear

_MEASURED_AGAIN = {"long_axis_mm", "short_axis_mm", "density", "side", "lobe"}


class Review:
    """The steps on one scan. It keeps the alignment with a prior, which takes seconds to make."""

    def __init__(self, scan: Scan, models: Models) -> None:
        self.scan, self.models = scan, models
        self._comparison: Comparison | None = None

    def add_at(self, analysis: Analysis, point_lps_mm: ArrayLike) -> tuple[Analysis, str]:
        """Outline and accept the nodule at a point.

        One that is there already is only accepted. A rejected nodule is outlined anew, unless its
        outline was the clinician's.
        """
        point = np.asarray(point_lps_mm, dtype=float)
        require_inside([point.tolist()], self.scan.volume)
        for nodule in analysis.findings.nodules:
            if analysis.masks[nodule.id].covers(point):
                return self.decide(analysis, nodule.id, state="accepted"), nodule.id
        outline = outline_nodule(self.scan.volume, point, self.models.outliner)
        if not is_clear(outline, self.scan.volume):
            raise InputError(
                "There is no clear nodule at that point; click its middle, or paint it"
            )
        id = id_at(analysis, outline.mask)
        decision = analysis.findings.nodule(id).decision if id else Decision()
        if (
            id
            and id in analysis.masks
            and (decision.state != "rejected" or decision.outline_edited)
        ):
            return self.decide(analysis, id, state="accepted"), id
        id = id or next_id(analysis)
        decision = changed(decision, {"state": "accepted", "outline_edited": False})
        analysis = self.assessor(analysis).put(analysis, outline.mask, id, "given", 1, decision)
        return self.finish(_without_weak_marks_in(analysis, outline.mask)), id

    def add_drawn(self, analysis: Analysis, mask: Mask, name: str = "") -> tuple[Analysis, str]:
        if mask.is_empty:
            raise InputError("The segment is empty")
        require_inside([mask.center_lps_mm.tolist()], self.scan.volume)
        if (same := id_at(analysis, mask)) in {nodule.id for nodule in analysis.findings.nodules}:
            raise InputError(f"That is {same}; edit its segment, or reject it first")
        id, decision = next_id(analysis), Decision(state="accepted", outline_edited=True, name=name)
        analysis = self.assessor(analysis).put(analysis, mask, id, "drawn", 1, decision)
        return self.finish(_without_weak_marks_in(analysis, mask)), id

    def set_outlines(self, analysis: Analysis, outlines: Mapping[str, Mask]) -> Analysis:
        """Measure nodules again with new outlines. One that is left empty is rejected."""
        for id, mask in outlines.items():
            nodule = analysis.findings.nodule(id)
            if mask.is_empty:
                decision = changed(nodule.decision, {"state": "rejected"})
                analysis = analysis.with_nodule(
                    nodule.model_copy(update={"decision": decision}), None
                )
            else:
                decision = changed(nodule.decision, {"outline_edited": True})
                if id not in analysis.masks:  # Its deletion was undone.
                    decision = changed(decision, {"state": "proposed"})
                analysis = self.reassess(analysis, nodule, mask, decision)
        return self.finish(analysis)

    def decide(self, analysis: Analysis, id: str, **changes: Any) -> Analysis:
        """Set fields of a nodule's `Decision`. None takes a correction back."""
        nodule = analysis.findings.nodule(id)
        for axis in ("long", "short"):  # A typed length has no ends.
            if f"{axis}_axis_mm" in changes:
                changes.setdefault(f"{axis}_ends_lps_mm", None)
        decision = changed(nodule.decision, changes)
        if id not in analysis.masks:
            if decision.state != "rejected":
                raise InputError(f"{id} has no outline any more; click it to add it again")
        elif _MEASURED_AGAIN & set(changes):
            analysis = self.reassess(analysis, nodule, analysis.masks[id], decision)
            analysis = analysis.with_fields(id, in_prior=nodule.in_prior)
        return self.finish(analysis.with_fields(id, decision=decision))

    def set_facts(self, analysis: Analysis, **changes: Any) -> Analysis:
        """Set fields of the `Patient` and the `Exam`."""
        patient = {name: changes.pop(name) for name in Patient.model_fields if name in changes}
        exam: Exam = changed(analysis.findings.exam, changes)
        return self.finish(
            analysis.updated(patient=changed(analysis.findings.patient, patient), exam=exam)
        )

    def compare(self, analysis: Analysis, earlier: Earlier) -> Analysis:
        """Compare with an earlier exam. Matches that were made with another prior are dropped."""
        analysis = replace(self.drop_prior(analysis), prior=earlier.images)
        return self.finish(self._compared(analysis).start(analysis, earlier))

    def drop_prior(self, analysis: Analysis) -> Analysis:
        for nodule in analysis.findings.every_nodule:
            decision = changed(nodule.decision, {"match": None})
            analysis = analysis.with_fields(nodule.id, in_prior=None, decision=decision)
        return self.finish(replace(analysis.updated(prior=None), prior=None))

    def set_match(self, analysis: Analysis, id: str, prior_id: str | None) -> Analysis:
        """Pair a nodule with one of the prior's or, with None, confirm that it is new."""
        if prior_id is None:
            return self.decide(analysis, id, match=None, history="new")
        _require_prior_nodule(analysis, prior_id)
        for other in analysis.findings.every_nodule:
            if other.decision.match == prior_id:
                analysis = self.decide(analysis, other.id, match=None)
        return self.decide(analysis, id, match=prior_id, history=None)

    def settle(self, analysis: Analysis, prior_id: str, settled: bool = True) -> Analysis:
        """Confirm that a nodule of the prior is gone, or never was one."""
        _require_prior_nodule(analysis, prior_id)
        return self.finish(_with_prior_fields(analysis, prior_id, settled=settled))

    def set_prior_outline(self, analysis: Analysis, prior_id: str, mask: Mask) -> Analysis:
        """Measure a nodule of the prior again."""
        prior, images = analysis.findings.prior, analysis.prior
        assert prior
        assert images
        before = remeasured(prior.nodule(prior_id), images.volume, mask)
        analysis = _with_prior_fields(analysis, prior_id, **dict(before))
        images = replace(images, masks=images.masks | {prior_id: mask})
        return self.finish(replace(analysis, prior=images))

    def reassess(
        self, analysis: Analysis, nodule: Nodule, mask: Mask, decision: Decision
    ) -> Analysis:
        """Measure and score again. It needs `finish`."""
        assessor = self.assessor(analysis)
        is_given = nodule.lobe_source == "segmentation" and not analysis.lobes
        if is_given and nodule.side and nodule.lobe:  # 0.1.0 did not keep the file of lobes.
            anatomy = replace(assessor.anatomy, lobes={(nodule.side, nodule.lobe): mask})
            assessor = replace(assessor, anatomy=anatomy)
        analysis = assessor.put(
            analysis, mask, nodule.id, nodule.origin, nodule.confidence, decision
        )
        return analysis.with_fields(nodule.id, clear=nodule.clear or decision.outline_edited)

    def with_source(self, analysis: Analysis) -> Analysis:
        """Give an analysis of the voxels alone the scan's date, patient and image numbers."""
        facts = scan_facts(self.scan, analysis.findings.scan.whole_lungs)
        return self.finish(self._reassess_all(analysis.updated(scan=facts)))

    def follow(self, analysis: Analysis) -> Analysis:
        """After a new search, look again for the prior's nodules. It needs `finish`."""
        if analysis.prior is None:
            return analysis
        comparison = self._compared(analysis)
        return comparison.follow(comparison.look_back(analysis))

    def finish(self, analysis: Analysis) -> Analysis:
        """Work out what follows: places in the prior, changes, categories and advice."""
        analysis = self._one_scorer(analysis)
        if analysis.prior:
            analysis = self._compared(analysis).look_back(analysis)
        return replace(analysis, findings=interpret(analysis.findings))

    def _one_scorer(self, analysis: Analysis) -> Analysis:
        """Score every nodule again if the model has changed, since two models' scores differ."""
        version, findings = self.models.versions["suspicion"], analysis.findings
        if findings.versions.get("suspicion") == version:
            return analysis
        return self._reassess_all(analysis).updated(
            versions=findings.versions | {"suspicion": version}
        )

    def _reassess_all(self, analysis: Analysis) -> Analysis:
        for nodule in analysis.findings.every_nodule:
            if nodule.id in analysis.masks:
                analysis = self.reassess(
                    analysis, nodule, analysis.masks[nodule.id], nodule.decision
                )
                analysis = analysis.with_fields(nodule.id, in_prior=nodule.in_prior)
        return analysis

    def assessor(self, analysis: Analysis) -> Assessor:
        return Assessor(self.scan, Anatomy.of(analysis), self.models)

    def _compared(self, analysis: Analysis) -> Comparison:
        assert analysis.prior is not None
        if self._comparison is None or self._comparison.volume is not analysis.prior.volume:
            self._comparison = Comparison(self.assessor(analysis), analysis.prior.volume)
        return self._comparison


def is_untouched(nodule: Nodule) -> bool:
    """Whether no clinician has added or decided on this nodule, so that it may be replaced."""
    return nodule.origin in ("detected", "followed") and nodule.decision == Decision()


def _without_weak_marks_in(analysis: Analysis, mask: Mask) -> Analysis:
    marks = analysis.findings.weak_marks
    outside = (mark for mark in marks if not mask.covers(np.array(mark.center_lps_mm)))
    return analysis.updated(weak_marks=tuple(outside))


def _require_prior_nodule(analysis: Analysis, prior_id: str) -> None:
    prior = analysis.findings.prior
    if prior is None or prior_id not in {nodule.id for nodule in prior.nodules}:
        raise InputError(f"There is no prior with a nodule {prior_id}")


def _with_prior_fields(analysis: Analysis, prior_id: str, **fields: Any) -> Analysis:
    prior = analysis.findings.prior
    assert prior is not None
    nodules = tuple(
        nodule.model_copy(update=fields) if nodule.id == prior_id else nodule
        for nodule in prior.nodules
    )
    return analysis.updated(prior=prior.model_copy(update={"nodules": nodules}))

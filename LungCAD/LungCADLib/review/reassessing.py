"""Working out what follows from a change to an analysis: sizes, scores, matches and advice."""

from dataclasses import replace

from LungCADLib.analysis.assessment import Assessor
from LungCADLib.analysis.pipeline import scan_facts
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.anatomy.lobes import Anatomy
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.decisions import Decision, changed
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.nodule import Nodule
from LungCADLib.followup.comparison import Comparison, Earlier
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.scan import Scan


class Reassessor:
    """One scan with its models. It keeps the alignment with a prior, which takes seconds."""

    def __init__(self, scan: Scan, models: Models, settings: Settings | None = None) -> None:
        self.scan, self.models, self.settings = scan, models, settings or Settings()
        self._comparison: Comparison | None = None

    def finish(self, analysis: Analysis) -> Analysis:
        """Work out what follows: places in the prior, changes, categories and advice."""
        analysis = self._one_scorer(analysis)
        if analysis.prior:
            analysis = self._compared(analysis).look_back(analysis)
        return replace(analysis, findings=interpret(analysis.findings))

    def compare(self, analysis: Analysis, earlier: Earlier) -> Analysis:
        """Compare with an earlier exam. Matches that were made with another prior are dropped."""
        analysis = replace(self.drop_prior(analysis), prior=earlier.images)
        return self.finish(self._compared(analysis).start(analysis, earlier))

    def drop_prior(self, analysis: Analysis) -> Analysis:
        for nodule in analysis.findings.every_nodule:
            decision = changed(nodule.decision, {"match": None})
            analysis = analysis.with_fields(nodule.id, in_prior=None, decision=decision)
        return self.finish(replace(analysis.updated(prior=None), prior=None))

    def follow(self, analysis: Analysis) -> Analysis:
        """After a new search, look again for the prior's nodules. It needs `finish`."""
        if analysis.prior is None:
            return analysis
        comparison = self._compared(analysis)
        return comparison.follow(comparison.look_back(analysis))

    def with_source(self, analysis: Analysis) -> Analysis:
        """Give an analysis of the voxels alone the scan's date, patient and image numbers."""
        facts = scan_facts(self.scan, analysis.findings.scan.whole_lungs)
        return self.finish(self.reassess_all(analysis.updated(scan=facts)))

    def reassess(
        self, analysis: Analysis, nodule: Nodule, mask: Mask, decision: Decision
    ) -> Analysis:
        """Measure and score one nodule again. It needs `finish`."""
        assessor = self.assessor(analysis)
        is_given = nodule.lobe_source == "segmentation" and not analysis.lobes
        if is_given and nodule.side and nodule.lobe:  # 0.1.0 did not keep the file of lobes.
            anatomy = replace(assessor.anatomy, lobes={(nodule.side, nodule.lobe): mask})
            assessor = replace(assessor, anatomy=anatomy)
        analysis = assessor.put(
            analysis, mask, nodule.id, nodule.origin, nodule.confidence, decision
        )
        return analysis.with_fields(nodule.id, clear=nodule.clear or decision.outline_edited)

    def reassess_all(self, analysis: Analysis) -> Analysis:
        for nodule in analysis.findings.every_nodule:
            if nodule.id in analysis.masks:
                analysis = self.reassess(
                    analysis, nodule, analysis.masks[nodule.id], nodule.decision
                )
                analysis = analysis.with_fields(nodule.id, in_prior=nodule.in_prior)
        return analysis

    def assessor(self, analysis: Analysis) -> Assessor:
        patient = analysis.findings.known_patient
        return Assessor(self.scan, Anatomy.of(analysis), self.models, patient)

    def _one_scorer(self, analysis: Analysis) -> Analysis:
        """Score every nodule again if the model has changed, since two models' scores differ."""
        version, findings = self.models.versions["suspicion"], analysis.findings
        if findings.versions.get("suspicion") == version:
            return analysis
        return self.reassess_all(analysis).updated(
            versions=findings.versions | {"suspicion": version}
        )

    def _compared(self, analysis: Analysis) -> Comparison:
        assert analysis.prior is not None
        if self._comparison is None or self._comparison.volume is not analysis.prior.volume:
            self._comparison = Comparison(self.assessor(analysis), analysis.prior.volume)
        return self._comparison


def is_untouched(nodule: Nodule) -> bool:
    """Whether no clinician has added or decided on this nodule, so that it may be replaced."""
    return nodule.origin in ("detected", "followed") and nodule.decision == Decision()

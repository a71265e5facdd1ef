"""The one path from a mask to a nodule, whether it was detected, clicked or edited."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from LungCADLib.analysis.settings import Models
from LungCADLib.anatomy.lobes import Anatomy
from LungCADLib.detection.outlines import same_nodule
from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.measures import Location, Measurements
from LungCADLib.findings.nodule import Nodule, Origin, Reason
from LungCADLib.geometry.volume import Mask
from LungCADLib.guidelines.facts import Patient
from LungCADLib.imaging.scan import Scan
from LungCADLib.nodules.closeup import Closeup
from LungCADLib.nodules.measuring import measure_closeup
from LungCADLib.nodules.traits import blood_density_hu, propose_traits


@dataclass(frozen=True)
class Assessor:
    """Makes nodules of masks on one scan. `patient` is for a model that takes age and sex."""

    scan: Scan
    anatomy: Anatomy
    models: Models
    patient: Patient | None = None

    def assess(
        self,
        mask: Mask,
        id: str,
        origin: Origin,
        confidence: float,
        decision: Decision,
        source: str | None = None,
    ) -> Nodule:
        """Measure, place and score, with the clinician's corrections."""
        closeup = Closeup.of(self.scan.volume, mask)
        measured = measure_closeup(closeup, decision.density)
        score = self.models.scorer.score(self.scan.volume, mask, patient=self.patient)
        return Nodule(
            id=id,
            origin=origin,
            source=source,
            proposed=propose_traits(self.scan.volume, closeup, measured, lambda: self._blood_hu),
            confidence=round(confidence, 4),
            decision=decision,
            suspicion=round(score.suspicion, 4),
            reasons=tuple(
                Reason(
                    feature=reason.feature,
                    value=reason.value,
                    typical=reason.typical,
                    shift=reason.shift,
                    text=str(reason),
                )
                for reason in score.reasons
            ),
            score_flags=score.flags,
            **dict(measured) | _corrected_axes(measured, decision),
            **dict(self._locate(measured, decision)),
        )

    def put(
        self,
        analysis: Analysis,
        mask: Mask,
        id: str,
        origin: Origin,
        confidence: float,
        decision: Decision | None = None,
        source: str | None = None,
    ) -> Analysis:
        """`analysis` with this nodule added, or in place of the one with its id.

        A nodule that is measured again keeps its `source`.
        """
        sources = {nodule.id: nodule.source for nodule in analysis.findings.every_nodule}
        decision, source = decision or Decision(), source or sources.get(id)
        nodule = self.assess(mask, id, origin, confidence, decision, source)
        return analysis.with_nodule(nodule, mask)

    @cached_property
    def _blood_hu(self) -> float:
        return blood_density_hu(self.scan.volume, self.anatomy.lungs)

    def _locate(self, measured: Measurements, decision: Decision) -> Location:
        side, lobe, source = self.anatomy.locate(measured.center_lps_mm)
        if decision.side not in (None, side):
            side, lobe, source = decision.side, None, None
        if (side, decision.lobe) == ("left", "middle"):
            raise InputError("The left lung has no middle lobe; the lingula is in its upper lobe")
        series, grid = self.scan.series, self.scan.volume.grid
        # The image to look at is the one that the long axis was measured on.
        level = grid.nearest_voxel(np.mean(measured.axial.long_ends_lps_mm, axis=0))[0]
        return Location(
            side=side,
            lobe=decision.lobe or lobe,
            lobe_source="reader" if decision.lobe else source,
            series_number=series.number if series else None,
            image_number=series.image_numbers[level] if series else None,
        )


def next_id(analysis: Analysis) -> str:
    return f"N{analysis.findings.last_number + 1}"


def id_at(analysis: Analysis, mask: Mask) -> str | None:
    """The id of the nodule, rejected or not, that this mask outlines."""
    for nodule in analysis.findings.every_nodule:
        own = analysis.masks.get(nodule.id)
        if same_nodule(mask, own) if own else mask.covers(np.array(nodule.center_lps_mm)):
            return nodule.id
    return None


def _corrected_axes(measured: Measurements, decision: Decision) -> dict[str, Any]:
    """The axes with a clinician's corrections. The long one is never left below the short one."""
    long_mm = decision.long_axis_mm or max(measured.long_axis_mm, decision.short_axis_mm or 0)
    short_mm = decision.short_axis_mm or min(measured.short_axis_mm, long_mm)
    if short_mm > long_mm:
        raise InputError(
            f"The short axis, {short_mm} mm, is longer than the long one, {long_mm} mm"
        )
    return {"long_axis_mm": long_mm, "short_axis_mm": short_mm}

"""Comparing an analysis with an earlier one of the same patient."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np

from LungCADLib.analysis.assessment import Assessor, id_at, next_id
from LungCADLib.detection.outlines import same_nodule
from LungCADLib.errors import DoubtfulPriorError, InputError, UnknownIntervalError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.decisions import Decision, changed
from LungCADLib.findings.doubt import lost_nodules
from LungCADLib.findings.exam import ScanFacts
from LungCADLib.findings.matching import match_nodules
from LungCADLib.findings.measures import Side
from LungCADLib.findings.nodule import Nodule, Outlined, Place
from LungCADLib.findings.priors import Prior, PriorImages, PriorNodule
from LungCADLib.findings.timeline import earlier_visits, like_for_like, tracking_uid, visits_of
from LungCADLib.findings.types import Findings
from LungCADLib.followup.like_for_like import ScanPair, Sight
from LungCADLib.followup.numbering import keep_numbers
from LungCADLib.followup.registration import Registration
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.lung_rads import CATEGORY_URGENCY
from LungCADLib.imaging.patients import are_different_patients
from LungCADLib.imaging.scan import Scan
from LungCADLib.nodules.measuring import measure_nodule
from LungCADLib.nodules.presence import look_for


@dataclass(frozen=True)
class Earlier:
    """An earlier result, read and checked against the scan that it is to be compared with.

    It has a `registration` if it has been aligned with that scan already.
    """

    prior: Prior
    images: PriorImages
    trusted: bool
    registration: Registration | None = None


def as_earlier(
    findings: Findings,
    images: PriorImages,
    now: ScanFacts,
    interval_days: int | None = None,
    trust: bool = False,
) -> Earlier:
    """Check that a result can be the prior of the scan `now`, and prepare it as that.

    `trust` accepts one that seems to be of another patient, or of a later date.
    """
    before, doubts, warnings = findings.scan, [], []
    if are_different_patients(before.patient, now.patient):
        doubts.append("The prior is of another patient, by its ID or birth date")
    if before.study_date and now.study_date:
        dated_days = (now.study_date - before.study_date).days
        if dated_days < 0:
            doubts.append(f"The prior has a later date than the scan, by {-dated_days} days")
        elif interval_days is None:
            interval_days = dated_days or None
        elif dated_days not in (0, interval_days):
            warnings.append(
                f"The dates are {dated_days} days apart, but {interval_days} were given."
            )
    if doubts and not trust:
        raise DoubtfulPriorError(doubts[0])
    if interval_days is None:
        raise UnknownIntervalError("The scans' dates do not say how far apart they are")
    if interval_days < 1:
        raise InputError(f"The interval must be at least 1 day, not {interval_days}")

    warnings = [f"{doubt}; it was used as told." for doubt in doubts] + warnings
    if before.signature == now.signature:
        warnings.append("The prior has the same images as this scan.")
    edited = edited_outlines(findings, images.masks)
    nodules = tuple(
        remeasured(before, images.volume, edited[before.id]) if before.id in edited else before
        for before in (_as_prior(nodule, findings) for nodule in findings.nodules)
    )
    missed = tuple(_missed(findings))
    prior = Prior(
        scan=before,
        interval_days=interval_days,
        outliner=findings.versions.get("outliner"),
        warnings=tuple(warnings),
        nodules=(*nodules, *missed),
        rejected=tuple(_as_prior(mark, findings) for mark in findings.rejected),
        last_number=max([findings.last_number, *(int(lost.id[1:]) for lost in missed)]),
    )
    return Earlier(prior, images, trust)


def earlier_of(analysis: Analysis) -> Earlier:
    """The prior that an analysis was compared with, ready for a new analysis of the same scan."""
    prior, images = analysis.findings.prior, analysis.prior
    if not (prior and images):
        raise InputError("The result no longer holds its prior's CT")
    anew = {"in_current": None, "settled": False, "like_for_like": None}
    nodules = tuple(before.model_copy(update=anew) for before in prior.nodules if before.marked)
    masks = {before.id: images.masks[before.id] for before in nodules if before.id in images.masks}
    prior = prior.model_copy(update={"nodules": nodules, "not_found": ()})
    return Earlier(prior, replace(images, masks=masks), trusted=True)


def aligned(earlier: Earlier, scan: Scan, analysis: Analysis) -> Earlier:
    """Align the earlier scan with this one. Unless it is trusted, their vessels must line up."""
    if earlier.registration:
        return earlier
    registration, prior = _register(scan, analysis.lungs, earlier.images.volume), earlier.prior
    if not registration.lines_up:
        doubt = "The prior's lungs do not line up with these, as if it were another patient's"
        if not earlier.trusted:
            raise DoubtfulPriorError(doubt)
        warnings = tuple(dict.fromkeys((*prior.warnings, f"{doubt}.")))
        prior = prior.model_copy(update={"warnings": warnings})
    return replace(earlier, prior=prior, registration=registration)


def edited_outlines(findings: Findings, masks: Mapping[str, Mask]) -> dict[str, Mask]:
    """The masks that differ from what was measured, as after an edit outside LungCAD."""
    return {
        nodule.id: mask
        for nodule in findings.nodules
        if (mask := masks.get(nodule.id))
        and abs(mask.volume_mm3 - nodule.volume_mm3) > 0.1 + 0.002 * nodule.volume_mm3
    }


def remeasured(before: PriorNodule, volume: Volume, mask: Mask) -> PriorNodule:
    """A prior nodule measured on an edited outline, whose axes replace any that were typed in."""
    changes = {"long_axis_mm": None, "short_axis_mm": None, "outline_edited": True}
    return _measured_on(before, changed(before.decision, changes), volume, mask)


def _measured_on(
    before: PriorNodule, decision: Decision, volume: Volume, mask: Mask
) -> PriorNodule:
    measured = measure_nodule(volume, mask, decision.density)
    return before.model_copy(update=dict(measured) | {"decision": decision, "measured": True})


class Comparison:
    """Pairs the nodules of a scan with those of its prior, and measures them in both.

    Call `interpret` on the findings that each step returns.
    """

    def __init__(self, assessor: Assessor, prior_volume: Volume) -> None:
        self._assessor, self.volume = assessor, prior_volume
        self._scans: ScanPair | None = None

    @cached_property
    def _registration(self) -> Registration:
        return _register(self._assessor.scan, self._assessor.anatomy.lungs, self.volume)

    def start(self, analysis: Analysis, earlier: Earlier) -> Analysis:
        """Match and renumber the nodules of an analysis that has just got the prior's images."""
        earlier = aligned(earlier, self._assessor.scan, analysis)
        assert earlier.registration
        self._registration, unused = earlier.registration, analysis.findings.unused_prior
        dates = unused and unused.study_date, earlier.prior.scan.study_date
        if not (dates[0] and dates[1] and dates[0] > dates[1]):
            unused = None
        analysis = analysis.updated(prior=earlier.prior, unused_prior=unused)
        return keep_numbers(self.follow(self.look_back(analysis)))

    def look_back(self, analysis: Analysis) -> Analysis:
        """Place the nodules that have no place yet, and measure those that were there unmarked."""
        analysis = _unfolded(analysis)
        fresh = [nodule for nodule in analysis.findings.nodules if nodule.in_prior is None]
        for nodule in fresh:
            place = self._registration.to_prior(nodule.center_lps_mm, nodule.size.mean_mm)
            analysis = analysis.with_fields(nodule.id, in_prior=place)
        matches = _matches(analysis) if fresh else {}
        for id in [nodule.id for nodule in fresh]:
            analysis = self._measure_in_prior(analysis, id, matches.get(id))
        return self._with_like_for_like(analysis)

    def follow(self, analysis: Analysis) -> Analysis:
        """Place the prior's nodules in this scan. After a search, add those that it missed."""
        analysis = _unfolded(analysis)
        prior, followed = analysis.findings.prior, []
        assert prior is not None
        partners = {prior_id: id for id, prior_id in _matches(analysis).items()}
        for before in prior.nodules:
            if before.id in partners and not before.in_current:  # A reader may undo the match.
                center_lps_mm = analysis.findings.nodule(partners[before.id]).center_lps_mm
                place = Place(center_lps_mm=center_lps_mm, covered=True, sure=True)
                before = before.model_copy(update={"in_current": place})
            elif before.marked and before.id not in partners:
                place = self._registration.to_current(before.center_lps_mm, before.size.mean_mm)
                before = before.model_copy(update={"in_current": place})
                if analysis.findings.operating_point is not None and not before.settled:
                    analysis = self._add_followed(analysis, before)
            followed.append(before)
        prior = prior.model_copy(update={"nodules": tuple(followed)})
        return self._with_like_for_like(analysis.updated(prior=prior))

    def _pair(self, findings: Findings) -> ScanPair:
        if self._scans is None:
            assessor = self._assessor
            self._scans = ScanPair(assessor.scan, self.volume, findings, assessor.models.outliner)
        return self._scans

    def _with_like_for_like(self, analysis: Analysis) -> Analysis:
        """Measure each matched pair like for like, unless that was done for these outlines."""
        prior, images = analysis.findings.prior, analysis.prior
        assert prior
        assert images
        nodules = {before.id: before for before in prior.nodules}
        for id, prior_id in _matches(analysis).items():
            before, nodule = nodules[prior_id], analysis.findings.nodule(id)
            if prior_id in images.masks and not like_for_like(before, nodule):
                sights = Sight(before, images.masks[prior_id]), Sight(nodule, analysis.masks[id])
                like = self._pair(analysis.findings).like_for_like(*sights, nodule.in_prior)
                nodules[prior_id] = before.model_copy(update={"like_for_like": like})
        return analysis.updated(prior=prior.model_copy(update={"nodules": tuple(nodules.values())}))

    def _measure_in_prior(self, analysis: Analysis, id: str, prior_id: str | None) -> Analysis:
        """Outline a nodule in the prior's CT, if it shows there and has no outline yet."""
        prior, images = analysis.findings.prior, analysis.prior
        nodule = analysis.findings.nodule(id)
        assert prior
        assert images
        assert nodule.in_prior
        if prior_id and prior.nodule(prior_id).measured:
            return analysis
        mask = look_for(nodule, images.volume, nodule.in_prior, self._assessor.models.outliner)
        if mask is None or any(same_nodule(mask, other) for other in images.masks.values()):
            place, today = nodule.in_prior, Sight(nodule, analysis.masks[id])
            pair = self._pair(analysis.findings)
            if prior_id or not place.covered or pair.was_absent(today, place):
                return analysis
            return analysis.with_fields(id, in_prior=place.model_copy(update={"visible": False}))
        if prior_id:
            before = prior.nodule(prior_id)
            # A reader's corrections were of the earlier scan.
            decision = Decision(state=before.decision.state, airway=before.decision.airway)
            before = _measured_on(before, decision, images.volume, mask)
        else:
            before = PriorNodule(
                id=f"U{sum(not other.marked for other in prior.nodules) + 1}",
                confidence=0,
                marked=False,
                **dict(measure_nodule(images.volume, mask)),
            )
        nodules = (*(other for other in prior.nodules if other.id != prior_id), before)
        return replace(
            analysis.updated(prior=prior.model_copy(update={"nodules": nodules})),
            prior=replace(images, masks=images.masks | {before.id: mask}),
        )

    def _add_followed(self, analysis: Analysis, before: PriorNodule) -> Analysis:
        taken = {nodule.id for nodule in analysis.findings.every_nodule}
        assessor, id = self._assessor, next_id(analysis) if before.id in taken else before.id
        assert before.in_current
        mask = look_for(before, assessor.scan.volume, before.in_current, assessor.models.outliner)
        if mask is None or id_at(analysis, mask):
            return analysis
        place = before.in_current.model_copy(update={"center_lps_mm": before.center_lps_mm})
        analysis = assessor.put(analysis, mask, id, "followed", before.confidence)
        weak = [
            mark
            for mark in analysis.findings.weak_marks
            if not mask.covers(np.array(mark.center_lps_mm))
        ]
        return analysis.with_fields(id, in_prior=place).updated(weak_marks=tuple(weak))


def _register(scan: Scan, lungs: Mapping[Side, Mask], prior: Volume) -> Registration:
    if not lungs:
        raise InputError("A scan in which no lungs were found can't be aligned with a prior")
    return Registration(scan.volume, lungs.values(), prior)


def _matches(analysis: Analysis) -> dict[str, str]:
    prior = analysis.findings.prior
    return match_nodules(analysis.findings.nodules, prior.nodules if prior else ())


def _unfolded(analysis: Analysis) -> Analysis:
    """With patches of infection among the nodules again, since one that has lasted is a nodule."""
    return analysis.with_nodules(analysis.findings.every_nodule)


def _missed(findings: Findings) -> Iterator[PriorNodule]:
    """The earlier nodules that this exam did not find, and that no reader has called gone."""
    taken = {nodule.id for nodule in findings.every_nodule}
    unused = (f"N{number}" for number in count(findings.last_number + 1))
    for lost in lost_nodules(findings):
        assert findings.prior
        if lost.in_current:
            yield lost.model_copy(
                update={
                    "id": next(unused) if lost.id in taken else lost.id,
                    "missed": True,
                    "measured": False,
                    "earlier_visits": visits_of(lost, findings.prior),
                    "center_lps_mm": lost.in_current.center_lps_mm,
                    **dict.fromkeys(("in_current", "series_number", "image_number")),
                }
            )


def _as_prior(nodule: Nodule, findings: Findings) -> PriorNodule:
    fields = {name: getattr(nodule, name) for name in Outlined.model_fields}
    category, urgency = nodule.lung_rads, nodule.urgency
    if nodule.may_be_infection:  # What is left of it must not stay the 4B that its size would be.
        category, urgency = category and "0", CATEGORY_URGENCY["0"]
    return PriorNodule(
        **fields,
        lung_rads=category,
        urgency=urgency,
        tracking_uid=tracking_uid(nodule, findings),
        earlier_visits=earlier_visits(nodule, findings.prior),
    )

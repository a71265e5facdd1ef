"""What an analysis found. The scene, the tables and the stored files are all drawn from this."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, Literal

from pydantic import Field

from LungCADLib.errors import InputError
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.measures import Calipers, Lobe, Location, Measurements, Point, Side
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.advice import Urgency
from LungCADLib.guidelines.facts import Category, Exam, Frozen, Patient, Trait
from LungCADLib.guidelines.facts import Density as Density
from LungCADLib.guidelines.growth import Change, Growth
from LungCADLib.guidelines.size import Size

Origin = Literal["detected", "followed", "given", "drawn"]
Guideline = Literal["Lung-RADS v2022", "Fleischner 2017", "BTS 2015"]
# The largest of three planes is a little larger by chance, so the axial one has this head start.
OTHER_PLANE_MARGIN_MM = 1.0


class Outlined(Location, Measurements):
    """A measured outline, with a clinician's corrections applied. `axial` stays as measured."""

    id: str
    confidence: float
    decision: Decision = Decision()

    @property
    def name(self) -> str:
        return self.decision.name or self.id

    @property
    def calipers(self) -> Calipers:
        """The axes in the plane that shows the true size."""
        if self.largest and not self.decision.corrects_axes:
            excess_mm = round(self.largest.mean_mm - self.axial.mean_mm, 2)
            return self.largest if excess_mm >= OTHER_PLANE_MARGIN_MM else self.axial
        return self.axial

    @property
    def size(self) -> Size:
        """The one size that the guidelines go by, and that every report prints."""
        axes_mm = (self.long_axis_mm, self.short_axis_mm)
        if self.calipers.plane != "axial":
            axes_mm = (self.calipers.long_mm, self.calipers.short_mm)
        if self.decision.solid_part_mm or not self.solid_part:
            return Size(self.density, *axes_mm, self.decision.solid_part_mm or 0)
        return Size(self.density, *axes_mm, self.solid_part.mean_mm, self.solid_part.long_mm)

    @property
    def kind(self) -> str:
        """Whether it is a "nodule" or a "mass"."""
        return "mass" if self.size.is_mass else "nodule"


class Reason(Frozen):
    """One reason for a suspicion score: `feature` is `value`, not `typical`, and adds `shift`."""

    feature: str
    value: float
    typical: float
    shift: float
    text: str


class Place(Frozen):
    """Where a point lies in the other scan. `sure` says that the lung around it lined up."""

    center_lps_mm: Point
    covered: bool
    sure: bool


class Visit(Frozen):
    """A nodule as it was measured at one exam, `days_ago` days before the present one.

    It is `cleared` if a clinician then called it stable or benign: earlier growth is settled.
    """

    days_ago: int
    study_date: date | None = None
    density: Density
    long_axis_mm: float
    short_axis_mm: float
    mean_diameter_mm: float
    solid_part_mm: float
    volume_mm3: float
    lung_rads: Category | None = None
    cleared: bool = False


class Opacity(Frozen):
    """A region of lung without air, outside any marked nodule. Ids are O1, O2 and so on."""

    id: str
    side: Side
    volume_ml: float
    center_lps_mm: Point


class Nodule(Outlined):
    """A nodule of the present exam, with its scores and ratings.

    `confidence` is the detector's: the prior's for one that was followed from there, and 1 for
    one that the user gave or drew. `source` names another detector whose mark it is. It is not
    `clear` where the outliner saw no nodule at a given point. `proposed` are the traits that the
    software sees. `timeline` has an entry for each visit, the present one last.

    The fields from `mean_diameter_mm` on are set by `interpret`. A `doubtful` mark counts only
    once a reader accepts it. `urgency` is that of its advice, with the proposals.
    """

    origin: Origin
    source: str | None = None
    clear: bool = True
    proposed: tuple[Trait, ...] = ()
    suspicion: float
    reasons: tuple[Reason, ...] = ()
    score_flags: tuple[str, ...] = ()
    in_prior: Place | None = None

    mean_diameter_mm: float | None = None
    doubtful: bool = False
    rejected_in_prior: bool = False
    may_be_infection: bool = False
    tracking_uid: str | None = None
    prior_id: str | None = None
    change: Change | None = None
    doubling_days: float | None = None
    growth: Growth | None = None
    grown_by_lung_rads: bool | None = None
    lung_rads: Category | None = None
    likely_lung_rads: Category | None = None
    fleischner: str | None = None
    bts: str | None = None
    urgency: Urgency = Urgency.NONE
    rule: str = ""
    brock: float | None = None
    brock_rule: str = ""
    timeline: tuple[Visit, ...] = ()


class PriorNodule(Outlined):
    """A nodule of the earlier exam. One that is not `marked` was outlined for this comparison.

    `settled` is the clinician's word on one that was not found again. `earlier_visits` are those
    before the prior, counted back from it.

    A `missed` one is from a still earlier exam, and the prior's result lacks it. Its centre is its
    place in the prior. Unless it could be `measured` there, its sizes are those of its last visit.
    """

    marked: bool = True
    missed: bool = False
    measured: bool = True
    lung_rads: Category | None = None
    in_current: Place | None = None
    settled: bool = False
    urgency: Urgency = Urgency.NONE
    tracking_uid: str | None = None
    earlier_visits: tuple[Visit, ...] = ()


class WeakMark(Frozen):
    """A candidate below the operating point.

    One that was a nodule before the threshold rose keeps its `id` and its packed `outline`. It is
    `withheld` if the detector's own threshold would show it.
    """

    center_lps_mm: Point
    diameter_mm: float
    confidence: float
    source: str | None = None
    id: str | None = None
    outline: str | None = None
    withheld: bool = False


class ScanFacts(Frozen):
    """What the scan's own files say of it.

    `patient_key` tells patients apart without naming them, and `signature` tells scans apart.
    `age_years` and `sex` count where the clinician gave none.
    """

    name: str
    signature: str
    center_lps_mm: Point
    slice_thickness_mm: float
    series_uid: str | None = None
    study_date: date | None = None
    patient_key: str | None = None
    age_years: float | None = None
    sex: Literal["female", "male"] | None = None
    whole_lungs: bool = False


class Prior(Frozen):
    """The earlier exam. `not_found` names its nodules that have no match now.

    `rejected` are the marks that its reader rejected. `last_number` is the highest that any
    earlier exam gave a nodule.
    """

    scan: ScanFacts
    interval_days: int
    warnings: tuple[str, ...] = ()
    nodules: tuple[PriorNodule, ...]
    not_found: tuple[str, ...] = ()
    rejected: tuple[PriorNodule, ...] = ()
    last_number: int = 0

    def nodule(self, id: str) -> PriorNodule:
        return next(nodule for nodule in self.nodules if nodule.id == id)

    def days_since(self, before: PriorNodule) -> int:
        """How long ago one of its nodules was last measured."""
        return self.interval_days + (0 if before.measured else before.earlier_visits[-1].days_ago)


class Conclusion(Frozen):
    """The category and the advice for the exam as a whole.

    `lung_rads` is the highest category of all that is shown. `likely_lung_rads` is what the
    accepted and the confident marks give, with the proposals. Both are None under another
    guideline, and where nothing is marked and no reader has confirmed that. `look_at` names the
    marks, opacities and lost nodules ("N3", "O1", "prior N2") that a reader must settle. Every
    view shows `headline` and `advice` as they are.
    """

    guideline: Guideline = "Lung-RADS v2022"
    lung_rads: str | None = None
    likely_lung_rads: str | None = None
    look_at: tuple[str, ...] = ()
    headline: str = ""
    meaning: str = ""
    advice: str = ""
    rule: str = ""


class SignOff(Frozen):
    """Who signed a finished read, and when."""

    name: str
    organization: str = ""
    at: datetime


class Findings(Frozen):
    """All that is known of one exam.

    `operating_point` is None where points were given and nothing was searched for. `assumptions`
    make the conclusion provisional, and `notes` say where facts came from.
    """

    format: Literal[1] = 1
    scan: ScanFacts
    versions: dict[str, str]
    operating_point: float | None
    warnings: tuple[str, ...] = ()
    scan_warnings: tuple[str, ...] = ()
    seconds: dict[str, float]
    patient: Patient = Patient()
    exam: Exam = Exam()
    conclusion: Conclusion = Conclusion()
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    nodules: tuple[Nodule, ...]
    rejected: tuple[Nodule, ...] = ()
    lobe_sources: dict[Side, Literal["fissures", "position", "segmentation"]] = Field(default={})
    opacities: tuple[Opacity, ...] = ()
    weak_marks: tuple[WeakMark, ...] = ()
    prior: Prior | None = None
    reviewed: bool = False
    signed: SignOff | None = None

    @property
    def every_nodule(self) -> tuple[Nodule, ...]:
        return (*self.nodules, *self.rejected)

    @property
    def last_number(self) -> int:
        """The highest number that this exam or an earlier one gave a nodule."""
        prior = self.prior
        earlier = [before for before in prior.nodules if before.marked] if prior else []
        ids = [nodule.id for nodule in (*self.every_nodule, *earlier)]
        numbers = [int(id[1:]) for id in (*ids, *(mark.id for mark in self.weak_marks)) if id]
        return max([prior.last_number if prior else 0, *numbers])

    @property
    def is_provisional(self) -> bool:
        """Whether it rests on assumptions that no reader has signed for."""
        return bool(self.assumptions) and not self.signed

    @property
    def guideline(self) -> Guideline:
        if self.exam.guideline == "bts":
            return "BTS 2015"
        return "Fleischner 2017" if self.exam.purpose == "incidental" else "Lung-RADS v2022"

    @property
    def known_patient(self) -> Patient:
        """The facts that were given, with the scan's age and sex where they were not."""
        recorded = {"age_years": self.scan.age_years, "sex": self.scan.sex}
        return Patient.model_validate(recorded | self.patient.model_dump(exclude_none=True))

    def nodule(self, id: str) -> Nodule:
        for nodule in self.every_nodule:
            if nodule.id == id:
                return nodule
        raise InputError(f"There is no nodule {id}")

    def with_nodules(self, nodules: Sequence[Nodule]) -> "Findings":
        """These nodules, in the order of their ids, with the rejected ones set apart."""
        ordered = sorted(nodules, key=lambda nodule: int(nodule.id[1:]))
        kept = tuple(nodule for nodule in ordered if nodule.decision.state != "rejected")
        rejected = tuple(nodule for nodule in ordered if nodule.decision.state == "rejected")
        return self.model_copy(update={"nodules": kept, "rejected": rejected})


@dataclass(frozen=True)
class PriorImages:
    """The earlier CT around its lungs, and a mask by each prior nodule's id."""

    volume: Volume
    masks: dict[str, Mask]


@dataclass(frozen=True)
class Analysis:
    """Findings with their images: the masks of nodules and opacities by id, lungs and lobes.

    A rejected nodule whose segment was deleted has no mask.
    """

    findings: Findings
    masks: dict[str, Mask]
    lungs: dict[Side, Mask]
    prior: PriorImages | None = None
    opacity_masks: dict[str, Mask] = field(default_factory=dict)
    lobes: dict[tuple[Side, Lobe], Mask] = field(default_factory=dict)

    def updated(self, **fields: Any) -> "Analysis":
        """With these fields of the findings replaced."""
        return replace(self, findings=self.findings.model_copy(update=fields))

    def with_nodule(self, nodule: Nodule, mask: Mask | None) -> "Analysis":
        """With this nodule added, or in place of the one with its id."""
        others = [other for other in self.findings.every_nodule if other.id != nodule.id]
        masks = self.with_nodules(others).masks | ({nodule.id: mask} if mask else {})
        return replace(self, masks=masks).with_nodules([*others, nodule])

    def with_fields(self, id: str, **fields: Any) -> "Analysis":
        """With these fields of one nodule replaced."""
        nodule = self.findings.nodule(id).model_copy(update=fields)
        return self.with_nodule(nodule, self.masks.get(id))

    def with_nodules(self, nodules: Sequence[Nodule]) -> "Analysis":
        """With these nodules, and the masks of no others."""
        ids = {nodule.id for nodule in nodules}
        return replace(
            self,
            findings=self.findings.with_nodules(nodules),
            masks={id: mask for id, mask in self.masks.items() if id in ids},
        )

"""One nodule of an exam: its outline's measurements, its scores, and its rating."""

from datetime import date
from typing import Any, Literal

from pydantic import model_validator

from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.measures import Calipers, Location, Measurements, Point
from LungCADLib.guidelines.advice import Urgency
from LungCADLib.guidelines.facts import Category, Density, Frozen, Trait
from LungCADLib.guidelines.growth import Change, Growth
from LungCADLib.guidelines.size import Size

Origin = Literal["detected", "followed", "given", "drawn"]
# The largest of three planes is a little larger by chance, so the axial one has this head start.
OTHER_PLANE_MARGIN_MM = 1.0


class Outlined(Location, Measurements):
    """A measured outline, with a clinician's corrections applied. `axial` stays as measured."""

    id: str
    confidence: float
    decision: Decision = Decision()

    def __repr__(self) -> str:
        facts = (f"{self.size.mean_mm:.1f} mm {self.density}", self.place, self.decision.state)
        return f"<{type(self).__name__} {self.name}: {', '.join(filter(None, facts))}>"

    __str__ = __repr__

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
    """Where a point lies in the other scan. `sure` says that the lung around it lined up.

    It is not `visible` where that scan does not show the nodule clearly enough to measure.
    """

    center_lps_mm: Point
    covered: bool
    sure: bool
    visible: bool = True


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


class Interpreted(Frozen):
    """What `interpret` works out for a nodule, and works out anew after every change.

    A `doubtful` mark counts only once a reader accepts it. `urgency` is that of its advice, with
    the proposals. It has `advice` of its own under a guideline without categories. `timeline` has
    an entry for each visit, the present one last.
    """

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
    advice: str | None = None
    # The same advice under its guideline's name, where programs for 0.1.0 and 0.2.0 look for it.
    fleischner: str | None = None
    bts: str | None = None
    urgency: Urgency = Urgency.NONE
    rule: str = ""
    brock: float | None = None
    brock_rule: str = ""
    timeline: tuple[Visit, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _with_advice(cls, stored: Any) -> Any:
        """Results of 0.1.0 and 0.2.0 have no `advice`."""
        if not isinstance(stored, dict):
            return stored
        return {"advice": stored.get("fleischner") or stored.get("bts")} | stored


class Nodule(Interpreted, Outlined):
    """A nodule of the present exam, with its scores and ratings.

    `confidence` is the detector's: the prior's for one that was followed from there, and 1 for
    one that the user gave or drew. `source` names another detector whose mark it is. It is not
    `clear` where the outliner saw no nodule at a given point. `proposed` are the traits that the
    software sees.
    """

    origin: Origin
    source: str | None = None
    clear: bool = True
    proposed: tuple[Trait, ...] = ()
    suspicion: float
    reasons: tuple[Reason, ...] = ()
    score_flags: tuple[str, ...] = ()
    in_prior: Place | None = None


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

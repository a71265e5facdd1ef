"""The earlier exam that this one is compared with, which is called its prior."""

from dataclasses import dataclass
from datetime import date

from LungCADLib.findings.exam import ScanFacts
from LungCADLib.findings.nodule import Outlined, Place, Visit
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.advice import Urgency
from LungCADLib.guidelines.facts import Category, Density, Frozen


class LikeForLike(Frozen):
    """An earlier nodule as it would measure on today's scan, by today's outliner, in one plane.

    `basis` is a digest of the two outlines that it was worked out for. It no longer holds once
    either of them changes.
    """

    basis: str
    density: Density
    long_axis_mm: float
    short_axis_mm: float
    solid_part_mm: float
    volume_mm3: float
    dense_volume_mm3: float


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
    like_for_like: LikeForLike | None = None


class Prior(Frozen):
    """The earlier exam. `not_found` names its nodules that have no match now.

    `rejected` are the marks that its reader rejected. `last_number` is the highest that any
    earlier exam gave a nodule. `outliner` is the version of the model that outlined it.
    """

    scan: ScanFacts
    interval_days: int
    warnings: tuple[str, ...] = ()
    nodules: tuple[PriorNodule, ...]
    not_found: tuple[str, ...] = ()
    rejected: tuple[PriorNodule, ...] = ()
    last_number: int = 0
    outliner: str | None = None

    def nodule(self, id: str) -> PriorNodule:
        return next(nodule for nodule in self.nodules if nodule.id == id)

    def days_since(self, before: PriorNodule) -> int:
        """How long ago one of its nodules was last measured."""
        return self.interval_days + (0 if before.measured else before.earlier_visits[-1].days_ago)


class UnusedPrior(Frozen):
    """An earlier exam that is known to exist, but could not be compared with.

    `reason` continues "The earlier CT could not be compared: ", and names no patient or path.
    """

    reason: str
    study_date: date | None = None
    lung_rads: Category | None = None


@dataclass(frozen=True)
class PriorImages:
    """The earlier CT around its lungs, and a mask by each prior nodule's id."""

    volume: Volume
    masks: dict[str, Mask]

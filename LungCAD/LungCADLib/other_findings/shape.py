"""What every finding that is no nodule has, so that reports and panels need not know its kind."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.facts import Frozen, Lobe, Patient, Point, Side, State
from LungCADLib.imaging.scan import Scan

Grade = Literal["none", "mild", "moderate", "severe"]


@dataclass(frozen=True)
class ChestImages:
    """A scan with its anatomy and its nodules' outlines: all that a finding is measured on.

    `lungs`, `opaque` (the lung that holds no air) and `coarse_hu` share one grid of 2 mm. `organs`
    is empty with a chest model that knows none.
    """

    scan: Scan
    coarse_hu: Volume
    lungs: Mapping[Side, Mask]
    lobes: Mapping[tuple[Side, Lobe], Mask]
    organs: Mapping[str, Mask]
    opaque: Mask
    nodules: Sequence[Mask]


class Measurement(NamedTuple):
    """One number for a table or a DICOM report. `unit` is a UCUM code, such as "mL" or "%"."""

    name: str
    value: float
    unit: str


class OtherDecision(Frozen):
    """What a reader decided about a finding. A `grade` replaces the measured one."""

    state: State = "proposed"
    grade: Grade | None = None


class OtherFinding(Frozen):
    """A finding that is no nodule. Its picture goes through `center_lps_mm`.

    To add a kind, subclass this in a file of its own, and give `Findings` a field of that type:
    a tuple if an exam can have several, and else an optional one.
    """

    # The kind's field of `Findings`, which is also its key in findings.json.
    kind: ClassVar[str]
    title: ClassVar[str]
    # What it is and where, each as Slicer writes a code: scheme, value and meaning.
    code: ClassVar[str]
    site_code: ClassVar[str] = "SCT^39607008^Lung"
    color: ClassVar[tuple[float, float, float]]
    # The width and the level of the window in which it is best seen.
    window_hu: ClassVar[tuple[float, float]] = (1500, -600)
    is_graded: ClassVar[bool] = False
    # Whether leaving it out would falsely reassure. It then counts until a reader rejects it.
    counts_unless_rejected: ClassVar[bool] = False

    id: str
    center_lps_mm: Point | None = None
    decision: OtherDecision = OtherDecision()

    @classmethod
    def find(cls, chest: ChestImages) -> Sequence[tuple[Self, Mask | None]]:
        """Each finding of this kind in the images, with its mask if it has one."""
        return []

    @property
    def label(self) -> str:
        """Its name in a list or a picture."""
        return self.title

    @property
    @abstractmethod
    def sentence(self) -> str:
        """What a report says of it, by the reader's grade where there is one."""

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        return ()

    @property
    def measured_grade(self) -> Grade | None:
        return None

    @property
    def grade(self) -> Grade | None:
        return self.decision.grade or self.measured_grade

    @property
    def patient_facts(self) -> Patient:
        """What it tells of the patient. A fact that the clinician gave overrules it."""
        return Patient()

    @property
    def warning(self) -> str:
        """A warning if it could hide a nodule, and else nothing."""
        return ""

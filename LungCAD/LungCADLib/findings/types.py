"""What an analysis found. The scene, the tables and the stored files are all drawn from this."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict

from LungCADLib.imaging.volume import Mask

Density = Literal["solid", "part-solid", "non-solid"]
Side = Literal["right", "left"]
Lobe = Literal["upper", "middle", "lower"]
Plane = Literal["axial", "coronal", "sagittal"]
Point = Annotated[
    tuple[float, float, float], BeforeValidator(lambda lps_mm: tuple(np.round(lps_mm, 2).tolist()))
]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Calipers(Frozen):
    """A long axis, and the longest short axis at right angles to it on the same slice."""

    plane: Plane
    long_mm: float
    short_mm: float
    long_ends_lps_mm: tuple[Point, Point]
    short_ends_lps_mm: tuple[Point, Point]


class Measurements(Frozen):
    """What follows from a CT and a mask alone.

    `long_axis_mm` and `short_axis_mm` are axial. `largest` is None where the slices are too thick
    to trust another plane. A solid nodule is its own solid part, and a non-solid one has none.
    """

    center_lps_mm: Point
    long_axis_mm: float
    short_axis_mm: float
    volume_mm3: float
    equivalent_diameter_mm: float
    mean_hu: float
    density: Density
    solid_volume_mm3: float
    solid_part: Calipers | None
    axial: Calipers
    largest: Calipers | None


class Location(Frozen):
    """Each is None where the scan can't tell."""

    side: Side | None
    lobe: Lobe | None
    lobe_source: Literal["position", "segmentation"] | None
    series_number: int | None
    image_number: int | None


class Nodule(Location, Measurements):
    """`confidence` is the detector's, and 1 at a point that the user gave."""

    id: str
    origin: Literal["detected", "given"]
    confidence: float

    @property
    def place(self) -> str:
        """Such as "right upper lobe"."""
        if self.side is None:
            return ""
        return f"{self.side} {self.lobe} lobe" if self.lobe else f"{self.side} lung"


class WeakMark(Frozen):
    """A candidate below the operating point. It has no outline yet."""

    center_lps_mm: Point
    diameter_mm: float
    confidence: float


class ScanFacts(Frozen):
    """`patient_key` tells patients apart without naming them."""

    name: str
    slice_thickness_mm: float
    series_uid: str | None = None
    study_date: date | None = None
    patient_key: str | None = None


class Findings(Frozen):
    """`operating_point` is None where points were given and nothing was searched for."""

    format: Literal[1] = 1
    scan: ScanFacts
    versions: dict[str, str]
    operating_point: float | None
    warnings: tuple[str, ...]
    seconds: dict[str, float]
    nodules: tuple[Nodule, ...]
    weak_marks: tuple[WeakMark, ...]


@dataclass(frozen=True)
class Analysis:
    """Findings with their masks: one by each nodule's id, and one by side for each lung."""

    findings: Findings
    masks: dict[str, Mask]
    lungs: dict[Side, Mask]

"""How large a nodule is, and where."""

from typing import Literal

from LungCADLib.guidelines.facts import Density, Frozen
from LungCADLib.guidelines.facts import Lobe as Lobe
from LungCADLib.guidelines.facts import Point as Point
from LungCADLib.guidelines.facts import Side as Side

Plane = Literal["axial", "coronal", "sagittal"]


class Calipers(Frozen):
    """A long axis, and the longest short axis at right angles to it on the same slice."""

    plane: Plane
    long_mm: float
    short_mm: float
    long_ends_lps_mm: tuple[Point, Point]
    short_ends_lps_mm: tuple[Point, Point]

    @property
    def mean_mm(self) -> float:
        return (self.long_mm + self.short_mm) / 2


class Measurements(Frozen):
    """A nodule's size and density, as a CT and a mask alone give them.

    `long_axis_mm` and `short_axis_mm` are axial. `largest` is None where the slices are too thick
    to trust another plane. A solid nodule is its own solid part, and a non-solid one has none.
    `dense_volume_mm3` is what is as dense as solid tissue, whatever the type. `mean_hu` leaves out
    the rim.
    """

    center_lps_mm: Point
    long_axis_mm: float
    short_axis_mm: float
    volume_mm3: float
    equivalent_diameter_mm: float
    mean_hu: float
    density: Density
    solid_volume_mm3: float
    dense_volume_mm3: float
    solid_part: Calipers | None
    axial: Calipers
    largest: Calipers | None


class Location(Frozen):
    """Where a nodule lies. A field is None where the scan can't tell."""

    side: Side | None = None
    lobe: Lobe | None = None
    lobe_source: Literal["position", "fissures", "segmentation", "reader"] | None = None
    series_number: int | None = None
    image_number: int | None = None

    @property
    def place(self) -> str:
        """Such as "right upper lobe"."""
        if self.side is None:
            return ""
        return f"{self.side} {self.lobe} lobe" if self.lobe else f"{self.side} lung"

"""A nodule's size as the guidelines take it."""

from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

from LungCADLib.guidelines.facts import Density

LARGEST_NODULE_MM = 30


@dataclass(frozen=True)
class Size:
    """Two axes on one slice, and the mean and longest diameter of a part-solid nodule's core."""

    density: Density
    long_mm: float
    short_mm: float
    solid_part_mm: float = 0.0
    solid_long_mm: float = 0.0

    @property
    def mean_mm(self) -> float:
        return half_up((half_up(self.long_mm) + half_up(self.short_mm)) / 2)

    @property
    def is_mass(self) -> bool:
        return self.mean_mm > LARGEST_NODULE_MM

    @property
    def is_small_solid(self) -> bool:
        """Whether it is solid and under 10 mm, so that a benign juxtapleural shape can count."""
        return self.density == "solid" and self.mean_mm < 10

    @property
    def whole_mm(self) -> int:
        """Fleischner's size. It is rounded once, so axes of 5.5 and 5.4 mm give 5."""
        return int(half_up((half_up(self.long_mm) + half_up(self.short_mm)) / 2, 0))

    @property
    def solid_mm(self) -> float:
        """The solid part's mean diameter: all of a solid nodule, and none of a non-solid one."""
        part_mm = min(half_up(self.solid_part_mm), self.mean_mm)
        return {"solid": self.mean_mm, "part-solid": part_mm, "non-solid": 0.0}[self.density]


def half_up(value: float, digits: int = 1) -> float:
    """Round ties up, as a person would. `round` would give 5.9 for 5.95, and 2 for 2.5."""
    return float(Decimal(f"{value:.9f}").quantize(Decimal(10) ** -digits, ROUND_HALF_UP)) + 0.0

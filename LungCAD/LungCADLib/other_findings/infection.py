"""Likely infection: one finding in place of many patchy marks."""

from LungCADLib.guidelines.facts import Point, Side
from LungCADLib.other_findings.shape import Measurement, OtherFinding


class Infection(OtherFinding):
    """Stands for the marks in `Findings.patches`, and is placed at the largest of them.

    It follows from the marks and not from the images, so `findings/patterns.py` finds it.
    """

    kind = "infection"
    title = "Likely infection"
    code = "DCM^112120^Ground glass opacity"
    color = (0.3, 0.8, 0.85)
    counts_unless_rejected = True

    id: str = "infection"
    center_lps_mm: Point
    sides: tuple[Side, ...]
    patch_count: int
    largest_mm: float

    @property
    def sentence(self) -> str:
        lungs = f"the {self.sides[0]} lung" if len(self.sides) == 1 else "both lungs"
        return (
            f"Patchy opacities in {lungs}, up to {self.largest_mm:.0f} mm, in keeping with "
            "infection or inflammation."
        )

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        return (
            Measurement("Patches", self.patch_count, "1"),
            Measurement("Largest patch", self.largest_mm, "mm"),
        )

"""Many round solid nodules, which together look like metastases."""

from LungCADLib.guidelines.facts import Point
from LungCADLib.other_findings.shape import Measurement, OtherFinding


class Metastases(OtherFinding):
    """A remark on the nodules as a group, placed at the largest. Each stays a nodule of its own.

    It follows from the marks and not from the images, so `findings/patterns.py` finds it.
    """

    kind = "metastases"
    title = "Possible metastases"
    code = "SCT^27925004^Nodule"
    color = (1.0, 0.35, 0.25)

    id: str = "metastases"
    center_lps_mm: Point
    nodule_count: int

    @property
    def sentence(self) -> str:
        return f"The {self.nodule_count} round solid nodules look like metastases."

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        return (Measurement("Round solid nodules", self.nodule_count, "1"),)

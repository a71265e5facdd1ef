"""Coronary calcium, which a reader grades by eye.

LungCAD gives no score of its own: an estimate from thick slices can be two grades too low, and a
wrong score is worse than none.
"""

from LungCADLib.other_findings.shape import OtherFinding


class CoronaryCalcium(OtherFinding):
    """A reader's grade. `agatston` is part of findings.json, and is never set."""

    kind = "coronary_calcium"
    title = "Coronary calcium"
    code = "SCT^29483008^Calcified atheromatous plaque"
    site_code = "SCT^41801008^Coronary artery"
    color = (1.0, 0.55, 0.1)
    window_hu = (500, 100)
    is_graded = True

    id: str = "calcium"
    agatston: None = None

    @property
    def sentence(self) -> str:
        if self.grade is None:
            return "Coronary calcium was not graded."
        amount = "No" if self.grade == "none" else self.grade.capitalize()
        return f"{amount} coronary calcium, by eye."

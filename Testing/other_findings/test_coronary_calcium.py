import pytest

from LungCADLib.other_findings.coronary_calcium import CoronaryCalcium
from LungCADLib.other_findings.shape import OtherDecision


@pytest.mark.parametrize(
    ("grade", "sentence"),
    [
        (None, "Coronary calcium was not graded."),
        ("none", "No coronary calcium, by eye."),
        ("severe", "Severe coronary calcium, by eye."),
    ],
)
def test_the_report_gives_the_readers_grade_and_never_a_score(grade, sentence):
    graded = CoronaryCalcium(decision=OtherDecision(grade=grade))
    assert (graded.sentence, graded.measurements) == (sentence, ())
    assert graded.model_dump()["agatston"] is None

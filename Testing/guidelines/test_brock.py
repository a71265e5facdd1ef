import pytest

from LungCADLib.guidelines.brock import brock_risk
from LungCADLib.guidelines.facts import Patient

KNOWN = {"age_years": 60, "sex": "male", "family_history": False, "emphysema": False}


@pytest.mark.parametrize(
    ("age", "sex", "family", "emphysema", "nodule", "expected"),
    [
        (62, "male", False, False, ("solid", 4, False, 4, False), 0.00112),
        (45, "female", False, False, ("solid", 8, False, 1, False), 0.01917),
        (60, "female", False, False, ("non-solid", 10, True, 2, False), 0.08162),
        (65, "male", False, True, ("part-solid", 12, True, 1, False), 0.17849),
        (72, "male", True, True, ("solid", 18, True, 1, True), 0.56671),
    ],
)
def test_worked_values(age, sex, family, emphysema, nodule, expected):
    patient = Patient(age_years=age, sex=sex, family_history=family, emphysema=emphysema)
    assert brock_risk(patient, *nodule).probability == pytest.approx(expected, abs=6e-6)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("age_years", "age"),
        ("sex", "sex"),
        ("family_history", "family history"),
        ("emphysema", "emphysema"),
        ("upper", "lobe"),
        ("spiculated", "spiculation"),
    ],
)
def test_a_missing_input_gives_no_score_and_is_named(name, words):
    given = KNOWN | {"upper": False, "spiculated": False, name: None}
    upper, spiculated = given.pop("upper"), given.pop("spiculated")
    risk = brock_risk(Patient(**given), "solid", 9, upper, 1, spiculated)
    assert risk == (None, f"No score without: {words}.")

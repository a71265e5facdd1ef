import pytest

from LungCADLib.guidelines.advice import Finding, History
from LungCADLib.guidelines.brock import brock_bounds, brock_risk
from LungCADLib.guidelines.bts import advise
from LungCADLib.guidelines.facts import NoduleFacts, Patient
from LungCADLib.guidelines.size import Size

LOW, HIGH, UNKNOWN = (0.02, 0.09), (0.1, 0.1), (0.02, 0.3)
SURVEILLANCE = "CT at 3 months and at 1 year."


def text(volume_mm3, history=None, risk=LOW, mm=7, density="solid", **facts):
    finding = Finding(Size(density, mm, mm), NoduleFacts(**facts), history or History(), volume_mm3)
    return advise(finding, risk).text


def after(days, doubling_days=None):
    stable_days = 0 if doubling_days else days
    return History("seen", None, days, None, not stable_days, days, stable_days, doubling_days)


def test_a_solid_nodule_goes_by_its_volume_and_then_by_brock():
    assert [text(79), text(80), text(299, risk=HIGH)] == ["Discharge.", SURVEILLANCE, SURVEILLANCE]
    assert (text(300), text(300, risk=HIGH)) == (SURVEILLANCE, "PET/CT.")
    assert text(300, risk=UNKNOWN).startswith("PET/CT if the Brock risk is 10% or more")
    assert text(40, History("new")) == SURVEILLANCE


def test_without_a_volume_the_longest_diameter_counts():
    texts = [text(None, mm=mm, risk=HIGH) for mm in (4.9, 5, 6, 8)]
    assert texts == ["Discharge.", "CT at 1 year from the first scan.", SURVEILLANCE, "PET/CT."]
    assert text(None, after(365)) == "CT at 2 years from the first scan."


@pytest.mark.parametrize(
    ("history", "words"),
    [
        (after(91), "CT at 1 year"),
        (after(91, 250), "Work-up"),
        (after(365, 400), "Work-up"),
        (after(365, 401), "Yearly CT or biopsy"),
        (after(365, 601), "Consider discharge"),
        (after(365), "Discharge"),
    ],
)
def test_follow_up_goes_by_the_doubling_time(history, words):
    assert text(200, history).startswith(words)


def test_subsolid():
    def subsolid(history=None, risk=LOW, mm=7):
        return text(200, history, risk, mm, "non-solid")

    assert (subsolid(mm=4.9), subsolid(mm=5)) == ("Discharge.", "CT at 3 months.")
    assert subsolid(after(91)).startswith("CT at 1, 2 and 4 years")
    assert subsolid(after(91), HIGH) == "Surveillance, biopsy or resection."
    assert subsolid(after(365, 900)) == "Favour resection."


def test_benign_nodules_are_discharged_and_a_mass_is_not():
    assert text(400, benign="fat") == text(400, juxtapleural=True) == "Discharge."
    assert text(40000, mm=42).startswith("Work-up")


def test_the_bounds_of_brock_hold_whatever_the_missing_facts_are():
    known = Patient(age_years=60, sex="male", family_history=False, emphysema=True)
    risk = brock_risk(known, "solid", 12, True, 1, False).probability
    assert brock_bounds(known, "solid", 12, True, False) == (risk, risk)
    lowest, highest = brock_bounds(Patient(age_years=60), "solid", 12, None, None)
    assert lowest < risk < highest

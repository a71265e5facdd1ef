import pytest
from hypothesis import given
from hypothesis import strategies as st

from LungCADLib.guidelines.advice import Finding, History
from LungCADLib.guidelines.facts import NoduleFacts, Patient
from LungCADLib.guidelines.fleischner import GUIDELINE, advise
from LungCADLib.guidelines.size import Size

NONE, OPTIONAL = "No routine follow-up.", "Optional CT at 12 months."
WORK_UP = "Consider CT at 3 months, PET/CT or biopsy."
PERHAPS, SURELY = "; consider another at 18 to 24 months.", ", and at 18 to 24 months."


def nodule(density, mm, solid_mm=0, growing=False, stable_days=0, **facts):
    history = History("seen", growing=growing, known_days=stable_days, stable_days=stable_days)
    return Finding(Size(density, mm, mm, solid_mm), NoduleFacts(**facts), history)


def first(*findings, high_risk=False):
    patient = Patient(risk="high" if high_risk else "low")
    return max(advise(dict(enumerate(findings)), patient).values(), key=lambda a: a.urgency)


@pytest.mark.parametrize(
    ("count", "high_risk", "small", "middle", "large"),
    [
        (1, False, NONE, "CT at 6 to 12 months" + PERHAPS, WORK_UP),
        (1, True, OPTIONAL, "CT at 6 to 12 months" + SURELY, WORK_UP),
        (2, False, NONE, "CT at 3 to 6 months" + PERHAPS, WORK_UP),
        (2, True, OPTIONAL, "CT at 3 to 6 months" + SURELY, WORK_UP),
    ],
)
def test_solid(count, high_risk, small, middle, large):
    def text(mm):
        return first(*[nodule("solid", mm)] * count, high_risk=high_risk).text

    assert (text(5.4), text(5.5), text(8.4)) == (small, middle, middle)
    assert text(8.5) == large


@pytest.mark.parametrize(
    ("densities", "small", "large"),
    [
        (["non-solid"], NONE, "CT at 6 to 12 months; if still there, every 2 years up to 5 years."),
        (
            ["part-solid"],
            NONE,
            "CT at 3 to 6 months; if still there with a solid part under 6 mm, yearly for 5 years.",
        ),
        (
            ["non-solid", "part-solid"],
            "CT at 3 to 6 months; if stable, consider CT at 2 and 4 years.",
            "CT at 3 to 6 months; then go by the most suspicious nodule.",
        ),
    ],
)
def test_subsolid(densities, small, large):
    for mm, text in ((5.4, small), (5.5, large)):
        assert first(*[nodule(density, mm, 3) for density in densities]).text == text


def test_a_large_solid_part_is_called_highly_suspicious():
    assert "highly suspicious" not in first(nodule("part-solid", 12, 5.4)).text
    assert "highly suspicious" in first(nodule("part-solid", 12, 5.5)).text


def test_the_size_is_rounded_once_to_whole_mm():
    sizes = [Size("solid", *axes).whole_mm for axes in ((5.5, 5.4), (6, 5), (7, 6), (9, 8))]
    assert sizes == [5, 6, 7, 9]


def test_the_most_suspicious_decides_though_it_is_not_the_largest():
    assert first(nodule("non-solid", 25), nodule("solid", 9)).text == WORK_UP


def test_benign_nodules_need_no_follow_up_and_are_not_counted():
    fissural, calcified = (
        nodule("solid", 9, juxtapleural=True),
        nodule("solid", 9, benign="calcium"),
    )
    assert first(fissural).text == first(calcified).text == NONE
    assert first(fissural, calcified, nodule("solid", 7)).text.startswith("CT at 6 to 12")


def test_a_growing_nodule_is_never_dismissed():
    assert "growing" in first(nodule("solid", 5, growing=True, juxtapleural=True)).text


def test_a_mass_gets_work_up_whatever_else_there_is():
    assert first(nodule("solid", 6), nodule("solid", 71)).text.startswith("Work-up")
    assert first(nodule("solid", 30.1, stable_days=2000)).text.startswith("Work-up")


def test_a_suspicious_part_solid_nodule_gets_work_up():
    long_core = Finding(Size("part-solid", 15, 15, 7, 8.5))
    for finding in (
        nodule("part-solid", 27, 20),
        long_core,
        nodule("part-solid", 12, 4, spiculated=True),
        nodule("part-solid", 12, 6, stable_days=120),
    ):
        assert first(finding, nodule("non-solid", 5)).text == "PET/CT, biopsy or resection."
    assert first(nodule("part-solid", 15, 8.4)).text.startswith("CT at 3 to 6 months")


@pytest.mark.parametrize(
    ("density", "days", "words"),
    [
        ("solid", 100, "Consider CT at 3 months"),
        ("solid", 365, "Stable so far"),
        ("solid", 1095, "Follow-up is finished"),
        ("non-solid", 1095, "Stable so far"),
        ("non-solid", 1826, "Follow-up is finished"),
    ],
)
def test_a_stable_nodule_comes_to_the_end_of_its_follow_up(density, days, words):
    assert first(nodule(density, 8.5, stable_days=days)).text.startswith(words)


def test_who_is_not_covered():
    for facts in ({"age_years": 34.9}, {"known_cancer": True}, {"immunosuppressed": True}):
        assert "does not cover" in GUIDELINE.exclusion(Patient(**facts))
    for covered in (Patient(age_years=35, known_cancer=False), Patient()):
        assert GUIDELINE.exclusion(covered) is None


@given(st.sampled_from(["solid", "part-solid", "non-solid"]), st.booleans(), st.integers(1, 2))
def test_a_larger_nodule_is_never_less_urgent(density, high_risk, count):
    urgencies = [
        first(*[nodule(density, mm, mm / 2)] * count, high_risk=high_risk).urgency
        for mm in range(1, 40)
    ]
    assert urgencies == sorted(urgencies)

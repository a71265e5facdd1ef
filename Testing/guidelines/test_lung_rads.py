from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from LungCADLib.guidelines.advice import Finding, History
from LungCADLib.guidelines.facts import NoduleFacts
from LungCADLib.guidelines.growth import Measured, Sighting
from LungCADLib.guidelines.lung_rads import advise, has_grown, rank, rate_nodule
from LungCADLib.guidelines.size import Size

NEW = History("new")


def solid(mm):
    return Size("solid", mm, mm)


def part_solid(mm, solid_mm):
    return Size("part-solid", mm, mm, solid_mm)


def non_solid(mm):
    return Size("non-solid", mm, mm)


def seen(earlier, days=365, category=None):
    return History("seen", earlier, days, category)


def category(size, history=None, **facts):
    rating = rate_nodule(size, history, NoduleFacts(**facts))
    assert rating.rule.endswith(".")
    return rating.category


@pytest.mark.parametrize(
    ("long_mm", "short_mm", "mean_mm"),
    [(6.0, 5.9, 6.0), (6.3, 6.2, 6.3), (8.1, 7.8, 8.0), (5.95, 5.85, 6.0), (5.94, 5.94, 5.9)],
)
def test_axes_and_their_mean_are_rounded_half_up(long_mm, short_mm, mean_mm):
    size = Size("solid", long_mm, short_mm)
    assert size.mean_mm == mean_mm
    assert category(size) == category(solid(mean_mm))
    assert f"{mean_mm} mm" in rate_nodule(size).rule


@pytest.mark.parametrize(
    ("history", "cells"),
    [
        (None, {1: "2", 5.9: "2", 6: "3", 7.9: "3", 8: "4A", 14.9: "4A", 15: "4B", 70: "4B"}),
        (NEW, {1: "2", 3.9: "2", 4: "3", 5.9: "3", 6: "4A", 7.9: "4A", 8: "4B"}),
        (seen(solid(2)), {3.6: "4A", 7.9: "4A", 8: "4B"}),
    ],
    ids=["baseline", "new", "growing"],
)
def test_solid(history, cells):
    assert {mm: category(solid(mm), history) for mm in cells} == cells


@pytest.mark.parametrize(
    ("history", "cells"),
    [
        (
            None,
            {
                (5.9, 5): "2",
                (6, 1): "3",
                (40, 5.9): "3",
                (9, 6): "4A",
                (9, 7.9): "4A",
                (9, 8): "4B",
            },
        ),
        (NEW, {(5.9, 5): "3", (6, 1): "4A", (40, 3.9): "4A", (6, 4): "4B"}),
        (seen(non_solid(5)), {(5, 1): "4A", (5, 3.9): "4A", (5, 4): "4B"}),
        (
            seen(part_solid(12, 2)),
            {(12, 3.5): "3", (12, 3.6): "4A", (12, 3.9): "4A", (12, 4): "4B"},
        ),
        (seen(part_solid(12, 5), category="3"), {(12, 5): "2", (14, 5): "3", (14, 6.5): "4A"}),
    ],
    ids=["baseline", "new", "solid part new", "solid part growing", "only the haze growing"],
)
def test_part_solid(history, cells):
    assert {mm: category(part_solid(*mm), history) for mm in cells} == cells


@pytest.mark.parametrize(
    ("history", "cells"),
    [
        (None, {29.9: "2", 30: "3"}),
        (NEW, {29.9: "2", 30: "3"}),
        (seen(non_solid(10)), {10: "2", 29.9: "2", 30: "3"}),
        (seen(non_solid(29.5)), {29.9: "2", 30: "3"}),
        (seen(non_solid(35)), {35: "2", 36.5: "2", 36.6: "3"}),
        (seen(non_solid(35), days=90), {35: "3"}),
    ],
    ids=["baseline", "new", "growing", "crossing", "large", "too soon to call stable"],
)
def test_non_solid(history, cells):
    assert {mm: category(non_solid(mm), history) for mm in cells} == cells


def test_the_tables_gaps_say_that_the_higher_category_was_taken():
    assert "no row" in rate_nodule(part_solid(9, 5), NEW).rule
    assert "no row" in rate_nodule(non_solid(40), seen(non_solid(32))).rule


def test_juxtapleural():
    for history in (None, NEW, seen(solid(9.5))):
        assert category(solid(9.9), history, juxtapleural=True) == "2"
    assert category(solid(10), juxtapleural=True) == "4A"
    assert category(solid(10), NEW, juxtapleural=True) == "4B"
    assert category(part_solid(9, 7), juxtapleural=True) == "4A"
    assert category(solid(9), seen(solid(6)), juxtapleural=True) == "4B"


def test_airway():
    assert category(solid(9), airway="subsegmental") == "2"
    assert category(solid(3), airway="segmental") == "4A"
    assert category(solid(3), seen(solid(3), 83, "4A"), airway="segmental") == "4A"
    assert category(solid(3), seen(solid(3), 84, "4A"), airway="segmental") == "4B"


def test_what_only_a_clinician_can_give():
    assert category(solid(20), benign="calcium") == category(solid(20), benign="fat") == "1"
    assert category(solid(20), seen(solid(20), category="4B"), benign="work-up") == "2"
    assert [category(solid(mm), suspicious=True) for mm in (5, 6, 8, 15)] == ["2", *["4X"] * 3]
    assert category(solid(7), spiculated=True) == "3"
    assert category(solid(7), seen(solid(6.5)), slow_growth=True) == "4B"
    assert category(part_solid(9, 4), slow_growth=True) == "4B"
    assert category(non_solid(9), slow_growth=True) == "2"
    assert category(solid(4), cyst_category="4A") == "4A"


@pytest.mark.parametrize(
    ("earlier_mm", "now_mm", "days", "grown"),
    [
        (4.0, 5.5, 180, False),
        (6.0, 7.5, 90, False),
        (6.1, 7.6, 90, False),
        (6.0, 7.6, 90, True),
        (6.0, 7.6, 366, True),
        (6.0, 7.6, 420, True),
        (6.0, 8.0, 730, False),
        (6.0, 9.1, 730, True),
    ],
)
def test_growth_is_over_one_and_a_half_mm_within_a_year(earlier_mm, now_mm, days, grown):
    assert has_grown(earlier_mm, now_mm, days) is grown


def test_crossing_a_threshold_reclassifies_without_growth():
    assert category(solid(6.1), seen(solid(5.8), category="2")) == "3"
    assert category(solid(8.0), seen(solid(7.5), 180, "3")) == "4A"


@pytest.mark.parametrize(
    ("mm", "prior", "days", "expected"),
    [
        (7, "3", 167, "3"),
        (7, "3", 168, "2"),
        (5, "3", 90, "3"),
        (10, "4A", 83, "4A"),
        (10, "4A", 84, "3"),
        (10, "4A", 400, "3"),
        (10, "3", 180, "2"),
        (10, "2", 365, "2"),
        (16, "4B", 400, "4B"),
        (7, None, 400, "3"),
        (20, "1", 400, "4B"),
        (20, "0", 400, "4B"),
    ],
)
def test_stepping_down(mm, prior, days, expected):
    for now_mm in (mm, mm - 2):
        assert category(solid(now_mm), seen(solid(mm), days, prior)) == (
            "2" if prior is None and now_mm < 6 else expected
        )


@pytest.mark.parametrize(
    ("size", "history", "text"),
    [
        (solid(5), History(), "Screening CT in 12 months."),
        (solid(7), History(), "Low-dose CT in 6 months."),
        (solid(7.9), NEW, "Low-dose CT in 3 months."),
        (solid(8), History(), "Low-dose CT in 3 months; PET/CT is an option."),
        (part_solid(9, 7.9), NEW, "Diagnostic CT, biopsy or referral."),
        (solid(8), NEW, "Diagnostic CT, PET/CT, biopsy or referral."),
    ],
)
def test_advice(size, history, text):
    assert advise(Finding(size, history=history)).text == text


def test_a_nodule_that_grew_by_volume_is_not_stepped_down():
    history = History("seen", solid(8.5), 91, "4A", growing=True)
    assert category(solid(9.4), history) == "4A"
    assert category(solid(9.4), replace(history, category="2")) == "4A"
    assert category(solid(9.4), history, juxtapleural=True) == "4A"


def test_slow_growth_is_offered_as_4b():
    rating = rate_nodule(solid(13), seen(solid(9), 1000, "2"))
    assert (rating.category, "slow growth" in rating.rule) == ("4B", True)
    assert category(solid(10.5), seen(solid(9), 1000, "2")) == "2"
    yearly = ((730, 5.4), (365, 6), (0, 7))
    course = tuple(Sighting(days, Measured(solid(mm), mm**3)) for days, mm in yearly)
    assert category(solid(7), replace(seen(solid(6), category="2"), course=course)) == "4B"
    assert category(non_solid(13), seen(non_solid(9), 1000, "2")) == "2"


def test_a_growing_airway_nodule_does_not_stay_benign():
    assert category(solid(6), seen(solid(4), category="2"), airway="subsegmental") == "4A"
    assert category(solid(9), seen(solid(6), category="2"), airway="subsegmental") == "4B"
    assert category(solid(6), seen(solid(4), 30, "4A"), airway="segmental") == "4B"


DENSITIES = st.sampled_from(["solid", "part-solid", "non-solid"])
TENTHS = st.integers(10, 400).map(lambda tenths: tenths / 10)
EARLIER = st.builds(
    lambda density, mm, part: Size(density, mm, mm, part), DENSITIES, TENTHS, TENTHS
)
PRIOR = st.sampled_from([None, "0", "1", "2", "3", "4A", "4B", "4X"])
HISTORIES = st.one_of(
    st.sampled_from([History(), NEW]),
    st.builds(seen, EARLIER, st.integers(1, 900), PRIOR),
    st.builds(History, st.just("seen"), category=PRIOR, growing=st.booleans()),
)
FACTS = st.builds(
    NoduleFacts,
    juxtapleural=st.booleans(),
    suspicious=st.booleans(),
    airway=st.sampled_from([None, None, "subsegmental", "segmental"]),
)


@settings(max_examples=250)
@given(DENSITIES, HISTORIES, FACTS, st.floats(0.05, 1))
def test_a_larger_nodule_never_gets_a_lower_category(density, history, facts, solid_share):
    sizes = [Size(density, mm / 2, mm / 2, solid_share * mm / 2) for mm in range(2, 84)]
    ranks = [rank(rate_nodule(size, history, facts).category) for size in sizes]
    assert ranks == sorted(ranks)

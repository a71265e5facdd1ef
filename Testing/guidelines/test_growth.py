import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from LungCADLib.guidelines.growth import Measured, compare, doubling_days
from LungCADLib.guidelines.size import Size


def ball_mm3(mm):
    return math.pi / 6 * mm**3


def solid(mm, volume_mm3=None):
    return Measured(Size("solid", mm, mm), volume_mm3 or ball_mm3(mm), ball_mm3(mm))


def subsolid(core_mm, density="part-solid"):
    return Measured(Size(density, 14, 14, core_mm), ball_mm3(14), ball_mm3(core_mm))


@pytest.mark.parametrize(
    ("earlier", "now", "days", "percent", "expected_days"),
    [
        (solid(4), solid(5.5), 180, 160, 130.6),
        (solid(6), solid(7.5), 90, 95, 93.2),
        (solid(5.8, 100), solid(6.2, 125), 90, 25, 279.6),
    ],
)
def test_worked_values(earlier, now, days, percent, expected_days):
    growth = compare(earlier, now, days)
    assert (growth.change, growth.doubling_days) == ("growing", expected_days)
    assert round(growth.volume_percent) == percent


@pytest.mark.parametrize(("now_mm3", "days"), [(124.9, 90), (50, 90), (200, 0), (200, -5)])
def test_no_doubling_time_within_noise_for_shrinkage_or_without_an_interval(now_mm3, days):
    assert doubling_days(100, now_mm3, days) is None


@pytest.mark.parametrize(
    ("earlier", "now", "change"),
    [
        (solid(6, 100), solid(6, 124.9), "stable"),
        (solid(6, 100), solid(6, 75.1), "stable"),
        (solid(6, 100), solid(6, 75), "shrinking"),
        (solid(30, 9000), solid(31.9, 11000), "stable"),
        (solid(30, 9000), solid(32, 9900), "growing"),
        (solid(30, 9000), solid(32, 9800), "stable"),
        (solid(30, 9000), replace(solid(32, 5000), axes_given=True), "growing"),
        (subsolid(5), subsolid(5.9), "stable"),
        (subsolid(5), subsolid(6.3), "growing"),
        (subsolid(6.3), subsolid(5), "stable"),
        (subsolid(0, "non-solid"), subsolid(3), "growing"),
        (subsolid(2.4, "non-solid"), subsolid(2.6), "stable"),
    ],
)
def test_any_of_the_three_can_grow(earlier, now, change):
    assert compare(earlier, now, 365).change == change


@given(st.floats(2, 60), st.integers(1, 2000))
def test_a_doubling_is_always_called_and_takes_the_interval(mm, days):
    growth = compare(solid(mm), solid(mm * 2 ** (1 / 3)), days)
    assert (growth.change, growth.doubling_days) == ("growing", days)


def test_a_nodule_whose_solid_part_rose_is_never_shrinking():
    def contracted(core_mm, density):
        return Measured(Size(density, 11, 11, core_mm), ball_mm3(11), ball_mm3(core_mm))

    for density in ("part-solid", "non-solid"):
        before = subsolid(3, density)
        changes = [compare(before, contracted(mm, density), 365).change for mm in (3, 3.3, 7)]
        assert changes == ["shrinking", "stable", "growing"]

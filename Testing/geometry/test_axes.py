import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from drawing import GRID, ball
from LungCADLib.geometry.axes import axes_in_plane
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask


def ellipse(long_mm, short_mm, angle, offset, pixel_mm=(1.0, 1.0)):
    size = int(long_mm / min(pixel_mm)) + 6
    y, x = (np.indices((size, size)).T - size / 2 + offset).T * np.reshape(pixel_mm, (2, 1, 1))
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    pixels = (2 * along / long_mm) ** 2 + (2 * across / short_mm) ** 2 <= 1
    return Mask(pixels[None], Grid((1, size, size), (2.5, *pixel_mm)))


@given(
    st.floats(6, 40),
    st.floats(0.55, 1),
    st.floats(0, np.pi),
    st.tuples(st.floats(0, 1), st.floats(0, 1)),
    st.tuples(st.floats(0.5, 1), st.floats(0.5, 1)),
)
def test_an_ellipse_is_measured_to_about_a_pixel(long_mm, ratio, angle, offset, pixel_mm):
    axes = axes_in_plane(ellipse(long_mm, ratio * long_mm, angle, offset, pixel_mm))
    assert axes.long_mm == pytest.approx(long_mm, abs=1.1 * max(pixel_mm))
    assert axes.short_mm == pytest.approx(ratio * long_mm, abs=1.1 * max(pixel_mm))


@pytest.mark.parametrize("diameter", [4, 6, 12, 40])
@pytest.mark.parametrize("ratio", [1, 0.8, 0.5])
def test_ellipses_are_measured_without_bias(diameter, ratio):
    rng = np.random.default_rng(1)
    errors = []
    for long_mm in diameter * rng.uniform(0.9, 1.1, 50):
        axes = axes_in_plane(ellipse(long_mm, ratio * long_mm, rng.uniform(0, 4), rng.random(2)))
        errors.append((axes.long_mm - long_mm, axes.short_mm - ratio * long_mm))
    bias = np.mean(errors, axis=0)
    assert np.abs(bias).max() < 0.4
    assert abs(bias.mean()) < 0.2


@pytest.mark.parametrize(("axis", "expected"), [(0, (24, 10)), (1, (32, 24)), (2, (32, 10))])
def test_each_plane_is_measured_however_the_mask_is_stored(axis, expected):
    mask = ball(radius_mm=(12, 5, 16))
    axes = axes_in_plane(mask, axis)
    assert (axes.long_mm, axes.short_mm) == pytest.approx(expected, abs=1)
    stored_otherwise = axes_in_plane(mask.reoriented(np.eye(3) * [-1, 1, -1]), axis)
    assert stored_otherwise.long_ends_lps_mm == pytest.approx(axes.long_ends_lps_mm)
    assert stored_otherwise.short_mm == pytest.approx(axes.short_mm)


@given(arrays(bool, (2, 5, 6)).filter(np.any), st.integers(0, 2))
def test_any_mask_has_perpendicular_axes_as_long_as_their_ends(voxels, axis):
    axes = axes_in_plane(Mask(voxels, Grid(voxels.shape, GRID.spacing_mm)), axis)
    long, short = (ends[1] - ends[0] for ends in (axes.long_ends_lps_mm, axes.short_ends_lps_mm))
    assert 0 < axes.short_mm <= axes.long_mm
    assert np.linalg.norm([long, short], axis=1) == pytest.approx([axes.long_mm, axes.short_mm])
    assert long @ short == pytest.approx(0, abs=1e-6)


def test_the_ends_lie_on_the_outline():
    ends = axes_in_plane(ball((5, -3, 2.6), (12, 5, 6))).long_ends_lps_mm
    assert ends[np.argsort(ends[:, 0])] == pytest.approx(
        np.array([[-7, -3, 2.6], [17, -3, 2.6]]), abs=0.8
    )


def test_one_voxel_is_about_a_pixel_across():
    axes = axes_in_plane(Mask(np.ones((1, 1, 1)), Grid((1, 1, 1), (2.5, 0.7, 0.7))))
    assert (axes.long_mm, axes.short_mm) == pytest.approx((0.7, 0.7), abs=0.1)


def test_near_islands_are_measured_together_and_a_stray_one_is_not():
    halves = ball(radius_mm=8).voxels
    halves[:, :, 34] = False
    halves[12, 0, 0] = True
    assert axes_in_plane(Mask(halves, GRID)).long_mm == pytest.approx(16, abs=0.6)


@given(st.lists(st.tuples(st.floats(6, 14), st.floats(0.4, 1), st.floats(0, np.pi)), min_size=2))
def test_the_long_axis_is_that_of_the_slice_where_it_is_longest(ellipses):
    y, x = np.indices((20, 20)) - 9.6
    voxels = np.array(
        [
            np.hypot(x * np.cos(turn) + y * np.sin(turn), (y * np.cos(turn) - x * np.sin(turn)) / r)
            <= long_mm / 2
            for long_mm, r, turn in ellipses
        ]
    )

    def long_mm(slices):
        return axes_in_plane(Mask(slices, Grid(slices.shape, np.ones(3)))).long_mm

    assert long_mm(voxels) == pytest.approx(max(long_mm(one[None]) for one in voxels))

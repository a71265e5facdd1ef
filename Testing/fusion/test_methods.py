import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from benchmarks.fusion_figures import figures_table
from drawing import GRID, ball, same_voxels
from LungCADLib.errors import InputError
from LungCADLib.fusion import METHODS, fuse_masks
from LungCADLib.fusion.agreement import compare
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample_mask
from LungCADLib.geometry.volume import Mask, dice

readers = st.lists(
    st.builds(ball, st.tuples(*[st.floats(-5, 5)] * 3), st.tuples(*[st.floats(1.5, 8)] * 3)),
    min_size=2,
    max_size=4,
)
THREE = [ball((0, 0, 0), 7), ball((1, 1, 0), (8, 6, 7)), ball((-1, 0, 1), 5.5)]
SHEET = Grid((1, 70, 70), (2, 0.5, 0.5), (-17.2, -17.3, 0))


def fused_on(grid, masks, *arguments):
    return resample_mask(fuse_masks(masks, *arguments), grid).voxels


def disc(x_mm, radius_mm):
    return ball((x_mm, 0, 0), radius_mm, SHEET).voxels


def by_outline(*pixels):
    return fused_on(SHEET, [Mask(each, SHEET) for each in pixels], "contour")


@given(readers)
def test_the_default_keeps_the_mean_volume_between_intersection_and_union(masks):
    fused = fused_on(GRID, masks)
    votes = sum(mask.voxels.astype(int) for mask in masks)
    assert abs(fused.sum() - votes.sum() / len(masks)) <= 0.5
    assert fused[votes == len(masks)].all()
    assert not fused[votes == 0].any()


def test_the_default_of_two_balls_is_the_ball_between_them():
    fused = fused_on(GRID, [ball((-2, 0, 0), 8), ball((2, 0, 0), 8)])
    assert dice(fused, ball(radius_mm=8).voxels) > 0.95
    assert ndimage.label(fused)[1] == ndimage.label(~fused)[1] == 1


@settings(max_examples=10)
@given(readers)
@pytest.mark.parametrize("method", ["mean", "contour"])
def test_neither_order_nor_storage_changes_the_result(method, masks):
    masks = [*masks, masks[0], masks[0]]
    shuffled = [mask.trimmed().reoriented(-np.eye(3)) for mask in reversed(masks)]
    assert same_voxels(fuse_masks(masks, method), fuse_masks(shuffled, method))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_stays_near_its_readers_and_leaves_them_alone(method):
    before = [mask.voxels.copy() for mask in THREE]
    assert dice(fused_on(GRID, THREE, method), THREE[0].voxels) > 0.6
    assert np.array_equal(before, [mask.voxels for mask in THREE])
    assert same_voxels(fuse_masks(THREE[:1] * 2, method), THREE[0])
    assert same_voxels(fuse_masks(THREE[:1], method), THREE[0])


@pytest.mark.parametrize(
    ("count", "threshold", "needed"),
    [(2, None, 2), (3, None, 3), (4, None, 3), (2, 0.5, 1), (4, 0.75, 3), (3, 1, 3), (3, 1e-9, 1)],
)
def test_the_spectrum_is_a_vote(count, threshold, needed):
    masks = [*THREE, ball((0, -2, 0), 6)][:count]
    votes = sum(mask.voxels.astype(int) for mask in masks)
    assert np.array_equal(fused_on(GRID, masks, "spectrum", threshold), votes >= needed)


def test_the_majority_is_at_least_half():
    assert np.array_equal(fused_on(GRID, THREE[:2], "majority"), THREE[0].voxels | THREE[1].voxels)
    votes = sum(mask.voxels.astype(int) for mask in THREE)
    assert np.array_equal(fused_on(GRID, THREE, "majority"), votes >= 2)


def test_staple_discounts_a_reader_who_is_far_off():
    truth = ball(radius_mm=7)
    masks = [truth, ball((0.3, 0, 0), 7), ball((0, 0.3, 0), 7), ball((7, 0, 0), 7)]
    assert dice(fused_on(GRID, masks, "staple"), truth.voxels) > 0.97


def test_readers_who_do_not_overlap_empty_the_spectrum_but_not_the_default():
    masks = [ball((-5, 0, 0), 3), ball((5, 0, 0), 3)]
    assert not fuse_masks(masks).is_empty
    with pytest.raises(InputError, match="empty"):
        fuse_masks(masks, "spectrum")


def test_masks_on_other_grids_are_fused_on_the_finest_or_the_one_given():
    fine = GRID.with_spacing(0.5)
    masks = [ball(radius_mm=6), ball(radius_mm=7, grid=fine)]
    for lattice, spacing_mm in ((None, fine.spacing_mm), (GRID, GRID.spacing_mm)):
        fused = fuse_masks(masks, lattice=lattice)
        assert fused.grid.spacing_mm == pytest.approx(spacing_mm)
        assert fused.volume_mm3 == pytest.approx(np.mean([m.volume_mm3 for m in masks]), abs=1)


def test_a_mask_smaller_than_a_voxel_is_not_lost():
    speck = Mask(np.ones((1, 1, 1)), Grid((1, 1, 1), (0.1,) * 3, GRID.to_lps((5.3, 5.3, 5.3))))
    assert fuse_masks([speck, speck], lattice=GRID).volume_mm3 == pytest.approx(GRID.voxel_mm3)


def test_outlines_fuse_to_the_mean_radius_and_centre():
    assert dice(by_outline(disc(-2, 6), disc(2, 12)), disc(0, 9)) > 0.98


def test_outlines_are_matched_wherever_they_start():
    # The topmost point, where tracing starts, is at opposite ends of these two bars.
    y, x = np.indices(SHEET.shape)[1:] - 35
    first, second, level = ((abs(x) < 25) & (abs(y - s * x) < 6) for s in (0.08, -0.08, 0))
    assert dice(by_outline(first, second), level) > 0.92


def test_islands_are_fused_each_with_its_own_and_a_minoritys_is_dropped():
    lone = ball((0, 13, 0), 2, SHEET).voxels
    fused = by_outline(*(disc(-9, r) | disc(9, 8 - r) | (lone & (r == 3)) for r in (3, 4, 5)))
    assert dice(fused, disc(-9, 4) | disc(9, 4)) > 0.96
    assert not fused[lone].any()


def test_holes_and_islands_in_holes_are_fused():
    def target(outer, hole, core):
        return disc(0, outer) & ~disc(0, hole) | disc(0, core)

    assert dice(by_outline(target(13, 7, 2), target(15, 9, 4)), target(14, 8, 3)) > 0.97


def test_one_island_against_two_is_decided_by_vote():
    two = disc(-6, 4) | disc(6, 4)
    assert np.array_equal(by_outline(two, two, disc(0, 11)), two)


@pytest.mark.parametrize(
    ("method", "threshold"),
    [("fft", None), ("mean", 0.7), ("spectrum", 0), ("spectrum", 70), ("staple", float("nan"))],
)
def test_a_bad_method_or_threshold_is_refused(method, threshold):
    with pytest.raises(InputError, match=r"method|threshold"):
        fuse_masks(THREE, method, threshold)


def test_surface_distances_are_in_millimetres():
    grid = Grid((50, 50, 50), (0.5,) * 3, (-12.2,) * 3)
    agreement = compare(ball(radius_mm=6, grid=grid), ball(radius_mm=9, grid=grid))
    assert agreement.dice == pytest.approx(2 * 6**3 / (6**3 + 9**3), abs=0.01)
    assert (agreement.mean_surface_mm, agreement.hausdorff_mm) == pytest.approx((3, 3), abs=0.5)


def test_the_figures_count_an_empty_result_as_nothing():
    table = figures_table([[ball((x, 0, 0), 3) for x in (-8, 0, 8)], THREE[:1] * 2])
    assert "| `spectrum` | 1.000 | 0.000 |  | 1 | 0.000 |" in table

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from drawing import ball
from LungCADLib.anatomy.fissures_tracing import smooth_surface, trace
from LungCADLib.anatomy.lobes import Anatomy, find_lobes, locate_lobe
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Mask, Volume

GRID = Grid((60, 50, 70), (4, 4, 4), (-140, -100, -120))
MIDDLES = {
    ("right", "upper"): (-70, -10, 70),
    ("right", "middle"): (-70, -60, -30),
    ("right", "lower"): (-70, 60, -40),
    ("left", "upper"): (70, -40, 40),
    ("left", "lower"): (70, 60, -40),
}
LUNGS = {side: ball((x, 0, 0), (55, 90, 115), GRID) for side, x in (("right", -70), ("left", 70))}

CT_GRID = Grid((160, 190, 80), (1.5, 1, 1.2), (-48, -95, -120))
LUNG = ball((0, 0, 0), (44, 90, 115), CT_GRID.with_spacing(2))


def heights_mm(grid):
    """Each voxel's height over two curved fissures, which lie well off their usual planes."""
    x, y, z = np.moveaxis(grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0)
    return z + 25 - 1.1 * y + 0.3 * x - y**2 / 400, z - 30 + (x**2 + (y + 20) ** 2) / 300


@cache
def chest(fissure_hu=90):
    """Noisy lung with specks for vessels."""
    random = np.random.default_rng(0)
    oblique, horizontal = heights_mm(CT_GRID)
    sheets = np.exp(-((oblique / 1.4) ** 2)) + np.exp(-(horizontal**2)) * (oblique > 0)
    vessels = ndimage.gaussian_filter(1.0 * (random.random(CT_GRID.shape) < 0.002), 1)
    hu = random.normal(-850, 40, CT_GRID.shape) + 5000 * vessels + fissure_hu * sheets
    return Volume(hu.astype(np.int16), CT_GRID)


def share_right(found, lung=LUNG):
    oblique, horizontal = (height > 0 for height in heights_mm(lung.grid))
    drawn = {"upper": oblique & horizontal, "middle": oblique & ~horizontal, "lower": ~oblique}
    right = sum((mask.voxels & drawn[lobe]).sum() for (_, lobe), mask in found.masks.items())
    return right / lung.voxels.sum()


def test_lobes_follow_fissures_that_lie_off_their_usual_place():
    found = find_lobes(chest(), {"right": LUNG}, 1.5)
    assert found.sources == {"right": "fissures"}
    assert share_right(found) > 0.98


def test_a_left_lung_has_two_lobes_and_a_removed_lung_none():
    removed = Mask(np.zeros_like(LUNG.voxels), LUNG.grid)
    found = find_lobes(chest(), {"right": removed, "left": LUNG}, 1.5)
    assert found.sources == {"left": "fissures"}
    assert set(found.masks) == {("left", "upper"), ("left", "lower")}


@pytest.mark.parametrize(("fissure_hu", "thickness_mm"), [(90, 5), (0, 1.5)])
def test_thick_slices_or_no_fissure_fall_back_to_position(fissure_hu, thickness_mm):
    found = find_lobes(chest(fissure_hu), {"right": LUNG}, thickness_mm)
    assert found.sources == {"right": "position"}
    assert share_right(found) < 0.9
    for key, point in MIDDLES.items():
        if key[0] == "right":
            assert locate_lobe(found.masks, (0, *point[1:])) == key


def test_a_slice_that_is_brighter_throughout_is_no_fissure():
    hu = chest().voxels.copy()
    hu[80] += 100
    assert share_right(find_lobes(Volume(hu, CT_GRID), {"right": LUNG}, 1.5)) > 0.98


def test_the_way_a_scan_is_stored_changes_nothing():
    stored = chest().reoriented(-np.eye(3))
    stored = Volume(stored.voxels.astype(np.float32), stored.grid)
    ours, theirs = (find_lobes(ct, {"right": LUNG}, 1.5).masks for ct in (chest(), stored))
    assert all(np.array_equal(ours[key].voxels, theirs[key].voxels) for key in ours)


def test_a_tilted_scan_is_divided_on_an_axial_grid():
    turn = Rotation.from_euler("x", 3, degrees=True).as_matrix()
    grid = replace(
        CT_GRID, direction=turn @ CT_GRID.direction, origin_lps_mm=turn @ CT_GRID.origin_lps_mm
    )
    assert share_right(find_lobes(resample(chest(), grid, "linear"), {"right": LUNG}, 1.5)) > 0.97


def test_a_lung_that_is_cut_off_gets_lobes_only_from_fissures():
    box = (slice(40, 160), slice(0, 190), slice(0, 80))
    lung = LUNG.cropped((slice(30, 120), *(slice(0, size) for size in LUNG.grid.shape[1:])))
    assert share_right(find_lobes(chest().cropped(box), {"right": lung}, 1.5), lung) > 0.98
    unseen = find_lobes(chest(0).cropped(box), {"right": lung}, 1.5)
    assert (unseen.masks, unseen.sources) == ({}, {})


@settings(max_examples=25)
@given(st.tuples(st.floats(2, 40), st.floats(2, 85), st.floats(2, 110)), st.booleans())
def test_the_lobes_of_any_lung_fill_it_once(radii_mm, is_blank):
    lung = ball((0, 0, 0), radii_mm, LUNG.grid)
    ct = Volume(np.zeros(CT_GRID.shape, np.int16), CT_GRID) if is_blank else chest()
    masks = find_lobes(ct, {"right": lung}, 1.5).masks.values()
    assert np.array_equal(sum(mask.voxels.astype(int) for mask in masks), lung.voxels)


def test_tracing_prefers_a_sheet_to_a_brighter_line_in_one_slice():
    scores = np.zeros((8, 9, 60, 12), np.int16)
    heights = 10 + 2 * np.arange(8)[:, None] + np.arange(12)
    for (tile, column), height in np.ndenumerate(heights):
        scores[tile, 4 + 2, height, column] = 40
    scores[:, 4, 55, 6] = 60
    assert np.array_equal(trace(scores), heights)


def test_the_smooth_surface_ignores_outliers():
    plane = np.add.outer(0.5 * np.arange(10), np.arange(20.0))
    heights = plane.copy()
    heights[3:6, 8] += 30
    assert smooth_surface(heights, np.ones_like(plane), 3) == pytest.approx(plane, abs=0.2)


@pytest.mark.parametrize(
    ("x_mm", "expected"), [(70, "left"), (30, "left"), (-28, "right"), (0, None), (900, None)]
)
def test_a_point_belongs_to_the_nearest_lobe_within_20_mm(x_mm, expected):
    sides = {"right": -70, "left": 70}
    lobes = {(side, "upper"): ball((x, 0, 0), 30, GRID) for side, x in sides.items()}
    assert locate_lobe(lobes, (x_mm, 0, 0)) == (expected and (expected, "upper"))


@pytest.mark.parametrize("place", MIDDLES)
def test_the_middle_of_each_lobe_is_estimated_from_position(place):
    assert Anatomy(LUNGS, whole=True).locate(MIDDLES[place]) == (*place, "position")


def test_lungs_that_are_cut_off_give_only_the_side():
    assert Anatomy(LUNGS, whole=False).locate((70, 0, 0)) == ("left", None, None)


def test_a_segmentation_comes_before_the_estimate():
    anatomy = Anatomy(LUNGS, whole=True, lobes={("left", "lower"): LUNGS["left"]})
    assert anatomy.locate(MIDDLES["left", "upper"]) == ("left", "lower", "segmentation")

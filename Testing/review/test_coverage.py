import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask
from LungCADLib.review.coverage import Coverage

SLICES = 60


def lungs_and_levels(slice_mm):
    """Lungs that fill all but five slices at each end, and the heights of their slices."""
    grid = Grid((SLICES, 4, 4), (slice_mm, 1.0, 1.0), (0.0, 0.0, -100.0))
    voxels = np.zeros(grid.shape, bool)
    voxels[5:-5] = True
    levels_mm = grid.to_lps([(index, 0, 0) for index in range(5, SLICES - 5)])[:, 2]
    return Coverage([Mask(voxels, grid)], grid), levels_mm


@given(st.floats(0.5, 5), st.sampled_from([0, 8, 20]))
def test_every_slice_of_the_lungs_covers_them(slice_mm, slab_mm):
    coverage, levels_mm = lungs_and_levels(slice_mm)
    percents = []
    for level_mm in levels_mm:
        coverage.see(level_mm, slab_mm)
        percents.append(coverage.percent)
    assert percents == sorted(percents)
    assert percents[0] < 50
    assert percents[-1] == 100


@given(st.floats(1, 5), st.integers(0, SLICES - 22))
def test_a_jump_that_is_wider_than_the_slab_leaves_a_gap(slice_mm, start):
    coverage, levels_mm = lungs_and_levels(slice_mm)
    for level_mm in np.delete(levels_mm, range(start, start + 11)):
        coverage.see(level_mm, 8)
    assert coverage.percent < 100


def test_without_lungs_the_whole_ct_is_to_be_read():
    grid = Grid((SLICES, 4, 4), (2.0, 1.0, 1.0), (0.0, 0.0, 0.0))
    coverage = Coverage([], grid)
    assert abs(coverage.high_lps_mm[2] - coverage.low_lps_mm[2] - 2 * SLICES) <= 2

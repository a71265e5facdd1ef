import numpy as np
import pytest

from drawing import ball
from LungCADLib.anatomy.border import chain_code, inflection_points, repair_border
from LungCADLib.anatomy.lungs import Lungs, NoLungsError, segment_lungs
from LungCADLib.anatomy.quality import lung_warnings
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample_mask
from LungCADLib.geometry.volume import Mask, Volume, bounding_box, dice


def test_the_lungs_are_found_apart_and_without_the_trachea(phantom, phantom_chain):
    lungs = phantom_chain.repaired
    assert dice(lungs.both.voxels, resample_mask(phantom.lungs, lungs.grid).voxels) > 0.95
    assert lungs.right.center_lps_mm[0] < -50 < 50 < lungs.left.center_lps_mm[0]
    assert 10_000 < lungs.airways.volume_mm3 < 100_000
    assert not (lungs.airways.voxels & lungs.both.voxels).any()
    assert lung_warnings(phantom_chain.lungs) == []


@pytest.mark.parametrize(("axis", "edge"), [(0, "bottom"), (2, "side")])
def test_lungs_cut_by_the_scans_edge_are_kept_and_reported(phantom, axis, edge):
    box = [slice(0, size) for size in phantom.volume.grid.shape]
    box[axis] = slice(bounding_box(phantom.lungs.voxels)[axis].start + 30, box[axis].stop)
    lungs = segment_lungs(phantom.volume.cropped(tuple(box)))
    assert lungs.right.volume_mm3 > 1.5e6
    assert f"cut off at the {edge}" in lung_warnings(lungs)[0]


def test_an_airless_lung_is_reported(phantom):
    hu = phantom.volume.voxels.copy()
    on_left = np.arange(hu.shape[2]) > hu.shape[2] // 2
    hu[phantom.lungs.voxels & on_left] = 30
    lungs = segment_lungs(Volume(hu, phantom.volume.grid))
    assert lungs.right.volume_mm3 > 2e6
    assert "no aerated left lung" in lung_warnings(lungs)[0]


def test_a_belly_with_gas_has_no_lungs():
    grid = Grid((60, 120, 120), np.full(3, 3.0), (-180, -180, -90))
    hu = np.where(ball(radius_mm=(160, 120, 500), grid=grid).voxels, 30, -1000)
    hu[ball((40, -30, 0), 40, grid).voxels] = -990
    with pytest.raises(NoLungsError, match="No lungs"):
        segment_lungs(Volume(hu, grid))


def test_each_of_the_26_moves_has_its_own_code_word():
    moves = [move for move in np.argwhere(np.ones((3, 3, 3))) - 1 if move.any()]
    assert sorted(chain_code(np.array([[0, 0, 0], move]))[0] for move in moves) == list(range(26))


def test_a_square_turns_at_its_corners():
    square = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]
    assert inflection_points(np.pad(square, ((0, 0), (1, 0)))).tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("diameter_mm", [8, 20, 45, 70])
def test_a_wall_attached_nodule_of_any_size_ends_up_inside(diameter_mm):
    grid = Grid((130, 100, 80), np.full(3, 2.0), (-80, -100, -130))
    lung = ball(radius_mm=(65, 90, 120), grid=grid).voxels
    center = np.array([-65 + 0.3 * diameter_mm, 0, 0])
    nodule = ball(center, diameter_mm / 2, grid).voxels & lung
    none = Mask(np.zeros(grid.shape), grid)
    repaired = repair_border(Lungs(Mask(lung & ~nodule, grid), none, none, ())).right
    assert repaired.covers(center)
    assert repaired.voxels[nodule].mean() > 0.8
    assert (repaired.voxels & ~lung).sum() < 0.02 * lung.sum()

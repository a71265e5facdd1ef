import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from LungCADLib.geometry import resampling
from LungCADLib.geometry.grid import AXIAL, Grid
from LungCADLib.geometry.morphology import dilate, erode
from LungCADLib.geometry.patches import UNSEEN_HU, cut_patch
from LungCADLib.geometry.resampling import resample, resample_isotropic, resample_labels, smooth
from LungCADLib.geometry.volume import Volume


@st.composite
def volumes(draw, tilted=False):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    direction = np.eye(3)[:, draw(st.permutations(range(3)))] * rng.choice([-1, 1], 3)
    if tilted:
        direction = Rotation.from_rotvec(rng.normal(0, 0.3, 3)).as_matrix() @ direction
    shape = tuple(rng.integers(5, 45, 3))
    grid = Grid(shape, rng.uniform(0.5, 3, 3), rng.uniform(-200, 200, 3), direction)
    return Volume(rng.normal(-400, 300, shape).astype(np.float32), grid)


@given(volumes(tilted=True))
def test_positions_agree_with_simpleitk(volume):
    position = volume.to_sitk().TransformIndexToPhysicalPoint((4, 3, 2))
    assert volume.grid.to_lps((2, 3, 4)) == pytest.approx(position)
    assert volume.grid.to_index(position) == pytest.approx((2, 3, 4))
    assert Volume.from_sitk(volume.to_sitk()).grid.matches(volume.grid)


@given(volumes(tilted=True))
def test_reorienting_and_cropping_leave_each_voxel_in_place(volume):
    turned = volume.reoriented().cropped((slice(1, 5),) * 3)
    index = np.argwhere(np.ones(turned.grid.shape))
    original = volume.voxels[volume.grid.nearest_voxel(turned.grid.to_lps(index))]
    assert np.array_equal(original, turned.voxels.ravel())
    assert np.trace(AXIAL.T @ turned.grid.direction) > 1.6


@given(volumes(), st.floats(0.8, 3))
def test_cubic_resampling_equals_simpleitks(volume, spacing_mm):
    ours = resample_isotropic(volume, spacing_mm)
    theirs = sitk.Resample(volume.to_sitk(), ours.to_sitk(), interpolator=sitk.sitkBSpline)
    inner = (slice(1, -1),) * 3
    assert ours.grid.spacing_mm == pytest.approx([spacing_mm] * 3)
    assert np.allclose(ours.voxels[inner], sitk.GetArrayFromImage(theirs)[inner], atol=0.05)


@given(volumes(), volumes(tilted=True))
def test_resampling_keeps_a_ramp_in_place(source, other):
    def ramp(grid):
        return grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)) @ (1.0, -2.0, 0.5)

    center = source.grid.to_lps((np.array(source.grid.shape) - 1) / 2)
    for direction in (AXIAL, other.grid.direction):
        target = Grid((2, 2, 2), np.full(3, 0.3), center, direction)
        moved = resample(Volume(ramp(source.grid), source.grid), target, "linear")
        assert np.allclose(moved.voxels, ramp(target), atol=0.01)


@given(volumes(), st.floats(0.5, 4))
def test_smoothing_equals_scipys(volume, sigma_mm):
    expected = ndimage.gaussian_filter(
        volume.voxels, sigma_mm / volume.grid.spacing_mm, mode="nearest"
    )
    assert np.allclose(smooth(volume, sigma_mm).voxels, expected, atol=0.01)


@given(volumes(), st.integers(1, 3))
def test_morphology_equals_scipys(volume, steps):
    voxels = volume.voxels > 100
    assert np.array_equal(dilate(voxels, steps), ndimage.binary_dilation(voxels, iterations=steps))
    expected = ndimage.binary_erosion(~voxels, iterations=steps, border_value=1)
    assert np.array_equal(erode(~voxels, steps), expected)


def test_a_patch_marks_what_lies_beyond_the_scan():
    volume = Volume(np.full((4, 40, 40), -800), Grid((4, 40, 40), np.ones(3)))
    patch = cut_patch(volume, np.array([20, 20, 1.5]), 1.0, 8).voxels
    assert patch[:, 0, 0] == pytest.approx([UNSEEN_HU] * 2 + [-800] * 4 + [UNSEEN_HU] * 2)


@given(volumes(), st.floats(0.8, 3), st.booleans())
def test_resampled_labels_equal_simpleitks(volume, spacing_mm, is_turned):
    labels = Volume((volume.voxels > -400).astype(np.uint8) + 1, volume.grid)
    like = (labels.reoriented() if is_turned else labels).grid.with_spacing(spacing_mm)
    # Moved, so that it reaches beyond the labels and no voxel lies halfway between two.
    grid = Grid(like.shape, like.spacing_mm, like.origin_lps_mm + np.pi, like.direction)
    target = Volume(np.zeros(grid.shape, np.uint8), grid).to_sitk()
    expected = sitk.Resample(labels.to_sitk(), target, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(resample_labels(labels, grid).voxels, sitk.GetArrayFromImage(expected))


@given(st.floats(0.5, 1), st.floats(-300, 300))
def test_halving_labels_takes_every_other_voxel_wherever_they_lie(spacing_mm, origin_mm):
    grid = Grid((40, 2, 2), np.full(3, spacing_mm), np.full(3, origin_mm))
    labels = Volume(np.indices(grid.shape)[0], grid)
    halved = resample_labels(labels, grid.with_spacing(2 * spacing_mm))
    assert halved.voxels.ravel().tolist() == list(range(1, 40, 2))


def test_a_whole_scan_is_resampled_alike_in_one_thread_and_in_two(monkeypatch):
    voxels = np.random.default_rng(0).integers(-1000, 400, (70, 96, 80), dtype=np.int16)
    volume = Volume(voxels, Grid(voxels.shape, (0.6, 0.7, 0.7)))
    monkeypatch.setattr(resampling, "_CACHED_VOXELS", 2**14)
    alone = resample_isotropic(volume, 2, "area").voxels
    monkeypatch.setattr(resampling, "_VOXELS_FOR_THREADS", 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert np.array_equal(resample_isotropic(volume, 2, "area").voxels, alone)

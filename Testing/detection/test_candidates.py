import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import ball
from LungCADLib.anatomy.lungs import Lungs
from LungCADLib.detection.paper.blobs import (
    _extreme_eigenvalues,
    blob_response,
    find_blobs,
    lung_only,
)
from LungCADLib.detection.paper.candidates import Candidate
from LungCADLib.detection.paper.features import FEATURE_NAMES, region_features
from LungCADLib.detection.paper.pyramid import PatchView, Pyramid
from LungCADLib.detection.paper.screening import grow_region, passes_screening
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.patches import HU_OF_CODE
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Mask, Volume

GRID = Grid((72, 72, 72), np.ones(3), (-36, -36, -36))


def lung_with(radius_mm, center=(0, 0, 0)):
    return smooth(Volume(np.where(ball(center, radius_mm, GRID).voxels, 0, -850), GRID), 0.5)


@given(st.integers(0, 2**16))
def test_eigenvalues_equal_numpys(seed):
    matrices = np.random.default_rng(seed).normal(0, 100, (20, 3, 3))
    matrices += matrices.transpose(0, 2, 1)
    entries = [matrices[:, a, b] for a, b in ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))]
    expected = np.linalg.eigvalsh(matrices)[:, [0, 2]].T
    assert np.allclose(_extreme_eigenvalues(*entries), expected, atol=0.01)


@pytest.mark.parametrize("diameter_mm", [4, 8, 16, 28])
def test_a_ball_is_the_best_blob_at_about_its_size(diameter_mm):
    best = find_blobs(lung_with(diameter_mm / 2, (3, -2, 1)), 10)[0]
    assert np.linalg.norm(best.center_lps_mm - (3, -2, 1)) < max(1, diameter_mm / 6)
    assert 0.5 < best.diameter_mm / diameter_mm < 2


def test_a_tube_answers_far_less_than_a_ball():
    tube, sphere = (blob_response(lung_with(r)).voxels.max() for r in ((3.1, 3.1, 1000), 3.1))
    assert sphere > 0.9
    assert tube < 0.05


def test_a_nodule_that_parts_a_corner_of_the_lung_is_searched():
    grid = Grid((24, 24, 40), (2, 2, 2))
    air, nothing = np.zeros((2, *grid.shape), bool)
    air[7:17, 7:17, 6:34], air[..., 18:22] = True, False
    lungs = Lungs(Mask(air, grid), Mask(nothing, grid), Mask(nothing, grid), ())
    searched = lung_only(Volume(np.where(air, -850.0, 40.0), grid), lungs)
    assert searched.voxels.max() == pytest.approx(40)
    assert searched.voxels[0].max() == pytest.approx(-850)


def test_screening_keeps_a_ball_and_drops_a_tube():
    candidate = Candidate(np.zeros(3), 8.0, 1.0)
    assert passes_screening(grow_region(lung_with(4), candidate))
    assert not passes_screening(grow_region(lung_with((1.2, 1.2, 1000)), candidate))


def test_a_balls_25_features_have_their_textbook_values():
    values = region_features(grow_region(lung_with(7), Candidate(np.zeros(3), 14.0, 1.0)))
    features = dict(zip(FEATURE_NAMES, values, strict=True))
    assert len(features) == 25
    expected = {
        "2d_area_mm2": np.pi * 49,
        "2d_perimeter_mm": np.pi * 14,
        "3d_volume_mm3": np.pi / 6 * 14**3,
        "3d_surface_mm2": np.pi * 14**2,
        "3d_radius_mm": 7,
        "3d_major_axis_mm": 14,
        "3d_elongation": 1,
        "3d_sphericity": 1,
    }
    assert {name: features[name] for name in expected} == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize("diameter_mm", [6, 23])
def test_a_patch_is_centred_on_its_candidate(diameter_mm):
    center = np.array([9.0, -12.0, 5.0])
    view = PatchView(32, 10)
    pyramid = Pyramid(lung_with(diameter_mm / 2, center), 1.5 ** np.arange(7), view.size)
    places = pyramid.locate([Candidate(center, diameter_mm, 1.0)], view)
    dense = HU_OF_CODE[pyramid.patches(places, view)[0, 0]] > -425
    assert np.argwhere(dense).mean(axis=0) == pytest.approx([15.5] * 3, abs=0.7)


def test_every_nodule_of_the_phantom_survives_screening(phantom, phantom_chain):
    centers = np.array([region.candidate.center_lps_mm for region in phantom_chain.screened])
    assert len(centers) <= 1000
    for nodule in phantom.nodules:
        assert np.linalg.norm(centers - nodule.center_lps_mm, axis=1).min() < nodule.diameter_mm / 2

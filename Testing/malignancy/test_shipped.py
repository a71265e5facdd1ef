from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from drawing import ball
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.imaging.image_files import read_volume
from LungCADLib.malignancy.descriptors import nodule_descriptors
from LungCADLib.malignancy.inputs import RadiomicsInput
from LungCADLib.malignancy.scorer import Scorer
from LungCADLib.radiomics.settings import RadiomicsSettings
from LungCADLib.workflows.cohort import load_nodule, read_cohort


@pytest.fixture(scope="module")
def scorer():
    return Scorer()


def nodule(diameter_mm, hu=30, spacing_mm=(2.0, 0.7, 0.7)):
    grid = Grid(np.ceil((diameter_mm + 16) / np.array(spacing_mm)) // 2 * 2 + 1, spacing_mm)
    mask = ball(grid.to_lps(np.array(grid.shape) // 2), diameter_mm / 2, grid)
    noise_hu = np.random.default_rng(0).normal(0, 25, grid.shape)
    return Volume(np.where(mask.voxels, hu, -850) + noise_hu, grid), mask


def test_a_balls_traits_are_its_own_measures():
    traits = nodule_descriptors(*nodule(16, spacing_mm=(1.0, 0.6, 0.6)))
    for name in ("diameter_mm", "length_mm", "width_mm", "height_mm", "solid_diameter_mm"):
        assert traits[name] == pytest.approx(16, rel=0.1), name
    assert traits["core_hu"] == pytest.approx(30, abs=10)
    assert traits["lung_hu"] == pytest.approx(-850, abs=15)
    assert traits["calcified_percent"] == traits["contact_percent"] == 0


def test_a_wall_beside_the_nodule_counts_as_contact_and_not_as_a_blurred_margin():
    volume, mask = nodule(12)
    free = nodule_descriptors(volume, mask)
    volume.voxels[:, :, : bounding_box(mask.voxels)[2].start + 3] = 30
    attached = nodule_descriptors(volume, mask)
    assert 15 < attached["contact_percent"] < 50
    assert attached["edge_hu_per_mm"] == pytest.approx(free["edge_hu_per_mm"], rel=0.15)


@given(
    arrays(bool, array_shapes(min_dims=3, max_dims=3)).filter(np.any),
    st.sampled_from([(5, 0.98, 0.98), (0.5, 0.3, 0.4)]),
    st.sampled_from([-3024, -850, 40, 3000]),
)
def test_any_mask_gets_a_score(scorer, inside, spacing_mm, hu):
    grid = Grid(inside.shape, spacing_mm)
    score = scorer.score(Volume(np.full(grid.shape, hu), grid), Mask(inside, grid))
    assert 0 <= score.suspicion <= 1
    assert not any("Undefined" in flag for flag in score.flags)


def test_suspicion_rises_with_size_up_to_a_mass_which_is_flagged(scorer):
    scores = [scorer.score(*nodule(mm)) for mm in (4, 8, 16, 30, 100)]
    suspicions = [score.suspicion for score in scores]
    assert suspicions == sorted(suspicions)
    assert suspicions[0] < 0.1
    assert suspicions[-2] > 0.8
    assert "outside the training range" in scores[-1].flags[0]
    assert str(scores[-2].reasons[0]).startswith("Size (volume-equivalent diameter) 30 mm (typical")


def test_a_small_piece_of_a_mass_is_flagged(scorer):
    volume, mass = nodule(30)
    assert "larger mass" in scorer.score(volume, ball(mass.center_lps_mm, 3, mass.grid)).flags[0]


def test_calcium_lowers_the_score_and_is_named(scorer):
    soft, calcified = (scorer.score(*nodule(12, hu)) for hu in (30, 700))
    assert calcified.suspicion < min(soft.suspicion / 2, 0.2)
    assert min(calcified.reasons, key=lambda one: one.shift).feature.startswith("Density (calcium")


def test_real_nodules_score_the_same_on_their_scan_as_on_their_crops(scorer, shared_data):
    scan = read_volume(shared_data / "LIDC-IDRI-0003.nrrd").reoriented()
    rows = [row for row in read_cohort(shared_data / "nodules.csv") if "0003_" in row.get("id")]
    assert len(rows) == 4
    for crop in map(load_nodule, rows):
        origin_lps_mm = crop.mask.grid.origin_lps_mm + scan.grid.origin_lps_mm * [1, 1, 0]
        mask = Mask(crop.mask.voxels, replace(crop.mask.grid, origin_lps_mm=origin_lps_mm))
        expected = scorer.score(crop.volume, crop.mask).suspicion
        assert scorer.score(scan, mask).suspicion == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("spacing_mm", [0, 2])
def test_a_crop_of_one_slice_has_every_log_feature(spacing_mm):
    volume, mask = (part.cropped((slice(6, 7), *[slice(0, 35)] * 2)) for part in nodule(8))
    features = RadiomicsInput(settings=RadiomicsSettings(spacing_mm)).features(volume, mask)
    assert np.isfinite([value for name, value in features.items() if "log-sigma" in name]).all()

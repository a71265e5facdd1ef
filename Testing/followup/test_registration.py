import numpy as np
import pytest

from LungCADLib.followup.registration import Registration
from LungCADLib.geometry.resampling import resample_mask
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.studies.learning.degradation import add_noise
from scan_pairs import Motion


@pytest.fixture(scope="module")
def moved(phantom):
    rng = np.random.default_rng(3)
    motion = Motion(phantom.volume.grid, rng)
    lungs = motion.moved(Volume(phantom.lungs.voxels.astype(np.float32), phantom.lungs.grid))
    lungs = resample_mask(Mask(lungs.voxels > 0.5, lungs.grid), lungs.grid.with_spacing(2))
    # Drawn from the whole grid, so that a voxel more or less in the mask picks no other points.
    voxels = np.random.default_rng(0).integers(lungs.grid.shape, size=(200, 3))
    points = lungs.grid.to_lps(voxels[lungs.voxels[tuple(voxels.T)]][:8])
    return motion, add_noise(motion.moved(phantom.volume), 30, rng), lungs, points


def test_places_are_found_both_ways_after_another_breath(phantom, moved):
    motion, now, lungs, points = moved
    registration = Registration(now, [lungs], phantom.volume)
    truths = np.array([motion.back(point) for point in points])
    back = [registration.to_prior(point, 8).center_lps_mm for point in points]
    forth = [registration.to_current(truth, 8).center_lps_mm for truth in truths]
    errors_mm = np.linalg.norm([*(back - truths), *(forth - points)], axis=1)
    assert (np.median(errors_mm) < 1.2, errors_mm.max() < 3.5) == (True, True)


def test_a_prior_of_the_lower_chest_covers_only_that(phantom, moved):
    motion, now, lungs, points = moved
    lower = phantom.volume.cropped(
        phantom.volume.grid.box_around([(-999, -999, -999), (999, 999, 0)])
    )
    registration = Registration(now, [lungs], lower)
    truths = [(point, motion.back(point)) for point in points]
    assert {bool(truth[2] < 0) for _, truth in truths if abs(truth[2]) > 15} == {True, False}
    for point, truth in truths:
        place = registration.to_prior(point, 8)
        if truth[2] < -15:
            assert (place.covered, place.center_lps_mm) == (True, pytest.approx(truth, abs=3))
        elif truth[2] > 15:
            assert not place.covered

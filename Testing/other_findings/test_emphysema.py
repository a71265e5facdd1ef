import numpy as np
import pytest

from LungCADLib.geometry.morphology import erode
from LungCADLib.geometry.resampling import resample, resample_isotropic, smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.scan import Scan
from LungCADLib.other_findings.emphysema import Emphysema
from LungCADLib.other_findings.shape import ChestImages, OtherDecision

BULLA_LPS_MM = (-78, 10, 20)


@pytest.fixture(scope="module")
def slab(phantom):
    """Eight centimetres of the phantom, and their lungs."""
    box = phantom.volume.grid.box_around([(-150, -100, -20), (150, 100, 60)])
    return phantom.volume.cropped(box), phantom.lungs.cropped(box)


def positions(grid):
    return grid.to_lps(np.moveaxis(np.indices(grid.shape, dtype=np.int16), 0, -1))


def measure(slab, voxels=None, organs=None, divided=False):
    volume, lungs = slab
    if voxels is not None:
        volume = Volume(voxels.clip(-1024).astype(np.int16), volume.grid)
    hu = resample_isotropic(volume, 2, "area")
    lung = resample(lungs, hu.grid, "area").voxels > 0.5
    x, _, z = np.moveaxis(positions(hu.grid), -1, 0)
    sides = {"right": Mask(lung & (x < 0), hu.grid), "left": Mask(lung & (x >= 0), hu.grid)}
    lobes = {
        ("right", lobe): Mask(sides["right"].voxels & part, hu.grid).trimmed()
        for lobe, part in (("upper", z > 0), ("lower", z <= 0))
        if divided
    }
    clear = Mask(np.zeros_like(lung), hu.grid)
    images = ChestImages(Scan(volume, "slab", 1.5), hu, sides, lobes, organs or {}, clear, [])
    return next(iter(Emphysema.find(images)), None)


def ball(grid, diameter_mm):
    return np.linalg.norm(positions(grid) - BULLA_LPS_MM, axis=-1) < diameter_mm / 2


def test_a_clear_lung_has_none_even_with_heavy_noise(slab):
    noisy = slab[0].voxels + np.random.default_rng(0).normal(0, 100, slab[0].grid.shape)
    assert np.mean(noisy[slab[1].voxels] < -950) > 0.1
    found, _ = measure(slab, noisy)
    assert found.percent < 0.5
    assert found.sentence.startswith("No emphysema by density")
    assert found.patient_facts.emphysema is False
    assert found.perc15_hu == pytest.approx(measure(slab)[0].perc15_hu, abs=6)


def test_the_kernel_hardly_changes_a_diseased_lung(slab):
    volume, lungs = slab
    random = np.random.default_rng(0)
    patches = smooth(Volume(random.normal(size=volume.grid.shape), volume.grid), 3.0).voxels
    # The phantom lacks the smallest vessels, and without them is smoother than any real lung.
    vessels = 500 * (random.random(volume.grid.shape) < 0.02)
    darkening = 65 + 30 * patches / patches.std() - vessels
    voxels = volume.voxels - erode(lungs.voxels, 2) * darkening
    soft = smooth(Volume(voxels, volume.grid), np.array([0, 0.8, 0.8])).voxels
    sharp = voxels + 1.5 * (voxels - soft) + random.normal(0, 40, voxels.shape)
    plain = [100 * np.mean(look[lungs.voxels] < -950) for look in (soft, sharp)]
    assert plain[1] - plain[0] > 10
    of_soft, of_sharp = (measure(slab, look)[0] for look in (soft, sharp))
    assert of_soft.percent > 5
    assert of_sharp.percent == pytest.approx(of_soft.percent, abs=2)
    assert of_sharp.perc15_hu == pytest.approx(of_soft.perc15_hu, abs=4)


@pytest.mark.parametrize(("diameter_mm", "bulla_hu"), [(24, -1000), (40, -975)])
def test_a_bulla_is_measured_and_placed_in_its_lobe(slab, diameter_mm, bulla_hu):
    bulla = Mask(ball(slab[0].grid, diameter_mm), slab[0].grid)
    found, mask = measure(slab, np.where(bulla.voxels, bulla_hu, slab[0].voxels), divided=True)
    before = measure(slab)[1]
    added_mm3 = mask.volume_mm3 - (before.volume_mm3 if before else 0)
    assert added_mm3 == pytest.approx(bulla.volume_mm3, rel=0.1)
    assert found.percent == pytest.approx(100 * mask.volume_mm3 / slab[1].volume_mm3, abs=0.1)
    assert bulla.covers(np.array(found.center_lps_mm))
    names = [lobe.name for lobe in sorted(found.lobes, key=lambda lobe: -lobe.percent)]
    assert names[0] == "right upper lobe"
    assert set(names[1:]) == {"right lower lobe", "left lung"}


def test_air_in_the_large_airways_does_not_count(slab):
    grid = slab[0].grid
    voxels = np.where(ball(grid, 40), -1000, slab[0].voxels)
    healthy = measure(slab)[0].percent
    assert measure(slab, voxels)[0].percent > healthy + 1
    found, _ = measure(slab, voxels, {"airways": Mask(ball(grid, 40), grid)})
    assert found.percent == pytest.approx(healthy, abs=0.1)


def test_a_sliver_of_lung_is_not_measured(slab):
    box = (slice(0, 4), *(slice(0, size) for size in slab[0].grid.shape[1:]))
    assert measure([part.cropped(box) for part in slab]) is None


@pytest.mark.parametrize(
    ("percent", "grade"), [(2.9, "none"), (3, "mild"), (7, "moderate"), (15, "severe")]
)
def test_the_grade_follows_the_share(percent, grade):
    found = Emphysema(percent=percent, perc15_hu=-940)
    assert found.grade == grade
    assert found.patient_facts.emphysema is (grade != "none")


def test_a_readers_grade_replaces_the_measured_one():
    decision = OtherDecision(state="accepted", grade="moderate")
    regraded = Emphysema(percent=2, perc15_hu=-915, decision=decision)
    assert regraded.sentence.startswith("Moderate emphysema, by eye: 2.0% ")
    assert regraded.patient_facts.emphysema
    assert Emphysema(decision=decision).sentence == "Moderate emphysema, by eye."
    assert Emphysema().patient_facts.emphysema is None

import numpy as np
import pytest

from drawing import ball
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.closeup import Closeup
from LungCADLib.nodules.measuring import measure_closeup
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.nodules.traits import blood_density_hu, propose_traits
from LungCADLib.workflows.cohort import load_nodule, read_cohort

GRID = Grid((50, 70, 70), (1.0, 0.7, 0.7), (-24.2, -24.2, -24.5))


def shape(radius_mm, center=(0, 0, 0)):
    return ball(center, radius_mm, GRID)


def read(mask, *parts, blood_hu=40, noise_hu=20):
    """The measurements and the proposals for `mask`, in a lung with these parts painted in."""
    hu = np.full(GRID.shape, -850.0)
    for part, value in parts:
        hu[part.voxels] = value
    noise = np.random.default_rng(0).normal(0, noise_hu, GRID.shape)
    volume = Volume(smooth(Volume(hu, GRID), 0.5).voxels + noise, GRID)
    closeup = Closeup.of(volume, mask)
    measured = measure_closeup(closeup)
    return measured, propose_traits(volume, closeup, measured, lambda: blood_hu)


@pytest.mark.parametrize("radius_mm", [3, 5, 10, 17])
def test_a_plain_ball_reads_its_own_density_and_has_no_traits(radius_mm):
    measured, proposed = read(shape(radius_mm), (shape(radius_mm), 30))
    assert (measured.density, measured.mean_hu, proposed) == (
        "solid",
        pytest.approx(30, abs=15),
        (),
    )


@pytest.mark.parametrize("radius_mm", [2.5, 4, 8])
def test_calcium_is_proposed(radius_mm):
    assert read(shape(radius_mm), (shape(radius_mm), 900))[1] == ("calcified",)


def test_central_calcium_is_benign_and_a_speck_at_the_edge_is_not():
    nodule = shape(7)
    assert read(shape(4.5), (shape(4.5), 30), (shape(2.5), 1000))[1] == ("calcified",)
    assert read(nodule, (nodule, 30), (shape(4.5), 1200))[1] == ("calcified",)
    assert "calcified" not in read(nodule, (nodule, 30), (shape(1.5, (5, 0, 0)), 1000))[1]


def test_contrast_is_not_calcium():
    assert read(shape(4), (shape(4), 180))[1] == read(shape(9), (shape(9), 300))[1] == ()
    assert read(shape(4), (shape(4), 480), blood_hu=500)[1] == ()


def test_the_blood_is_measured_between_the_lungs_and_before_the_spine():
    chest = Grid((100, 80, 100), (3, 3, 3), (-150, -120, -150))
    lungs = {"right": ball((-80, 0, 0), (55, 90, 130), chest)}
    lungs["left"] = ball((80, 0, 0), (55, 90, 130), chest)
    hu = np.where(ball((0, 60, 0), (20, 20, 500), chest).voxels, 700, 40)
    assert blood_density_hu(Volume(hu, chest), lungs) == pytest.approx(40, abs=1)
    hu[ball((0, -20, 20), (14, 14, 60), chest).voxels] = 400
    assert blood_density_hu(Volume(hu, chest), lungs) == pytest.approx(400, abs=20)


def test_fat_is_proposed_and_noise_or_necrosis_is_not():
    nodule = shape(9)
    assert read(nodule, (nodule, 30), (shape(5), -97))[1] == ("fat",)
    assert "fat" not in read(nodule, (nodule, 30), (shape(5), 0), noise_hu=90)[1]


@pytest.mark.parametrize("hollow_outline", [False, True])
def test_a_cavity_is_proposed_and_leaves_its_wall_solid(hollow_outline):
    whole, air = shape(12), shape(8.5)
    mask = Mask(whole.voxels & ~air.voxels, GRID) if hollow_outline else whole
    measured, proposed = read(mask, (whole, 30), (air, -980))
    assert (measured.density, "cavity" in proposed, measured.mean_hu > -30) == ("solid", True, True)


def test_a_lens_on_a_fissure_is_perifissural_and_a_ball_or_a_free_lens_is_not():
    fissure, lens = (shape((500, 0.6, 500)), -600), shape((4, 2, 4))
    assert read(lens, fissure, (lens, 30))[1] == ("perifissural",)
    assert read(shape(4), fissure, (shape(4), 30))[1] == read(lens, (lens, 30))[1] == ()
    assert read(lens, (shape((500, 1, 1)), 30), (lens, 30))[1] == ()


@pytest.mark.parametrize("vessel_mm", [(500, 0.7, 0.7), (500, 1.6, 1.6), (1.6, 1.6, 500)])
def test_a_vessel_through_ground_glass_is_no_solid_part(vessel_mm):
    measured, _ = read(shape(8), (shape(8), -620), (shape(vessel_mm), 40))
    assert (measured.density, measured.solid_part) == ("non-solid", None)


def test_a_vessel_that_comes_from_a_far_thicker_one_is_no_solid_part():
    branch, trunk = shape((500, 1.5, 1.5)), shape((4, 500, 4), (15, 0, 0))
    assert read(shape(8), (shape(8), -620), (branch, 40), (trunk, 40))[0].density == "non-solid"


def test_a_sliver_of_wall_in_the_outline_of_ground_glass_is_no_solid_part():
    wall = shape((15, 500, 500), (21.8, 0, 0))
    assert read(shape(8), (shape(8), -620), (wall, 40))[0].density == "non-solid"


@pytest.mark.parametrize(
    ("core_at", "neighbour"),
    [((0, 0, 0), shape((500, 1.2, 1.2))), ((5, 0, 0), shape((15, 500, 500), (23.5, 0, 0)))],
    ids=["a vessel", "the wall"],
)
def test_a_core_is_a_solid_part_though_it_touches(core_at, neighbour):
    measured, _ = read(shape(9), (shape(9), -620), (neighbour, 40), (shape(4, core_at), 30))
    assert measured.density == "part-solid"
    assert measured.solid_part.mean_mm == pytest.approx(8, abs=1.5)


@pytest.mark.parametrize(("whole_mm", "core_mm"), [(10, 4.5), (18, 7), (27, 20)])
def test_a_core_in_ground_glass_is_a_solid_part(whole_mm, core_mm):
    whole = shape(whole_mm / 2)
    measured, _ = read(whole, (whole, -600), (shape(core_mm / 2), 20))
    assert measured.density == "part-solid"
    assert measured.solid_part.long_mm == pytest.approx(core_mm, abs=1)


def test_a_real_spiculated_cancer_is_proposed_as_such(assembled_data):
    """The trait model has not seen this patient."""
    nodule = load_nodule(read_cohort(assembled_data / "wide.csv")[0])
    mask = outline_nodule(nodule.volume, nodule.mask.center_lps_mm, Model("outliner"), 25).mask
    closeup = Closeup.of(nodule.volume, mask)
    assert "spiculated" in propose_traits(nodule.volume, closeup, measure_closeup(closeup), float)

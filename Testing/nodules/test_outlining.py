import numpy as np
import pytest

from drawing import ball
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import overlay
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Volume, dice
from LungCADLib.imaging.phantom import WALL_MASS, chest_phantom
from LungCADLib.imaging.reading import read_scan
from LungCADLib.models.loader import Model
from LungCADLib.nodules.measuring import measure_nodule
from LungCADLib.nodules.outlining import outline_nodule

MODEL = Model("outliner")


def overlap(first, second):
    return dice(*overlay([first, second])[0])


@pytest.mark.parametrize("number", range(5))
def test_a_click_off_centre_outlines_the_nodule_without_vessel_or_wall(phantom, number):
    nodule = phantom.nodules[number]
    click = nodule.center_lps_mm + np.array([0, 0.25 * nodule.diameter_mm, 0])
    outline = outline_nodule(phantom.volume, click, MODEL)
    assert overlap(outline.mask, nodule.mask) > 0.7
    assert outline.certainty > 0.5


def test_a_click_in_a_mass_zooms_out_to_all_of_it():
    phantom = chest_phantom(nodules=[WALL_MASS], spacing_mm=(2.5, 1.2, 1.2))
    mass = phantom.nodules[0]
    assert overlap(outline_nodule(phantom.volume, mass.center_lps_mm, MODEL).mask, mass.mask) > 0.8


@pytest.mark.parametrize("click", [(0, 0, 0), (28, 0, 0)])
def test_a_click_with_no_lung_in_sight_still_finds_the_whole_mass(click):
    grid = Grid((60, 120, 120), (3, 1.5, 1.5), (-90, -90, -90))
    mass = ball(radius_mm=38, grid=grid)
    volume = Volume(np.where(mass.voxels, 35, -850), grid)
    assert overlap(outline_nodule(volume, click, MODEL).mask, mass) > 0.85


def test_a_click_on_a_small_nodule_at_the_wall_does_not_take_in_the_lung_beside_it(shared_data):
    ct = read_scan(shared_data / "LIDC-IDRI-0003.nrrd").volume.reoriented()
    ct = Volume(ct.voxels.astype(np.float32), ct.grid)
    at_wall = [(62, -19, -285), (44, 113, -177), (-156, 77, -255)]
    on_vessel = [(-88, 35, -229), (-66, 19, -167)]
    for click in (*at_wall, *on_vessel):
        site = ct.cropped(ct.grid.box_around(click, 10))
        share = smooth(ball(click, 4, site.grid), 0.6).voxels
        # The part of a ball that lies in the wall is no nodule. A vessel within it is part of it.
        nodule_mm3 = share[(site.voxels < -400) | (click in on_vessel)].sum() * ct.grid.voxel_mm3
        site.voxels[...] += share * (30 - site.voxels).clip(0)
        volume_mm3 = outline_nodule(ct, click, MODEL).mask.volume_mm3
        assert ball_diameter_mm(volume_mm3) == pytest.approx(ball_diameter_mm(nodule_mm3), abs=1.5)


@pytest.mark.parametrize("click", [(74, 74.5, -213), (72.9, 79.3, -213.9), (76, 79, -212)])
def test_a_click_on_haze_leaves_out_the_solid_nodule_beside_it(shared_data, click):
    ct = read_scan(shared_data / "LIDC-IDRI-0003.nrrd").volume
    mask = outline_nodule(ct, click, MODEL).mask
    assert mask.covers(np.array(click))
    assert not mask.covers(np.array([73, 77, -190]))


def test_a_click_on_a_cavitys_thin_wall_outlines_all_of_it(assembled_data):
    ct = read_scan(assembled_data / "scans" / "LIDC-IDRI-0001").volume.reoriented()
    ct, center = Volume(ct.voxels.astype(np.float32), ct.grid), np.array([95, 20, -200])
    site = ct.cropped(ct.grid.box_around(center, 35))
    for radius_mm, hu in ((17.5, 35), (14.5, -990)):
        share = smooth(ball(center, radius_mm, site.grid), 0.6).voxels
        site.voxels[...] += share * (hu - site.voxels)
    for offset_mm in ((16, 0, 0), (0, 16, 0), (-16, 0, 0)):
        volume_mm3 = outline_nodule(ct, center + offset_mm, MODEL).mask.volume_mm3
        assert np.cbrt(6 / np.pi * volume_mm3) == pytest.approx(35, rel=0.12)


@pytest.mark.parametrize("offset_mm", [(0, 0, 0), (6, 0, 0)])
def test_a_click_in_a_cavitys_air_outlines_it_and_its_air_is_no_haze(shared_data, offset_mm):
    ct = read_scan(shared_data / "LIDC-IDRI-0003.nrrd").volume.reoriented()
    ct, center = Volume(ct.voxels.astype(np.float32), ct.grid), np.array([-65, 55, -215])
    site = ct.cropped(ct.grid.box_around(center, 30))
    for radius_mm, hu in ((14, 35), (11.5, -990)):
        share = smooth(ball(center, radius_mm, site.grid), 0.6).voxels
        site.voxels[...] += share * (hu - site.voxels)
    measured = measure_nodule(ct, outline_nodule(ct, center + offset_mm, MODEL).mask)
    assert measured.equivalent_diameter_mm == pytest.approx(28, rel=0.1)
    assert measured.density == "solid"


@pytest.mark.parametrize(
    ("whole_mm", "core_mm", "guess_mm"),
    [(14, 6, None), (24, 10, None), (24, 10, 10)],
)
def test_ground_glass_with_a_solid_core_is_outlined_whole(shared_data, whole_mm, core_mm, guess_mm):
    ct = read_scan(shared_data / "LIDC-IDRI-0003.nrrd").volume.reoriented()
    ct, center = Volume(ct.voxels.astype(np.float32), ct.grid), np.array([-115, 50, -215])
    site = ct.cropped(ct.grid.box_around(center, 30))
    for diameter_mm, taken in ((whole_mm, 0.25), (core_mm, 1)):
        share = taken * smooth(ball(center, diameter_mm / 2, site.grid), 0.6).voxels
        site.voxels[...] += share * (30 - site.voxels)
    measured = measure_nodule(ct, outline_nodule(ct, center, MODEL, guess_mm).mask)
    assert measured.density == "part-solid"
    assert measured.axial.mean_mm == pytest.approx(whole_mm, abs=1.5)
    assert measured.solid_part.mean_mm == pytest.approx(core_mm, abs=1.5)


def test_a_single_slice_gives_an_outline_at_any_zoom():
    grid = Grid((1, 60, 60), (0.6, 0.7, 0.7), (-21, -21, 0))
    volume = Volume(np.full(grid.shape, 35), grid)
    assert not outline_nodule(volume, (0, 0, 0), MODEL, diameter_mm=65).mask.is_empty

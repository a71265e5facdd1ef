"""A header that contradicts the chest is noticed, and a true one never is."""

from dataclasses import replace

import numpy as np
import pytest

from drawing import ball
from LungCADLib.anatomy.plausibility import geometry_warnings
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample_isotropic
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.reading import read_scan

GRID = Grid((100, 60, 60), (4, 4, 4), (-120, -120, -220))
ORGANS = {
    "heart": ball((25, -40, -45), 50, GRID),
    "aorta": ball((15, 5, 0), 30, GRID),
    "airways": ball((0, 0, 90), 18, GRID),
    "bone": ball((0, 30, 0), 60, GRID),
}


@pytest.fixture(scope="module")
def chest(phantom):
    return resample_isotropic(phantom.volume, 2.0, "area"), phantom.lungs


def with_header(image, matrix):
    """The same voxels, under a header that moves each position by `matrix`."""
    steps = matrix @ image.grid.steps_lps_mm
    spacing_mm = np.linalg.norm(steps, axis=0)
    origin = matrix @ image.grid.origin_lps_mm
    grid = replace(
        image.grid, spacing_mm=spacing_mm, direction=steps / spacing_mm, origin_lps_mm=origin
    )
    return type(image)(image.voxels, grid)


def by_side(lungs):
    lungs = lungs.reoriented().trimmed()
    on_left = np.arange(lungs.grid.shape[2]) > lungs.grid.shape[2] / 2
    return {
        "right": Mask(lungs.voxels & ~on_left, lungs.grid),
        "left": Mask(lungs.voxels & on_left, lungs.grid),
    }


def warnings_under(chest, *scales):
    volume, lungs = (with_header(image, np.diag(scales)) for image in chest)
    moved = {name: with_header(organ, np.diag(scales)) for name, organ in ORGANS.items()}
    return " ".join(geometry_warnings(volume, by_side(lungs), moved))


@pytest.mark.parametrize("scale", [0.8, 1.0, 1.2])
def test_a_small_or_a_large_adult_is_no_fault(chest, scale):
    assert warnings_under(chest, scale, scale, scale) == ""


@pytest.mark.parametrize(
    ("scales", "expected"),
    [
        ((-1, 1, 1), "heart and aorta lie on the right"),
        ((1, -1, 1), "spine is not at the back"),
        ((-1, -1, 1), "spine is not at the back"),
        ((1, 1, -1), "upside down"),
        ((1.4, 1.4, 1.4), "spacing may be wrong"),
        ((1, 1, 0.4), "spacing may be wrong"),
        ((1, 1, 1.6), "spacing may be wrong"),
    ],
)
def test_a_header_that_contradicts_the_chest_is_named(chest, scales, expected):
    assert expected in warnings_under(chest, *scales)


def test_lungs_that_narrow_downward_are_not_upside_down_below_a_trachea(chest):
    volume, lungs = (with_header(image, np.diag([1, 1, -1])) for image in chest)
    assert geometry_warnings(volume, by_side(lungs), ORGANS) == []


def test_a_spacing_that_was_surely_lost_is_refused(chest):
    volume, lungs = (with_header(image, np.diag([1.4, 1.4, 0.4])) for image in chest)
    grid = replace(volume.grid, shape=(120, 512, 512), spacing_mm=(1, 1, 1))
    with pytest.raises(InputError, match="lost its voxel spacing"):
        geometry_warnings(Volume(np.zeros(grid.shape, np.int16), grid), by_side(lungs))


@pytest.mark.parametrize("levels", [(0, 0.2), (0, 0.35), (0.3, 0.6), (0.65, 1)])
def test_a_part_of_the_chest_is_no_fault(chest, levels):
    volume, lungs = (
        image.cropped(
            (
                slice(*(int(share * len(image.voxels)) for share in levels)),
                *map(slice, (0, 0), image.grid.shape[1:]),
            )
        )
        for image in chest
    )
    assert geometry_warnings(volume, by_side(lungs), {"heart": ORGANS["heart"]}) == []


def test_lungs_that_a_narrow_field_cuts_are_not_out_of_proportion(chest):
    volume, lungs = (
        image.cropped(image.grid.box_around([(-85, -200, -200), (85, 200, 200)])) for image in chest
    )
    assert "spacing may be wrong" in geometry_warnings(volume, by_side(lungs))[0]
    assert geometry_warnings(volume, by_side(lungs), cut_at_side=True) == []


def test_one_lung_is_no_fault(chest):
    volume, lungs = chest
    sides = by_side(lungs)
    sides["right"].voxels[:] = False
    assert geometry_warnings(volume, sides) == []


def test_a_real_chest_and_a_cube_of_one_are_no_fault(assembled_data):
    from LungCADLib.anatomy.lungs import segment_lungs

    for name in ("masses/Lung_Dx-A0001", "lesions/candidate10.nrrd"):
        volume = read_scan(assembled_data / name).volume
        assert geometry_warnings(volume, segment_lungs(volume).by_side) == []

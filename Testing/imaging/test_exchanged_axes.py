"""An array that was saved with its axes in the wrong order is refused, and a true one never is."""

from dataclasses import replace

import numpy as np
import pytest

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.reading import read_scan


@pytest.fixture(scope="module")
def chest(phantom):
    return resample(phantom.volume, phantom.volume.grid.with_spacing((5, 3, 3)), "area")


@pytest.mark.parametrize("order", [(2, 1, 0), (1, 2, 0), (1, 0, 2), (2, 0, 1)])
@pytest.mark.parametrize("with_spacing", [False, True])
def test_a_body_that_lies_across_the_slices_is_refused(chest, order, with_spacing):
    voxels = chest.voxels.transpose(order)
    spacing_mm = chest.grid.spacing_mm[list(order)] if with_spacing else chest.grid.spacing_mm
    with pytest.raises(InputError, match="axes that seem to be exchanged"):
        read_scan(Volume(voxels, Grid(voxels.shape, spacing_mm)).to_sitk())


def test_a_scanners_matrix_on_the_wrong_axes_is_refused_even_if_the_body_fills_it():
    grid = Grid((512, 512, 20), (5, 0.5, 0.5))
    with pytest.raises(InputError, match="exchanged: it has 512 slices of 20 x 512 pixels"):
        read_scan(Volume(np.zeros(grid.shape, np.int16), grid).to_sitk())


def test_a_chest_that_is_stored_sagittally_and_says_so_is_read(chest):
    sagittal = chest.reoriented(chest.grid.direction[:, ::-1])
    assert np.array_equal(
        read_scan(sagittal.to_sitk()).volume.reoriented().voxels, chest.voxels.round()
    )


@pytest.mark.parametrize(
    "box", [np.s_[:9, :, :], np.s_[-9:, :, :], np.s_[:, :, 25:-25], np.s_[:, 20:-20, 15:55]]
)
def test_a_part_of_a_chest_is_read_even_if_it_is_padded_with_air(chest, box):
    voxels = np.pad(chest.voxels[box], 8, constant_values=-1024)
    scan = read_scan(Volume(voxels, replace(chest.grid, shape=voxels.shape)).to_sitk())
    assert scan.volume.grid.shape == voxels.shape

import numpy as np
import pytest
from scipy import ndimage

from LungCADLib.geometry.resampling import resample_mask
from LungCADLib.geometry.volume import bounding_box
from LungCADLib.imaging.hounsfield import as_hounsfield
from LungCADLib.imaging.phantom import WALL_MASS, NoduleSpec, chest_phantom


@pytest.fixture(scope="module")
def phantom():
    return chest_phantom()


def around(phantom, nodule, margin):
    """The CT, the lungs and the nodule's mask, in a box around the nodule."""
    box = phantom.volume.grid.box_around(nodule.center_lps_mm, nodule.diameter_mm / 2 + margin)
    crop = phantom.volume.cropped(box)
    return crop.voxels, phantom.lungs.voxels[box], resample_mask(nodule.mask, crop.grid).voxels


def test_it_is_in_hounsfield_units(phantom):
    np.testing.assert_array_equal(as_hounsfield(phantom.volume).voxels, phantom.volume.voxels)
    assert np.median(phantom.volume.voxels[phantom.lungs.voxels]) == pytest.approx(-850, abs=20)


def test_two_separate_lungs_lie_wholly_inside(phantom):
    labels, count = ndimage.label(phantom.lungs.voxels)
    litres = np.bincount(labels.ravel())[1:] * phantom.lungs.grid.voxel_mm3 / 1e6
    assert count == 2
    assert all(2 < one < 4 for one in litres)
    for edge, size in zip(bounding_box(phantom.lungs.voxels), labels.shape, strict=True):
        assert 5 < edge.start < edge.stop < size - 5


def test_the_trachea_leads_into_both_lungs(phantom):
    labels, _ = ndimage.label(phantom.volume.voxels < -930)
    grid = phantom.volume.grid
    airway = labels == labels[grid.nearest_voxel([0, 0, 140])]
    x_mm = grid.to_lps(np.argwhere(airway & phantom.lungs.voxels))[:, 0]
    assert x_mm.min() < -30 < 30 < x_mm.max()
    assert not airway[:, 0].any()


def test_the_nodules_are_what_they_claim(phantom):
    assert len({(nodule.density, nodule.attachment) for nodule in phantom.nodules}) == 5
    for nodule in phantom.nodules:
        hu, lungs, mask = around(phantom, nodule, 6)
        diameter_mm = (6 * nodule.mask.volume_mm3 / np.pi) ** (1 / 3)
        assert diameter_mm == pytest.approx(nodule.diameter_mm, rel=0.05)
        assert np.linalg.norm(nodule.mask.center_lps_mm - nodule.center_lps_mm) < 0.6
        low, high = {"solid": (0.8, 1), "part-solid": (0.05, 0.3), "non-solid": (0, 0.02)}[
            nodule.density
        ]
        assert low <= np.mean(hu[mask] > -300) <= high
        assert np.median(hu[mask]) > -650
        near = ndimage.binary_dilation(mask)
        assert (near & ~lungs).any() == (nodule.attachment == "wall")
        shell = ndimage.binary_dilation(near) & ~near
        assert (hu[shell].max() > -250) == (nodule.attachment != "free")


def test_a_seed_gives_one_chest_with_or_without_a_mass():
    healthy, ill = (chest_phantom(3, nodules, spacing_mm=3.0) for nodules in ([], [WALL_MASS]))
    assert healthy.nodules == ()
    assert ill.volume.grid.spacing_mm.tolist() == [3, 3, 3]
    changed = np.argwhere(np.abs(ill.volume.voxels - healthy.volume.voxels) > 1)
    offsets_mm = ill.volume.grid.to_lps(changed) - ill.nodules[0].center_lps_mm
    assert 24 < np.linalg.norm(offsets_mm, axis=1).max() < 31
    assert not np.array_equal(chest_phantom(4, [], 3.0).volume.voxels, healthy.volume.voxels)


def test_a_nodule_outside_the_lungs_is_refused():
    with pytest.raises(ValueError, match="inside the lungs"):
        chest_phantom(nodules=[NoduleSpec((20, -30, -48), 8)], spacing_mm=4.0)

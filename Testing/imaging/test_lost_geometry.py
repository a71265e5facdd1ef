"""Image files whose geometry is lost, a little off, or at odds with itself."""

import gzip
import re
import struct
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from dicom_files import small_ct
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import AXIAL
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.reading import read_scan

CT = small_ct()


def nifti(path, qform=CT.grid, sform=CT.grid, codes=(1, 2)):
    """A file whose two transforms are those of two grids."""
    sitk.WriteImage(Volume(CT.voxels, qform).to_sitk(), path.with_name("plain.nii"))
    data = bytearray(path.with_name("plain.nii").read_bytes())
    to_ras = np.c_[sform.steps_lps_mm[:, ::-1], sform.origin_lps_mm] * [[-1], [-1], [1]]
    struct.pack_into("<12f", data, 280, *to_ras.ravel())
    struct.pack_into("<2h", data, 252, *codes)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@given(st.integers(0, 1000), st.sampled_from([-1, 1]), st.sampled_from([(1, 0), (0, 2), (1, 2)]))
def test_transforms_that_agree_are_read_in_silence(tmp_path_factory, seed, handedness, codes):
    turned = Rotation.random(random_state=seed).as_matrix() * [handedness, 1, 1]
    grid = replace(CT.grid, direction=turned)
    scan = read_scan(nifti(tmp_path_factory.mktemp("ct") / "ct.nii", grid, grid, codes))
    assert scan.volume.grid.matches(grid)
    assert scan.warnings == ()


@pytest.mark.parametrize(
    ("change", "sform_code", "believed", "subject"),
    [
        ({"direction": AXIAL * [1, 1, -1]}, 2, "sform", "left and right"),
        ({"direction": AXIAL * [1, 1, -1]}, 1, "sform", "left and right"),
        ({"origin_lps_mm": (0, 0, 0)}, 2, "sform", "the position"),
        ({"spacing_mm": (2.5, 0.9, 0.6)}, 2, "sform", "the size"),
        ({"spacing_mm": (1, 1, 1)}, 2, "qform", "the size"),
        ({"spacing_mm": (2.5, 0.9, 0.6)}, 4, "qform", "the size"),
    ],
)
def test_transforms_that_disagree_are_named(tmp_path, change, sform_code, believed, subject):
    sform = replace(CT.grid, **change)
    scan = read_scan(nifti(tmp_path / "ct.nii", sform=sform, codes=(1, sform_code)))
    assert scan.volume.grid.matches(sform if believed == "sform" else CT.grid)
    assert f"disagree on {subject}; the {believed} was used" in scan.warnings[0]


def test_a_mask_that_follows_the_other_transform_is_refused(tmp_path):
    mirrored = CT.reoriented(AXIAL * [1, 1, -1]).grid
    scan = read_scan(nifti(tmp_path / "ct.nii", sform=mirrored))
    voxels = np.zeros(CT.grid.shape, np.uint8)
    voxels[3:6, 3:6, 3:6] = 1
    assert read_contours(Volume(voxels, mirrored).to_sitk(), scan)
    with pytest.raises(InputError, match="the one that was not used"):
        read_contours(Volume(voxels, CT.grid).to_sitk(), scan)


def test_a_nifti_without_a_transform_says_so(tmp_path):
    assert "are a guess" in read_scan(nifti(tmp_path / "ct.nii", codes=(0, 0))).warnings[0]


@pytest.mark.parametrize("name", ["ct.nii", "ct.nii.gz", "ct.nrrd", "ct.mha"])
@pytest.mark.parametrize(("element", "cosine"), [((1, 0), 3e-4), ((1, 2), 3e-4), ((1, 2), 5e-3)])
def test_axes_a_hair_from_square_are_read_as_they_are(tmp_path, name, element, cosine):
    direction = AXIAL.copy()
    direction[element] = cosine
    grid = replace(CT.grid, direction=direction)
    if ".nii" in name:
        nifti(tmp_path / name, sform=grid, codes=(0, 2))
    else:
        sitk.WriteImage(Volume(CT.voxels, grid).to_sitk(), tmp_path / name)
    scan = read_scan(tmp_path / name)
    np.testing.assert_array_equal(scan.volume.voxels, CT.voxels)
    assert scan.volume.grid.matches(grid)
    assert scan.warnings == ()


def test_a_gantry_tilt_in_an_sform_is_resampled(tmp_path):
    direction = AXIAL.copy()
    direction[:, 1] = 0, np.cos(0.2), np.sin(0.2)
    path = nifti(tmp_path / "ct.nii", sform=replace(CT.grid, direction=direction), codes=(0, 1))
    assert "11.5 degrees (gantry tilt)" in read_scan(path).warnings[0]


@pytest.mark.parametrize("order", "<>")
def test_nifti_2_is_named(tmp_path, order):
    (tmp_path / "ct.nii.gz").write_bytes(gzip.compress(struct.pack(f"{order}i", 540) + bytes(900)))
    with pytest.raises(InputError, match="is NIfTI-2"):
        read_scan(tmp_path / "ct.nii.gz")


def scanner_image(spacing_mm):
    return small_ct(shape=(3, 512, 512), spacing_mm=spacing_mm).to_sitk()


def test_a_default_spacing_is_doubted_on_a_scanners_matrix_only():
    assert "exactly 1 mm" in read_scan(scanner_image((1, 1, 1))).warnings[0]
    assert read_scan(scanner_image((1, 0.98, 0.98))).warnings == ()
    assert read_scan(small_ct(spacing_mm=(1, 1, 1)).to_sitk()).warnings == ()


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_spacing_in_another_unit_is_refused(factor):
    with pytest.raises(InputError, match="cannot be a CT's"):
        read_scan(scanner_image(factor * np.array([2.5, 0.7, 0.7])))


def test_an_image_in_memory_is_checked_and_left_unchanged():
    image = Volume(np.where(CT.voxels < -900, -3024, CT.voxels), CT.grid).to_sitk()
    assert read_scan(image).volume.voxels.min() == -1024
    assert sitk.GetArrayViewFromImage(image).min() == -3024
    with pytest.raises(InputError, match="Hounsfield"):
        read_scan(image > 0)


@pytest.mark.parametrize(("name", "field"), [("ct.mha", b"ElementSpacing"), ("ct.nrrd", b"space")])
def test_a_header_without_a_spacing_says_so(tmp_path, name, field):
    sitk.WriteImage(CT.to_sitk(), tmp_path / name)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(re.sub(rb"(?m)^" + field + rb".*\n", b"", data))
    assert "gives no voxel spacing" in read_scan(tmp_path / name).warnings[0]

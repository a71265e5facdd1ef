import gc
import gzip
import struct
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from dicom_files import small_ct
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import AXIAL
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging import itk_paths
from LungCADLib.imaging.image_files import read_image, read_volume, write_volume
from LungCADLib.imaging.reading import read_scan

CT = small_ct()
SUFFIXES = [".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd"]


def saved(path, volume=CT, compressed=True):
    sitk.WriteImage(volume.to_sitk(), path, compressed)
    return path


def assert_is_ct(volume):
    np.testing.assert_array_equal(volume.reoriented().voxels, CT.voxels)
    assert volume.reoriented().grid.matches(CT.grid)


@given(
    order=st.permutations(range(3)),
    signs=st.tuples(*[st.sampled_from([-1, 1])] * 3),
    suffix=st.sampled_from(SUFFIXES),
    dtype=st.sampled_from([np.int16, np.int32, np.float32, np.float64]),
    compressed=st.booleans(),
)
def test_any_format_and_orientation_gives_the_same_scan(
    tmp_path_factory, order, signs, suffix, dtype, compressed
):
    turned = Volume(CT.voxels.astype(dtype), CT.grid).reoriented(AXIAL[:, order] * signs)
    scan = read_scan(saved(tmp_path_factory.mktemp("ct") / f"1.2.3{suffix}", turned, compressed))
    assert_is_ct(scan.volume)
    assert scan.volume.grid.matches(turned.grid)
    assert scan.volume.voxels.dtype == np.int16
    assert (scan.name, scan.slice_thickness_mm, scan.warnings) == ("1.2.3", 2.0, ())


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("as_on_windows", [False, True])
def test_paths_need_not_be_ascii(tmp_path, monkeypatch, suffix, as_on_windows):
    (tmp_path / "Félix 肺").mkdir()
    path = tmp_path / "Félix 肺" / f"é 肺{suffix}"
    if itk_paths.ITK_NEEDS_ASCII:  # On Windows itself, ITK can't write there either.
        saved(tmp_path / f"ct{suffix}").rename(path)
        for voxels in tmp_path.glob("ct.*"):
            voxels.rename(path.with_name(voxels.name))
    else:
        saved(path)
    if as_on_windows:
        set_name = sitk.ImageFileReader.SetFileName
        monkeypatch.setattr(itk_paths, "ITK_NEEDS_ASCII", True)
        monkeypatch.setattr(
            sitk.ImageFileReader,
            "SetFileName",
            lambda reader, name: set_name(reader, name.encode("ascii", "replace").decode()),
        )
    assert_is_ct(read_scan(path).volume)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".nii.gz", ".mha"])
def test_what_is_written_reads_back_whatever_the_letter_case(tmp_path, suffix):
    path = tmp_path / "Félix 肺" / f"CT{suffix.upper()}"
    write_volume(CT, path)
    assert_is_ct(read_volume(path))
    assert list(path.parent.iterdir()) == [path]


def test_an_unknown_ending_is_not_written(tmp_path):
    with pytest.raises(InputError, match="must end in"):
        write_volume(CT, tmp_path / "ct.png")


def test_voxels_outlive_the_image_they_were_read_from(tmp_path):
    plane = read_volume(saved(tmp_path / "ct.nrrd")).voxels[3]
    gc.collect()
    others = [sitk.Image(CT.grid.shape[::-1], sitk.sitkInt16) + 1 for _ in range(20)]
    plane += 1
    np.testing.assert_array_equal(plane, CT.voxels[3] + 1)
    assert all(sitk.GetArrayViewFromImage(other).max() == 1 for other in others)


def test_a_packed_nifti_is_not_mistaken_for_its_neighbour(tmp_path):
    saved(tmp_path / "ct.nii", small_ct(1))
    assert_is_ct(read_volume(saved(tmp_path / "ct.nii.gz")))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kept", [0, 0.005, 0.5, 0.99])
def test_a_truncated_file_is_refused(tmp_path, suffix, compressed, kept):
    path = saved(tmp_path / f"ct{suffix}", compressed=compressed)
    data = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    data.write_bytes(data.read_bytes()[: int(kept * data.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_scan(path)


def test_a_nifti_truncated_before_it_was_packed_is_refused(tmp_path):
    short = saved(tmp_path / "whole.nii").read_bytes()[:-100]
    (tmp_path / "ct.nii.gz").write_bytes(gzip.compress(short))
    with pytest.raises(InputError, match="truncated"):
        read_scan(tmp_path / "ct.nii.gz")


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".nii.gz", ".mha", ".mhd"])
def test_a_failed_checksum_is_refused(tmp_path, suffix):
    path = saved(tmp_path / f"ct{suffix}")
    data = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    content = bytearray(data.read_bytes())
    content[5000:5020] = bytes(20)
    data.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_scan(path)


def test_a_big_endian_nrrd_passes_its_checksum(tmp_path):
    path = saved(tmp_path / "ct.nrrd")
    header = path.read_bytes().partition(b"\n\n")[0].replace(b"little", b"big")
    path.write_bytes(header + b"\n\n" + gzip.compress(CT.voxels.astype(">i2").tobytes()))
    assert_is_ct(read_volume(path))


def test_a_header_without_its_data_file_names_it(tmp_path):
    path = saved(tmp_path / "ct.mhd", compressed=False)
    (tmp_path / "ct.raw").unlink()
    with pytest.raises(InputError, match=r"ct\.raw, which is missing"):
        read_scan(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_nan_is_refused(tmp_path, suffix):
    voxels = CT.voxels.astype(np.float32)
    voxels[-1, -1, -1] = np.nan
    with pytest.raises(InputError, match="NaN"):
        read_scan(saved(tmp_path / f"ct{suffix}", Volume(voxels, CT.grid)))


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii"])
@pytest.mark.parametrize(("size", "cause"), [(30000, "over the limit"), (1900, "truncated")])
def test_a_huge_claim_is_refused_from_the_header(tmp_path, monkeypatch, suffix, size, cause):
    path = saved(tmp_path / f"ct{suffix}")
    content = path.read_bytes().replace(b"32 24 14", f"{size} {size} {size}".encode())
    path.write_bytes(
        content.replace(struct.pack("<3h", 32, 24, 14), struct.pack("<3h", *[size] * 3))
    )
    monkeypatch.delattr(sitk.ImageFileReader, "Execute")
    with pytest.raises(InputError, match=cause):
        read_image(path)


def test_the_command_refuses_a_huge_claim_under_a_memory_cap(tmp_path):
    resource = pytest.importorskip("resource", reason="Windows has no memory caps")
    path = saved(tmp_path / "ct.nrrd")
    path.write_bytes(path.read_bytes().replace(b"32 24 14", b"4096 4096 4096"))
    done = subprocess.run(
        [sys.executable, "-m", "LungCADLib.cli", "analyze", path, "--out", tmp_path / "out"],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
    )
    assert (done.returncode, b"over the limit" in done.stderr) == (2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_name_in_a_legacy_encoding_is_read(tmp_path):
    scan = read_scan(saved(tmp_path / "ct.nrrd").rename(tmp_path / "caf\udce9.nrrd"))
    assert_is_ct(scan.volume)
    assert scan.name == "caf?"


def test_a_fourth_axis_is_accepted_only_with_one_entry(tmp_path):
    sitk.WriteImage(sitk.JoinSeries([CT.to_sitk()]), tmp_path / "one.mha")
    assert_is_ct(read_scan(tmp_path / "one.mha").volume)
    sitk.WriteImage(sitk.JoinSeries([CT.to_sitk()] * 2), tmp_path / "two.nii")
    with pytest.raises(InputError, match="several values per voxel"):
        read_scan(tmp_path / "two.nii")


def test_a_crop_of_one_slice_is_read(tmp_path):
    crop = small_ct(shape=(1, 24, 32))
    assert read_scan(saved(tmp_path / "crop.nrrd", crop)).volume.grid.matches(crop.grid)


def test_a_spacing_in_metres_is_refused(tmp_path):
    tiny = Volume(CT.voxels, replace(CT.grid, spacing_mm=CT.grid.spacing_mm / 1000))
    with pytest.raises(InputError, match="spacing"):
        read_scan(saved(tmp_path / "ct.nrrd", tiny))


@pytest.mark.parametrize(("spacing_mm", "warned"), [(3.0, False), (3.2, True)])
def test_slices_over_3_mm_are_warned_of(tmp_path, spacing_mm, warned):
    path = saved(tmp_path / "ct.nii", small_ct(spacing_mm=(spacing_mm, 0.7, 0.7)))
    assert any("3.2 mm thick" in warning for warning in read_scan(path).warnings) == warned

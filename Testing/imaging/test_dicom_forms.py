"""Each form that a series comes in gives the voxels of its clean twin."""

import shutil
import zipfile
from dataclasses import replace
from datetime import date

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.fileset import FileSet

from dicom_files import PATIENT_ID, PATIENT_NAME, ct_slices, enhanced, save, small_ct, store
from LungCADLib.geometry.grid import AXIAL, Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.dicom.headers import read_source_datasets
from LungCADLib.imaging.reading import read_scan

CT = small_ct()


def assert_reads_as(path, expected=CT, warned=False):
    scan = read_scan(path)
    volume = scan.volume.reoriented()
    assert volume.voxels.dtype == np.int16
    np.testing.assert_array_equal(volume.voxels, expected.voxels)
    assert volume.grid.matches(expected.grid)
    assert bool(scan.warnings) == warned
    return scan


def compress(dataset, syntax, folder):
    if syntax in (uid.RLELossless, uid.JPEGLSLossless):
        dataset.compress(syntax, generate_instance_uid=False)
        return
    writer = sitk.ImageFileWriter()
    writer.SetFileName(str(folder / "encoded.dcm"))
    writer.UseCompressionOn()
    writer.SetCompressor("JPEG2000" if syntax == uid.JPEG2000Lossless else "JPEG")
    writer.Execute(sitk.GetImageFromArray(dataset.pixel_array))
    encoded = pydicom.dcmread(folder / "encoded.dcm")
    assert encoded.file_meta.TransferSyntaxUID == syntax
    dataset["PixelData"] = encoded["PixelData"]
    dataset.file_meta.TransferSyntaxUID = syntax


def with_own_rescale(slices):
    for at, (dataset, plane) in enumerate(zip(slices, CT.voxels, strict=True)):
        dataset.RescaleSlope, dataset.RescaleIntercept = (1, 0.5, 0.25)[at % 3], -1024 - 7 * at
        store(dataset, plane)
    return slices


def test_a_clean_series_keeps_its_grid_and_says_where_it_came_from(tmp_path):
    slices = ct_slices(CT, SeriesDescription="Thorax", SliceThickness=2.5)
    scan = assert_reads_as(save(slices, tmp_path))
    assert scan.volume.grid.matches(CT.grid)
    assert (scan.name, scan.slice_thickness_mm) == (slices[0].SeriesInstanceUID, 2.5)
    source = scan.series
    assert (source.number, source.description, source.study_date) == (2, "Thorax", date(2024, 3, 5))
    assert source.image_numbers == tuple(range(1, 15))
    assert not source.resampled


def test_names_and_image_numbers_do_not_set_the_order(tmp_path):
    slices = ct_slices(CT)
    order = np.random.default_rng(0).permutation(len(slices))
    for dataset, number in zip(slices, order, strict=True):
        dataset.InstanceNumber = int(number)
    scan = assert_reads_as(save([slices[at] for at in order[::-1]], tmp_path, name="IM{}"))
    assert scan.series.image_numbers == tuple(order)


def test_a_series_may_be_nested_and_scattered_among_other_files(tmp_path):
    slices = ct_slices(CT)
    save(slices[::2], tmp_path / "Félix 肺" / "a b")
    save(slices[1::2], tmp_path / "Félix 肺" / "c", name="é{}.IMA")
    for name in ("report.xml", "empty", "._000.dcm", "viewer.exe"):
        (tmp_path / "Félix 肺" / "a b" / name).write_bytes(b"" if name == "empty" else b"MZ" * 99)
    assert_reads_as(tmp_path)


def test_a_dicomdir_is_read_from_its_folder_or_by_name(tmp_path):
    disc = FileSet()
    for file in sorted(save(ct_slices(CT), tmp_path / "loose").iterdir()):
        disc.add(file)
    disc.write(tmp_path / "disc")
    assert_reads_as(tmp_path / "disc")
    assert_reads_as(tmp_path / "disc" / "DICOMDIR")


def test_one_slice_stands_for_its_series(tmp_path):
    save(ct_slices(CT), tmp_path)
    save(ct_slices(small_ct(1), SeriesNumber=3), tmp_path, name="other{}")
    assert_reads_as(tmp_path / "004.dcm")


def test_a_zip_is_read_in_place_and_gives_its_source_datasets(tmp_path):
    slices = ct_slices(CT)
    with zipfile.ZipFile(tmp_path / "肺.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file in save(slices[::-1], tmp_path / "loose").iterdir():
            archive.write(file, f"série/{file.name}")
            archive.writestr(f"__MACOSX/série/._{file.name}", b"\0\5\x16\7")
    shutil.rmtree(tmp_path / "loose")
    assert_reads_as(tmp_path)
    datasets = read_source_datasets(assert_reads_as(tmp_path / "肺.zip").series.files)
    assert [one.SOPInstanceUID for one in datasets] == [one.SOPInstanceUID for one in slices]
    assert datasets[0].PatientID == PATIENT_ID


@pytest.mark.parametrize("multi_frame", [False, True])
@pytest.mark.parametrize(
    "syntax",
    [uid.JPEG2000Lossless, uid.JPEGLSLossless, uid.JPEGLosslessSV1, uid.RLELossless],
    ids=lambda syntax: syntax.keyword,
)
def test_compressed_pixels_are_decoded(tmp_path, syntax, multi_frame):
    slices = with_own_rescale(ct_slices(CT))
    slices[0].RescaleIntercept = 0  # So that some stored values are negative.
    store(slices[0], CT.voxels[0])
    image = enhanced(slices)
    for dataset in slices:
        compress(dataset, syntax, tmp_path)
    if multi_frame:
        frames = [next(generate_frames(one.PixelData, number_of_frames=1)) for one in slices]
        image.add_new("PixelData", "OB", encapsulate(frames))
        image.file_meta.TransferSyntaxUID = syntax
    assert_reads_as(save([image] if multi_frame else slices, tmp_path / "Félix 肺"))


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian],
    ids=lambda syntax: syntax.keyword,
)
def test_other_uncompressed_encodings_are_read(tmp_path, syntax):
    slices = ct_slices(CT)
    for dataset in slices:
        if not syntax.is_little_endian:
            dataset.PixelData = dataset.pixel_array.astype(">i2").tobytes()
        dataset.file_meta.TransferSyntaxUID = syntax
    assert_reads_as(save(slices, tmp_path))


def test_files_without_a_preamble_are_read(tmp_path):
    for at, dataset in enumerate(ct_slices(CT)):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(at), implicit_vr=True)
    assert_reads_as(tmp_path)


def test_an_enhanced_image_is_ordered_and_rescaled_frame_by_frame(tmp_path):
    save([enhanced(with_own_rescale(ct_slices(CT))[::-1])], tmp_path)
    assert_reads_as(tmp_path)
    source = assert_reads_as(tmp_path / "000.dcm").series
    assert source.frame_numbers == source.image_numbers == tuple(range(14, 0, -1))


def test_each_slice_has_its_own_rescale(tmp_path):
    assert_reads_as(save(with_own_rescale(ct_slices(CT)), tmp_path))


def test_bits_above_those_stored_are_ignored(tmp_path):
    slices = ct_slices(CT, BitsStored=12, HighBit=11, PixelRepresentation=0)
    for dataset in slices:
        dataset.PixelData = (np.frombuffer(dataset.PixelData, "<u2") | 0x8000).tobytes()
    assert_reads_as(save(slices, tmp_path))


@pytest.mark.parametrize(
    ("padding_hu", "signed"), [(-2000, True), (-3024, True), (-3024, False), (30000, True)]
)
def test_padding_becomes_air(tmp_path, padding_hu, signed):
    padded, expected = CT.voxels.copy(), CT.voxels.copy()
    padded[:, :3, :3], expected[:, :3, :3] = padding_hu, -1024
    slices = ct_slices(Volume(padded, CT.grid), PixelRepresentation=int(signed))
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", "US", (padding_hu + 1024) % 2**16)
    assert_reads_as(save(slices, tmp_path), Volume(expected, CT.grid))


@pytest.mark.parametrize(
    "direction",
    [AXIAL * [1, -1, -1], AXIAL * [-1, 1, -1], AXIAL * [-1, -1, 1], AXIAL[:, [0, 2, 1]]],
    ids=["prone", "feet first", "feet first and prone", "on one side"],
)
def test_the_patient_may_lie_any_way(tmp_path, direction):
    assert_reads_as(save(ct_slices(CT.reoriented(direction)), tmp_path))


def test_a_coronal_series_is_read_when_there_is_no_other(tmp_path):
    coronal = CT.reoriented(AXIAL[:, [1, 0, 2]])
    assert (
        "not axial" in assert_reads_as(save(ct_slices(coronal), tmp_path), warned=True).warnings[0]
    )


def test_copies_of_a_slice_are_dropped(tmp_path):
    slices = ct_slices(CT)
    save(slices, tmp_path)
    save(slices, tmp_path / "again")
    slices[3].SOPInstanceUID, slices[3].InstanceNumber = uid.generate_uid(), 99
    save([slices[3]], tmp_path, name="resent")
    assert assert_reads_as(tmp_path).series.image_numbers == tuple(range(1, 15))


def test_positions_rounded_to_a_tenth_are_not_resampled(tmp_path):
    thin = small_ct(shape=(17, 24, 32), spacing_mm=(0.625, 0.7, 0.7))
    slices = ct_slices(thin)
    for dataset in slices:
        dataset.ImagePositionPatient = [f"{value:.1f}" for value in dataset.ImagePositionPatient]
    assert_reads_as(save(slices, tmp_path), thin)


def ball_on(grid, center_lps_mm):
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    share = np.clip(0.5 + (6 - np.linalg.norm(points - center_lps_mm, axis=-1)) / 2, 0, 1)
    return Volume(np.rint(-850 + 880 * share).astype(np.int16), grid)


def assert_holds_ball(volume, center_lps_mm):
    grid = volume.grid
    np.testing.assert_allclose(grid.direction.T @ grid.direction, np.eye(3), atol=1e-5)
    error_hu = np.abs(volume.voxels.clip(-850) - ball_on(grid, center_lps_mm).voxels)
    assert error_hu.max() < 130
    inside = np.argwhere(volume.voxels > -410)
    assert len(inside) * grid.voxel_mm3 == pytest.approx(4 / 3 * np.pi * 6**3, rel=0.04)
    np.testing.assert_allclose(grid.to_lps(inside.mean(axis=0)), center_lps_mm, atol=0.1)


@pytest.mark.parametrize("tilt_degrees", [-20, 7])
@pytest.mark.parametrize("as_nrrd", [False, True])
def test_gantry_tilt_keeps_positions_and_sizes(tmp_path, tilt_degrees, as_nrrd):
    direction = AXIAL.copy()
    direction[:, 1] = 0, np.cos(np.radians(tilt_degrees)), np.sin(np.radians(tilt_degrees))
    grid = Grid((30, 48, 40), (1.0, 0.7, 0.6), (5, -9, 40), direction)
    center = grid.to_lps([17.2, 22.6, 18.3])
    if as_nrrd:
        sitk.WriteImage(ball_on(grid, center).to_sitk(), tmp_path / "ct.nrrd")
    scan = read_scan(
        tmp_path / "ct.nrrd" if as_nrrd else save(ct_slices(ball_on(grid, center)), tmp_path)
    )
    assert_holds_ball(scan.volume, center)
    assert f"{abs(tilt_degrees)}.0 degrees (gantry tilt)" in scan.warnings[0]


def test_slabs_of_different_spacing_are_joined(tmp_path):
    thin = Grid((20, 40, 40), (0.5, 0.7, 0.7))
    thick = replace(thin, spacing_mm=(1.0, 0.7, 0.7), origin_lps_mm=(0, 0, 10.25))
    center = np.array([14.2, 13.1, 9.3])
    slices = ct_slices(ball_on(thin, center))
    slices += ct_slices(ball_on(thick, center), SeriesInstanceUID=slices[0].SeriesInstanceUID)
    scan = read_scan(save(slices, tmp_path))
    assert_holds_ball(scan.volume, center)
    assert any("uneven" in warning for warning in scan.warnings)
    assert scan.series.resampled
    assert len(scan.series.files) == len(scan.series.image_numbers) == scan.volume.grid.shape[0]


def test_the_patient_key_tells_patients_apart_and_names_nobody(tmp_path):
    def scan_of(name, **attributes):
        return read_scan(save(ct_slices(CT, **attributes), tmp_path / name))

    first = scan_of("first")
    assert first.series.patient_key == scan_of("later", StudyDate="20250101").series.patient_key
    assert first.series.patient_key != scan_of("other", PatientID="MRN-9").series.patient_key
    assert scan_of("nobody", PatientID="", PatientName="").series.patient_key == ""
    assert not any(detail in repr(first) for detail in (PATIENT_ID, PATIENT_NAME))


def test_a_real_series_equals_its_nrrd(shared_data, assembled_data):
    twin = read_scan(shared_data / "LIDC-IDRI-0003.nrrd")
    scan = assert_reads_as(assembled_data / "scans" / "LIDC-IDRI-0003", twin.volume.reoriented())
    assert scan.slice_thickness_mm == twin.slice_thickness_mm == 2.5

"""Choosing among series, and refusing those that would give a wrong result."""

import shutil
import zipfile

import numpy as np
import pytest
from pydicom.encaps import encapsulate
from pydicom.uid import JPEG2000Lossless, RLELossless, SecondaryCaptureImageStorage

from dicom_files import PATIENT_ID, ct_slices, enhanced, save, small_ct
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import AXIAL
from LungCADLib.imaging.dicom.series import find_series
from LungCADLib.imaging.reading import read_scan

CT, OTHER = small_ct(), small_ct(1)
CORONAL = CT.reoriented(AXIAL[:, [1, 0, 2]])


def refusal(path, series=None):
    with pytest.raises(InputError) as caught:
        read_scan(path, series)
    assert PATIENT_ID not in str(caught.value)
    return str(caught.value)


def test_the_chest_ct_is_found_in_a_whole_study_and_the_rest_has_reasons(tmp_path):
    dose = ct_slices(CT, SeriesNumber=5, SOPClassUID=SecondaryCaptureImageStorage)[:1]
    del dose[0].ImagePositionPatient
    study = {
        "scout": ct_slices(CORONAL, SeriesNumber=1, ImageType=["ORIGINAL", "", "LOCALIZER"])[:2],
        None: ct_slices(CT),
        "not axial": ct_slices(CORONAL, SeriesNumber=3),
        "MIP": ct_slices(OTHER, SeriesNumber=4, ImageType=["DERIVED", "SECONDARY", "MIP"]),
        "dose report": dose,
        "modality is PT": ct_slices(OTHER, SeriesNumber=6, Modality="PT"),
        "not a chest": ct_slices(OTHER, SeriesNumber=7, BodyPartExamined="HEAD"),
        "single slice": ct_slices(OTHER, SeriesNumber=8, ImagePositionPatient=[0, 0, 0]),
        "only 4 slices": ct_slices(OTHER, SeriesNumber=9)[:4],
    }
    save([image for images in study.values() for image in images], tmp_path)
    for series, reason in zip(find_series(tmp_path).series, study, strict=True):
        assert reason in series.passed_over if reason else series.passed_over is None
    np.testing.assert_array_equal(read_scan(tmp_path).volume.voxels, CT.voxels)
    assert read_scan(tmp_path, "3").series.number == 3
    assert "modality is PT" in refusal(tmp_path, "6")


def test_a_reference_image_within_the_series_is_left_out(tmp_path):
    slices = ct_slices(CT)
    picture = ct_slices(CORONAL, SeriesInstanceUID=slices[0].SeriesInstanceUID)[0]
    save([picture, *slices], tmp_path)
    for wanted in (None, "2"):
        np.testing.assert_array_equal(read_scan(tmp_path, wanted).volume.voxels, CT.voxels)


def test_several_series_are_listed_and_chosen_by_number_or_uid(tmp_path):
    soft = ct_slices(OTHER, SeriesNumber=3, SeriesDescription="Soft")
    save(ct_slices(CT, SeriesDescription="Lung") + soft, tmp_path)
    message = refusal(tmp_path)
    assert '`series`:\n  2  "Lung", 14 images, 2 mm\n  3  "Soft", 14 images, 2 mm' in message
    for wanted in (3, "3", soft[0].SeriesInstanceUID):
        np.testing.assert_array_equal(read_scan(tmp_path, wanted).volume.voxels, OTHER.voxels)
    assert "no series 4" in refusal(tmp_path, "4")


def test_series_that_share_a_number_are_listed_by_uid(tmp_path):
    first, second = ct_slices(CT), ct_slices(OTHER)
    message = refusal(save(first + second, tmp_path), "2")
    assert first[0].SeriesInstanceUID in message
    assert second[0].SeriesInstanceUID in message


@pytest.mark.parametrize("offset_mm", [0, 1.0], ids=["same positions", "interleaved"])
@pytest.mark.parametrize("difference", [{"AcquisitionNumber": 2}, {"ConvolutionKernel": "B70f"}])
def test_passes_in_one_series_are_never_mixed(tmp_path, offset_mm, difference):
    first = ct_slices(CT)
    second = ct_slices(OTHER, SeriesInstanceUID=first[0].SeriesInstanceUID, **difference)
    for dataset in second:
        dataset.InstanceNumber += len(first)
        dataset.ImagePositionPatient[2] += offset_mm
    assert "2:2" in refusal(save(second + first, tmp_path))
    np.testing.assert_array_equal(read_scan(tmp_path, "2:1").volume.voxels, CT.voxels)
    np.testing.assert_array_equal(read_scan(tmp_path, "2:2").volume.voxels, OTHER.voxels)


def test_the_slabs_of_one_pass_stay_together(tmp_path):
    slices = ct_slices(CT)
    for at, dataset in enumerate(slices):
        dataset.AcquisitionNumber = at // 4
    assert read_scan(save(slices, tmp_path)).warnings == ()
    overlap = ct_slices(OTHER, SeriesInstanceUID=slices[0].SeriesInstanceUID, InstanceNumber=50)[3]
    scan = read_scan(save([overlap], tmp_path, name="overlap"))
    np.testing.assert_array_equal(scan.volume.voxels, CT.voxels)
    assert "overlap at 1 repeated position" in scan.warnings[0]


def test_the_real_three_phase_series_needs_a_choice(assembled_data):
    folder = assembled_data / "odd"
    assert "3 stacks" in refusal(folder)
    scan = read_scan(folder, "2:3")
    assert sorted(scan.series.image_numbers) == list(range(113, 169))
    assert "5 mm thick" in scan.warnings[0]


def test_different_images_at_one_position_are_refused(tmp_path):
    slices = ct_slices(CT)
    slices.append(ct_slices(OTHER, SeriesInstanceUID=slices[0].SeriesInstanceUID)[5])
    assert "repeated positions" in refusal(save(slices, tmp_path))


@pytest.mark.parametrize("thickness_mm", [2.0, None])
@pytest.mark.parametrize("lost", [{1}, {5, 6, 7}, {1, 3, 5, 7}])
def test_missing_slices_are_refused(tmp_path, lost, thickness_mm):
    slices = ct_slices(CT, SliceThickness=thickness_mm)
    kept = [dataset for at, dataset in enumerate(slices) if at not in lost]
    assert "missing slices" in refusal(save(kept, tmp_path))


def test_a_missing_slice_that_its_neighbours_cover_is_filled_in_with_a_warning(tmp_path):
    fine = small_ct(spacing_mm=(0.6, 0.7, 0.7))
    slices = ct_slices(fine, SliceThickness=1.25)
    scan = read_scan(save(slices[:6] + slices[7:], tmp_path))
    assert "missing slices" in scan.warnings[0]
    assert scan.volume.grid.matches(fine.grid)
    np.testing.assert_array_equal(scan.volume.voxels[7:], fine.voxels[7:])
    np.testing.assert_allclose(scan.volume.voxels[6], fine.voxels[[5, 7]].mean(axis=0), atol=0.51)


@pytest.mark.parametrize(
    ("attributes", "step", "expected"),
    [
        ({"SliceThickness": 5}, 1, "5 mm thick"),
        ({}, 2, "lung between them is unseen"),
        ({"LossyImageCompression": "01"}, 1, "lossy"),
    ],
)
def test_what_weakens_the_result_is_warned_of(tmp_path, attributes, step, expected):
    scan = read_scan(save(ct_slices(CT, **attributes)[::step], tmp_path))
    assert any(expected in warning for warning in scan.warnings)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("name", ["000.dcm", "006.dcm"], ids=["end", "middle"])
def test_a_file_cut_anywhere_never_goes_unnoticed(tmp_path, name, compressed):
    slices = ct_slices(CT)
    for dataset in slices if compressed else []:
        dataset.compress(RLELossless)
    file = save(slices, tmp_path) / name
    whole = file.read_bytes()
    for size in [0, *range(100, 1200, 23), len(whole) - 20]:
        file.write_bytes(whole[:size])
        try:
            message = " ".join(read_scan(tmp_path).warnings)
        except InputError as error:
            message = str(error)
        assert "truncated" in message, size


def test_pixels_that_cannot_be_decoded_name_their_compression(tmp_path):
    slices = ct_slices(CT)
    slices[4].add_new("PixelData", "OB", encapsulate([b"not a picture" * 20]))
    slices[4].file_meta.TransferSyntaxUID = JPEG2000Lossless
    message = refusal(save(slices, tmp_path))
    assert "004.dcm" in message
    assert "JPEG 2000" in message


def test_a_truncated_zip_is_named(tmp_path):
    shutil.make_archive(tmp_path / "ct", "zip", save(ct_slices(CT), tmp_path / "loose"))
    archive = tmp_path / "ct.zip"
    archive.write_bytes(archive.read_bytes()[:-900])
    assert "ct.zip is truncated" in refusal(archive)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [("compress_type", 9, "is compressed with Deflate64"), ("flag_bits", 1, "is encrypted")],
)
def test_a_zip_that_python_cannot_unpack_is_not_called_damaged(tmp_path, field, value, cause):
    with zipfile.ZipFile(tmp_path / "ct.zip", "w") as archive:
        for file in save(ct_slices(CT), tmp_path / "loose").iterdir():
            archive.write(file, file.name)
            setattr(archive.getinfo(file.name), field, value)
    assert f"ct.zip {cause}" in refusal(tmp_path / "ct.zip")


def test_a_series_of_two_patients_is_refused(tmp_path):
    slices = ct_slices(CT)
    slices[9].PatientID = "MRN-9"
    assert "different patients" in refusal(save(slices, tmp_path))


def test_a_series_that_lost_its_rescale_is_refused(tmp_path):
    slices = ct_slices(CT)
    for dataset in slices:
        del dataset.RescaleIntercept
    assert "Hounsfield" in refusal(save(slices, tmp_path))


def test_a_series_that_claims_too_many_voxels_is_refused_from_its_headers(tmp_path):
    slices = ct_slices(CT, Rows=60000, Columns=60000)
    assert "its header need 7,200,000,000" in refusal(save(slices, tmp_path / "classic"))
    for dataset in slices:  # Compressed pixels have no length that would give the claim away.
        dataset.add_new("PixelData", "OB", encapsulate([bytes(64)]))
        dataset.file_meta.TransferSyntaxUID = RLELossless
    assert "over the limit" in refusal(save(slices, tmp_path / "compressed"))
    image = enhanced(ct_slices(CT))
    image.NumberOfFrames = 2**30
    assert "over the limit" in refusal(save([image], tmp_path / "enhanced"))


def test_what_is_no_scan_is_named(tmp_path):
    assert "does not exist" in refusal(tmp_path / "absent")
    (tmp_path / "notes.txt").write_text("no scan")
    assert "no DICOM images" in refusal(tmp_path)
    assert "not a DICOM, NRRD" in refusal(tmp_path / "notes.txt")

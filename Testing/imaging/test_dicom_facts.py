"""What is read of a series beside its voxels: which series it is, and how it was acquired."""

import numpy as np
import pytest
from pydicom.uid import UID

from dicom_files import ct_slices, enhanced, save, small_ct
from LungCADLib.errors import InputError
from LungCADLib.imaging.dicom.loading import load_series
from LungCADLib.imaging.dicom.series import find_series
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Technique

CT = small_ct()


def without_uids(volume, **attributes):
    slices = ct_slices(volume, PatientID="", PatientName="", **attributes)
    for dataset in slices:
        del dataset.SeriesInstanceUID, dataset.StudyInstanceUID, dataset.FrameOfReferenceUID
    return slices


def test_a_series_without_uids_is_read_and_keeps_its_name_when_moved(tmp_path):
    scan = read_scan(save(without_uids(CT), tmp_path / "ct"))
    assert np.array_equal(scan.volume.voxels, CT.voxels)
    assert UID(scan.series.uid).is_valid
    assert not scan.warnings
    moved = (tmp_path / "ct").rename(tmp_path / "moved")
    assert read_scan(moved, scan.series.uid).name == read_scan(moved / "003.dcm").name == scan.name


def test_series_without_uids_are_told_apart_by_folder_and_by_number(tmp_path):
    save(without_uids(CT), tmp_path / "first/DICOM")
    save(without_uids(small_ct(1)), tmp_path / "second/DICOM")
    save(without_uids(small_ct(2), SeriesNumber=3), tmp_path / "second/DICOM", "other{}.dcm")
    found = find_series(tmp_path).series
    assert len({series.key for series in found}) == 3
    assert [len(series.slices) for series in found] == [14] * 3


def test_a_last_slice_that_lost_its_uid_is_not_dropped_silently(tmp_path):
    slices = ct_slices(CT)
    del slices[-1].SeriesInstanceUID
    assert "slices may be missing" in read_scan(save(slices, tmp_path)).warnings[0]


def test_a_file_that_was_deleted_is_not_called_damaged(tmp_path):
    (series,) = find_series(save(ct_slices(CT), tmp_path)).series
    (tmp_path / "003.dcm").unlink()
    with pytest.raises(InputError, match=r"003\.dcm was not found"):
        load_series(series)


@pytest.mark.parametrize("one_file", [False, True])
def test_the_technique_is_read(tmp_path, one_file):
    scanner = {"Manufacturer": "SIEMENS", "ManufacturerModelName": "Sensation 16"}
    slices = ct_slices(CT, **scanner, ConvolutionKernel=["I26f", "2"], KVP=100)
    for at, dataset in enumerate(slices):
        dataset.CTDIvol = 2.0 + at % 2
    if one_file:
        shared = {
            "CTReconstructionSequence": ["ConvolutionKernel"],
            "CTXRayDetailsSequence": ["KVP"],
        }
        slices = [enhanced(slices, shared, {"CTExposureSequence": ["CTDIvol"]})]
    assert read_scan(save(slices, tmp_path)).series.technique == Technique(
        "SIEMENS", "Sensation 16", "I26f/2", contrast=None, kvp=100, ctdi_vol_mgy=2.5
    )


@pytest.mark.parametrize(
    ("agent", "route", "contrast"),
    [
        ("Omnipaque 350", "", True),
        ("", "Oral & IV", True),
        ("none", "IV", False),
        ("Gastrografin", "Oral", None),
        ("Anonymized", "", None),
        ("", "", None),
    ],
)
def test_contrast_means_intravenous_contrast(tmp_path, agent, route, contrast):
    slices = ct_slices(CT, ContrastBolusAgent=agent, ContrastBolusRoute=route)
    assert read_scan(save(slices, tmp_path)).series.technique == Technique(contrast=contrast)


def test_the_caller_is_told_between_the_headers_and_the_pixels(tmp_path):
    folder = save(ct_slices(CT), tmp_path)
    # Had the headers not been read by then, this would be a series with a gap.
    with pytest.raises(InputError, match="was not found"):
        read_scan(folder, before_pixels=(folder / "003.dcm").unlink)

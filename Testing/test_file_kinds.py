"""The wrong kind of file is named as what it is, and never called damaged."""

import pytest

from LungCADLib.errors import InputError
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.reading import read_scan
from LungCADLib.studies.study_file import read_study_file
from LungCADLib.workflows.cohort import read_cohort


@pytest.mark.parametrize(
    ("read", "name", "message"),
    [
        (read_scan, "cohort.csv", "a table or a text, not a DICOM"),
        (read_scan, "ct.raw", "without their header"),
        (read_contours, "mask.npy", "an array without geometry, not a file of contours"),
        (read_contours, "scene.mrb", "a Slicer scene, not a file of contours"),
        (read_contours, "", "a folder, not a file of contours"),
        (read_cohort, "ct.nii.gz", "an image, not a CSV table"),
        (read_cohort, "cohort.ods", 'a workbook; save it as "CSV UTF-8"'),
        (read_cohort, "cohort.xlsx", "has a password, or is not an XLSX workbook"),
        (read_cohort, "", "a folder, not a CSV table"),
        (read_study_file, "cohort.csv", "a table, not a study file"),
    ],
)
def test_the_wrong_kind_of_file_is_named(tmp_path, read, name, message):
    if name:
        (tmp_path / name).write_bytes(b"\xff" * 200)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize("read", [read_scan, read_contours, read_cohort, read_study_file])
@pytest.mark.parametrize(("target", "message"), [("link", "a loop"), ("gone", "a link to a file")])
def test_a_broken_link_is_named(tmp_path, read, target, message):
    try:
        (tmp_path / "link").symlink_to(target)
    except OSError:
        pytest.skip("this account may not make links")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "link")

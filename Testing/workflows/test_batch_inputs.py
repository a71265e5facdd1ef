"""What a batch finds in a tree or a list. No scan is analysed."""

import os
import shutil
import zipfile
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.fileset import FileSet

from dicom_files import ct_slices, save, small_ct
from links import link
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import AXIAL
from LungCADLib.imaging.catalogue import walking
from LungCADLib.imaging.catalogue.finding import files_of, search_roots
from LungCADLib.imaging.dicom.sources import write_file_list
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.workflows.batch.inputs import read_input
from LungCADLib.workflows.batch.ledger import open_ledger

CT, OTHER = small_ct(), small_ct(1)
CORONAL = CT.reoriented(AXIAL[:, [1, 0, 2]])


class Search:
    def __init__(self, ledger):
        self.ledger, self.jobs = ledger, 0

    def __call__(self, source):
        return read_input(source)(lambda *where: search_roots(*where, self.ledger, self.map))

    def map(self, work, jobs, if_died):
        for job in jobs:
            self.jobs += 1
            yield if_died(job) if "fatal" in str(job[1]) else work(job)

    def voxels(self, entry):
        listed = self.ledger.scratch / "one.series.json"
        write_file_list(listed, files_of(entry.file_keys, self.ledger))
        return read_scan(listed, entry.series).volume.voxels


@pytest.fixture
def search(tmp_path):
    with open_ledger(tmp_path / "out") as ledger:
        yield Search(ledger)


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "Félix 肺").mkdir()
    return tmp_path / "Félix 肺"


def write_mhd(path):
    """ITK can't write to a non-ASCII folder on Windows, so the files are moved there."""
    with TemporaryDirectory() as scratch:
        sitk.WriteImage(CT.to_sitk(), Path(scratch, path.name))
        shutil.copytree(scratch, path.parent, dirs_exist_ok=True)


def listing(folder, *lines):
    (folder / "list.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder / "list.csv"


def test_everything_in_a_tree_is_a_scan_or_has_a_reason(search, tree):
    scout = ct_slices(CORONAL, SeriesNumber=1, ImageType=["ORIGINAL", "", "LOCALIZER"])[:2]
    pet = ct_slices(OTHER, SeriesNumber=6, Modality="PT")
    save([*scout, *ct_slices(CT), *ct_slices(CORONAL, SeriesNumber=3), *pet], tree / "a", "IM{}")
    save(ct_slices(CT), tree / ".snapshot")
    for name in ("b/ct.nii.gz", "b/ct.seg.nrrd"):
        write_volume(CT, tree / name)
    write_mhd(tree / "b" / "two.mhd")
    (tree / "b" / "more.7z").write_bytes(b"7z")
    link(tree / "b" / "loop", tree)

    found = search(tree)
    assert [entry.name for entry in found.items] == ["a", "b/ct.nii.gz", "b/two.mhd"]
    assert not any(entry.problem for entry in found.items)
    assert [(one.name, one.reason.split(" (")[0]) for one in found.passed_over] == [
        (".snapshot", "a hidden folder"),
        ("a", "a scout"),
        ("a", "a reformat that is not axial"),
        ("a", "not CT"),
        ("b", "1 file(s) that are not DICOM images, NRRD, NIfTI or MetaImage"),
        ("b/ct.seg.nrrd", "a segmentation"),
        ("b/loop", "a link to a folder above it"),
    ]


def test_what_is_damaged_fails_and_is_not_passed_over(search, tree):
    for file in sorted(save(ct_slices(CT), tree / "cut").iterdir())[3:]:
        file.write_bytes(file.read_bytes()[:700])
    save(ct_slices(CT), tree / "fatal")
    (tree / "empty").mkdir()
    (tree / "empty" / "1.dcm").touch()
    (tree / "half.zip").write_bytes(b"PK\3\4")
    link(tree / "gone.nrrd", tree / "nowhere")
    getattr(os, "mkfifo", lambda path: link(path, tree / "nowhere"))(tree / "pipe.nii")
    problems = {entry.name: entry.problem for entry in search(tree).items}
    assert list(problems) == ["cut", "empty", "fatal", "gone.nrrd", "half.zip", "pipe.nii"]
    assert all(problems.values())


def test_copies_of_a_series_are_scans_of_their_own_and_its_parts_are_joined(search, tree):
    slices = ct_slices(CT)
    for copy in "12":
        save(slices[::2], tree / copy / "a")
        save(slices[1::2], tree / copy / "b")
    save(slices[:5] + slices[7:], tree / "3 with a gap")
    whole = save(slices, tree / "4")
    link(tree / "5", whole)
    with zipfile.ZipFile(tree / "6.zip", "w") as archive:
        for file in whole.iterdir():
            archive.write(file, file.name)

    entries = search(tree).items
    assert [entry.name for entry in entries] == ["1", "2", "3 with a gap", "4", "5", "6.zip"]
    assert len({entry.folder for entry in entries}) == 6
    with pytest.raises(InputError, match="missing slices"):
        search.voxels(entries.pop(2))
    for entry in entries:
        np.testing.assert_array_equal(search.voxels(entry), CT.voxels)


def test_one_flat_folder_is_read_in_parts_and_each_scan_lists_only_its_files(
    search, tree, monkeypatch
):
    monkeypatch.setattr(walking, "FILES_AT_ONCE", 5)
    slices = ct_slices(CT) + ct_slices(OTHER, PatientID="B")
    save([slices[at] for at in np.random.default_rng(0).permutation(len(slices))], tree)
    found = search(tree)
    by_uid = {entry.series: entry for entry in found.items}
    assert (len(by_uid), found.passed_over) == (2, [])
    for volume, dataset in ((CT, slices[0]), (OTHER, slices[-1])):
        entry = by_uid[dataset.SeriesInstanceUID]
        assert len(files_of(entry.file_keys, search.ledger)) == 14
        np.testing.assert_array_equal(search.voxels(entry), volume.voxels)


def test_each_phase_of_the_real_three_phase_series_is_a_scan(search, assembled_data):
    entries = search(assembled_data / "odd").items
    assert [entry.series_names[0] for entry in entries] == ["2:1", "2:2", "2:3"]
    assert len({entry.folder for entry in entries}) == 3
    assert len(search.voxels(entries[1])) == 56


def test_only_changed_folders_are_read_again_and_only_their_stamps_change(search, tree):
    for name in "ab":
        save(ct_slices(CT), tree / name)
    write_mhd(tree / "c.mhd")
    before = search(tree).items
    assert search(tree).items == before
    assert search.jobs == 2
    os.utime(tree / "b" / "003.dcm", (1, 1))
    os.utime(tree / "c.raw", (1, 1))
    after = search(tree).items
    assert search.jobs == 3
    assert [a.stamp == b.stamp for a, b in zip(before, after, strict=True)] == [True, False, False]

    moved = search(shutil.move(tree, tree.with_name("moved"))).items
    assert [(one.folder, one.stamp) for one in moved] == [(one.folder, one.stamp) for one in after]


@pytest.mark.parametrize("nobody", ["Anonymous", "ANON", "0000", "unknown patient", "N/A", ""])
def test_an_anonymisers_placeholder_is_no_patient(search, tree, nobody):
    save(ct_slices(CT, PatientID=nobody, PatientName=nobody), tree / "a")
    save(ct_slices(CT, PatientID=f"{nobody}17"), tree / "b")
    assert [bool(entry.patient) for entry in search(tree).items] == [False, True]


@pytest.mark.parametrize(
    "lines",
    [
        ["scan", "a b/ct.nrrd", "c"],
        ["\ufeffMy scans", "", "ID;Path", r"007;a b\ct.nrrd", ";", "008;c"],
        ["scan,image", "first,a b/ct.nrrd", "second,c/003.dcm"],
        ["a b/ct.nrrd", "", '"c"'],
    ],
)
def test_a_list_may_be_typed_in_several_ways(search, tree, lines):
    write_volume(CT, tree / "a b" / "ct.nrrd")
    save(ct_slices(CT), tree / "c")
    entries = search(listing(tree, *lines)).items
    assert [(one.name, one.problem) for one in entries] == [("a b/ct.nrrd", ""), ("c", "")]


def test_each_row_of_a_list_gives_a_scan_or_a_failure(search, tree):
    disc = FileSet()
    study = ct_slices(CT) + ct_slices(CORONAL, SeriesNumber=3)
    for file in save(study, tree / "study").iterdir():
        disc.add(file)
    disc.write(tree / "disc")
    save(ct_slices(CT, Modality="MR"), tree / "mr")
    rows = ["study,", "study,", "study,3.0", "disc/DICOMDIR,2", "study,9", "mr,", "absent,"]
    entries = search(listing(tree, "scan,series", *rows)).items
    assert [entry.series_names[0] for entry in entries[:4]] == ["2", "2", "3", "2"]
    for entry, cause in zip(entries[4:], ["no CT series 9", "MR", "not exist"], strict=True):
        assert cause in entry.problem
    assert len({entry.folder for entry in entries}) == len(rows)


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-03-05", "2024-12-31 08:00:00"),
        ("20240305", "2024/12/31"),
        ("5.3.2024", "31.12.2024"),
        ("05/03/2024", "31/12/2024"),
        ("3/5/2024", "12/31/2024"),
        ("5-Mar-2024", "December 31, 2024"),
    ],
)
def test_a_list_gives_patients_dates_and_facts(search, tree, dates):
    write_volume(CT, tree / "ct.nrrd")
    rows = [f"ct.nrrd;007;{day};61,5;F;Yes;N/A;Incidental" for day in dates]
    entries = search(
        listing(tree, "Scan;Patient;Date;Age;Sex;Family history;Risk;Exam", *rows)
    ).items
    assert [entry.study_date for entry in entries] == [date(2024, 3, 5), date(2024, 12, 31)]
    assert entries[0].listed_patient == "007"
    assert entries[0].settings == {
        "patient": {"age_years": 61.5, "sex": "female", "family_history": True},
        "exam": {"purpose": "incidental"},
    }


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["scan,date", "x,01/02/2024"], "line 2, column date: '01/02/2024'"),
        (["scan,date", "x,13/02/2024", "x,02/13/2024"], "line 2, column date"),
        (["scan,age", "x,610"], "line 2, column age"),
        (["name,age", "x,61"], "no column named scan"),
        (["scan"], "no rows"),
    ],
)
def test_a_fault_in_the_list_itself_is_refused_at_once(tree, lines, cause):
    with pytest.raises(InputError, match=cause):
        read_input(listing(tree, *lines))

"""Finding a study's scans, and reading their annotations."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from dicom_files import ct_slices, small_ct
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.catalogue import patient_code
from LungCADLib.imaging.reading import read_scan
from LungCADLib.studies.detection.reference import as_rows, read_references
from LungCADLib.studies.detection.scans import study_scans
from LungCADLib.studies.detection.settings import DataSettings, Study
from LungCADLib.studies.study_file import read_study_file, validated

CT = Volume(np.zeros((4, 512, 512), np.int16), Grid((4, 512, 512), (2, 1, 1), (-256, -200, 10)))


def found_in(folder, **more):
    data = DataSettings(scans=str(folder / "scans"), reference="unread.csv", **more)
    return study_scans(data, 1)


@pytest.fixture
def archive(tmp_path):
    """One patient's two series with a mask beside them, LUNA16's layout, and a folder of notes."""
    for uid in ("1.2.3", "1.2.4"):
        (folder := tmp_path / "scans" / "patient" / uid).mkdir(parents=True)
        for n, image in enumerate(ct_slices(small_ct(), SeriesInstanceUID=uid, PatientID="P-7")):
            image.save_as(folder / f"{n}.dcm", enforce_file_format=True)
    (tmp_path / "scans" / "subset0").mkdir()
    for name in ("patient/mask.nrrd", "subset0/1.2.5.mhd", "loose.nii.gz"):
        sitk.WriteImage(small_ct().to_sitk(), tmp_path / "scans" / name)
    (tmp_path / "scans" / "notes").mkdir()
    return tmp_path


def test_series_and_image_files_are_found_with_their_patients(archive):
    sources, left_out = found_in(archive)
    assert [(one.uid, one.name, one.patient) for one in sources] == [
        ("1.2.3", "patient/1.2.3", patient_code("p7")),
        ("1.2.4", "patient/1.2.4", patient_code("p7")),
        ("1.2.5", "subset0/1.2.5.mhd", ""),
        ("loose", "loose.nii.gz", ""),
    ]
    assert [one.read().name for one in sources] == [one.uid for one in sources]
    assert not left_out

    (archive / "scans" / "subset0" / "1.2.5.raw").write_bytes(b"other voxels")
    changed = [a.stamp != b.stamp for a, b in zip(sources, found_in(archive)[0], strict=True)]
    assert changed == [False, False, True, False]


def test_a_list_limits_the_scans_and_a_table_names_their_patients(archive):
    (archive / "listed.csv").write_text("1.2.3\n1.2.5\n1.2.9\n")
    (archive / "patients.csv").write_text("Cohort\nSeriesUID;Patient\n1.2.3;x\n\n1.2.5;X\n")
    sources, left_out = found_in(
        archive, listed=archive / "listed.csv", patients=archive / "patients.csv"
    )
    assert {one.uid: one.patient for one in sources} == dict.fromkeys(
        ("1.2.3", "1.2.5"), patient_code("x")
    )
    assert left_out[-1].seriesuid == "1.2.9"
    with pytest.raises(InputError, match=r"lacks 2 scan\(s\), such as"):
        found_in(archive, patients=archive / "patients.csv")


def test_a_scan_that_is_there_twice_is_refused(archive):
    sitk.WriteImage(small_ct().to_sitk(), archive / "scans" / "1.2.3.nrrd")
    with pytest.raises(InputError, match=r"both the scan 1\.2\.3"):
        found_in(archive)


def lidc_xml(readers):
    """All outline one nodule. The first alone outlines another, and marks two points."""

    def nodule(*corners):
        edges = (f"<edgeMap><xCoord>{x}</xCoord><yCoord>{y}</yCoord></edgeMap>" for x, y in corners)
        roi = f"<roi><imageZposition>14</imageZposition>{''.join(edges)}</roi>"
        return f"<unblindedReadNodule>{roi}</unblindedReadNodule>"

    def square(x):
        return nodule((x, 50), (x + 10, 50), (x + 10, 60), (x, 60))

    more = square(300) + nodule((20, 30)) + "<nonNodule><imageZposition>12</imageZposition>"
    more += "<locus><xCoord>400</xCoord><yCoord>410</yCoord></locus></nonNodule>"
    sessions = "".join(
        f"<readingSession>{square(100)}{more * (n == 0)}</readingSession>" for n in range(readers)
    )
    return (
        '<LidcReadMessage xmlns="http://www.nih.gov"><ResponseHeader><SeriesInstanceUid>1.2.3'
        f"</SeriesInstanceUid></ResponseHeader>{sessions}</LidcReadMessage>"
    )


def test_xml_nodules_need_enough_readers_and_all_other_marks_are_excluded(tmp_path):
    def reference(volume=CT, **more):
        data = DataSettings(scans="unread", lidc_xml=tmp_path, **more)
        return read_references(data)["1.2.3"].on(volume)

    for name, text in (("a.xml", lidc_xml(3)), ("copy.XML", lidc_xml(3)), ("other.xml", "<a")):
        (tmp_path / name).write_text(text)
    assert as_rows(reference().nodules)[:, :3].round().tolist() == [[-151, -145, 14]]
    outlined, *points = as_rows(reference().excluded).tolist()
    assert outlined[:3] == pytest.approx([49, -145, 14], abs=0.5)
    assert points == [[-236, -170, 14, -1], [144, 210, 12, -1]]
    assert [len(reference(readers=count).nodules) for count in (1, 4)] == [2, 0]

    with pytest.raises(InputError, match="flipped"):
        reference(CT.reoriented(CT.grid.direction * [1, -1, -1]))
    (tmp_path / "copy.XML").write_text(lidc_xml(2))
    with pytest.raises(InputError, match="different readings"):
        reference()


def test_lidcs_xml_gives_luna16s_reference(shared_data, assembled_data):
    folder, tables = assembled_data / "scans" / "LIDC-IDRI-0003", shared_data / "luna16"
    scan = read_scan(folder)
    ours, theirs = (
        read_references(DataSettings(scans="unread", **source))[scan.name].on(scan.volume)
        for source in ({"lidc_xml": folder}, {"reference": tables / "annotations.csv"})
    )
    ours, theirs = (np.array(sorted(as_rows(one.nodules).tolist())) for one in (ours, theirs))
    assert ours[:, :3] == pytest.approx(theirs[:, :3], abs=1)
    assert ours[:, 3] == pytest.approx(theirs[:, 3], rel=0.15)


def test_the_example_files_are_valid_and_show_the_true_defaults():
    folder = Path(__file__).parents[3] / "Resources" / "studies"
    full, implants = (
        validated(Study, read_study_file(folder / name), folder / name)
        for name in ("detection.toml", "detection-implants.toml")
    )
    own = {"name", "data", "implants"}
    assert full.model_dump(exclude=own) == implants.model_dump(exclude=own)

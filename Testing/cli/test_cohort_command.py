"""`lungcad cohort`, from LIDC's files and as a generated example."""

import numpy as np
import pytest

from dicom_files import ct_slices
from LungCADLib.cli.main import main
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.studies.classification.cases import read_cases
from LungCADLib.studies.classification.settings import Study
from LungCADLib.studies.study_file import read_study_file, validated
from LungCADLib.tables import read_table
from LungCADLib.workflows.cohort import load_nodule, read_cohort


def outline(key, x, rating):
    """A square of 9 pixels a side. LIDC's readers traced every pixel around it."""
    sides = [[(x + n, 50), (x + 10, 50 + n), (x + 10 - n, 60), (x, 60 - n)] for n in range(10)]
    corners = [step[side] for side in range(4) for step in sides]
    edges = "".join(
        f"<edgeMap><xCoord>{a}</xCoord><yCoord>{b}</yCoord></edgeMap>" for a, b in corners
    )
    rated = f"<characteristics><malignancy>{rating}</malignancy></characteristics>" * bool(rating)
    roi = f"<roi><imageZposition>14</imageZposition>{edges}</roi>"
    return f"<unblindedReadNodule><noduleID>{key}</noduleID>{rated}{roi}</unblindedReadNodule>"


@pytest.fixture
def download(tmp_path):
    """Two scans, and apart from them the XML of one. Readers reuse each other's nodule IDs."""
    grid = Grid((24, 512, 512), (2, 0.7, 0.7), (-180, -180, 0))
    voxels = np.full(grid.shape, -850, np.int16)
    voxels[:, 256:] = voxels[7, 51:60, 101:110] = 40
    for uid in ("1.2.3", "1.2.4"):
        (folder := tmp_path / "scans" / "LIDC-IDRI-0042" / uid).mkdir(parents=True)
        slices = ct_slices(Volume(voxels, grid), SeriesInstanceUID=uid, PatientID="LIDC-IDRI-0042")
        for number, image in enumerate(slices):
            image.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    sessions = [
        outline("a", 100, 5) + outline("b", 300, 1),
        outline("b", 100, 4),
        "",
        outline("a", 300, None) + outline("c", 100, 3),
    ]
    (tmp_path / "xml").mkdir()
    (tmp_path / "xml" / "1.xml").write_text(
        '<LidcReadMessage xmlns="http://www.nih.gov"><ResponseHeader><SeriesInstanceUid>1.2.3'
        "</SeriesInstanceUid></ResponseHeader>"
        + "".join(f"<readingSession>{session}</readingSession>" for session in sessions)
        + "</LidcReadMessage>"
    )
    return tmp_path


def test_each_nodule_gets_its_readers_outlines_ratings_and_label(download, capsys):
    command = ["cohort", str(download / "scans"), "--out", str(download / "out"), "--workers", "1"]
    assert main(command) == 2
    assert "not a folder with LIDC's XML" in capsys.readouterr().err
    assert main([*command, "--xml", str(download / "xml")]) == 1
    assert read_table(download / "out" / "left_out.csv", ["cause"])[0].get("seriesuid") == "1.2.4"
    rows = read_cohort(download / "out" / "cohort.csv")
    assert [
        [row.get(c) for c in ("patient", "malignancy", "label", "readers")] for row in rows
    ] == [
        ["LIDC-IDRI-0042", "5 4 3", "malignant", "3"],
        ["LIDC-IDRI-0042", "1", "", "2"],
    ]
    assert [bool(rows[0].get(f"mask_{n}")) for n in (1, 2, 3, 4)] == [True, True, False, True]
    nodule = load_nodule(rows[0])
    assert nodule.mask.volume_mm3 == pytest.approx(81 * 0.7 * 0.7 * 2)
    assert nodule.volume.voxels[nodule.volume.grid.nearest_voxel(nodule.mask.center_lps_mm)] == 40


def test_a_real_scan_gives_the_published_nodules(shared_data, assembled_data, tmp_path):
    scans = assembled_data / "scans" / "LIDC-IDRI-0003"
    assert main(["cohort", str(scans), "--out", str(tmp_path / "out"), "--workers", "1"]) == 0
    ours = read_cohort(tmp_path / "out" / "cohort.csv")
    theirs = [row for row in read_cohort(shared_data / "nodules.csv") if "0003_" in row.get("id")]
    for row, expected in zip(ours, theirs, strict=True):
        for column in ("patient", "label", "malignancy", "texture", "spiculation"):
            assert row.get(column) == expected.get(column)
        volumes_mm3 = [load_nodule(each).mask.volume_mm3 for each in (row, expected)]
        assert volumes_mm3[0] == pytest.approx(volumes_mm3[1], rel=0.02)


def test_the_example_suits_its_study_and_size_tells_some_but_not_all(tmp_path):
    assert main(["cohort", "--example", "--out", str(tmp_path / "example")]) == 0
    path = tmp_path / "example" / "study.toml"
    cohort, external, *_ = read_cases(validated(Study, read_study_file(path), path))
    assert (len(cohort), len(external)) == (60, 30)
    volumes_mm3 = np.array([load_nodule(row).mask.volume_mm3 for row in cohort.rows])
    benign, malignant = (volumes_mm3[cohort.labels == label] for label in (0, 1))
    assert 0.6 < (malignant[:, None] > benign).mean() < 0.9

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from drawing import ball
from label_files import write_labels
from LungCADLib.detection.imported import read_marks
from LungCADLib.errors import InputError
from LungCADLib.findings.doubt import CONFIDENT, UNSCORED
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.imaging.scan import DicomSeries, Scan

GRID = Grid((50, 80, 80), (2, 2, 2), (-80, -80, -150))
CENTERS = [(40, 30, -100), (-20, 50, -120), (50, -10, -80)]
NODULES = sum(ball(at, 6, GRID).voxels for at in CENTERS).astype(np.uint8)
SCAN = Scan(Volume(np.where(NODULES, 20, -850), GRID), "case_07", 2)
UID = "1.2.840.99.15"
SERIES = DicomSeries(UID, 1, "", None, (SourceFile(Path("data/Patient 3/1.dcm")),), (1,))
DICOM_SCAN = replace(SCAN, name=UID, series=SERIES)
HEADER = "seriesuid,coordX,coordY,coordZ,probability\n"


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def read(tmp_path, warnings):
    def read(content, scan=SCAN):
        is_table = isinstance(content, str)
        path = tmp_path / ("theirs.csv" if is_table else "theirs.json")
        path.write_text(content if is_table else json.dumps(content), encoding="utf-8")
        return read_marks(path, scan, warnings.append)

    return read


def table(*scans):
    return HEADER + "".join(f"{scan},40,30,-100,0.{n}\n" for n, scan in enumerate(scans, 1))


def facts(marks):
    return [(*mark.center_lps_mm, mark.diameter_mm, mark.confidence) for mark in marks]


def test_a_table_gives_this_scans_rows_best_first(read, warnings):
    marks = read(HEADER + "case_07,40,30,-100,0.2\ncase_08,999,0,0,1\ncase_07,-20,50,-120,0.9\n")
    assert facts(marks) == [(-20, 50, -120, None, 0.9), (40, 30, -100, None, 0.2)]
    assert (marks[0].source, marks[0].outline, warnings) == ("theirs.csv", None, [])


@pytest.mark.parametrize("score", ["Score", "conf", "p", "Nodule probability", "pred_score"])
def test_other_usual_headers_name_the_scan_and_the_score(read, score):
    text = table("case_08", "case_07").replace("seriesuid", "Series UID")
    assert facts(read(text.replace("probability", score))) == [(40, 30, -100, None, 0.2)]


@pytest.mark.parametrize(
    "text",
    [
        "coordX,coordY,coordZ,nodule_id,malignancy_score\n40,30,-100,1,0.9\n",
        "coordX,coordY,coordZ,output,probability\n40,30,-100,1,\n",
    ],
)
def test_a_mark_without_a_score_is_not_sure(read, text):
    assert read(text)[0].confidence == UNSCORED < CONFIDENT


def test_every_spelling_of_this_scans_name_is_matched(read, warnings):
    marks = read(table("case_07", "Case 7", "**case_07**", "ct/case-07.nii.gz", "case_8", "case_9"))
    assert ([mark.confidence for mark in marks], warnings) == ([0.4, 0.3, 0.2, 0.1], [])


@pytest.mark.parametrize(
    "others", [("csae_07", "case_08"), ("case_07_0000", "x"), ("<b>case_07</b>",)]
)
def test_a_row_whose_scan_is_nearly_this_one_is_named(read, warnings, others):
    assert len(read(table("case_07", *others))) == 1
    assert f"has for {others[0]!r} are left out" in warnings[0]


def test_a_spreadsheets_table_needs_only_positions(read):
    text = "\ufeffMy marks\nCoordX;CoordY;CoordZ;Diameter_mm\n40,5;30;-100;8,5\n-20;50;-120;-1\n"
    assert facts(read(text)) == [(40.5, 30, -100, 8.5, UNSCORED), (-20, 50, -120, None, UNSCORED)]


@pytest.mark.parametrize(
    ("scan", "name"),
    [
        (SCAN, "CASE_07"),
        (SCAN, r"C:\scans\case_07.nii.gz"),
        (DICOM_SCAN, UID),
        (DICOM_SCAN, f"subset0/{UID}.mhd"),
        (DICOM_SCAN, "/mnt/Patient 3/"),
    ],
)
def test_a_scan_goes_by_its_uid_its_file_or_its_folder(read, scan, name):
    assert [mark.confidence for mark in read(table("case_070", name, f"{UID}1"), scan)] == [0.2]


@pytest.mark.parametrize(
    ("scan", "others"), [(SCAN, ("case_70", "case_08")), (DICOM_SCAN, (f"{UID}1", "1.2.3.4"))]
)
def test_a_cohorts_table_may_have_no_mark_on_this_scan(read, warnings, scan, others):
    assert read(table(*others), scan) == []
    assert warnings == ["theirs.csv lists 2 other scans, and has no marks for this one."]


@pytest.mark.parametrize(
    "others", [("case_08",), ("case_08", "csae_07"), ("case_08", "case_07_0000"), (UID, "1.2.3.4")]
)
def test_a_name_that_looks_like_a_mistake_is_refused(read, others):
    with pytest.raises(InputError, match="no marks for this scan, which is 'case_07'"):
        read(table(*others))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table("a/case_07.nrrd", "b/case_07.nrrd"), "either could be this scan"),
        ("coordX,coordY,coordZ,output\n40,30,-100,0.1\n", "has numbers under 'output'"),
        ("coordX,coordY,coordZ,a_score,b_score\n40,30,-100,0,1\n", "'a_score' and 'b_score'"),
        (table("case_07", ""), "line 3, column seriesuid"),
        (HEADER + "case_07,256,300,40,0.5\n", r"\(256, 300, 40\), outside the scan"),
        (HEADER + "case_07,40,30,-100,85\n", "from 0 to 1"),
        ("x,y,z\n1,2,3\n", "coordX"),
        ({"markups": []}, "not MONAI's detection JSON"),
        ([{"box": [[1, 2, 3]]}], "six numbers"),
        ([{"box": [[40, 30, -100, 8, 8, 8]], "score": []}], "1 boxes but 0 scores"),
        ([{"box": [[40, 30, -100, 8, -8, 8]]}], "neither centres and sizes"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "content", [HEADER, [], [{"image": "case_07.nii", "box": [], "score": []}]]
)
def test_a_detector_may_find_nothing(read, content):
    assert read(content) == []


@pytest.mark.parametrize("box", [[40, 30, -100, 12, 10, 8], [34, 25, -104, 46, 35, -96]])
def test_monais_bundle_and_tutorial_are_read_in_both_box_modes(read, box):
    ours = {"image": f"/data/{UID}/{UID}.nii.gz", "box": [box], "label": [0]}
    other = {"image": "/data/1.2.3.4.nii.gz", "box": [[0, 0, 900, 5, 5, 5]], "label": [0]}
    bundle = [entry | {"label_scores": [0.8]} for entry in (other, ours)]
    tutorial = {"validation": [entry | {"score": [0.8]} for entry in (other, ours)]}
    for content in (bundle, tutorial):
        assert facts(read(content, DICOM_SCAN)) == [(40, 30, -100, 11, 0.8)]


@pytest.mark.parametrize("box", [[10, 20, 30, 18, 28, 38], [14, 24, 34, 8, 8, 8]])
def test_a_box_that_is_valid_in_both_modes_is_the_smaller(read, box):
    scan = replace(SCAN, volume=Volume(SCAN.volume.voxels, replace(GRID, origin_lps_mm=(0, 0, 0))))
    assert facts(read({"box": [box]}, scan)) == [(14, 24, 34, 8, UNSCORED)]


def test_marks_in_ras_are_noticed_though_they_fall_inside(read, warnings):
    boxes = [[-x, -y, z, 12, 12, 12] for x, y, z in CENTERS]
    with pytest.raises(InputError, match="affine_lps_to_ras"):
        read([{"box": boxes}])
    assert len(read([{"box": boxes[:1]}])) == 1
    assert "x and y negated" in warnings[0]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        pytest.param(NODULES, None, id="one label"),
        pytest.param(NODULES + 1, None, id="lung and nodules"),
        pytest.param(NODULES + 1, {1: "lung", 2: "lung_nodules"}, id="with a label table"),
    ],
)
def test_each_blob_of_a_label_map_is_a_mark_with_its_outline(tmp_path, labels, names):
    marks = read_marks(write_labels(tmp_path / "found.nii.gz", labels, GRID, names), SCAN)
    assert sorted(tuple(mark.center_lps_mm) for mark in marks) == sorted(CENTERS)
    assert [mark.diameter_mm for mark in marks] == pytest.approx([12] * 3, abs=0.5)
    assert sum(mark.outline.voxels.sum() for mark in marks) == NODULES.sum()


@pytest.mark.parametrize("shape", ["box", "frame", "rectangle", "ball"])
def test_a_shape_around_a_nodule_is_a_place_and_no_outline(shape):
    labels = np.zeros_like(NODULES)
    z, y, x = GRID.nearest_voxel(CENTERS[0])
    box = labels[z - 3 : z + 4, y - 3 : y + 4, x - 3 : x + 4]
    if shape == "ball":
        labels[ball(CENTERS[0], 10, GRID).voxels] = 1
    box[3 if shape == "rectangle" else ...] |= shape != "ball"
    if shape == "frame":
        box[:, 1:-1, 1:-1] = 0
    # Against the chest wall, only its shape shows that a box is no outline.
    scan = SCAN if shape == "ball" else replace(SCAN, volume=Volume(NODULES * 0 + 20, GRID))
    (mark,) = read_marks(Volume(labels, GRID).to_sitk(), scan)
    assert (tuple(mark.center_lps_mm), mark.outline) == (CENTERS[0], None)


def test_totalsegmentators_folder_and_an_image_in_memory_are_read(tmp_path):
    write_labels(tmp_path / "lung_nodules.nii.gz", NODULES, GRID)
    assert len(read_marks(tmp_path, SCAN)) == 3
    assert len(read_marks(Volume(NODULES, GRID).to_sitk(), SCAN)) == 3


@pytest.mark.parametrize("value", [0, 1])
def test_a_label_map_that_is_empty_or_only_lung_has_no_marks(warnings, value):
    image = Volume(np.full_like(NODULES, value), GRID).to_sitk()
    assert read_marks(image, SCAN, warnings.append) == []
    assert "No nodule is labelled" in warnings[0]


def test_a_single_voxel_is_a_place_without_an_outline():
    labels = np.zeros_like(NODULES)
    labels[GRID.nearest_voxel(CENTERS[0])] = 1
    (mark,) = read_marks(Volume(labels, GRID).to_sitk(), SCAN)
    assert (facts([mark]), mark.outline) == ([(*CENTERS[0], None, UNSCORED)], None)


def test_a_map_of_lobes_or_of_another_scan_is_refused():
    lobes = np.broadcast_to(np.arange(80, dtype=np.uint8) // 16 + 1, GRID.shape)
    with pytest.raises(InputError, match="not nodules"):
        read_marks(Volume(lobes, GRID).to_sitk(), SCAN)
    with pytest.raises(InputError, match="outside the CT"):
        read_marks(Volume(NODULES, replace(GRID, origin_lps_mm=(9, 9, 900))).to_sitk(), SCAN)


def test_a_label_table_tells_nodules_from_other_small_things(tmp_path, warnings):
    labels = NODULES * (1 + ball(CENTERS[0], 8, GRID).voxels).astype(np.uint8)
    path = write_labels(tmp_path / "found.nii.gz", labels, GRID, {1: "masseter", 2: "Mass 1"})
    assert [tuple(mark.center_lps_mm) for mark in read_marks(path, SCAN, warnings.append)] == [
        CENTERS[0]
    ]
    assert "'masseter'" in warnings[0]

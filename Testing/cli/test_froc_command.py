import json
from xml.etree import ElementTree

import pytest

from LungCADLib.cli.main import main
from LungCADLib.tables import read_table

MARKS = "seriesuid,coordX,coordY,coordZ,probability\n"
FINDINGS = "seriesuid,coordX,coordY,coordZ,diameter_mm\n"
TABLES = {
    "marks": MARKS + "007,-1.5,0,0,0.5\n007,50,0,0,0.9\n008,0,0,0,0.95\n",
    "reference": FINDINGS + "007,0,0,0,6.5\n",
    "excluded": FINDINGS + "008,1,0,0,-1\n",
    "scans": "007\n008\n",
}


def froc(folder, marks, reference, excluded, scans):
    options = ["--reference", reference, "--excluded", excluded, "--scans", scans, "--out", folder]
    return main(["froc", str(marks), *map(str, options)])


def froc_of(folder, **changes):
    for name, text in (TABLES | changes).items():
        (folder / f"{name}.csv").write_text(text, encoding="utf-8", newline="")
    return froc(folder, *(folder / f"{name}.csv" for name in TABLES))


def summary(folder):
    return json.loads((folder / "froc.json").read_text())


def test_deeplung_scores_as_under_the_official_script(shared_data, tmp_path, capsys):
    names = ("deeplung_marks", "annotations", "annotations_excluded", "seriesuids")
    assert froc(tmp_path, *(shared_data / "luna16" / f"{name}.csv" for name in names)) == 0
    result = summary(tmp_path)
    assert round(result["cpm"], 4) == 0.9011
    assert [round(value, 4) for value in result["sensitivity"]] == [0.7692] + [0.9231] * 6
    assert (result["nodules_found"], result["false_positives"]) == (12, 721)
    assert "CPM 0.9011" in capsys.readouterr().out


def test_the_results_land_beside_the_inputs_and_repeat_exactly(tmp_path):
    assert froc_of(tmp_path) == 0
    first = summary(tmp_path)
    assert first["sensitivity"] == [0, 0, 1, 1, 1, 1, 1]
    assert (tmp_path / "marks.csv").read_text() == TABLES["marks"]
    [nodule] = read_table(tmp_path / "froc_nodules.csv", ["probability"])
    [false_mark] = read_table(tmp_path / "froc_false.csv", ["coordX"])
    assert (nodule.number("probability"), false_mark.number("coordX")) == (0.5, 50)
    dots = ElementTree.parse(tmp_path / "froc.svg").findall("{*}circle")
    heights = [float(dot.get("cy")) for dot in dots]
    assert heights == [max(heights)] * 2 + [min(heights)] * 5
    assert max(heights) > min(heights)
    assert froc_of(tmp_path) == 0
    assert summary(tmp_path) == first


@pytest.mark.parametrize(
    "changes",
    [
        {"marks": "\ufeffRun 3\r\n" + TABLES["marks"].upper().replace(",", ";").replace(".", ",")},
        {"scans": '\ufeff"007";\r\n\r\n 008 ;\r\n007\r\n'},
        {"scans": "Scans of fold 1\nsite,SeriesUID\nA,007\nB,008\n"},
    ],
)
def test_tables_as_people_save_them_score_the_same(tmp_path, changes):
    assert froc_of(tmp_path, **changes) == 0
    assert (summary(tmp_path)["scans"], summary(tmp_path)["cpm"]) == (2, pytest.approx(5 / 7))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"marks": MARKS + "007,0,0,0,high\n"}, "line 2"),
        ({"marks": MARKS + "7,0,0,0,0.5\n"}, "spelled alike"),
        ({"marks": FINDINGS}, "no column probability"),
        ({"reference": FINDINGS}, "no nodule"),
        ({"scans": "\n"}, "is empty"),
        ({"scans": "007,A\n008,B\n"}, "several columns"),
        ({"scans": "uid\n007\n008\n"}, "'uid'"),
        ({"scans": "Test set\n1.2.3.4\n1.2.3.5\n"}, "'Test set'"),
    ],
)
def test_bad_tables_name_the_cause_and_write_nothing(tmp_path, capsys, changes, cause):
    assert froc_of(tmp_path, **changes) == 2
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.glob("froc*"))


def test_unlisted_and_unmarked_scans_are_warned_of(tmp_path, capsys):
    assert froc_of(tmp_path, scans="007\n009\n") == 0
    unlisted, unmarked = summary(tmp_path)["warnings"]
    assert "'008'" in unlisted
    assert "'009'" in unmarked
    assert unlisted in capsys.readouterr().err

import json
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime

import highdicom as hd
import pytest

from dicom_files import ct_slices, save
from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.exam import Exam
from LungCADLib.findings.interpretation import interpret
from LungCADLib.imaging.reading import read_scan
from LungCADLib.other_findings.emphysema import Emphysema, LobeDensity
from LungCADLib.reports.content import build_report
from LungCADLib.reports.dicom_objects import write_objects


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return read_scan(save(ct_slices(drawn_scan()[0].volume), tmp_path_factory.mktemp("ct")))


@pytest.fixture(scope="module", params=["negative", "nodules"])
def signed(request, scan, tmp_path_factory):
    """The SR of a signed read with emphysema and a comment, and the report that it should give."""
    lobes = [
        LobeDensity(side=s, lobe="upper", percent=31, perc15_hu=-971) for s in ("right", "left")
    ]
    emphysema = Emphysema(percent=20.5, perc15_hu=-960, lobes=lobes)
    masks = drawn_scan()[1] if request.param == "nodules" else []
    analysis = drawn_analysis(
        scan, masks, exam=Exam(lungs_read=True), comment="One.\nTwo \\ three."
    )
    for id in analysis.masks:
        analysis = analysis.with_fields(id, decision=Decision(state="accepted"))
    findings = analysis.findings.with_other_finding(emphysema)
    findings = findings.with_other_decision("emphysema", state="accepted")
    findings = interpret(findings.with_signature("A. Reader", "", datetime(2025, 3, 5, 9, 30)))
    folder = tmp_path_factory.mktemp("signed")
    write_objects(folder, scan, replace(analysis, findings=findings))
    return folder / "sr.dcm", build_report(findings, scan)


def items(dataset):
    yield dataset
    for child in dataset.get("ContentSequence", ()):
        yield from items(child)


def test_it_has_the_reports_sections_in_containers_that_keep_their_labels(signed):
    path, report = signed
    content = list(items(hd.sr.srread(path)))
    assert {item.ContinuityOfContent for item in content if item.ValueType == "CONTAINER"} == {
        "SEPARATE"
    }
    texts = [tuple(item.TextValue.splitlines()) for item in content if item.ValueType == "TEXT"]
    start = texts.index((report.status,)) + 1
    assert texts[start:-1] == [section.lines for section in report.sections]
    (due,) = (item.Date for item in content if item.ValueType == "DATE")
    assert str(due) == f"{report.findings.conclusion.due_date:%Y%m%d}"


def test_once_signed_it_has_no_proposal_and_no_confidence(signed):
    content = signed[0].read_bytes().lower()
    assert [word for word in (b"propos", b"confiden", b"provisional") if word in content] == []


def test_each_number_of_another_finding_has_a_code_of_its_own(signed):
    (finding,) = (
        item
        for item in items(hd.sr.srread(signed[0]))
        if item.ValueType == "CODE" and item.ConceptCodeSequence[0].CodeValue == "87433001"
    )
    numbers = {
        item.ConceptNameCodeSequence[0].CodeValue: item.MeasuredValueSequence[0].NumericValue
        for item in finding.ContentSequence
        if item.ValueType == "NUM"
    }
    assert list(numbers.values()) == [20.5, -960, 31, -971, 31, -971]


def test_it_is_valid(signed):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy, from dicom3tools, is not installed")
    lines = (
        subprocess.run(["dciodvfy", signed[0]], capture_output=True).stderr.decode().splitlines()
    )
    assert "Comprehensive3DSR" in lines
    assert [line for line in lines if line.startswith("Error")] == []


def test_slicers_two_readers_find_the_nodules_and_nothing_else(signed, tmp_path):
    """Slicer asks highdicom for planar groups, and if there are none, fills its table by dcmqi."""
    path, report = signed
    assert hd.sr.srread(path).content.get_planar_roi_measurement_groups() == []
    if not shutil.which("tid1500reader"):
        pytest.skip("dcmqi is not installed")
    command = ["tid1500reader", "--inputDICOM", path, "--outputMetadata", tmp_path / "sr.json"]
    assert b"E: " not in subprocess.run(command, capture_output=True, check=True).stderr
    groups = json.loads((tmp_path / "sr.json").read_bytes())["Measurements"]
    rows = [group["TrackingIdentifier"] for group in groups if group["measurementItems"]]
    assert rows == ([nodule.id for nodule in report.nodules] or ["Lungs"])

import base64
import csv
import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from dicom_files import PATIENT_ID, ct_slices, save
from drawing import ball
from drawn_results import GRID, drawn_analysis, drawn_scan
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.types import Opacity
from LungCADLib.guidelines.facts import Exam
from LungCADLib.imaging.reading import read_scan
from LungCADLib.reports.identity import report_text
from LungCADLib.reports.page import render_page
from LungCADLib.reports.pictures import SIDE, nodule_pictures
from LungCADLib.reports.wording import verdict
from LungCADLib.results.folder import read_findings, write_files

HOSTILE = '=1+1 <script>alert("x")</script> & {{ 7*7 }}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (drawn, masks) = tmp_path_factory.mktemp("page"), drawn_scan()
    scan = read_scan(save(ct_slices(drawn.volume, PatientName="<b>Doe</b>^Jo"), folder / "ct"))
    write_files(
        folder, scan, drawn_analysis(scan, masks).with_fields("N2", decision=Decision(name=HOSTILE))
    )
    return folder


def test_names_stay_text_in_the_page_and_the_table(folder):
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "b"} & set(page.tags)
    assert HOSTILE in page.text
    assert "<b>Doe</b>, Jo" in page.text
    with (folder / "nodules.csv").open(encoding="utf-8") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["N1", f"'{HOSTILE}"]


def test_the_page_needs_no_other_file_and_leads_with_the_category(folder):
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert page.tags.count("img") == 1 + 2 * 4
    assert all(link.startswith(("data:", "#")) for link in page.links)
    parts = ("Lung-RADS 4A (provisional)", "CT in 3 months", "Brock", "outliner:", "not a medical")
    order = [page.text.index(part) for part in parts]
    assert order == sorted(order)


def test_only_the_reports_and_the_dicom_objects_name_the_patient(folder):
    files = [path for path in folder.iterdir() if path.is_file()]
    naming = {path.name for path in files if PATIENT_ID.encode() in path.read_bytes()}
    assert naming - {"report.txt"} == {"report.html", "seg.dcm", "sr.dcm"}


def test_the_text_gives_patient_lobe_image_and_advice(folder):
    lines = report_text(read_scan(folder / "ct"), read_findings(folder)).splitlines()
    assert lines[0].startswith(f"Patient: <b>Doe</b>, Jo. ID: {PATIENT_ID}.")
    assert (lines[2], "Date: " in lines[0]) == ("IMPRESSION", True)
    assert re.match(r"N1: solid nodule, right .*, series 2, image 1[234]\. ", lines[3])
    assert lines[4] == "Lung-RADS 4A (provisional). Low-dose CT in 3 months; PET/CT is an option."


def test_dense_lung_is_pictured_and_the_page_says_what_the_text_says():
    scan, masks = drawn_scan()
    opacity = Opacity(id="O1", side="left", volume_ml=60, center_lps_mm=(15, 6, 9))
    analysis = drawn_analysis(scan, masks[:1], opacities=(opacity,))
    analysis = replace(analysis.with_fields("N1", confidence=0.06), opacity_masks={"O1": masks[1]})
    findings = interpret(analysis.findings)
    page = Page(render_page(scan, replace(analysis, findings=findings)))
    assert page.tags.count("img") == 1 + 2 * 4
    assert page.text.index("Lung-RADS 0 proposed") < page.text.index("N1 (confidence 6%)")
    assert verdict(findings) in page.text


@pytest.mark.parametrize("purpose", ["screening", "incidental"])
def test_no_marks_does_not_read_as_reassurance(purpose):
    scan, _ = drawn_scan()
    text = Page(render_page(scan, drawn_analysis(scan, [], exam=Exam(purpose=purpose)))).text
    assert "until a reader has read the lungs" in text
    assert "12 months" not in text


def test_pictures_hang_as_radiologists_expect_with_the_outline_on_the_nodule():
    # The second ball lies to the patient's left of the first, behind it and above it.
    balls = [((0, 0, 0), 5)] + [(tuple(way), 2.5) for way in 12 * np.eye(3)]
    scan, _ = drawn_scan(balls)
    mask = ball((0, 0, 0), (7, 3, 3), GRID)
    nodule = drawn_analysis(scan, [mask]).findings.nodules[0]
    turned = scan.volume.reoriented(np.array([[0, -1, 0], [1, 0, 0], [0, 0, -1]]))
    middle, step = SIDE // 2, round(12 / 48 * SIDE)
    *planes, tissue = (
        np.asarray(Image.open(io.BytesIO(base64.b64decode(picture.uri.split(",")[1])))).astype(int)
        for picture in nodule_pictures(turned, nodule, mask, 48)
    )
    for rgb, down in zip(planes, (step, -step, -step), strict=True):
        assert rgb[middle, middle + step, 0] > 200 > rgb[middle, middle - step, 0]
        assert rgb[middle + down, middle, 0] > 200 > rgb[middle - down, middle, 0]
    outline = np.argwhere(planes[0][..., 0] - planes[0][..., 2] > 70)
    assert np.ptp(outline, axis=0) * 48 / SIDE == pytest.approx([6, 14], abs=0.9)
    assert outline.mean(axis=0) == pytest.approx([middle, middle], abs=1.5)
    assert (tissue[middle, middle, 0], tissue[40, 40, 0]) == pytest.approx((121, 0), abs=8)

import csv
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from dicom_files import PATIENT_ID, ct_slices, save
from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.interpretation import interpret
from LungCADLib.imaging.reading import read_scan
from LungCADLib.other_findings.dense_lung import Opacity
from LungCADLib.reports.content import build_report
from LungCADLib.reports.page import render_page
from LungCADLib.reports.text import report_text
from LungCADLib.results.folder import write_files

MARKUP = '=1+1 <script>alert("x")</script> & {{ 7*7 }}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data * ("body" in self.tags)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (drawn, masks) = tmp_path_factory.mktemp("page"), drawn_scan()
    scan = read_scan(save(ct_slices(drawn.volume, PatientName="<b>Doe</b>^Jo"), folder / "ct"))
    analysis = drawn_analysis(scan, masks, comment=f"Seen: {MARKUP}")
    write_files(folder, scan, analysis.with_fields("N2", decision=Decision(name=MARKUP)))
    return folder


def test_what_users_typed_stays_text_in_the_page_and_the_table(folder):
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "b"} & set(page.tags)
    assert f"nodule {MARKUP}" in page.text
    assert f"Seen: {MARKUP}" in page.text
    assert "<b>Doe</b>, Jo" in page.text
    with (folder / "nodules.csv").open(encoding="utf-8") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["N1", f"'{MARKUP}"]


def test_the_page_needs_no_other_file_and_has_the_scores_in_its_appendix(folder):
    page = Page((folder / "report.html").read_text(encoding="utf-8"))
    assert page.tags.count("img") == 1 + 2 * 4
    assert all(link.startswith("data:") for link in page.links)
    assert page.text.strip().startswith("Not reviewed")
    body, appendix = page.text.split("Appendix")
    for word in ("Confidence", "Suspicion", "Brock", "outliner:"):
        assert (word in body, word in appendix) == (False, True)


def test_the_page_has_every_line_of_the_text_in_its_order(folder):
    page = Page((folder / "report.html").read_text(encoding="utf-8")).text
    text = (folder / "report.txt").read_text(encoding="utf-8")
    at = 0
    for line in text[text.index("Indication") :].splitlines():
        at = page.index(line.strip(), at)
    assert at > page.index("Impression")


def test_only_the_reports_and_the_dicom_objects_name_the_patient(folder):
    files = [path for path in folder.iterdir() if path.is_file() and path.suffix != ".dcm"]
    naming = {path.name for path in files if PATIENT_ID.encode() in path.read_bytes()}
    assert naming == {"report.html", "report.txt"}


@pytest.mark.parametrize(
    ("attributes", "shown"),
    [
        ({"PatientName": "Doe^Jo^Ann^^"}, "Doe, Jo Ann"),
        (
            {"PatientName": "Yamada^Taro=山田^太郎", "SpecificCharacterSet": "ISO_IR 192"},
            "Yamada, Taro / 山田, 太郎",
        ),
        ({"PatientName": "Müller^Jo".encode(), "SpecificCharacterSet": ""}, "Müller, Jo"),
        ({"PatientName": "Müller^Jo".encode("latin-1"), "SpecificCharacterSet": ""}, "Müller, Jo"),
    ],
)
def test_a_name_reads_as_people_write_it(tmp_path, attributes, shown):
    scan = read_scan(save(ct_slices(drawn_scan()[0].volume, **attributes), tmp_path))
    findings = drawn_analysis(scan, []).findings
    assert build_report(findings, scan).identity["Patient"] == shown
    assert PATIENT_ID not in report_text(findings)


def test_dense_lung_has_its_image_number_and_pictures_and_a_doubtful_mark_is_in_the_appendix(
    folder,
):
    scan, masks = read_scan(folder / "ct"), drawn_scan()[1]
    opacity = Opacity(id="O1", side="left", volume_ml=60, center_lps_mm=(15, 6, 9))
    analysis = drawn_analysis(scan, masks).with_other_finding(opacity, masks[1])
    same_place = analysis.findings.nodule("N2")
    analysis = analysis.with_nodules(analysis.findings.nodules[:1])
    analysis = analysis.with_fields("N1", confidence=0.06)
    html = render_page(scan, replace(analysis, findings=interpret(analysis.findings)))
    body, appendix = map(Page, html.replace("Appendix", "Appendix<body>").split("Appendix"))
    assert (body.tags.count("img"), appendix.tags.count("img")) == (1 + 3, 1)
    assert f"(O1, series 2, image {same_place.image_number})" in body.text
    assert ("6%" in body.text, "6%" in appendix.text) == (False, True)

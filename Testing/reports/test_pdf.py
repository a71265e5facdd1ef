import re
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime

import pytest

from dicom_files import PATIENT_ID, ct_slices, save
from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.interpretation import interpret
from LungCADLib.imaging.reading import read_scan
from LungCADLib.reports.content import build_report
from LungCADLib.reports.pdf import render_pdf

pytestmark = pytest.mark.skipif(not shutil.which("pdftotext"), reason="poppler is not installed")
MARKUP = '#read("report.typ") *bold* $x$ @ref'


def pages(pdf):
    text = subprocess.run(["pdftotext", "-raw", "-", "-"], input=pdf, capture_output=True).stdout
    return [" ".join(page.split()) for page in text.decode().split("\f")[:-1]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """A signed read of twelve nodules."""
    drawn, masks = drawn_scan()
    attributes = {"PatientName": "Łukasiewicz^Ωμέγα^Иван", "SpecificCharacterSet": "ISO_IR 192"}
    scan = read_scan(save(ct_slices(drawn.volume, **attributes), tmp_path_factory.mktemp("ct")))
    analysis = drawn_analysis(scan, masks[:1], comment=MARKUP)
    accepted = analysis.findings.nodules[0].model_copy(
        update={"decision": Decision(state="accepted")}
    )
    for number in range(1, 13):
        analysis = analysis.with_nodule(accepted.model_copy(update={"id": f"N{number}"}), masks[0])
    findings = analysis.findings.with_signature("A. Reader", "", datetime(2025, 3, 5, 9, 30))
    return scan, replace(analysis, findings=interpret(findings))


@pytest.fixture(scope="module")
def pdf(read):
    return render_pdf(*read)


def test_each_page_has_the_patient_and_its_number(pdf):
    texts = pages(pdf)
    assert len(texts) > 3
    for number, text in enumerate(texts, 1):
        assert "Łukasiewicz, Ωμέγα Иван" in text
        assert PATIENT_ID in text
        assert f"{number} / {len(texts)}" in text


def test_no_nodule_is_split_across_pages(pdf):
    cards = [
        re.findall(r"Lung-RADS 4A\. axial coronal sagittal soft tissue", p) for p in pages(pdf)
    ]
    assert sum(map(len, cards)) == 12
    assert sum(map(bool, cards)) > 2


def test_it_has_every_line_of_the_report_and_what_was_typed_stays_text(read, pdf):
    scan, analysis = read
    report, text = build_report(analysis.findings, scan), "".join("".join(pages(pdf)).split())
    lines = [report.status, MARKUP, *(line for part in report.sections for line in part.lines)]
    assert [line for line in lines if "".join(line.split()) not in text] == []
    assert not re.search("propos|confidence|until", text, re.I)


def test_it_is_the_same_file_when_it_is_made_again(read, pdf):
    assert render_pdf(*read) == pdf


def test_free_text_longer_than_a_page_is_all_there(read):
    scan, analysis = read
    words = " ".join(f"w{number}w" for number in range(3000))
    analysis = analysis.with_nodules(analysis.findings.nodules[:1]).updated(comment=words)
    assert len(re.findall(r"w\d+w", " ".join(pages(render_pdf(scan, analysis))))) == 3000

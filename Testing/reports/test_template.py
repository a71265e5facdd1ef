import re
from datetime import date, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawn_results import drawn_analysis, drawn_scan
from LungCADLib.anatomy.quality import lung_warnings
from LungCADLib.cli.main import main
from LungCADLib.errors import InputError
from LungCADLib.findings.interpretation import interpret
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.thickness import thickness_warnings
from LungCADLib.reports.page import render_page
from LungCADLib.reports.phrases import Phrases
from LungCADLib.reports.template import TEMPLATE_VARIABLE, use_template
from LungCADLib.reports.text import report_text
from LungCADLib.results.export import export_review
from rated_findings import SCAN, ball, exam

DOCS = Path(__file__).resolve().parents[2] / "docs" / "report.md"
FORMAT = "{% set format = 1 %}\n"


@pytest.fixture
def template(tmp_path, monkeypatch):
    path = tmp_path / "site.jinja"
    monkeypatch.setenv(TEMPLATE_VARIABLE, str(path))
    return path


def block(language, number=0):
    return re.findall(f"^```{language}\n(.*?)^```", DOCS.read_text("utf-8"), re.S | re.M)[number]


def test_the_manuals_template_gives_the_manuals_german_report(template):
    template.write_text(block("jinja", 1), "utf-8-sig", newline="\r\n")  # As Notepad saves it.
    nodule = ball(1, 9, state="accepted").model_copy(
        update={"series_number": 3, "image_number": 41}
    )
    scan = SCAN.model_copy(update={"study_date": date(2025, 3, 5)})
    findings = exam(nodule, purpose="screening", lungs_read=True, fields={"scan": scan})
    findings = interpret(findings.with_signature("A. Reader", "", datetime(2025, 3, 6, 9, 30)))
    assert report_text(findings) == block("text", 1).strip()


def test_the_manuals_phrases_translate_warnings_with_numbers_and_ids(template):
    template.write_text(block("jinja", 2), "utf-8")
    cut_lungs = SimpleNamespace(cut_at=["top"], by_side={})
    limits = (*thickness_warnings(3.75, 3.75), *lung_warnings(cut_lungs))
    before = exam(ball(1, 4), ball(2, 9.5))
    text = report_text(exam(ball(1, 4.6), before=before, fields={"scan_warnings": limits}))
    assert "Die Schichten sind 3,75 mm dick. Über 3 mm können" in text
    assert "Die Lungen sind oben nicht vollständig erfasst." in text
    assert text.partition("To check before signing")[2].split("\n")[1:3] == [
        "  N2 der Voruntersuchung (9,5 mm, rechter Oberlappen, Lung-RADS 4A) wurde nicht gefunden. "
        "Der Herd kann auch verdeckt sein.",
        "  N1: Wachstum über die Messungenauigkeit hinaus, das die Kategorie nicht zeigt.",
    ]


@given(st.text("N1, ({x})\\", min_size=1), st.text("a.b ", min_size=1))
def test_a_translation_loses_neither_what_is_in_a_blank_nor_a_further_sentence(ids, more):
    phrases = Phrases({"Check (it): {ids}.": "{ids} prüfen.", "Check {it}.": "{it}!"}, str)
    assert phrases.translated(f"Check (it): {ids}. Then {more}") == f"{ids} prüfen. Then {more}"


def test_a_template_changes_only_what_it_defines_and_its_words_stay_text_in_the_page(template):
    template.write_text(block("jinja") + '{% set words = {"Findings": "<b>Lungs"} %}', "utf-8")
    scan, masks = drawn_scan()
    page = render_page(scan, drawn_analysis(scan, masks))
    assert "<h1>Lung screening CT</h1>" in page
    assert "<h2>&lt;b&gt;Lungs</h2>" in page
    assert "Low-dose CT in 3 months" in page


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "can't be read"),
        (FORMAT.encode("utf-16"), "UTF-8"),
        ("Findings: {{ 1 }}", "format = 1"),
        (FORMAT + "\n{% macro title() %}{{ 1 + }}{% endmacro %}", "line 3"),
        (FORMAT + "{% macro titel() %}{% endmacro %}", "titel, which LungCAD does not know"),
        (FORMAT + "{% macro signer() %}{% endmacro %}", r"signer\(signed\)"),
        (FORMAT + "{% set paper = 'A 4' %}", "us-letter"),
        (FORMAT + "{% set language = 'German' %}", "pt-BR"),
        (FORMAT + "{% set words = ['a'] %}", "words"),
        (FORMAT + "{% set words = {'None.': 1} %}", "words"),
        (FORMAT + "{% set words = {'Lost: {ids}.': 'Fehlt.'} %}", "the same blanks"),
        (FORMAT + "{% set words = {'{all}': '{all}!'} %}", "fixed text"),
    ],
)
def test_a_faulty_template_is_refused_before_any_scan_is_read(template, source, message):
    if source:
        template.write_bytes(source if isinstance(source, bytes) else source.encode())
    with pytest.raises(InputError, match=f"site.jinja.*{message}"):
        use_template(None)


@pytest.mark.parametrize("mistake", ["nodule.sice", "nodule.__class__.__name__", "1 / 0"])
def test_a_mistake_inside_a_macro_is_given_with_its_line(template, mistake):
    template.write_text(FORMAT + "{% macro kind(nodule) %}\n{{ " + mistake + " }}{% endmacro %}")
    with pytest.raises(InputError, match=r"site\.jinja has a mistake in line 3"):
        report_text(exam(ball(1, 9)))


def test_the_command_copies_the_wording_and_tries_a_template_on_a_result(template, capsys):
    folder, (drawn, masks) = template.parent, drawn_scan()
    assert main(["report", "--new-template", str(template)]) == 0
    write_volume(drawn.volume, folder / "ct.nrrd")
    scan = read_scan(folder / "ct.nrrd")
    export_review(folder / "result", scan, drawn_analysis(scan, masks), (folder / "ct.nrrd", None))
    edited = folder / "edited.jinja"
    edited.write_text(template.read_text("utf-8").replace("None.", "No earlier CT."), "utf-8")
    capsys.readouterr()
    assert main(["report", str(folder / "result"), "--report-template", str(edited)]) == 0
    stored = (folder / "result" / "report.txt").read_text("utf-8")
    assert capsys.readouterr().out == stored.replace("None.", "No earlier CT.") != stored

    to_pdf = ["report", str(folder / "result"), "--pdf", str(folder / "report.pdf")]
    assert (main(to_pdf), main(to_pdf)) == (0, 2)
    assert (folder / "report.pdf").read_bytes().startswith(b"%PDF")

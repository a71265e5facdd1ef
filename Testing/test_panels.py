"""The panels' code against their forms, which can be checked without the application."""

import ast
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.exam import Exam
from LungCADLib.findings.types import Findings
from LungCADLib.guidelines.facts import Patient
from LungCADLib.other_findings.shape import OtherDecision
from LungCADLib.review.row_texts import COLUMNS

ROOT = Path(__file__).resolve().parents[1]
REVIEW_FORM = ElementTree.parse(ROOT / "LungCAD/Resources/UI/LungCAD.ui")
# The code that may use each module's forms. The scenarios drive all three.
CODE = {
    "LungCAD": ("LungCAD/LungCADReview", "LungCAD/LungCADWidgets"),
    "LungCADDetect": ("LungCADDetect",),
    "LungCADFusion": ("LungCADFusion",),
    "LungCAD*": ("Testing/application",),
}


def widgets_used(file):
    """The names after `ui.` or `_ui.`, with their lines."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Attribute) and re.search(r"\b_?ui$", ast.unparse(node.value)):
            yield node.attr, f"{file.name}:{node.lineno}"


@pytest.mark.parametrize("module", CODE)
def test_every_widget_that_the_code_names_is_in_a_form(module):
    forms = map(ElementTree.parse, ROOT.glob(f"{module}/Resources/UI/*.ui"))
    names = {widget.get("name") for form in forms for widget in form.iter("widget")}
    files = [file for folder in CODE[module] for file in (ROOT / folder).rglob("*.py")]
    used = [use for file in files for use in widgets_used(file)]
    assert used
    assert [use for use in used if use[0] not in names] == []


def test_no_two_parts_of_the_review_form_have_one_name():
    names = [part.get("name") for tag in ("widget", "layout") for part in REVIEW_FORM.iter(tag)]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    ("prefix", "models"),
    [
        ("decision_", [Decision]),
        ("other_", [OtherDecision]),
        ("fact_", [Exam, Patient]),
        ("report_", [Findings]),
    ],
)
def test_each_field_of_a_form_is_named_after_what_it_sets(prefix, models):
    names = (widget.get("name") for widget in REVIEW_FORM.iter("widget"))
    fields = {name.removeprefix(prefix) for name in names if name.startswith(prefix)}
    assert fields
    assert fields <= {field for model in models for field in model.model_fields}


def test_the_list_has_the_columns_that_are_filled():
    titles = REVIEW_FORM.findall(".//*[@name='noduleTable']/column/property[@name='text']/string")
    assert tuple(title.text or "" for title in titles) == COLUMNS

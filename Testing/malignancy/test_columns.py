import math
from pathlib import Path

import pytest
from openpyxl import Workbook

from LungCADLib.errors import InputError
from LungCADLib.guidelines.facts import Patient
from LungCADLib.malignancy.columns import Column, patient_row, row_values, with_clinical
from LungCADLib.tables import Row, read_table


def column_of(name, *cells):
    rows = [Row(Path("t.csv"), line, {name: cell}) for line, cell in enumerate(cells, 2)]
    return Column.found_in(rows, name), rows


@pytest.mark.parametrize(
    "groups",
    [
        ("female|F|Female|f.|Woman", "male|M|Male"),
        ("1a|IA|Stage 1 A|stage ia", "1b|Ib", "3|III|3.0", "4|IV"),
        ("N|no|FALSE", "Y|Yes|TRUE"),
        ("ex-smoker|Ex smoker|exsmoker", "never"),
        ("ER+", "ER-"),
    ],
)
def test_the_spellings_of_a_word_are_one_level(groups):
    column, _ = column_of("x", *"|".join(groups).split("|"))
    assert len(column.levels) == len(groups)
    codes = [
        {tuple(column.values(Row(Path(), 0, {"x": cell}))) for cell in group.split("|")}
        for group in groups
    ]
    assert list(map(len, codes)) == [1] * len(groups)
    assert len(set().union(*codes)) == len(groups)


def test_a_slip_among_numbers_is_named():
    column, rows = column_of("age", *map(str, range(50, 70)), "unknown", "6o")
    assert math.isnan(column.values(rows[-2])[0])
    with pytest.raises(InputError, match="line 23, column age: '6o' is not a number"):
        column.values(rows[-1])


def test_a_model_with_a_level_for_each_spelling_scores_as_it_did():
    column = Column(name="sex", levels=("f", "m", "male", "unknown"))
    cells = [column.values(Row(Path(), 0, {"sex": cell})) for cell in ("M", "male", "unknown")]
    assert cells == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_a_patient_stands_in_for_age_and_sex_only():
    columns = [Column(name="Age (years)"), Column(name="Gender", levels=("f", "m"))]
    assert row_values(columns, patient_row(columns, Patient(age_years=61.125, sex="male"))) == [
        61.125,
        1,
    ]
    assert all(map(math.isnan, row_values(columns, patient_row(columns, Patient()))))
    assert not any(Column(name=name).patient_fact for name in ("stage", "age_quit", "sex"))


def clinical(tmp_path, *lines):
    book = Workbook()
    for line in (("Patient ID", "Age", "site"), *lines):
        book.active.append(line)
    book.save(tmp_path / "clinical.xlsx")
    (tmp_path / "cohort.csv").write_text("id,patient,site\na,0012,x\nb,0012,\nc,7,x\n")
    return with_clinical(read_table(tmp_path / "cohort.csv", ["id"]), tmp_path / "clinical.xlsx")


def test_clinical_data_are_joined_by_patient(tmp_path):
    rows = clinical(tmp_path, (99, 40, "y"), (12, 61, "y"))
    assert [(row.get("age"), row.get("site")) for row in rows] == [
        ("61", "x"),
        ("61", "y"),
        ("", "x"),
    ]


def test_a_fault_in_the_clinical_table_is_blamed_on_it(tmp_path):
    with pytest.raises(InputError, match=r"clinical\.xlsx, line 3, column age"):
        clinical(tmp_path, (7, 50), (12, "old"))[0].number("age")
    with pytest.raises(InputError, match="line 2 gives this patient other values"):
        clinical(tmp_path, (12, 50), (12, 51))
    with pytest.raises(InputError, match="has none of the patients"):
        clinical(tmp_path, (13, 50))

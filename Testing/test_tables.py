from datetime import date

import numpy as np
import openpyxl
import pytest

from LungCADLib.errors import InputError
from LungCADLib.tables import read_table, write_table


def table(folder, text, required=("id", "size_mm"), encoding="utf-8"):
    path = folder / "table.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(path, required)


@pytest.mark.parametrize(
    "text",
    [
        "id,size_mm\n007,1.5\n肺,-2\n",
        "\ufeffID;Size_MM\r\n007;1,5\r\n肺;-2\r\n",
        "id\tsize mm\r007\t1,5\r肺\t−2",
        'Nodules, 2024\n\n id , size_mm,,\n,,,\n007, "1,5" \n\n肺 ,-2.0e0,,\n',
        "```csv\nid,size\xa0mm\n007,1.5\n肺,-2\nTotal,-0.5\n```\n",
        "sep=;\nnote;id;size_mm\na, b;007;1.5\n;肺;-2\n;;\n",
    ],
)
def test_forms_that_people_save_read_alike(tmp_path, text):
    rows = table(tmp_path, text)
    assert [(row.text("id"), row.number("size_mm")) for row in rows] == [("007", 1.5), ("肺", -2)]


def test_a_bad_number_is_named_with_its_line_and_column(tmp_path):
    rows = table(tmp_path, 'Title\nid,size_mm\n"a\nb",1\n\nc,nan\nd\n')
    with pytest.raises(InputError, match="line 6, column size_mm: 'nan' is not a number"):
        rows[1].number("size_mm")
    with pytest.raises(InputError, match="line 7, column size_mm: the cell is empty"):
        rows[2].number("size_mm")


@pytest.mark.parametrize("text", ['id,size_mm\na,"1,234"\n', "id;size_mm\na;1.234\nb;2,5\n"])
def test_what_could_be_thousands_is_not_guessed(tmp_path, text):
    with pytest.raises(InputError, match="decimals or thousands"):
        table(tmp_path, text)[0].number("size_mm")


@pytest.mark.parametrize("text", ["id,size_mm\na,1.234\n", "id;size_mm\na;1,234\n"])
def test_three_decimals_follow_the_tables_habit(tmp_path, text):
    assert table(tmp_path, text)[0].number("size_mm") == 1.234


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id;size\na;1\n", "no column size_mm;"),
        ("id,size_mm,ID\n", "two columns are named id"),
        ("id,size_mm\na,1,5\n", "line 2: 3 cells under 2 headers"),
        ('id,size_mm\na,"1\nb,2\n', "quotes on line 2"),
        ("id,size_mm\nFélix,1\n", "CSV UTF-8"),
    ],
)
def test_a_broken_table_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text, encoding="cp1252")


def test_paths_start_from_the_table_and_may_come_from_windows(tmp_path):
    (tmp_path / "my scans").mkdir()
    (tmp_path / "my scans" / "a.nrrd").touch()
    rows = table(tmp_path, "image\nmy scans\\a.nrrd\nb.nrrd\n", ["image"])
    assert rows[0].path("image") == tmp_path / "my scans" / "a.nrrd"
    with pytest.raises(InputError, match=r"line 3, column image: b\.nrrd does not exist"):
        rows[1].path("image")


@pytest.mark.parametrize(("typed", "stored"), [("\xe9", "e\u0301"), ("e\u0301", "\xe9")])
def test_an_accent_is_found_however_it_is_stored(tmp_path, typed, stored):
    (tmp_path / stored).touch()
    (tmp_path / "list.csv").write_text(f"scan\n{typed}\n", encoding="utf-8")
    (row,) = read_table(tmp_path / "list.csv", ["scan"])
    assert row.path("scan").samefile(tmp_path / stored)


def test_an_accent_is_the_same_text_however_it_was_typed(tmp_path):
    first, second = table(tmp_path, "id,size_mm\nF\xe9lix,1\nFe\u0301lix,2\n")
    assert first.text("id") == second.text("id")


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    path = tmp_path / "out.csv"
    ids = ["=1+1", "+1", "-a", "@b"]
    sizes = [-1.5, np.float32(-2), np.nan, None]
    write_table(path, [{"id": a, "size_mm": b} for a, b in zip(ids, sizes, strict=True)])
    assert path.read_text().split() == ["id,size_mm", "'=1+1,-1.5", "'+1,-2.0", "'-a,", "'@b,"]
    assert [row.text("id") for row in read_table(path, ["id"])] == ids


def test_a_failed_write_keeps_the_earlier_table(tmp_path):
    def rows():
        yield {"id": "new"}
        raise OSError("disk full")

    path = tmp_path / "out.csv"
    write_table(path, [{"id": "old"}])
    with pytest.raises(OSError, match="disk full"):
        write_table(path, rows(), ["id"])
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text().split() == ["id", "old"]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        sheet["A4"].number_format = "000"
    book.save(path)
    return path


def test_a_workbook_reads_as_its_csv_would(tmp_path):
    header = ["ID", "Size mm", "date"]
    rows = [["Nodules"], [], header, [7, 1.234, date(2024, 3, 5), "a note"], [], [" 肺", "2,5"]]
    path = workbook(
        tmp_path / "a.XLSX", about=[["id"]], data=[*rows, ["Total", 3.7]], hidden=[header]
    )
    assert [
        (row.line, row.text("id"), row.number("size_mm"), row.get("date"))
        for row in read_table(path, ["id", "size_mm"])
    ] == [(4, "007", 1.234, "2024-03-05"), (6, "肺", 2.5, "")]


def test_a_workbook_with_two_such_tables_is_not_half_read(tmp_path):
    path = workbook(tmp_path / "a.xlsx", early=[["id"], ["a"]], late=[["id"], ["b"]])
    with pytest.raises(InputError, match="more than one sheet, 'early' and 'late'"):
        read_table(path, ["id"])

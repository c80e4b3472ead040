import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pathattn_lib import spreadsheets
from pathattn_lib.errors import InputError
from pathattn_lib.spreadsheets import numbers, read_table, read_text, write_table

seeded = settings(
    derandomize=True, max_examples=80, deadline=None, suppress_health_check=list(HealthCheck)
)
COLUMNS = {"slide_id": ("slide",), "mpp": (), "report": ("text",)}
ROWS = [
    ["slide_id", "mpp", "report"],
    ["007", "0.25", 'Gleason 3+4; "cribriform", 5 µm'],
    ["NA", "0.5", "Zoë: no tumour\nat the ink"],
]


def as_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def table_of(tmp_path, content, **options):
    path = tmp_path / "my tablé.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, COLUMNS, **options)


SAVED = {
    "clean": as_text(ROWS, lineterminator="\n"),
    "BOM and CRLF": as_text(ROWS).encode("utf-8-sig"),
    "Windows-1252": as_text(ROWS).encode("cp1252"),
    "Excel's Unicode text": as_text(ROWS, delimiter="\t").encode("utf-16"),
    "old Mac": as_text(ROWS).replace("\r\n", "\r"),
    "German": "sep=;\n" + as_text(ROWS, delimiter=";").replace("0.", "0,"),
    "title": as_text([["Prostate cases, 2024"], [], *ROWS]),
    "blank rows": as_text([ROWS[0], [], ROWS[1], ["", "", ""], ROWS[2], []]),
    "blank columns": as_text([["", *row, "", ""] for row in ROWS]),
    "other headings": as_text([[" Slide ", "MPP", "Text"], *ROWS[1:]]),
    "all quoted": as_text(ROWS, quoting=csv.QUOTE_ALL),
    "joined files": as_text([*ROWS[:2], ROWS[0], ROWS[2]]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    table = table_of(tmp_path, SAVED[form], required=list(COLUMNS))
    assert list(table) == ROWS[0]
    assert table["slide_id"].tolist() == ["007", "NA"]
    assert table["report"].tolist() == [row[2] for row in ROWS[1:]]
    assert numbers(table, "mpp", "t").tolist() == [0.25, 0.5]


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path):
    text = as_text([["Title"], ROWS[0], ROWS[2], [], ROWS[1]])
    assert table_of(tmp_path, text).index.tolist() == [3, 5]


def test_a_workbook_gives_the_sheet_that_has_the_columns(tmp_path):
    cases = [["Cases"], [], ["Slide", "MPP"], [12, 0.25], [], ["b", None]]
    path = workbook(tmp_path / "a.xlsx", [["Read me", "first", "please"]], cases)
    table = read_table(path, COLUMNS, ["slide_id"])
    assert table.to_dict("index") == {
        4: {"slide_id": "12", "mpp": "0.25"},
        6: {"slide_id": "b", "mpp": ""},
    }


def test_the_best_name_wins_and_other_columns_stay(tmp_path):
    table = table_of(tmp_path, "slide,Slide ID,Stain\na.svs,a,HE\n")
    assert table.to_dict("records") == [{"slide": "a.svs", "slide_id": "a", "Stain": "HE"}]
    assert table.attrs["headings"]["slide_id"] == "Slide ID"


def test_unquoted_text_keeps_its_quotation_marks(tmp_path):
    table = table_of(tmp_path, 'slide\ttext\na\t"one\nb\ttwo"\n', quoted=False)
    assert table["report"].tolist() == ['"one', 'two"']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,text\na,b\n", "no column named 'slide_id'; row 1 has: name, text"),
        ("slide_id,Slide-ID\na,b\n", "two columns named 'slide_id'"),
        ("slide_id,report\na,one, two\n", "row 2 has 3 cells under 2"),
        ('slide_id,report\na,fine\nb,"cut sho', "row 3: a quoted cell is not closed"),
        ("slide_id,mpp,report\na,1,x\nb,0.2", "stops in the middle of row 3"),
        (b"slide_id\na\0\0\0\n", "damaged"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"my tablé.csv.*{message}"):
        table_of(tmp_path, content, required=["slide_id"])


@pytest.mark.parametrize(
    ("cells", "other", "expected"),
    [
        (["1,5", "-2", "1.234,5"], "", [1.5, -2, 1234.5]),
        (["1,234.5", "1,000"], "", [1234.5, 1000]),
        (["1 234,5", "\u22123"], "", [1234.5, -3]),
        (["1,234", "7"], "0,5", [1.234, 7]),
        (["1,234", "7"], "0.5", [1234, 7]),
        (["1.234", "7"], "0,5", [1234, 7]),
        (["1.234", "1e3"], "", [1.234, 1000]),
    ],
)
def test_numbers_follow_the_tables_decimal_mark(cells, other, expected):
    assert numbers(pd.DataFrame({"x": cells, "y": other}), "x", "t").tolist() == expected


@pytest.mark.parametrize(
    ("cell", "message"),
    [("1,234", "thousands or a decimal"), ("", "empty"), ("5 um", "not a number")]
    + [(word, "not a number") for word in ("nan", "inf", "1e999", "-", ",")],
)
def test_a_cell_that_is_no_certain_number_is_refused_by_row(cell, message):
    with pytest.raises(InputError, match=f"t.csv, row 9: 'x'.*{message}"):
        numbers(pd.DataFrame({"x": ["2", cell]}, index=[8, 9]), "x", "t.csv")


def test_blanks_can_be_filled():
    assert numbers(pd.DataFrame({"x": ["", "0,5"]}), "x", "t", blank=7).tolist() == [7, 0.5]


def test_written_text_is_never_a_formula(tmp_path):
    cells = ["=1+1", "+A1", "-margin", "@ada", "\t=1", "-2.5"]
    write_table(pd.DataFrame({"=a": cells}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig") as file:
        stored = [row[0] for row in csv.reader(file)]
    assert stored == ["'=a", "'=1+1", "'+A1", "'-margin", "'@ada", "'=1", "-2.5"]


@seeded
@given(st.lists(st.text("ab1 '\"=+-@,;\t\n|µé王").map(str.strip), min_size=1, max_size=6))
def test_written_text_comes_back(tmp_path, cells):
    write_table(pd.DataFrame({"slide_id": "s", "report": cells}), tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv", COLUMNS)["report"].tolist() == cells


@seeded
@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff")))
def test_any_utf_8_is_read_as_such(tmp_path, text):
    (tmp_path / "t").write_text(f"a,{text}", encoding="utf-8")
    assert read_text(tmp_path / "t") == f"a,{text}"


def test_real_ocr_text_is_read_as_utf_8(tmp_path, real_data):
    lines = (real_data / "reports" / "tcga_prad.jsonl").read_text(encoding="utf-8").splitlines()
    texts = [max(map(str, json.loads(line).values()), key=len) for line in lines]
    for text in texts[::4]:
        (tmp_path / "t").write_text(text, encoding="utf-8")
        assert read_text(tmp_path / "t") == text.replace("\r\n", "\n").replace("\r", "\n")


def test_a_cut_file_is_refused_or_gives_whole_rows(tmp_path):
    """Only a cut at the edge of a cell, or between doubled quotation marks, is a valid table."""
    whole = as_text(ROWS).encode()
    accepted = 0
    for end in range(len(whole)):
        try:
            table = table_of(tmp_path, whole[:end], required=list(COLUMNS))
        except InputError:
            continue
        accepted += 1
        for found, row in zip(table.to_numpy().tolist(), ROWS[1:], strict=False):
            assert found[:2] == row[:2] and row[2].startswith(found[2])
    assert 0 < accepted < len(whole) / 5


@seeded
@given(st.floats(0, 0.999), st.binary(max_size=4), st.booleans())
def test_a_damaged_workbook_is_refused_or_unharmed(tmp_path, where, junk, cut):
    path = workbook(tmp_path / "t.xlsx", ROWS)
    whole = path.read_bytes()
    at = int(where * len(whole))
    path.write_bytes(whole[:at] + (b"" if cut else junk + whole[at + len(junk) :]))
    try:
        assert read_table(path, COLUMNS, ["slide_id"]).to_numpy().tolist() == ROWS[1:]
    except InputError as error:
        assert "t.xlsx" in str(error)


@seeded
@given(st.integers(0, 100), st.binary(min_size=1, max_size=4))
def test_damaged_text_never_gives_a_traceback(tmp_path, at, junk):
    whole = as_text(ROWS).encode()
    try:
        table = table_of(tmp_path, whole[:at] + junk + whole[at + 1 :], required=list(COLUMNS))
        assert np.isfinite(numbers(table, "mpp", "my tablé.csv")).all()
    except InputError as error:
        assert "my tablé.csv" in str(error)


def test_tables_past_the_limits_are_refused(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(spreadsheets.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 268,435,456 bytes"):
        read_table(tmp_path / "huge.csv")
    monkeypatch.setattr(spreadsheets, "MAX_CELLS", 5)
    with pytest.raises(InputError, match="limit of 5 cells"):
        table_of(tmp_path, SAVED["clean"])
    with pytest.raises(InputError, match="limit of 5 cells"):
        read_table(workbook(tmp_path / "t.xlsx", ROWS))

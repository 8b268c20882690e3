"""Workbooks as people save them give what a clean CSV file gives, or a message that names the cause."""

import datetime
import sys

import numpy as np
import openpyxl
import pytest
import xlsxwriter

from sparsefit.data.reading import read_dataset, read_new_rows
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError

HEADER = ["a", "t", "b", "y"]
ROWS = [[1.5, "u", True, 1], [-2, "v", False, 0.1], [4e-20, "u", True, 3], [1234, "v", True, 7]]
CLEAN = "\n".join(",".join(map(str, row)) for row in [HEADER, *ROWS])


def save(files, rows, change=None):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    if change:
        change(workbook.active)
    workbook.save(files.folder / "d.xlsx")
    return str(files.folder / "d.xlsx")


def read(path, limit=None, **options):
    return read_dataset(path, InputOptions(**options), limit)


def assert_clean(files, dataset):
    clean = files.read(CLEAN)
    assert dataset.names == clean.names and np.array_equal(dataset.response, clean.response)
    assert np.array_equal(files.dense(dataset.matrix), clean.matrix)


def with_cell(value, column=0):
    return [HEADER, ROWS[0], [*ROWS[1][:column], value, *ROWS[1][column + 1 :]], *ROWS[2:]]


def add_sheet(sheet, state="visible"):
    notes = sheet.parent.create_sheet("Notes", 0)
    notes["A1"], notes.sheet_state = "Collected in May", state


@pytest.mark.parametrize(
    ("rows", "change"),
    [
        ([HEADER, *ROWS], None),
        ([["Survey"], ["=TODAY()"], [], HEADER, *ROWS], lambda sheet: sheet.merge_cells("A1:D1")),
        ([["Survey"], *([None, None, *row] for row in [HEADER, *ROWS])], None),
        ([HEADER, *([f" {cell}" for cell in row] for row in ROWS)], None),
        (with_cell("-2"), None),
        ([HEADER, *ROWS[:3], ["1,234.0", *ROWS[3][1:]]], None),
        ([HEADER, *ROWS[:2], [], *ROWS[2:], [" ", None, None, None, None, " "]], None),
        ([HEADER, *ROWS], lambda sheet: setattr(sheet["Z900"], "number_format", "0.00")),
        ([HEADER, *ROWS], lambda sheet: setattr(sheet["A2"], "number_format", "0%")),
        ([HEADER, *ROWS], lambda sheet: sheet.parent.create_sheet("Empty", 0)),
        ([HEADER, *ROWS], lambda sheet: add_sheet(sheet, "hidden")),
    ],
)
def test_a_layout_gives_the_clean_table(files, rows, change):
    path = save(files, rows, change)
    assert_clean(files, read(path))
    assert_clean(files, read(path, limit=200))
    (new,) = read_new_rows(path, files.read(CLEAN).encoding, InputOptions())
    assert np.array_equal(new.matrix, read(path).matrix)


@pytest.mark.parametrize(
    ("rows", "change", "cause"),
    [
        (with_cell("#N/A"), None, "sheet 'Sheet', row 3, column 'a': the first of 1 missing"),
        (with_cell("soon"), None, "row 3, column 'a': 'soon' is not a number"),
        (with_cell(datetime.date(2020, 1, 2)), None, "row 3, column 'a': '2020-01-02' is not a number"),
        (with_cell("1,5"), None, "row 3, column 'a'.*--decimal"),
        ([["a", "y"], ["3,750", 1], ["4,100", 2]], None, "row 2, column 'a'.*for thousands"),
        (with_cell("1.234"), None, "row 3, column 'a'.*for thousands"),
        (with_cell("=A2*2"), None, "row 3, column 'a': has a formula that was never calculated"),
        ([HEADER, *ROWS], lambda sheet: sheet.merge_cells("B2:B3"), "row 2, column 't': has merged cells"),
        ([HEADER, *ROWS], lambda sheet: sheet.merge_cells("A1:B1"), "row 1, column 'a': has merged cells"),
        ([HEADER, *ROWS, [1233.5, "Total", 3, 11.1]], None, "row 6: .*totals"),
        ([HEADER, *ROWS], add_sheet, "has the sheets 'Notes', 'Sheet'.*--sheet"),
        ([HEADER, *ROWS], lambda sheet: sheet.cell(1048576, 16384, "x"), "stray cells"),
        ([HEADER], None, "no rows"),
        ([], None, "no visible sheet has rows"),
    ],
)
def test_what_would_be_a_guess_is_refused(files, rows, change, cause):
    with pytest.raises(InputError, match=cause):
        read(save(files, rows, change))


def test_flaws_in_a_dropped_column_do_no_harm(files):
    path = save(files, with_cell("=A2*2"), lambda sheet: sheet.merge_cells("B2:B3"))
    assert read(path, drop=["a", "t"]).matrix.tolist() == [[1], [0], [1], [1]]


def test_the_decimal_mark_applies_only_to_text(files):
    assert read(save(files, with_cell("1.234,5")), decimal=",").matrix[:2, 0].tolist() == [1.5, 1234.5]


def test_a_sheet_is_chosen_by_name(files):
    path = save(files, [HEADER, *ROWS], add_sheet)
    assert_clean(files, read(path, sheet="sheet"))
    with pytest.raises(InputError, match=r"no sheet 'Data'.*'Notes', 'Sheet'"):
        read(path, sheet="Data")


def test_dates_are_no_numbers_and_ids_keep_their_digits(files):
    path = save(files, [["day", "id", "y"], *([datetime.date(2020, 1, y), 10**12 + y, y] for y in (1, 2))])
    with pytest.raises(InputError, match="column 'day': holds dates"):
        read(path)
    names = read(path, categorical=["day,id"]).names
    assert names == ["day=2020-01-01", "day=2020-01-02", "id=1000000000001", "id=1000000000002"]


@pytest.mark.parametrize("is_calculated", [True, False])
def test_a_formula_gives_its_result_and_never_a_placeholder(files, is_calculated):
    path = str(files.folder / "d.xlsx")
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate([HEADER, *ROWS]):
            sheet.write_row(number, 0, row)
        sheet.write_formula("A3", "=1-3", None, -2 if is_calculated else 0)
    if is_calculated:
        assert_clean(files, read(path))
    else:
        with pytest.raises(InputError, match="row 3, column 'a': has a formula"):
            read(path)


def test_a_workbook_may_be_a_side_file(files):
    assert files.read("a\n1\n2\n", response=save(files, [["y"], [5], [6]])).response.tolist() == [5, 6]


def test_a_cut_workbook_and_a_missing_extra_are_named(files, monkeypatch):
    path = save(files, [HEADER, *ROWS])
    assert "cut short" in files.error((files.folder / "d.xlsx").read_bytes()[:-99], "cut.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"sparsefit\[excel\]"):
        read(path)

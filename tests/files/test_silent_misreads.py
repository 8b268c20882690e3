"""Text that could be taken for something else is read rightly, or refused with its place."""

import json

import numpy as np
import pytest

import sparsefit
from sparsefit.data.reading import read_dataset
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError

CODED = 'x,ticked,y\n5.095,"1,2",1\n1.250,"2,3",2\n3.500,"1,2",4\n'
EUROPEAN = "a;b;y\n1.234;1,5;1\n2.500;2,5;2\n950;0,5;4\n"


def column(cells):
    return "t\ty\n" + "".join(f"{cell}\t{row % 7}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    "options", [{"drop": ["ticked"]}, {"categorical": ["ticked"]}, {"id": "ticked"}, {"features": ["x"]}]
)
@pytest.mark.parametrize("delimiter", ",\t")
def test_only_columns_used_as_numbers_settle_the_decimal_mark(files, options, delimiter):
    text = CODED.replace(',"', delimiter + '"').replace('",', '"' + delimiter)
    text = text.replace("x,ticked,y", delimiter.join(["x", "ticked", "y"]))
    assert files.read(text, **options).matrix[:, 0].tolist() == [5.095, 1.25, 3.5]


@pytest.mark.parametrize(
    "text", [CODED, "x;ticked;y\n5,095;1.1;1\n1,250;2.4;2\n", 'x,square,y\n5.095,"-1,5",1\n1.250,"2,4",2\n']
)
def test_codes_that_are_not_declared_do_not_make_thousands_of_another_column(files, text):
    assert "line 2, column 'x': the mark in" in files.error(text)


def test_a_mark_that_first_shows_far_down_is_not_guessed(files):
    text = "a;y\n" + "12;1\n" * 40000
    assert "line 40002, column 'a': the mark in '1.234'" in files.error(text + "1.234;2\n")
    assert files.read(text + "0.5;2\n").matrix[-1, 0] == 0.5


@pytest.mark.parametrize("delimiter", [";", "\t", "|", '","'])
def test_new_rows_and_other_shards_take_the_style_of_the_fit(files, delimiter):
    def styled(text):
        quote = '"' if '"' in delimiter else ""
        return "".join(f"{quote}{line.replace(';', delimiter)}{quote}\n" for line in text.splitlines())

    dataset = files.read(styled(EUROPEAN), "parts/2.csv")
    doubtful = styled("a;b;y\n1.234;1,250;3\n")
    assert files.new_rows(dataset, doubtful).matrix.tolist() == [[1234, 1.25]]
    files.write(doubtful, "parts/1.csv")
    assert read_dataset(f"{files.folder}/parts", InputOptions()).matrix[0].tolist() == [1234, 1.25]


def test_new_rows_in_another_style_keep_their_own(files):
    dataset = files.read(EUROPEAN)
    assert files.new_rows(dataset, "a,b\n1.234,2\n").matrix.tolist() == [[1.234, 2]]
    assert files.new_rows(dataset, "a;b\n1.234;2.5\n").matrix.tolist() == [[1.234, 2.5]]
    assert files.new_rows(files.read(EUROPEAN, drop=["b"], decimal=","), "a\n1.234\n").matrix.tolist() == [
        [1234]
    ]


def test_a_saved_model_keeps_the_style_and_verifies_in_any(files):
    path, folder = files.write("a;y\n1.234;1\n2.500;2\n950;4\n"), files.folder / "result"
    sparsefit.lasso(sparsefit.read(path, decimal=","), lam=1.0).save(folder)
    assert json.loads((folder / "model.json").read_text())["encoding"]["decimal_marks"] == {";": ","}
    model = sparsefit.load(folder)
    assert model.predict(files.write("a;z\n1.234;0\n", "new.csv")) == model.predict(np.array([[1234.0]]))
    assert sparsefit.verify(folder, path).verified
    assert sparsefit.verify(folder, files.write("a;y\n1234;1\n2500;2\n950;4\n", "plain.csv")).verified


@pytest.mark.parametrize("later", ['"good"', '"good, yes"', '12"', '"', '""', "plain"])
@pytest.mark.parametrize(
    ("delimiter", "name"), [(",", "d.csv"), ("\t", "d.tsv"), ("\t", "d.txt"), (";", "d.csv")]
)
@pytest.mark.parametrize("above", [1, 30000])
def test_an_unclosed_quote_loses_no_row(files, later, delimiter, name, above):
    rows = [["x", "t", "y"], *[["1", "fine", "1"]] * above, ["2", '"so so', "2"], ["3", "bad", "3"]]
    rows += [["4", later, "4"], ["5", "bad", "5"]]
    text = "".join(delimiter.join(row) + "\n" for row in rows)
    assert f"line {above + 2}: a quote is never closed" in files.error(text, name, drop=["t"])


@pytest.mark.parametrize("cell", ["a\nb", "Dear Bo, hi\nwell, then, ok", 'a, ""b"",\n\nc, d, e'])
def test_a_quoted_cell_may_hold_lines_and_delimiters(files, cell):
    dataset = files.read(f'x,t,y\n1,"{cell}",1\n2,u,2\n3,u,3\n')
    assert dataset.names == ["x", "t=" + cell.replace('""', '"'), "t=u"]
    assert dataset.response.tolist() == [1, 2, 3]


MEASURED = {
    "limit": ["<0.2", "<0.2", "<0.2", "0.5"],
    "word-for-a-limit": ["ND"] * 30 + [f"0.{number}" for number in range(1, 9)],
    "degrees": ["21.5°C", "19.0°C"],
    "currency-code": [f"USD {number}" for number in range(30, 60)],
    "few-prices": ["USD 40", "USD 55", "USD 120"],
    "joined-prices": ["USD40", "USD55", "USD9.99"],
    "prices-before-a-code": ["40EUR", "55EUR", "70EUR"],
    "currency-sign": ["₹40", "₹55"],
    "reais": ["R$ 40,50", "R$ 12,00"],
    "unit": ["3 kg", "5 kg"],
    "unit-in-japanese": [f"{number}円" for number in range(30, 60)],
    "spreadsheet-text": [f'="{number}"' for number in range(30, 60)],
    "stata-date": ["01jan2020", "02feb2020"],
    "french-date": ["1 août 2024", "3 déc. 2024"],
    "american-date": ["Jan 5, 2024", "Feb 7, 2024"],
    "short-date": ["05-Jan-24", "07-Feb-24"],
    "time": ["12:30:00", "14:00:00"],
}
NAMED = {
    "codes": [f"L{number:03}" for number in range(100, 160)],
    "serial-numbers": ["LAB 1", "LAB 2", "LAB 3", "SKU007", "SKU120", "SKU300", "SUB101", "SUB102", "SUB103"],
    "two-types": ["HPV16", "HPV18"],
    "diagnoses": ["E11.9", "C50.1", "I10"],
    "bands": [f"{age}-{age + 4}" for age in range(0, 90, 5)] + ["90+"],
    "bands-in-words": ["18 to 24", "25 bis 34", "$10-$20", "(0.5, 1.0]"],
    "open-bands": ["<$25k", "$25k-$50k", "$50k+"],
    "versions": ["Version 1.2", "Version 2.5"],
    "ordinals": ["1st", "2nd", "3rd"],
    "grades": ["Grade 9", "Grade 10", "Grade 11"],
    "scale": ["1 - poor", "2 - fair", "3 or more"],
    "fractions": ["1/2", "3/4", "full"],
    "models": ["Boeing 737", "Fiat 500", "4WD"],
}


@pytest.mark.parametrize("kind", MEASURED)
def test_measurements_are_never_a_factor_unless_declared(files, kind):
    cells = MEASURED[kind] * 3
    columns = {"t": cells, "y": [row % 7 for row in range(len(cells))]}
    assert "column 't': holds measurements" in files.error(column(cells), "d.tsv")
    assert "column 't': holds measurements" in files.error(columns, "d.parquet")
    assert len(files.read(column(cells), "d.tsv", categorical=["t"]).names) == len(set(cells))


@pytest.mark.parametrize("kind", NAMED)
def test_names_with_numbers_in_them_are_levels(files, kind):
    dataset = files.read(column(NAMED[kind] * 3), "d.tsv")
    assert (len(dataset.names), dataset.notes) == (len(NAMED[kind]), [])


def test_many_numbered_levels_are_pointed_out(files):
    dataset = files.read(column([f"Site {number}" for number in range(1, 41)] * 3), "d.tsv")
    assert len(dataset.names) == 40
    assert "column 't': values such as 'Site 1' are taken as levels" in dataset.notes[0]


@pytest.mark.parametrize("line", [2, 4, 9])
def test_a_stray_byte_in_utf8_is_placed(files, line):
    lines = column(["Zürich", "Bern"] * 4).encode().splitlines()
    lines[line - 1] = b"\xa0" + lines[line - 1]
    assert f"line {line}: has a byte that is not utf-8" in files.error(b"\n".join(lines))


@pytest.mark.parametrize("twin", ["Bern.", "Bern\u3002", "\uff22\uff45\uff52\uff4e", "Be\u200brn"])
def test_levels_that_only_look_different_are_named(files, twin):
    text = column(["Bern", "Basel"] * 3 + [twin])
    assert f"the levels 'Bern', {twin!r} look like one" in files.error(text)
    assert len(files.read(text, categorical=["t"]).names) == 3


def test_stray_bytes_that_pass_for_windows_1252_are_named(files):
    plain = column(["Bern", "Basel"] * 3).encode()
    assert "'Bern', 'Bÿern'" in files.error(plain + b"B\xffern\t1\n")
    joined = column(["Zürich", "Basel"] * 3).encode("cp1252") + "Zürich\t1\n".encode()
    assert "'Zürich', 'ZÃ¼rich'" in files.error(joined)


@pytest.mark.parametrize("code", [".a", ".z", "._", "#NULL!", "#DIV/0!", "#VALUE!", "#NAME?", "#ЗНАЧ!"])
def test_the_missing_codes_of_stata_and_spreadsheets(files, code):
    text = f"a,y\n1,0\n{code},1\n3,1\n4,{code}\n5,0\n"
    for labels in (False, True):
        assert files.read(text, missing="drop", labels=labels).matrix.tolist() == [[1], [3], [5]]
    assert "line 3, column 'a': the first of 2 missing values" in files.error(text)


def test_a_spreadsheet_error_is_no_level(files):
    assert files.read(column(["u", "#REF!", "u", "#hot!"]), missing="drop").names == ["t=#hot!", "t=u"]


@pytest.mark.parametrize("label", ["All Saints", "Total"])
def test_a_last_row_of_data_may_have_any_name_and_the_sum_of_the_responses(files, label):
    text = f"t,a,one,y\nu,3,1,1\nv,2,1,2\nw,5,1,4\n{label},4,1,7\n"
    assert files.read(text, id="t").response.tolist() == [1, 2, 4, 7]


@pytest.mark.parametrize("last", ["合計,12,7", "Yhteensä,,7", ",12,7", "Razem,4,7"])
def test_totals_are_known_by_their_sums(files, last):
    text = f"t,a,y\nu,3,1\nv,2,2\nw,7,4\n{last}\n"
    assert "line 5: is a row of totals" in files.error(text, id="t", missing="mean")


def test_a_row_of_totals_in_a_typed_table(files):
    with pytest.raises(InputError, match="row 4: is a row of totals"):
        files.read({"t": list("uvwΣ"), "a": [3, 2, 7, 12], "y": [1, 2, 4, 7]}, "d.parquet", id="t")


@pytest.mark.parametrize(
    ("text", "response"),
    [
        ("a;y\n-2.5;6,093\n", 6093),
        ("a|y\n-2,05|6.093\n", 6093),
        ("a;y\n0.786;5,737\n", 5737),
        ("a|y\n5.780,5|3.740\n", 3740),
        ("a|y\n3\u00a0382|160,781\n", 160.781),
        ("a;y\n3'382;160.781\n", 160.781),
    ],
)
def test_a_number_that_is_no_code_shows_the_mark_of_other_columns(files, text, response):
    assert files.read(text).response.tolist() == [response]


def test_commas_in_quoted_cells_do_not_hide_a_space_as_the_delimiter(files):
    dataset = files.read('"t" "y"\n"u" "1"\n"v\nw" "2"\n"a, b" "3"\n"a, b" "4"\n"u" "5"\n')
    assert dataset.response.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("twin", ["red\0", "red \0", "\x1b[1;31mred\x1b[0m", "red\u200b"])
def test_what_is_invisible_makes_no_extra_level(files, twin):
    cells = ["red", "blue", twin] * 20
    assert "look like one" in files.error(column(cells), "d.tsv")
    assert "look like one" in files.error({"t": cells, "y": range(60)}, "d.parquet")

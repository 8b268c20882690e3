"""A table gives the same numbers however it was saved, or a message that says what is unclear."""

import bz2
import gzip
import io

import numpy as np
import pytest

from sparsefit.data.reading import read_dataset
from sparsefit.dataset import InputOptions

CLEAN = "größe,b,y\n1.5,1200.25,3\n-2.25,34.5,4\n0.125,7,5.5\n"
MATRIX = [[1.5, 1200.25], [-2.25, 34.5], [0.125, 7]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": " " + CLEAN.replace(",", "   "),
    "savetxt": "# " + CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "european": EUROPEAN,
    "quoted-decimal-commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands-commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "thousands-points": EUROPEAN.replace("1200", "1.200"),
    "thousands-spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "minus-sign": CLEAN.replace("-", "\u2212"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no-last-line-end": CLEAN.strip(),
    "blank-rows": "\n" + CLEAN.replace("\n", "\n\n", 2) + "  \n,,\n",
    "separator-rows": CLEAN + ",,\n,,\n",
    "trailing-separator": CLEAN.replace("\n", ",\n"),
    "trailing-separator-in-rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing-separator-in-header": CLEAN.replace("\n", ",\n", 1),
    "title": "Results\n\n" + CLEAN,
    "padded-titles": "Results,,\nRows:,3,\n,,\n" + CLEAN,
    "title-with-commas": "Sales, by size, by town, 2024\n" + CLEAN,
    "comments": "# made by a script\n# on Monday\n" + CLEAN,
    "excel-delimiter": "sep=;\n" + EUROPEAN,
    "pandas-index": ",größe,b,y\n0,1.5,1200.25,3\n1,-2.25,34.5,4\n2,0.125,7,5.5\n",
    "r-row-names": '"größe" "b" "y"\n"1" 1.5 1200.25 3\n"2" -2.25 34.5 4\n"3" 0.125 7 5.5\n',
    "decomposed-accents": CLEAN.replace("ö", "o\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
}


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_gives_the_clean_result(files, form):
    dataset = files.read(SAVED[form])
    assert dataset.names == ["größe", "b"]
    assert dataset.matrix.tolist() == MATRIX
    assert dataset.response.tolist() == [3, 4, 5.5]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_accent_far_down_the_file_is_read(files, encoding):
    text = "town,y\r\n" + "Bern,1\r\n" * 20000 + "Zürich €,2\r\n"
    assert files.read(text.encode(encoding)).names == ["town=Bern", "town=Zürich €"]


def test_options_override_what_is_worked_out(files):
    text = "1:2\nщит:y\n1.234:1\n2.345:2\n".encode("cp1251")
    dataset = files.read(text, encoding="cp1251", delimiter=":", decimal=",", skip_rows=1)
    assert (dataset.names, dataset.matrix.tolist()) == (["щит"], [[1234], [2345]])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a;y\n1,234;1\n2,345;2\n", {}, "--decimal"),
        ("a;y\n1.234;1\n2.345;2\n", {}, "--decimal"),
        ("a,y\n\n1,1\noops,2\n3,3\n", {}, "line 4, column 'a': 'oops' is not a number"),
        ('t,a,y\n"u\nv",1,1\n"u\nv",2,2\nw,1_0,3\n', {}, "line 6, column 'a'"),
        ("a,y\n1,1\ninf,2\n", {}, "line 3, column 'a': is infinite"),
        ("a,b,y\n1,1,1\n2,2\n3,3,3\n4,4,4\n", {}, "line 3: has 2 cells"),
        ("a,y\n1,1\n2,2,2\n3,3\n4,4\n", {}, "line 3: has 3 cells"),
        ('a,y,t\n1,1,u\n2,2,"u\n3,3,v\n', {}, "line 3: a quote is never closed"),
        ("a,y\nkg,cm\n1,1\n2,2\n", {}, "line 2"),
        ("t,a,y\nu,1,1\nv,2,2\nw,5,4\nTotal,8,7\n", {"drop": ["t"]}, "line 5: is a row of totals"),
        ("a,a,y\n1,2,3\n", {}, "more than one column is named 'a'"),
        ("(intercept),y\n1,2\n", {}, "reserved"),
        ("a,b\n1,2\n", {}, "--target, from 'a', 'b'"),
        ("1,2\n3,4\n", {}, "has no header"),
        ("a,y\n", {}, "no rows"),
        ("", {}, "is empty"),
        ("a,y\n1,2\n".encode("utf-16-le"), {}, "--encoding"),
        ("a,y\n1,2\n", {"encoding": "nonsense"}, "--encoding"),
        ("é,y\n1,2\n", {"encoding": "ascii"}, "--encoding"),
        ("a,y\n1,2\n", {"delimiter": "ab"}, "--delimiter"),
        ("a,y\n1,2\n", {"features": ["y"]}, "is the response"),
        ('{"a": [1]}', {}, "is JSON"),
    ],
)
def test_a_fault_is_named(files, text, options, expected):
    assert expected in files.error(text, **options)


def test_line_numbers_hold_across_chunks(files):
    text = "t,a,y\n" + '"two\nlines",1,1\n' * 2000 + "u,oops,1\n"
    assert "line 4002, column 'a'" in files.error(text, limit=1 << 16)


@pytest.mark.parametrize(
    ("first", "names"),
    [("a,b,c,d", list("abcd")), ("7,1,9,2", None), ("id,400,402,404", ["id", "400", "402", "404"])],
)
def test_a_header_is_told_from_data(files, first, names):
    response = files.write(np.arange(2.0 if names else 3.0), "y.npy")
    assert files.read(first + "\n1,2,3,4\n5,6,7,8\n", response=response).names == names


@pytest.mark.parametrize("first", ["0,1,2", "1.5,oops,0.5"])
def test_a_doubtful_first_row_is_never_guessed(files, first):
    text = first + "\n1.5,2.5,3.5\n4.5,5.5,6.5\n"
    response = files.write("y\n1\n2\n", "y.csv")
    assert "--header or --no-header" in files.error(text, response=response)
    assert files.read(text, response=response, header=True).names == first.split(",")


def test_one_column_that_pandas_named_0_is_not_guessed(files):
    text, response = "0\n1.5\n2.5\n", files.write("0\n3.5\n4.5\n", "y.csv")
    assert "--header" in files.error(text, response=response)
    assert files.read(text, response=response, header=True).response.tolist() == [3.5, 4.5]
    assert files.read(text, response=response, header=False).response.tolist() == [0, 3.5, 4.5]


def test_column_options_take_names_and_lists(files):
    text = 'a,b,"a,b",c,Y\n1,2,3,4,5\n'
    assert files.read(text, features=["a,b"]).names == ["a,b"]
    assert files.read("# y,a\n1,2\n").names == ["a"]
    assert files.read(text, features=["c,a"]).names == ["a", "c"]
    assert files.read(text, target=["c", "Y"], drop=["b"]).response.tolist() == [[4, 5]]


@pytest.mark.parametrize("quirk", ["none", "missing", "quoted-comma", "blank-row"])
def test_a_wide_table_with_text_at_its_edges(files, quirk):
    matrix = np.random.default_rng(0).standard_normal((4, 1500))
    rows = [
        [f"s{row}", str(row), *map(repr, values), "uv"[row % 2]] for row, values in enumerate(matrix.tolist())
    ]
    if quirk == "missing":
        rows[1][700] = ""
        matrix[1, 698] = matrix[[0, 2, 3], 698].mean()
    if quirk == "quoted-comma":
        rows[2][0] = '"Doe, J"'
    if quirk == "blank-row":
        rows.append([""] * 1503)
    header = ["sample", "y", *(f"g{number}" for number in range(1500)), "kind"]
    text = "\n".join(",".join(row) for row in [header, *rows])
    dataset = files.read(text, id="sample", missing="mean", intercept=True)
    np.testing.assert_allclose(dataset.matrix, np.column_stack([matrix, [0, 1, 0, 1]]), rtol=1e-14)
    assert dataset.dropped == ({"values_filled": 1} if quirk == "missing" else {})
    assert len(files.error(text, target=["absent"])) < 400


def test_a_table_on_stdin(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    assert read_dataset("-", InputOptions()).matrix.tolist() == MATRIX

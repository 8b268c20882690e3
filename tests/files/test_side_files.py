import numpy as np
import pytest

from sparsefit.data.group_files import read_groups
from sparsefit.data.keyed_files import read_keyed_numbers
from sparsefit.data.side_files import read_columns
from sparsefit.errors import InputError

NAMES = ["a", "b", "t=u", "t=v"]


@pytest.mark.parametrize(
    "text",
    ["0\n1.5\ninf\n", "w\n0\n1.5\nInf\n", "w\n0\n1,5\ninf\n", ",0\n0,0\n1,1.5\n2,inf\n", "0,1.5,inf\n"],
)
def test_a_vector_with_or_without_a_header(files, text):
    assert read_keyed_numbers(files.write(text)).tolist() == [0, 1.5, np.inf]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1\nNA\n2\n", "line 2: is missing"),
        ("1,,2\n", "value 2: is missing"),
        ("feature,coefficient\na,1\nb,\n", "line 3, column 'coefficient': is missing. Fill"),
        ("feature,coefficient\na,\nb,\n", "line 2, column 'coefficient': is missing, as all the values are"),
        ("w\n1\n2\nabc\n", r"'abc' is not a number. Correct it, or delete the line if it is not data\.$"),
        ('w\n1.5\n2.5\n"2,5"\n', r"name it with --decimal\.$"),
        ("1,2.5,3\n3,4,5\n", "3 columns"),
    ],
)
def test_a_bad_vector(files, text, expected):
    with pytest.raises(InputError, match=expected):
        read_keyed_numbers(files.write(text))


def test_two_columns_of_whole_numbers_could_be_one_with_decimal_commas(files):
    with pytest.raises(InputError, match="decimal commas"):
        read_columns(files.write("1,5\n3,25\n"))


@pytest.mark.parametrize("header", ["", "feature,coefficient\n", '"","s0"\n'])
def test_keys_are_kept_as_written(files, header):
    path = files.write(header + '(intercept),1\nNA,2\n\'=1+1,3\n01,4\n"a, b",5\n')
    assert read_keyed_numbers(path) == {"(intercept)": 1, "NA": 2, "'=1+1": 3, "01": 4, "a, b": 5}


def test_named_columns_may_come_in_any_order(files):
    assert read_keyed_numbers(files.write("coefficient,remark,feature\n1.5,new,a\n")) == {"a": 1.5}


def test_a_repeated_key_is_refused(files):
    with pytest.raises(InputError, match="'a' more than once"):
        read_keyed_numbers(files.write("a,1\na,2\n"))


@pytest.mark.parametrize(
    "text",
    [
        "column,group\nt=v,2\na,1\nt=u,2\nb,1\n",
        "a,1\nb,1\nt,2\n",
        "group,column,remark\n1,a,\n1,b,new\n2,t,\n",
        '"","column","group"\n"1","a",1\n"2","b",1\n"3","t",2\n',
        "1\n1\n2\n2\n",
        "block\n1\n1\n2\n2\n",
        "1,1,2,2\n",
    ],
)
def test_groups_by_name_or_in_order(files, text):
    assert read_groups(files.write(text), NAMES, 4) == ["1", "1", "2", "2"]


def test_groups_of_unnamed_columns(files):
    assert read_groups(files.write("column,group\n2,v\nx1,u\n"), None, 2) == ["u", "v"]
    assert read_groups(files.write(np.array([3, 3]), "groups.npy"), None, 2) == ["3", "3"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,1\na,2\nb,1\nt,2\n", "overlap"),
        ("a,1\nt,2\n", "incomplete. Add a line for 'b'"),
        ("a,1\nb,1\nt,2\nz,3\n", "lists 'z'"),
        ("a,1\nb,\nt,2\n", "line 2"),
        ("group\n1\n1\n2\n", "3 group labels for 4"),
    ],
)
def test_bad_groups(files, text, expected):
    with pytest.raises(InputError, match=expected):
        read_groups(files.write(text), NAMES, 4)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\n1,234\n2,500\n", [1.234, 2.5]),
        ("y\n1.234\n950\n", [1234, 950]),
        ("y\n1.234\n2.5\n", [1.234, 2.5]),
    ],
)
def test_one_column_takes_the_decimal_mark_of_the_data_unless_it_shows_its_own(files, text, expected):
    table, path = "a;b\n1,5;2\n2,5;1\n", files.write(text, "y.csv")
    dataset = files.read(table, response=path)
    assert dataset.response.tolist() == expected
    assert files.new_rows(dataset, table, response=path).response.tolist() == expected
    assert files.read(np.eye(2), "a.npy", response=path, decimal=",").response.tolist() == expected


def test_the_mark_of_the_data_alone_makes_no_thousands(files):
    path = files.write("y\n5.095\n2.500\n", "y.csv")
    assert "y.csv, line 2: the mark in '5.095'" in files.error("a;b\n1,5;2\n2,5;1\n", response=path)

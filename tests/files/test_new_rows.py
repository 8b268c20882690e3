"""New rows become the same features as the fitted ones."""

import numpy as np
import pytest

from sparsefit.errors import InputError

TRAINING = "name,a,code,y\nAnn,1,01,1\nBo,2,02,2\nCy,6,03,3\n"
OPTIONS = {"id": "name", "categorical": ["code"]}


def test_one_row_in_any_order_with_extras(files):
    rows = files.new_rows(files.read(TRAINING, **OPTIONS), "code;extra;a;name\n01;x;2,5;007\n")
    assert rows.matrix.tolist() == [[2.5, 1, 0, 0]]
    assert (rows.ids, rows.id_name, rows.response, rows.complete) == (["007"], "name", None, None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,code\n1,01\n1,04\n", "line 3, column 'code': the level '04'"),
        ("a,y\n1,1\n", "lacks 'code'"),
        ("a,code\n,01\n", "line 2, column 'a': the value is missing"),
        ("a,code\n1,\n", "line 2, column 'code'"),
        ("a,code\nx,01\n", "not a number"),
        ("a,code\n", "no rows"),
    ],
)
def test_rows_that_cannot_be_predicted(files, text, expected):
    with pytest.raises(InputError, match=expected):
        files.new_rows(files.read(TRAINING, **OPTIONS), text)


def test_missing_values_follow_the_rule_of_the_fit(files):
    text = "a,code,y\n,02,1\n5,03,\n"
    filled = files.new_rows(files.read(TRAINING, missing="mean", **OPTIONS), text)
    assert filled.matrix.tolist() == [[3, 0, 1, 0], [5, 0, 0, 1]]
    assert np.array_equal(filled.response, [1, np.nan], equal_nan=True)
    marked = files.new_rows(files.read(TRAINING, missing="drop", **OPTIONS), text)
    assert (marked.complete.tolist(), marked.matrix[1].tolist()) == ([False, True], [5, 0, 0, 1])


def test_incomplete_rows_keep_their_place_in_a_sparse_matrix(files):
    dataset = files.read("t,y\n" + "".join(f"L{row % 70:02},1\n" for row in range(140)), missing="drop")
    rows = files.new_rows(dataset, "t\nL01\nNA\nL05\n")
    assert np.argwhere(rows.matrix.toarray()).tolist() == [[0, 1], [2, 5]]


def test_labels_are_those_of_the_fit(files):
    dataset = files.read("a,y\n1,no\n2,yes\n", labels=True)
    assert files.new_rows(dataset, "a,y\n1,yes\n").response.tolist() == [1]
    assert np.isnan(files.new_rows(dataset, "a,y\n1,\n").response).all()
    with pytest.raises(InputError, match="'maybe'"):
        files.new_rows(dataset, "a,y\n1,maybe\n")


def test_arrays_and_tables_match_by_position(files):
    from_array = files.read({"A": np.eye(2), "y": [1, 2]}, "d.npz")
    for text in ("5,6\n", "u,v\n5,6\n", "x2,y,x1\n6,0,5\n"):
        assert files.new_rows(from_array, text).matrix.tolist() == [[5, 6]]
    from_table = files.read("a,b,y\n1,2,3\n")
    assert files.new_rows(from_table, {"A": [[5, 6]]}, "new.npz").matrix.tolist() == [[5, 6]]
    with pytest.raises(InputError, match="has 3 columns"):
        files.new_rows(from_table, "5,6,7\n")
    with pytest.raises(InputError, match="row 1, column 2"):
        files.new_rows(from_table, np.array([[5, np.nan]]), "new.npy")


def test_a_model_fitted_with_no_header(files):
    dataset = files.read("9,1,2\n8,3,4\n", target=["x1"])
    assert files.new_rows(dataset, "5,6\n").matrix.tolist() == [[5, 6]]
    rows = files.new_rows(dataset, "7,5,6\n")
    assert (rows.matrix.tolist(), rows.response.tolist()) == ([[5, 6]], [7])


def test_svmlight_takes_its_width_and_base_from_the_model(files):
    dataset = files.read("1 0:1 2:1\n", "d.svm")
    rows = files.new_rows(dataset, "0 1:5 9:1\n0\n", "new.svm")
    assert rows.matrix.toarray().tolist() == [[0, 5, 0], [0, 0, 0]]
    with pytest.raises(InputError, match="0 or 1"):
        files.new_rows(files.read({"A": np.eye(3), "y": np.ones(3)}, "d.npz"), "0 1:5\n", "new.svm")

"""Factors, missing values, labels, weights and typed columns."""

import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from sparsefit.data.reading import read_dataset
from sparsefit.dataset import InputOptions

FACTORS = "side,a,town,y\nR,1,b,1\nL,2,c,2\nR,3,a,3\nL,4,a,4\n"
GAPS = "a,t,w,y\n1,u,1,1\nNA,v,1,2\n4,,2,3\n100,z,1,\n100,z,1,\n"


def test_a_factor_is_one_indicator_per_level_and_one_group(files):
    dataset = files.read(FACTORS)
    assert dataset.names == ["side=L", "side=R", "a", "town=a", "town=b", "town=c"]
    assert dataset.matrix[:2].tolist() == [[0, 1, 1, 0, 1, 0], [1, 0, 2, 0, 0, 1]]
    assert dataset.groups.tolist() == ["side", "side", "a", "town", "town", "town"]


def test_with_an_intercept_two_levels_are_one_indicator(files):
    dataset = files.read(FACTORS, intercept=True)
    assert dataset.names == ["side=R", "a", "town=a", "town=b", "town=c"]
    assert dataset.matrix[:, 0].tolist() == [1, 0, 1, 0]


def test_coded_levels_sort_by_value_and_keep_their_zeros(files):
    assert files.read("c,y\n10,1\n2.0,2\n01,3\n2,4\n", categorical=["c"]).names == ["c=01", "c=2", "c=10"]


def test_many_levels_stay_sparse(files):
    text = "t,a,y\n" + "".join(f"L{row % 100:03},{row},1\n" for row in range(300))
    matrix = files.read(text).matrix
    assert matrix.format == "csc"
    assert np.array_equal(matrix.toarray(), np.column_stack([np.tile(np.eye(100), (3, 1)), np.arange(300)]))


def test_sparse_features_are_the_same_in_memory_and_on_disk(files):
    rows = (f"{row % 3 or ''},{'LR'[row % 2]},L{row * 7 % 300:03},{row % 4},u,{row}\n" for row in range(900))
    text, options = "a,side,t,b,same,y\n" + "".join(rows), {"missing": "mean", "intercept": True}
    held, on_disk = files.read(text, **options), files.read(text, limit=50_000, **options)
    assert held.matrix.has_canonical_format and held.matrix.data.all()
    assert on_disk.matrix.parts and np.array_equal(held.matrix.toarray(), files.dense(on_disk.matrix))


def test_levels_that_look_alike_are_kept_apart_with_a_note(files):
    dataset = files.read("t,y\nNone,1\nnone,2\nNone,3\nSome,4\n")
    assert dataset.names == ["t=None", "t=Some", "t=none"]
    assert "separate levels" in dataset.notes[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Ann", "Bo", "Cy"], "--id or --drop"),
        (["2024-01-31", "2024-01-31", "2024-02-01"], "dates"),
        (["31 Jan 2024", "31 Jan 2024", "1 Feb 2024"], "dates"),
        (["$5", "$5", "$7.50"], "amounts"),
        (["5%", "5%", "7%"], "amounts"),
        (["1", "2", "3+"], "line 4"),
    ],
)
def test_a_column_that_is_no_factor_is_refused_unless_declared(files, cells, expected):
    text = "t,y\n" + "".join(f"{cell},1\n" for cell in cells)
    assert expected in files.error(text)
    assert len(files.read(text, categorical=["t"]).names) == len(set(cells))


def test_a_column_whose_first_values_come_late(files):
    dataset = files.read("a,t,y\n" + ",,1\n" * 50000 + "2,u,1\n2,u,1\n", missing="drop")
    assert dataset.names == ["a", "t=u"]


def test_missing_values_are_counted_and_placed(files):
    assert "line 3, column 'a': the first of 4 missing values, in 4 of 5 rows" in files.error(GAPS)


def test_dropped_rows_take_their_levels_with_them(files):
    dataset = files.read(GAPS, missing="drop")
    assert (dataset.names, dataset.dropped) == (["a", "t=u", "w"], {"rows_dropped": 4})


def test_the_fill_is_the_weighted_mean_of_the_kept_rows(files):
    dataset = files.read(GAPS, missing="mean", row_weights="w")
    assert dataset.names == ["a", "t=u", "t=v", "t=(missing)"]
    assert dataset.matrix.tolist() == [[1, 1, 0, 0], [3, 0, 1, 0], [4, 0, 0, 1]]
    assert [part.tolist() for part in dataset.filled] == [[1], [0]]
    assert dataset.row_weights.tolist() == [1, 1, 2]
    assert dataset.dropped == {"rows_dropped": 2, "values_filled": 1}
    assert json.loads(json.dumps(dataset.encoding, allow_nan=False)) == dataset.encoding


def test_side_files_lose_the_same_rows_as_the_table(files):
    dataset = files.read(
        "a\n1\nNA\n3\n4\n",
        missing="drop",
        response=files.write('price\n1\n2\n""\n4\n', "y.csv"),
        row_weights=files.write(np.array([5, 6, 7, 8]), "w.npy"),
        fold_column=files.write("fold\nu\nu\nv\nv\n", "folds.csv"),
    )
    assert (dataset.response.tolist(), dataset.row_weights.tolist()) == ([1, 4], [5, 8])
    assert (dataset.folds.tolist(), dataset.response_names) == (["u", "v"], ["price"])


def test_bad_weights_are_refused(files):
    assert "line 3: its row weight is negative" in files.error("a,w,y\n1,1,1\n1,-1,1\n", row_weights="w")
    assert "neither a file nor a column" in files.error("a,y\n1,1\n", row_weights="w")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("yes no yes", ["no", "yes"]),
        ("10 9 10.0", [9, 10]),
        ("+1 -1 1", [-1, 1]),
        ("TRUE False true", ["false", "true"]),
    ],
)
def test_the_second_label_in_sorted_order_is_positive(files, cells, labels):
    dataset = files.read("a,y\n" + "".join(f"1,{cell}\n" for cell in cells.split()), labels=True)
    assert (dataset.labels, dataset.response.tolist()) == (labels, [1, 0, 1])


@pytest.mark.parametrize("header", ["", "outcome\n"])
def test_labels_in_a_file_of_their_own(files, header):
    response = files.write(header + "well\nill\nwell\n", "y.csv")
    assert files.read("a\n1\n2\n3\n", response=response, labels=True).response.tolist() == [1, 0, 1]


def test_a_response_of_text_points_to_the_logistic_loss(files):
    assert "--loss logistic" in files.error("a,y\n1,u\n2,v\n")


def test_labels_are_numbered_in_sorted_order(files):
    dataset = files.read("a,y\n1,w\n2,u\n3,v\n", labels=True)
    assert (dataset.labels, dataset.response.tolist()) == (["u", "v", "w"], [2, 0, 1])


@pytest.mark.parametrize("name", ["data.parquet", "data.arrow"])
def test_typed_columns_match_the_same_table_as_text(files, name):
    columns = {
        "i": pa.array([1, None, 3], pa.int8()),
        "b": [True, False, None],
        "d": [Decimal("0.10"), Decimal("1234.57"), None],
        "t": pa.array(["u", None, "u"]).dictionary_encode(),
        "s": ["1.5", "2", "NA"],
        "c": [2.0, 1.0, 2.0],
        "y": [1, 2, 3],
        "__index_level_0__": [7, 8, 9],
    }
    text = "i,b,d,t,s,c,y\n1,True,0.10,u,1.5,2,1\n,FALSE,1234.57,,2,1,2\n3,,,u,NA,2,3\n"
    options = {"missing": "mean", "categorical": ["c"]}
    typed, clean = files.read(columns, name, **options), files.read(text, **options)
    assert typed.names == clean.names
    assert np.array_equal(typed.matrix, clean.matrix)


@pytest.mark.parametrize(("cell", "expected"), [(datetime.date(2024, 1, 31), "dates"), ([1, 2], "lists")])
def test_typed_columns_that_are_no_features(files, cell, expected):
    columns = {"t": [cell, cell], "a": [1, 2], "y": [1, 2]}
    assert expected in files.error(columns, "data.parquet")
    assert files.read(columns, "data.parquet", drop=["t"]).names == ["a"]


def test_the_penguins():
    path = Path(__file__).parents[2] / "sample_data" / "penguins.csv"
    dataset = read_dataset(str(path), InputOptions(target=["body_mass_g"], missing="drop", intercept=True))
    assert (dataset.matrix.shape, dataset.dropped) == ((333, 11), {"rows_dropped": 11})

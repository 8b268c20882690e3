"""A column of Parquet or Arrow is read as its type means, or refused by name."""

import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import compute, parquet

from sparsefit.data.reading import read_dataset
from sparsefit.data.tables.frame_table import open_frame
from sparsefit.dataset import InputOptions

Y = [1.0, 2, 4, 8]
WORDS = ["u", "v", "u", "v"]
TICKS = [1, 2, 1, 2]
BOTH = pytest.mark.parametrize("name", ["d.parquet", "d.arrow"])
UNMEASURED = [
    (pd.to_timedelta(TICKS, "min"), "durations", "60 s"),
    (pd.PeriodIndex(["2020Q1", "2020Q2"] * 2, freq="Q"), "periods", "2020Q1"),
    (pd.IntervalIndex.from_arrays(TICKS, [5] * 4), "intervals", "(1, 5]"),
    (pd.to_datetime(["2020-01-01", "2020-01-02"] * 2).date, "dates or times", "2020-01-01"),
]


@BOTH
@pytest.mark.parametrize(("values", "kind", "level"), UNMEASURED)
def test_times_are_not_read_as_their_ticks(files, name, values, kind, level):
    frame = pd.DataFrame({"a": Y, "t": values, "y": Y})
    for options in ({}, {"target": ["t"]}, {"exposure": "t"}):
        assert f"column 't': holds {kind}" in files.error(frame, name, **options)
    assert f"t={level}" in files.read(frame, name, categorical=["t"]).names
    model = files.read(frame, name, drop=["t"])
    assert files.new_rows(model, frame, name, id="t").ids[0] == level


def test_a_period_is_known_where_pandas_is_not_loaded(files):
    path = files.write(pd.DataFrame({"t": UNMEASURED[1][0], "y": Y}), "d.parquet")
    script = f"import sparsefit; sparsefit.read({path!r})"
    assert (
        "holds periods"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


@BOTH
def test_a_categorical_of_numbers_is_a_factor(files, name):
    frame = pd.DataFrame({"c": pd.Categorical([10, 2, 2, 7]), "y": Y})
    dataset = files.read(frame, name)
    assert dataset.names == ["c=2", "c=7", "c=10"]
    assert np.array_equal(dataset.matrix, np.eye(3)[[2, 0, 0, 1]])
    assert files.new_rows(dataset, "c\n7\n").matrix.tolist() == [[0, 1, 0]]


def test_bins_in_memory_are_a_factor():
    table = open_frame(pa.table(pd.DataFrame({"c": pd.cut(Y, [1, 2, 8])})))
    (block,) = table.blocks([], ["c"], 1000)
    assert table.factors == {"c"} and block.texts[0].cells() == ["", "(1, 2]", "(2, 8]", "(2, 8]"]


@BOTH
def test_a_named_index_labels_the_rows_unless_an_option_names_it(files, name):
    frame = pd.DataFrame({"a": Y, "y": Y, "patient": [5, 9, 7, 1], "visit": TICKS})
    frame = frame.set_index(["patient", "visit"])
    dataset = files.read(frame, name)
    assert dataset.names == ["a"] and "'patient', 'visit'" in dataset.notes[0]
    assert files.new_rows(dataset, frame, name).ids == ["5", "9", "7", "1"]
    chosen = files.read(frame, name, features=["a,visit"])
    assert np.array_equal(files.new_rows(chosen, frame, name).matrix, np.column_stack([Y, TICKS]))


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_parquet_text_in_any_encoding(files, encoding):
    path = files.folder / "d.parquet"
    encodings = {"t": encoding, "a.b": "DELTA_BINARY_PACKED", "y": "BYTE_STREAM_SPLIT"}
    table = pa.table({"t": WORDS, "a.b": TICKS, "y": Y})
    parquet.write_table(table, path, use_dictionary=False, column_encoding=encodings)
    dataset = read_dataset(str(path), InputOptions())
    assert dataset.names == ["t=u", "t=v", "a.b"] and dataset.matrix.tolist() == [[1, 0, 1], [0, 1, 2]] * 2


def test_what_arrow_cannot_decode_is_not_called_damaged(files):
    stored, table = pa.BufferOutputStream(), pa.table({"t": pa.array(WORDS).dictionary_encode(), "y": Y})
    parquet.write_table(table, stored, use_dictionary=False, column_encoding={"t": "DELTA_BYTE_ARRAY"})
    assert "uses a feature that is not read" in files.error(stored.getvalue().to_pybytes(), "d.parquet")


@pytest.mark.parametrize(
    "values",
    [
        pa.array(np.array(TICKS, np.float16)),
        pa.array(TICKS, pa.uint64()),
        pa.array(map(Decimal, TICKS), pa.decimal256(40, 2)),
        pa.array(TICKS, pa.float64()).dictionary_encode(),
        compute.run_end_encode(pa.array(TICKS)),
        pa.array(map(str, TICKS), pa.string_view()),
        pa.array(WORDS, pa.large_binary()),
        pa.array(WORDS, pa.binary(1)),
        compute.run_end_encode(pa.array(WORDS)),
        pa.DictionaryArray.from_arrays(pa.array([0, 2] * 2, pa.uint8()), pa.array("uxv", pa.string_view())),
    ],
    ids=lambda values: str(values.type),
)
def test_values_are_read_however_they_are_packed(files, values):
    dataset = files.read({"c": values, "y": Y}, "d.arrow")
    assert dataset.matrix.tolist() == ([[1], [2]] if dataset.names == ["c"] else [[1, 0], [0, 1]]) * 2


@BOTH
@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pa.array([b"\xff", b"\xfe"] * 2), "bytes"),
        (pa.array([["u"], []] * 2), "lists"),
        (pa.array([{"u": "v"}] * 4), "lists or records"),
        (
            pa.array([uuid.UUID(int=tick).bytes for tick in TICKS], pa.uuid()),
            "values of the type 'arrow.uuid'",
        ),
    ],
)
def test_a_sound_file_with_an_unusable_column_is_not_called_damaged(files, name, values, kind):
    columns = {"c": values, "a": TICKS, "y": Y}
    assert f"column 'c': holds {kind}" in files.error(columns, name)
    assert files.read(columns, name, drop=["c"]).names == ["a"]


def test_bins_in_an_arrow_file_are_a_factor_where_pandas_is_loaded(files):
    frame = pd.DataFrame({"c": pd.cut(Y, [0, 1, 2, 8]), "y": Y})
    assert files.read(frame, "d.arrow").names == ["c=(0, 1]", "c=(1, 2]", "c=(2, 8]"]
    spans = pd.DataFrame({"t": UNMEASURED[2][0]})
    with pa.ipc.open_file(files.write(spans, "spans.arrow")) as file:
        assert file.schema.field("t").type.extension_name == "pandas.interval"

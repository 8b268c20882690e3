"""Tables on disk give exactly the values that they give in memory."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from sparsefit.data.reading import read_dataset, read_new_rows
from sparsefit.dataset import InputOptions
from sparsefit.design.shards import Shards
from sparsefit.errors import InputError

LIMIT = 16_000


def make_columns(levels=3, rows=900):
    random = np.random.default_rng(0)
    columns = {name: random.standard_normal(rows).tolist() for name in ("a", "b", "y")}
    columns["t"] = [f"L{code}" for code in random.integers(levels, size=rows)]
    for values in columns.values():
        for row in random.choice(rows, 20):
            values[row] = None
    return {**columns, "w": random.random(rows).tolist()}


def write_part(files, columns, name, rows=slice(None)):
    part = {key: values[rows] for key, values in columns.items()}
    if not name.endswith(".csv"):
        return files.write(part, name)
    lines = [part, *zip(*part.values(), strict=True)]
    return files.write(
        "\n".join(",".join("" if cell is None else str(cell) for cell in line) for line in lines), name
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow"])
@pytest.mark.parametrize("missing", ["drop", "mean"])
@pytest.mark.parametrize("levels", [3, 80])
def test_one_file_a_folder_and_a_glob_agree_on_disk_and_in_memory(files, suffix, missing, levels):
    columns, options = make_columns(levels), InputOptions(missing=missing, row_weights="w")
    expected = read_dataset(write_part(files, columns, "whole.csv"), options)
    for number, rows in ((2, slice(250)), (3, slice(0)), (10, slice(250, None))):
        write_part(files, columns, f"parts/part-{number}.{suffix}", rows)
    files.write("", "parts/_SUCCESS")
    whole = write_part(files, columns, f"whole.{suffix}")
    for source in (whole, f"{files.folder}/parts", f"{files.folder}/parts/part-*"):
        for limit in (None, LIMIT):
            dataset = pickle.loads(pickle.dumps(read_dataset(source, options, limit)))
            assert isinstance(dataset.matrix, Shards) == bool(limit)
            assert dataset.matrix.shape == expected.matrix.shape
            assert np.array_equal(files.dense(dataset.matrix), files.dense(expected.matrix))
            assert np.array_equal(dataset.response, expected.response)
            assert (dataset.encoding, dataset.dropped) == (expected.encoding, expected.dropped)


def test_one_parquet_file_is_split_and_its_blocks_are_bounded(files):
    path = files.write({"a": np.arange(900.0), "b": np.ones(900), "y": np.ones(900)}, "d.parquet")
    assert len(read_dataset(path, InputOptions(), spread=True).matrix.parts) > 1
    parts = read_dataset(path, InputOptions(), LIMIT).matrix.parts
    assert max(block.nbytes for part in parts for block in part.blocks()) <= LIMIT / 16


def test_a_nan_that_the_survey_did_not_read_is_placed_later(files):
    values = np.where(np.arange(900) == 700, np.nan, 1.0)
    dataset = files.read({"a": values, "y": np.ones(900)}, "d.parquet", 1000)
    with pytest.raises(InputError, match=r"d\.parquet, row 701, column 'a'"):
        files.dense(dataset.matrix)


def test_nulls_on_disk_are_counted_at_once(files):
    assert "the first of 2" in files.error(
        {"a": [1, None, None] + [1] * 900, "y": [1] * 903}, "d.parquet", 1000
    )


def test_a_file_that_changes_is_named(files):
    dataset = files.read("a,y\n" + "1,2\n" * 900, limit=1000)
    files.write("a,y\n1,2\n")
    with pytest.raises(InputError, match=r"data\.csv: changed"):
        files.dense(dataset.matrix)


def test_a_shard_that_differs_or_is_corrupt_is_named(files):
    first = files.write({"a": [1], "y": [1]}, "parts/1.parquet")
    files.write({"b": [1], "y": [1]}, "parts/2.parquet")
    with pytest.raises(InputError, match=r"2\.parquet: .* lacks 'a' and adds 'b'"):
        read_dataset(f"{files.folder}/parts", InputOptions())
    files.write(Path(first).read_bytes()[:-20], "parts/2.parquet")
    with pytest.raises(InputError, match=r"2\.parquet: damaged"):
        read_dataset(f"{files.folder}/parts", InputOptions())


def test_new_rows_are_streamed(files):
    path = write_part(files, make_columns(), "d.parquet")
    dataset = read_dataset(path, InputOptions(missing="mean"))
    blocks = list(read_new_rows(path, dataset.encoding, InputOptions(), LIMIT))
    answered = ~np.isnan(np.concatenate([block.response for block in blocks]))
    assert len(blocks) > 1
    assert np.array_equal(np.vstack([block.matrix for block in blocks])[answered], dataset.matrix)

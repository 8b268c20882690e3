"""A Parquet decoder is counted against --memory-limit at about what it holds, whatever the writer chose."""

import pyarrow as pa
import pytest
from pyarrow import parquet

from sparsefit.data.tables.parquet_memory import decoder_bytes


@pytest.mark.parametrize("use_dictionary", [False, True, ["x0"]])
@pytest.mark.parametrize("page_size", [1 << 16, 1 << 20])
def test_the_count_covers_the_decoder_and_is_not_far_above_it(tmp_path, random, use_dictionary, page_size):
    table = pa.table({f"x{j}": random.standard_normal(200_000) for j in range(6)})
    path = tmp_path / "data.parquet"
    parquet.write_table(table, path, use_dictionary=use_dictionary, data_page_size=page_size)
    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
        counted = decoder_bytes(file, [0], table.column_names)
        before = pa.total_allocated_bytes()
        held = max(pa.total_allocated_bytes() for _ in file.iter_batches(1 << 13)) - before
    assert held <= counted <= 3 * held


def test_columns_that_are_not_read_are_not_counted(tmp_path):
    parquet.write_table(pa.table({"x": [1.0, 2.0], "town": ["a", "b"]}), tmp_path / "data.parquet")
    with parquet.ParquetFile(tmp_path / "data.parquet") as file:
        counts = [decoder_bytes(file, [0], names) for names in ([], ["town"], ["x", "town"])]
    assert 0 == counts[0] < counts[1] < counts[2] < 1000

"""A result's tables, as CSV, Parquet or npz."""

from __future__ import annotations

import csv
import io
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit_cli.files.results.csv_text import CsvText

# NumPy columns by name; text is held as Python objects.
Columns = dict[str, Any]


def write_table(path: Path, columns: Columns, text: CsvText) -> None:
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(text.lines(columns))
    elif path.suffix == ".npz":
        np.savez(
            path,
            **{
                name: column.astype(str) if column.dtype == object else column
                for name, column in columns.items()
            },
        )
    else:
        import pyarrow
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table(columns), path)


def read_table(path: Path, texts: Collection[str], content: bytes | None = None) -> Columns:
    """Read what `write_table` wrote: the columns `texts` as text, and the rest as numbers.

    `content` is the file's, if that has been read already.
    """
    stream = io.BytesIO(path.read_bytes() if content is None else content)
    if path.suffix == ".npz":
        with np.load(stream, allow_pickle=False) as archive:
            columns = dict(archive)
    elif path.suffix == ".parquet":
        import pyarrow.parquet

        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(stream.getvalue())).read()
        columns = {name: table[name].to_numpy() for name in table.column_names}
    else:
        with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as file:
            reader = filter(None, csv.reader(file))
            parts: dict[str, list[Any]] = {name: [np.empty(0)] for name in next(reader)}
            shared: dict[str, str] = {}
            while rows := list(islice(reader, 1 << 16)):
                for (name, part), cells in zip(parts.items(), zip(*rows, strict=True), strict=True):
                    is_text = name in texts
                    part.append(
                        np.array(list(map(shared.setdefault, cells, cells)), object)
                        if is_text
                        else np.array(list(map(float, cells)))
                    )
        return {name: np.concatenate(part) for name, part in parts.items()}
    return {
        name: column.astype(str).astype(object) if name in texts else column.astype(np.float64)
        for name, column in columns.items()
    }

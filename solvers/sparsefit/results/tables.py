"""A result's tables, as CSV, Parquet or npz."""

from __future__ import annotations

import io
import math
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sparsefit.results.csv_text import CsvText

# NumPy columns by name; text is held as Python objects.
Columns = dict[str, Any]
# A column's name with its next cells. Each column comes at least once, even if the table has no rows.
Pieces = Iterator[tuple[str, Sequence[Any]]]
# The rows that are Python objects at one time, at up to a kilobyte each.
_PARSED_ROWS = 1 << 10
_SHOWN_ROWS = 30


def legible(name: str) -> str:
    """A user's name for a table or a plot: short, and with control characters spelled out."""
    name = name if name.isprintable() else repr(name)[1:-1]
    # A factor's level is at the end.
    return name if len(name) <= 40 else f"{name[:24]}...{name[-13:]}"


class ShownColumns(dict[str, Any]):
    """NumPy columns by name, which print as a table. pandas, polars and Arrow take them as they are."""

    def __repr__(self) -> str:
        columns = []
        for name, column in self.items():
            is_text = column.dtype == object
            cells = [
                legible(cell) if is_text else "" if math.isnan(cell) else f"{cell:.6g}"
                for cell in column[:_SHOWN_ROWS].tolist()
            ]
            width = max(map(len, [name, *cells]))
            columns.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in [name, *cells]])
        lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
        more = max(map(len, self.values()), default=0) - _SHOWN_ROWS
        return "\n".join([*lines, f"and {more:,} more"] if more > 0 else lines)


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


def _csv_pieces(content: bytes) -> Pieces:
    import csv

    with io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="") as file:
        reader = filter(None, csv.reader(file))
        names = dict.fromkeys(next(reader), ())
        yield from names.items()
        while rows := list(islice(reader, _PARSED_ROWS)):
            yield from zip(names, zip(*rows, strict=True), strict=True)


def _npz_pieces(content: bytes) -> Pieces:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        for name, column in archive.items():
            for first in range(0, max(len(column), 1), _PARSED_ROWS):
                yield name, column[first : first + _PARSED_ROWS].tolist()


def _parquet_pieces(content: bytes) -> Pieces:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
    yield from dict.fromkeys(file.schema_arrow.names, ()).items()
    for batch in file.iter_batches(_PARSED_ROWS, use_threads=False):
        for name in batch.schema.names:
            yield name, batch[name].to_numpy(zero_copy_only=False).tolist()


_PIECES = {".npz": _npz_pieces, ".parquet": _parquet_pieces}


def read_table(path: Path, texts: Collection[str], content: bytes) -> Columns:
    """Read what `write_table` wrote: the columns `texts` as text, and the rest as numbers."""
    parts: dict[str, list[Any]] = {}
    shared: dict[str, str] = {}
    for name, cells in _PIECES.get(path.suffix, _csv_pieces)(content):
        if name in texts:
            words = list(map(str, cells))
            piece = np.array(list(map(shared.setdefault, words, words)), object)
        else:
            piece = np.array(list(map(float, cells)))
        parts.setdefault(name, []).append(piece)
    return {name: np.concatenate(parts.pop(name)) for name in list(parts)}

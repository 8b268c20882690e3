"""The way in: read the rows to fit, or the rows to predict, from any supported source."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sparsefit.data.dataset import Dataset, InputOptions, NewRows
from sparsefit.data.formats import TABLE_FORMATS, detect_format
from sparsefit.data.messages import quoted
from sparsefit.data.source import Source, find_sources
from sparsefit.data.vectors import ResponseCheck
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError

MISSING_RULES = ("error", "drop", "mean")


def read_dataset(
    source: str,
    options: InputOptions,
    memory_limit: int | None = None,
    spread: bool = False,
    check: ResponseCheck | None = None,
) -> Dataset:
    """Read a path, `-`, a folder or a glob.

    The matrix is left on disk if it would take over half of `memory_limit`, or if it is to be `spread`
    over the workers of a cluster. The values are the same either way.
    """
    limit = memory_limit or default_memory_limit()
    files = _find_files(source, options, limit)
    first, kind = files[0]
    try:
        if kind in TABLE_FORMATS:
            from sparsefit.data.tables.table_dataset import read_table_dataset

            return read_table_dataset(files, options, limit, spread, check)
        from sparsefit.data.matrices.matrix_dataset import read_matrix_dataset

        return read_matrix_dataset(first, kind, options, limit, spread, check)
    except MemoryError:
        raise first.too_large() from None


def read_new_rows(
    source: str,
    encoding: dict[str, Any],
    options: InputOptions,
    memory_limit: int | None = None,
    check: ResponseCheck | None = None,
) -> Iterator[NewRows]:
    """Yield every row of `source`, in blocks, as the features of the Dataset that `encoding` came from."""
    from sparsefit.data.new_rows import stream_new_rows

    limit = memory_limit or default_memory_limit()
    return stream_new_rows(_find_files(source, options, limit), encoding, options, limit, check)


def _find_files(name: str, options: InputOptions, limit: int) -> list[tuple[Source, str]]:
    if options.missing not in MISSING_RULES:
        raise InputError(f"--missing {quoted(options.missing)}: choose one of {', '.join(MISSING_RULES)}.")
    files = [(source, detect_format(source, options.input_format)) for source in find_sources(name, limit)]
    for source, kind in files:
        if len(files) > 1 and kind not in TABLE_FORMATS:
            raise InputError(
                f"{source.name}: only Parquet, Arrow and CSV files can be shards. Name one file."
            )
    return files

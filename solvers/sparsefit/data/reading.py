"""The way in: read the rows to fit, or the rows to predict, from any supported source."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sparsefit.data.folders import find_sources, unread_notes
from sparsefit.data.formats import TABLE_FORMATS, detect_format
from sparsefit.data.requests import input_options
from sparsefit.data.source import Source
from sparsefit.data.vectors import ResponseCheck
from sparsefit.dataset import Dataset, InputOptions
from sparsefit.design.memory import Budget, default_memory_limit, within
from sparsefit.errors import InputError
from sparsefit.options import Options

if TYPE_CHECKING:
    from sparsefit.data.row_blocks import NewRows
    from sparsefit.data.row_rules import RowRules
    from sparsefit.data.signals import SignalRequest


def read_named(
    source: str,
    keywords: Mapping[str, Any],
    base: InputOptions,
    resources: Options,
    check: ResponseCheck | None = None,
    signal: SignalRequest | None = None,
) -> Dataset:
    """Read as `base` and then `keywords` say, within the memory limit, and note where the data came from."""
    options = input_options(keywords, base)
    limit = resources.memory_limit
    # The data may have been saved again in another format, or under other names.
    choosers = ("features", "matrix", "target") if options.response is None else ("features", "matrix")
    recorded = [name for name in choosers if keywords.get(name) is None]
    with within(Budget(limit) if limit else Budget()):
        if signal is None:
            dataset = read_dataset(source, options, limit, resources.scheduler is not None, check, recorded)
        else:
            from sparsefit.data.signals import read_signal_dataset

            dataset = read_signal_dataset(source, options, signal, limit or default_memory_limit(), check)
    dataset.source = source
    dataset.name = "standard input" if source == "-" else source
    if keywords.get("response") is not None:
        dataset.name = f"{source} with {keywords['response']}"
    return dataset


def read_dataset(
    source: str,
    options: InputOptions,
    memory_limit: int | None = None,
    spread: bool = False,
    check: ResponseCheck | None = None,
    recorded: Collection[str] = (),
) -> Dataset:
    """Read a path, `-`, a folder or a glob.

    The matrix is left on disk if it would take over half of `memory_limit`, or if it is to be `spread`
    over the workers of a cluster. The values are the same either way. The `recorded` options are an
    earlier run's, and are dropped where they do not apply to this source.
    """
    limit = memory_limit or default_memory_limit()
    files = _find_files(source, options, limit)
    first, kind = files[0]
    try:
        if kind in TABLE_FORMATS:
            from sparsefit.data.tables.table_dataset import read_table_dataset

            options = replace(options, matrix=None) if "matrix" in recorded else options
            _refuse_array_names(first, matrix=options.matrix)
            dataset = read_table_dataset(files, options, limit, spread, check)
            dataset.reading = options
        else:
            from sparsefit.data.matrices.matrix_dataset import read_matrix_dataset

            dataset = read_matrix_dataset(first, kind, options, limit, spread, check, recorded)
    except MemoryError:
        raise first.too_large() from None
    if kind in TABLE_FORMATS:
        columns = [*dataset.encoding["columns"], *(dataset.response_names or ()), *options.drop]
        dataset.notes += unread_notes(source, [file for file, _ in files], columns)
    dataset.files = [path for path in (*(file.path for file, _ in files), *options.side_files) if path]
    return dataset


def read_new_rows(
    source: str,
    encoding: dict[str, Any],
    options: InputOptions,
    memory_limit: int | None = None,
    check: ResponseCheck | None = None,
    rules: RowRules | None = None,
) -> Iterator[NewRows]:
    """Yield every row of `source`, in blocks, as the features of the Dataset that `encoding` came from."""
    from sparsefit.data.matrices.matrix_rows import read_matrix_rows
    from sparsefit.data.new_rows import with_side_files
    from sparsefit.data.row_rules import RowRules
    from sparsefit.data.tables.table_rows import read_table_rows

    limit = memory_limit or default_memory_limit()
    files, row_rules = _find_files(source, options, limit), rules or RowRules()

    is_offset_named = options.offset_kind is not None

    def read(options: InputOptions) -> Iterator[NewRows]:
        for file, kind in files:
            if kind in TABLE_FORMATS:
                _refuse_array_names(
                    file, matrix=options.matrix, target=not options.response and options.target
                )
                yield from read_table_rows(file, kind, encoding, options, limit, check, row_rules)
            else:
                yield from read_matrix_rows(
                    file, kind, encoding, options, limit, check, row_rules, is_offset_named
                )

    return with_side_files(files[0][0], read, encoding, options, check, row_rules)


def _refuse_array_names(table: Source, **given: Any) -> None:
    for option in filter(given.get, given):
        raise InputError(
            f"{table.name}: is a table, and --{option} here names an array of an .npz, .mat or HDF5 file. "
            "Leave it out."
        )


def _find_files(name: str, options: InputOptions, limit: int) -> list[tuple[Source, str]]:
    files = [(source, detect_format(source, options.input_format)) for source in find_sources(name, limit)]
    for source, kind in files:
        if len(files) > 1 and kind not in TABLE_FORMATS:
            raise InputError(f"{source.name}: only tables can be shards. Name one file.")
    return files

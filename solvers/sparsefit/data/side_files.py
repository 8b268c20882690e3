"""Open the small files that options name, and read one that has values for each row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.data.formats import TABLE_FORMATS, detect_format
from sparsefit.data.matrices.matrix_file import RESPONSE_KEYS, named_response, open_archive, read_matrix_file
from sparsefit.data.matrices.numpy_files import read_header
from sparsefit.data.messages import quoted
from sparsefit.data.source import Source, open_source
from sparsefit.data.vectors import Vector
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError

if TYPE_CHECKING:
    from sparsefit.data.tables.side_tables import SideTable


def read_columns(
    path: str, labels: bool = False, chosen: Sequence[str] = (), decimal: str | None = None
) -> Vector:
    """Read every column of a file, or the `chosen` columns or arrays."""
    source, kind = open_side_file(path)
    if kind in TABLE_FORMATS:
        return side_table(source, kind, chosen).vector(labels, chosen, decimal)
    if chosen and (archive := open_archive(source, kind)):
        return named_response(archive, chosen, default_memory_limit(), labels)
    if chosen:
        raise InputError(f"{source.name}: has no named columns for --target to choose. Leave it out.")
    return Vector.of_array(source.name, read_array(source, kind), labels)


def refuse_repeats(source: Source, keys: list[str], remedy: str) -> None:
    for key, count in Counter(keys).most_common(1):
        if count > 1:
            raise InputError(f"{source.name}: lists {quoted(key)} more than once. {remedy}")


def open_side_file(path: str) -> tuple[Source, str]:
    source = open_source(str(path), default_memory_limit())
    return source, detect_format(source)


def side_table(
    source: Source, kind: str, chosen: Sequence[str] = (), header: bool | None = None
) -> SideTable:
    """The readers of tables are imported here, which spares a run on arrays alone."""
    from sparsefit.data.tables.side_tables import SideTable

    return SideTable(source, kind, chosen, header)


def read_array(source: Source, kind: str, limit: int | None = None) -> Any:
    limit = limit or default_memory_limit()
    if kind == "npy":
        return read_header(source).load(limit)
    if archive := open_archive(source, kind):
        stored = archive.find(*(archive.names if len(archive.names) == 1 else RESPONSE_KEYS))
        if stored is None:
            raise InputError(
                f"{source.name}: holds several arrays and none named y. {archive.contents()} "
                "Save the one that is meant alone, or name a response's with --target."
            )
        return stored.load_dense(limit)
    matrix = read_matrix_file(source, kind, None, limit, spread=False).matrix
    source.require_room(8 * matrix.shape[0] * matrix.shape[1], limit)
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()

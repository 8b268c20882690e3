"""Read the small files that options name: responses, weights, groups and coefficients."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.data.formats import TABLE_FORMATS, detect_format
from sparsefit.data.matrices.matrix_file import RESPONSE_KEYS, named_response, open_archive, read_matrix_file
from sparsefit.data.matrices.numpy_files import Archive, read_header
from sparsefit.data.messages import counted, listed, quoted
from sparsefit.data.source import Source, open_source
from sparsefit.data.vectors import Vector, require_real
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError

if TYPE_CHECKING:
    from sparsefit.data.tables.side_tables import SideTable

_PARTS = ("real", "imaginary")
_ONE_NUMBER = "Give each name one number; the table of a path or of many responses holds several fits."
_GROUP_HEADINGS = ("group", "groups")


def read_columns(
    path: str, labels: bool = False, chosen: Sequence[str] = (), decimal: str | None = None
) -> Vector:
    """Read every column of a file, or the `chosen` columns or arrays."""
    source, kind = _open(path)
    if kind in TABLE_FORMATS:
        return _table(source, kind, chosen).vector(labels, chosen, decimal)
    if chosen and (archive := open_archive(source, kind)):
        return named_response(archive, chosen, default_memory_limit(), labels)
    if chosen:
        raise InputError(f"{source.name}: has no named columns for --target to choose. Leave it out.")
    return Vector.of_array(source.name, read_array(source, kind), labels)


def read_keyed_numbers(path: str) -> dict[str, float] | Floats:
    """Read a `name,number` table, or a plain vector."""
    source, kind = _open(path)
    if kind == "npz" and {"feature", "coefficient"} <= Archive(source).members.keys():
        [keys], values = _archived_coefficients(source, ["feature"])
        _refuse_repeats(source, keys, _ONE_NUMBER)
        return dict(zip(keys, values, strict=True))
    if kind not in TABLE_FORMATS:
        return _complete(Vector.of_array(source.name, read_array(source, kind)).real())
    table = _table(source, kind)
    table.narrow(("coefficient", "weight"))
    key = table.key_column()
    if key is None:
        return _complete(table.vector())
    keys = table.texts(key)
    _refuse_repeats(source, keys, _ONE_NUMBER)
    return dict(zip(keys, _complete(table.vector(chosen=table.columns[-1:])).tolist(), strict=True))


def read_complex_coefficients(path: str, has_outputs: bool) -> Any:
    """Read a table with the columns `real` and `imaginary`, by any output and by feature, or an array."""
    source, kind = _open(path)
    key_names = ("response", "feature")[not has_outputs :]
    headings = (*key_names, *_PARTS)
    if kind == "npz" and set(headings) <= Archive(source).members.keys():
        (keys, real), (_, imaginary) = (_archived_coefficients(source, key_names, part) for part in _PARTS)
    elif kind not in TABLE_FORMATS:
        return Vector.of_array(source.name, read_array(source, kind)).values
    else:
        table = _table(source, kind, headings)
        names = [*filter(None, map(table.table.columns.match, headings))]
        if len(names) < len(headings):
            raise InputError(
                f"{source.name}: has the columns {listed(table.columns)}. For complex data it needs "
                f"{', '.join(headings[:-1])} and imaginary."
            )
        keys = [table.texts(name, required=True) for name in names[:-2]]
        real, imaginary = (_complete(table.vector(chosen=[name])).tolist() for name in names[-2:])
    values = list(map(complex, real, imaginary))
    if has_outputs:
        return _by_output(source, keys[0], keys[1], values)
    _refuse_repeats(source, keys[0], _ONE_NUMBER)
    return dict(zip(keys[0], values, strict=True))


def _archived_coefficients(
    source: Source, key_names: Sequence[str], value_name: str = "coefficient"
) -> tuple[list[list[str]], list[float]]:
    """The table that a result holds under --format npz: those columns as text, and the coefficients."""
    members = Archive(source).members
    *keys, values = (
        read_header(source, members[name]).load(default_memory_limit()) for name in (*key_names, value_name)
    )
    if values.ndim != 1 or any(column.shape != values.shape for column in keys):
        raise source.damaged("it does not have one coefficient for each feature")
    require_real(source.name, values.dtype)
    return [list(map(str, column.tolist())) for column in keys], values.astype(np.float64).tolist()


def read_output_coefficients(path: str) -> dict[str, dict[str, float]] | Floats:
    """Read a `response,feature,coefficient` table by output and feature, or else a matrix with no header."""
    source, kind = _open(path)
    headings = ("response", "feature", "coefficient")
    if kind == "npz" and set(headings) <= Archive(source).members.keys():
        (outputs, features), values = _archived_coefficients(source, headings[:2])
    elif kind not in TABLE_FORMATS:
        return Vector.of_array(source.name, read_array(source, kind)).real().values
    elif not (table := _table(source, kind, headings)).named:
        return table.vector().values
    else:
        names = [*filter(None, map(table.table.columns.match, headings))]
        if len(names) < len(headings):
            raise InputError(
                f"{source.name}: has the columns {listed(table.columns)}. With several outputs it needs "
                "response, feature and coefficient, or no header and a row for each output."
            )
        outputs, features = (table.texts(name, required=True) for name in names[:2])
        values = _complete(table.vector(chosen=names[2:])).tolist()
    return _by_output(source, outputs, features, values)


def _by_output(source: Source, outputs: list[str], features: list[str], values: list[Any]) -> dict[str, Any]:
    found: dict[str, dict[str, Any]] = {}
    for output, feature, value in zip(outputs, features, values, strict=True):
        if feature in found.setdefault(output, {}):
            raise InputError(
                f"{source.name}: lists {quoted(feature)} more than once for {quoted(output)}. "
                "Keep one fit; the table of a path holds several."
            )
        found[output][feature] = value
    return found


def read_groups(path: str, names: list[str] | None, width: int) -> list[str]:
    """Return each feature's group, from a `column,group` table or from one label per feature."""
    source, kind = _open(path)
    if kind not in TABLE_FORMATS:
        vector = Vector.of_array(source.name, read_array(source, kind), labels=True).upright()
        vector.require_finite()
        labels = [str(label) for label in vector.as_labels().tolist()]
    else:
        # Names and labels are text from top to bottom, so only the features can tell a header from a row.
        table = _table(source, kind, header=False)
        first_row = table.first_row()
        # An empty corner heads the row labels of pandas or R.
        if first_row[:1] == [""] or {"column", "group"} <= {cell.lower() for cell in first_row}:
            table = _table(source, kind, header=True)
        table.narrow(_GROUP_HEADINGS)
        labels = table.texts(table.columns[-1], required=True)
        if len(labels) == 1 and len(first_row) == width and all(first_row) and not table.named:
            return first_row
        if (key := table.key_column()) is not None:
            return _match_groups(source, table.texts(key), labels, names, width, not table.named)
        if not table.named and _starts_with_heading(labels, width):
            del labels[0]
    if len(labels) != width:
        raise InputError(
            f"{source.name}: has {counted(len(labels), 'group label')} for {counted(width, 'column')}. "
            "Give each column exactly one."
        )
    return labels


def _starts_with_heading(labels: list[str], width: int) -> bool:
    if labels.count(labels[0]) > 1 or labels[0].isdigit():
        return False
    return labels[0].lower() in _GROUP_HEADINGS or len(labels) == width + 1


def _match_groups(
    source: Source, keys: list[str], labels: list[str], names: list[str] | None, width: int, headed: bool
) -> list[str]:
    """Look up each feature among the keys. If `headed`, the first pair may be a header."""
    if names is None:
        keys = [f"x{key}" if key.isdigit() else key for key in keys]
        names = [f"x{number}" for number in range(1, width + 1)]
    # An indicator `League=N` may be listed under its source column, `League`.
    known = {*names, *(name.partition("=")[0] for name in names)}
    if headed and (keys[0] not in known or (keys[0] in keys[1:] and labels[0].lower() in _GROUP_HEADINGS)):
        keys, labels = keys[1:], labels[1:]
    _refuse_repeats(source, keys, "The groups would overlap: put each column in one group.")
    unknown = [key for key in keys if key not in known]
    if unknown:
        raise InputError(f"{source.name}: lists {listed(unknown)}, not among the features: {listed(names)}.")
    groups = dict(zip(keys, labels, strict=True))
    found = [groups.get(name) or groups.get(name.partition("=")[0], "") for name in names]
    absent = [name for name, group in zip(names, found, strict=True) if not group]
    if absent:
        raise InputError(f"{source.name}: the groups are incomplete. Add a line for {listed(absent)}.")
    return found


def _refuse_repeats(source: Source, keys: list[str], remedy: str) -> None:
    for key, count in Counter(keys).most_common(1):
        if count > 1:
            raise InputError(f"{source.name}: lists {quoted(key)} more than once. {remedy}")


def _open(path: str) -> tuple[Source, str]:
    source = open_source(str(path), default_memory_limit())
    return source, detect_format(source)


def _table(source: Source, kind: str, chosen: Sequence[str] = (), header: bool | None = None) -> SideTable:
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


def _complete(vector: Vector) -> Floats:
    # A vector typed on one line is as clear as one typed down a column.
    values = (
        vector.values[0] if vector.values.ndim == 2 and len(vector.values) == 1 else vector.single().values
    )
    missing = np.flatnonzero(np.isnan(values))
    if len(missing):
        raise InputError(f"{vector.origin}: value {missing[0] + 1} is missing. Fill it in.")
    return values

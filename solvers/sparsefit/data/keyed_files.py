"""Read coefficients, weights or lambdas: by name from a table, or else as a plain array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.data.formats import TABLE_FORMATS
from sparsefit.data.matrices.numpy_files import Archive
from sparsefit.data.messages import listed, quoted
from sparsefit.data.side_files import open_side_file, read_array, refuse_repeats, side_table
from sparsefit.data.source import Source
from sparsefit.data.vectors import Vector, require_real
from sparsefit.design.memory import default_memory_limit
from sparsefit.errors import InputError

if TYPE_CHECKING:
    from sparsefit.data.tables.side_tables import SideTable

_ONE_NUMBER = "Give each name one number; the table of a path or of many responses holds several fits."

# The columns of keys as text, and the columns of numbers.
Keyed = tuple[list[list[str]], list[list[float]]]


def read_keyed_numbers(path: str) -> dict[str, float] | Floats:
    """Read a `name,number` table, or a plain vector."""
    source, kind = open_side_file(path)
    if archived := _archived(source, kind, ["feature"], ["coefficient"]):
        return _by_key(source, archived)
    if kind not in TABLE_FORMATS:
        return _complete(Vector.of_array(source.name, read_array(source, kind)).real())
    table = side_table(source, kind)
    table.narrow(("coefficient", "weight"))
    key = table.key_column()
    if key is None:
        return _complete(table.vector())
    return _by_key(
        source, ([table.texts(key)], [_complete(table.vector(chosen=table.columns[-1:])).tolist()])
    )


def read_complex_coefficients(path: str, has_outputs: bool) -> Any:
    """Read a table with the columns `real` and `imaginary`, by any output and by feature, or an array."""
    source, kind = open_side_file(path)
    keys, parts = ["response", "feature"] if has_outputs else ["feature"], ["real", "imaginary"]
    if archived := _archived(source, kind, keys, parts):
        return _by_key(source, archived)
    if kind not in TABLE_FORMATS:
        return Vector.of_array(source.name, read_array(source, kind)).values
    need = f"For complex data it needs {', '.join(keys)}, real and imaginary."
    return _by_key(source, _tabled(side_table(source, kind, keys + parts), keys, parts, need))


def read_output_coefficients(path: str) -> dict[str, dict[str, float]] | Floats:
    """Read a `response,feature,coefficient` table by output and feature, or else a matrix with no header."""
    source, kind = open_side_file(path)
    keys, parts = ["response", "feature"], ["coefficient"]
    if archived := _archived(source, kind, keys, parts):
        return _by_key(source, archived)
    if kind not in TABLE_FORMATS:
        return Vector.of_array(source.name, read_array(source, kind)).real().values
    table = side_table(source, kind, keys + parts)
    if not table.named:
        return table.vector().values
    need = (
        "With several outputs it needs response, feature and coefficient, or no header and a row for each "
        "output."
    )
    return _by_key(source, _tabled(table, keys, parts, need))


def _archived(source: Source, kind: str, keys: Sequence[str], parts: Sequence[str]) -> Keyed | None:
    """From the table that a result holds under --format npz. None for any other file."""
    archive = Archive(source) if kind == "npz" else None
    if archive is None or not {*keys, *parts} <= set(archive.names):
        return None
    columns = {name: archive.get(name).load(default_memory_limit()) for name in (*keys, *parts)}
    if any(column.shape != (columns["feature"].size,) for column in columns.values()):
        raise source.damaged("it does not have one coefficient for each feature")
    for name in parts:
        require_real(source.name, columns[name].dtype)
    texts = [list(map(str, columns[name].tolist())) for name in keys]
    return texts, [columns[name].astype(np.float64).tolist() for name in parts]


def _tabled(table: SideTable, keys: Sequence[str], parts: Sequence[str], need: str) -> Keyed:
    if None in map(table.table.columns.match, (*keys, *parts)):
        raise InputError(f"{table.source.name}: has the columns {listed(table.columns)}. {need}")
    texts = [table.texts(table.table.columns.find(name, "the key"), required=True) for name in keys]
    return texts, [_complete(table.vector(chosen=[name])).tolist() for name in parts]


def _by_key(source: Source, keyed: Keyed) -> dict[str, Any]:
    """By feature or, with two columns of keys, by output and then by feature. Two parts make a complex."""
    keys, parts = keyed
    values = parts[0] if len(parts) == 1 else list(map(complex, *parts))
    if len(keys) == 1:
        refuse_repeats(source, keys[0], _ONE_NUMBER)
        return dict(zip(keys[0], values, strict=True))
    found: dict[str, dict[str, Any]] = {}
    for output, feature, value in zip(*keys, values, strict=True):
        if feature in found.setdefault(output, {}):
            raise InputError(
                f"{source.name}: lists {quoted(feature)} more than once for {quoted(output)}. "
                "Keep one fit; the table of a path holds several."
            )
        found[output][feature] = value
    return found


def _complete(vector: Vector) -> Floats:
    # A vector typed on one line is as clear as one typed down a column.
    is_one_line = vector.values.ndim == 2 and len(vector.values) == 1
    values = vector.values[0] if is_one_line else vector.single().values
    gaps = np.flatnonzero(np.isnan(values))
    if not len(gaps):
        return values
    place = f"{vector.origin}, value {gaps[0] + 1}" if is_one_line else vector.cell(int(gaps[0]))
    if len(gaps) == len(values) > 1:
        raise InputError(f"{place}: is missing, as all the values are. Check the step that wrote the file.")
    raise InputError(f"{place}: is missing. Fill it in.")

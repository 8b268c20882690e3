"""Read the file of --groups."""

from __future__ import annotations

from sparsefit.data.formats import TABLE_FORMATS
from sparsefit.data.messages import counted, listed
from sparsefit.data.side_files import open_side_file, read_array, refuse_repeats, side_table
from sparsefit.data.source import Source
from sparsefit.data.vectors import Vector
from sparsefit.errors import InputError

_GROUP_HEADINGS = ("group", "groups")


def read_groups(path: str, names: list[str] | None, width: int) -> list[str]:
    """Return each feature's group, from a `column,group` table or from one label per feature."""
    source, kind = open_side_file(path)
    if kind not in TABLE_FORMATS:
        vector = Vector.of_array(source.name, read_array(source, kind), labels=True).upright()
        vector.require_finite()
        labels = [str(label) for label in vector.as_labels().tolist()]
    else:
        # Names and labels are text from top to bottom, so only the features can tell a header from a row.
        table = side_table(source, kind, header=False)
        first_row = table.first_row()
        # An empty corner heads the row labels of pandas or R.
        if first_row[:1] == [""] or {"column", "group"} <= {cell.lower() for cell in first_row}:
            table = side_table(source, kind, header=True)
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
    refuse_repeats(source, keys, "The groups would overlap: put each column in one group.")
    unknown = [key for key in keys if key not in known]
    if unknown:
        raise InputError(f"{source.name}: lists {listed(unknown)}, not among the features: {listed(names)}.")
    groups = dict(zip(keys, labels, strict=True))
    found = [groups.get(name) or groups.get(name.partition("=")[0], "") for name in names]
    absent = [name for name, group in zip(names, found, strict=True) if not group]
    if absent:
        raise InputError(f"{source.name}: the groups are incomplete. Add a line for {listed(absent)}.")
    return found

"""Give each column of a table its part in the fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sparsefit.data.messages import listed, quoted
from sparsefit.data.tables.opening import data_columns, find_kinds
from sparsefit.data.tables.table import Columns, Table
from sparsefit.data.vectors import LABEL_LOSSES, Vector
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError
from sparsefit.records import record

_NOUNS = {"row_weights": "row weights", "fold_column": "folds", "time_column": "times of the folds"}


@record
class Roles:
    # In the table's order. Each is in one of the next two lists.
    features: list[str]
    numbers: list[str]
    factors: list[str]
    # The factors that the user named, which are taken as they are.
    categorical: set[str]
    # These two lack what comes from a file of its own. The second is by the names in `ROW_INPUTS`.
    targets: list[str]
    row_inputs: dict[str, str]
    id: str | None
    notes: list[str]
    # The values for each row that came beside a data frame, by option.
    given: Mapping[str, Vector]


def expected_names(options: InputOptions) -> list[str]:
    """Return the names that the options lead one to expect in a header."""
    targets = [] if options.response else options.target or ["y"]
    items = [*targets, *options.features, *options.drop, *options.categorical]
    names = [name for item in items for name in {item, *item.split(",")}]
    singles = (options.id, *options.row_inputs.values())
    return [name for name in (*names, *singles) if name]


def assign_roles(tables: Sequence[Table], options: InputOptions, given: Mapping[str, Vector]) -> Roles:
    columns = tables[0].columns
    name = columns.source.name
    notes = []
    targets = [] if "response" in given else _find_targets(columns, options)
    row_inputs = {
        option: column
        for option, written in options.row_inputs.items()
        if option not in given and (column := columns.match(written))
    }
    identifier = columns.find(options.id, "--id") if options.id else None
    if columns.indexes:
        index = (
            "unnamed index column" if columns.indexes == ["(index)"] else f"index {listed(columns.indexes)}"
        )
        notes.append(f"{name}: the {index} is {'ignored' if identifier else 'taken as the id'}.")
        identifier = identifier or columns.indexes[0]
    categorical = set(columns.find_all(options.categorical, "--categorical"))
    dropped = columns.find_all(options.drop, "--drop")
    chosen = set(columns.find_all(options.features, "--features"))
    reserved = {column: f"the {_NOUNS.get(option, option)}" for option, column in row_inputs.items()}
    if identifier:
        reserved[identifier] = "the id"
    for column in targets:
        if column in reserved or column in dropped:
            other = reserved.get(column, "dropped")
            raise InputError(f"{name}: column {quoted(column)} cannot be both the response and {other}.")
    reserved |= dict.fromkeys(targets, "the response")
    for column in sorted(chosen.intersection(reserved)):
        raise InputError(f"{name}: column {quoted(column)} is {reserved[column]}. Take it out of --features.")

    for column in [] if options.labels else sorted(find_kinds(tables, targets)[0]):
        raise InputError(
            f"{name}, column {quoted(column)}: the response holds text. "
            f"Choose a column of numbers with --target or, for classes, use {LABEL_LOSSES}."
        )

    excluded = {*reserved, *dropped}
    features = [
        column
        for column in data_columns(tables)
        if column not in excluded and (not chosen or column in chosen)
    ]
    if not features:
        raise InputError(
            f"{name}: no column is left to be a feature among {listed(columns.names)}. "
            f"Check {'--delimiter, ' * bool(columns.source.size)}--features and --drop."
        )
    if options.response and "y" in features:
        notes.append(f"{name}: column 'y' is a feature, because --response names the response.")
    texts, _ = find_kinds(tables, [column for column in features if column not in categorical])
    texts |= categorical
    numbers = [column for column in features if column not in texts]
    factors = [column for column in features if column in texts]
    return Roles(features, numbers, factors, categorical, targets, row_inputs, identifier, notes, given)


def _find_targets(columns: Columns, options: InputOptions) -> list[str]:
    if options.response is not None:
        return []
    if not options.target and not columns.match("y"):
        having = "has no column named y" if columns.named else "has no header"
        raise InputError(
            f"{columns.source.name}: {having}. Name the response with --target, from "
            f"{listed(columns.names)}; or name its file with --response."
        )
    targets = columns.find_all(options.target or ["y"], "--target")
    if options.labels and len(targets) > 1:
        raise InputError(f"{columns.source.name}: {LABEL_LOSSES} takes one response. Give one --target.")
    return targets

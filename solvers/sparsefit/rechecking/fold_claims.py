"""Checking folds.csv against the rule that the certificate records for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.arrays import Indices
from sparsefit.checker.claims import Findings
from sparsefit.checker.fold_numbers import could_be_shuffled, labelled_folds, shuffled_folds
from sparsefit.checker.fold_rows import FoldRows, ListedRows, NumberedRows, follows_time, keeps_groups_whole
from sparsefit.checker.statement import Statement
from sparsefit.dataset import Dataset
from sparsefit.errors import InputError
from sparsefit.losses import LOSSES
from sparsefit.rechecking.comparing import differences, shown, table_differences
from sparsefit.rechecking.subject import Misshapen
from sparsefit.results.csv_text import CsvText
from sparsefit.results.tables import Columns
from sparsefit.selection.dealing import runs_in_time, time_order, whole_groups

_SCHEMES = (None, "groups", "forward", "given", "listed")


def fold_columns(cv: dict[str, Any]) -> tuple[str, ...]:
    """The columns of folds.csv."""
    if cv.get("scheme") == "listed":
        return "fold", "row", "held_out"
    return ("repeat",) * ("repeats" in cv) + ("row", "fold")


def _whole_numbers(table: Columns, name: str, least: int, most: int) -> Indices:
    column = table[name]
    if not ((column == np.round(column)) & (column >= least) & (column <= most)).all():
        raise Misshapen(f"folds.csv:{name}: must hold whole numbers from {least} to {most}")
    numbers: Indices = column.astype(np.int64)
    return numbers


def claimed_rows(cv: dict[str, Any], table: Columns, height: int) -> FoldRows:
    """Raise unless the table has the form that the certificate gives it."""
    scheme, repeats = cv.get("scheme"), cv.get("repeats", 1)
    if scheme not in _SCHEMES:
        raise Misshapen(f"cv.scheme: cannot be {shown(scheme)}")
    numbers = _whole_numbers(table, "fold", scheme != "forward", cv["folds"])
    if cv["folds"] < 2 or numbers.max(initial=0) != cv["folds"]:
        raise Misshapen(f"folds.csv:fold: must number the {cv['folds']} folds from 1")
    if scheme == "listed":
        rows = _whole_numbers(table, "row", 1, height) - 1
        return ListedRows(numbers, rows, _whole_numbers(table, "held_out", 0, 1) == 1, height)
    if len(numbers) != repeats * height:
        raise Misshapen(f"folds.csv: has {len(numbers)} rows, and should have {repeats * height}")
    repeat, row = np.divmod(np.arange(len(numbers)), height)
    expected = {"row": row + 1} | ({"repeat": repeat + 1} if "repeats" in cv else {})
    for failure in table_differences("folds.csv", table, expected, CsvText()):
        raise Misshapen(failure)
    return NumberedRows(numbers.reshape(repeats, height), scheme == "forward")


def _side_failures(rows: FoldRows, statement: Statement) -> Iterator[str]:
    """What must hold of any folds."""
    for fold in range(1, len(rows) + 1):
        held_out, training = (statement.row_weights * counts > 0 for counts in rows.counts(fold))
        if not (held_out.any() and training.any()) or (held_out & training).any():
            yield f"folds.csv:fold: fold {fold} must train on some rows with weight, and hold out others"
            return


def _ruled_folds(cv: dict[str, Any], statement: Statement, dataset: Dataset) -> Indices:
    """Repeats x rows, by the rule of groups or of times."""
    weighted = statement.row_weights > 0
    if cv["scheme"] == "forward":
        return runs_in_time(time_order(dataset.times), weighted, cv["folds"])[None]
    classes = LOSSES[statement.options["loss"]].classes(statement.response)
    random, repeats = np.random.default_rng(cv["seed"]), range(cv.get("repeats", 1))
    return 1 + np.array(
        [whole_groups(dataset.folds, classes, weighted, cv["folds"], random) for _ in repeats]
    )


def _numbering_failures(numbers: Indices, expected: Indices) -> Iterator[str]:
    return table_differences("folds.csv", {"fold": numbers.ravel()}, {"fold": expected.ravel()}, CsvText())


def _check_ruled(cv: dict[str, Any], numbers: Indices, statement: Statement, dataset: Dataset) -> Findings:
    """The rule is the library's own. That it lets nothing leak is for the checker to say."""
    try:
        failures = list(_numbering_failures(numbers, _ruled_folds(cv, statement, dataset)))
    except InputError as error:
        return Findings([f"cv.folds: {error}"])
    if cv["scheme"] == "forward" and not follows_time(numbers, time_order(dataset.times)):
        failures.append("folds.csv:fold: a fold trains on a row that is no earlier than one it holds out")
    if cv["scheme"] == "groups" and not keeps_groups_whole(numbers, dataset.folds):
        failures.append("folds.csv:fold: a group is in several folds")
    return Findings(failures)


def _check_shuffled(cv: dict[str, Any], numbers: Indices, statement: Statement) -> Findings:
    expected = shuffled_folds(statement, cv["folds"], cv.get("seed", 0), len(numbers))
    # 0.1.0 recorded no seed, so any but the default leaves only the folds' sizes to check.
    is_unknown = "seed" not in cv and not np.array_equal(numbers, expected)
    if is_unknown and could_be_shuffled(statement, cv["folds"], numbers[0]):
        return Findings(unchecked=["folds.csv:fold"])
    return Findings(list(_numbering_failures(numbers, expected)))


def _rule_failures(cv: dict[str, Any], is_labelled: bool, is_timed: bool) -> Iterator[str]:
    scheme = cv.get("scheme")
    if (scheme == "forward") != is_timed or (scheme == "groups" and not is_labelled):
        yield f"cv.scheme: {shown(scheme)} does not suit the recorded columns of folds and of times"
    is_shuffled = scheme == "groups" or (scheme is None and not is_labelled)
    if not is_shuffled:
        yield from differences("cv.seed", cv.get("seed"), None)
        yield from differences("cv.repeats", cv.get("repeats"), None)
    elif "seed" not in cv and ("repeats" in cv or scheme is not None):
        yield "cv.seed: is missing"


def check_folds(
    certificate: dict[str, Any], rows: FoldRows, statement: Statement, dataset: Dataset
) -> Findings:
    cv, reading = certificate["cv"], certificate["problem"]["input"]
    scheme = cv.get("scheme")
    is_labelled = dataset.folds is not None or reading["fold_column"] is not None
    is_timed = dataset.times is not None or reading.get("time_column") is not None
    failures = [*_rule_failures(cv, is_labelled, is_timed), *_side_failures(rows, statement)]
    if failures:
        return Findings(failures)
    # Splits that were given follow no rule, and arrays come without labels or times. The curve is still
    # checked on these folds.
    lacks_values = (is_labelled and dataset.folds is None) or (is_timed and dataset.times is None)
    if not isinstance(rows, NumberedRows):
        return Findings(unchecked=["folds.csv"])
    if scheme == "given" or lacks_values:
        return Findings(unchecked=["folds.csv:fold", *["cv.seed"] * ("seed" in cv)])
    if dataset.has_reversed_labels:  # They are dealt in sorted order, whichever is positive.
        statement = replace(statement, response=1 - statement.response)
    if scheme is not None:
        return _check_ruled(cv, rows.numbers, statement, dataset)
    if is_labelled:
        return Findings(list(_numbering_failures(rows.numbers, labelled_folds(statement, dataset.folds))))
    return _check_shuffled(cv, rows.numbers, statement)

"""Stream the rows to predict, joined to any responses and offsets that are in files of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sparsefit.data.cells import only_mark
from sparsefit.data.messages import quoted
from sparsefit.data.row_blocks import NewRows
from sparsefit.data.row_rules import RowRules
from sparsefit.data.row_values import read_row_file
from sparsefit.data.source import Source
from sparsefit.data.vectors import ResponseCheck, Vector
from sparsefit.dataset import InputOptions
from sparsefit.errors import InputError


def with_side_files(
    first: Source,
    read: Callable[[InputOptions], Iterator[NewRows]],
    encoding: dict[str, Any],
    options: InputOptions,
    check: ResponseCheck | None,
    rules: RowRules,
) -> Iterator[NewRows]:
    """Yield what `read` does, with any response and offsets that are not among its columns."""
    labels = encoding.get("labels")
    decimal = options.decimal or only_mark(encoding.get("decimal_marks", {}))
    vector = (
        read_row_file(options.response, "--response", first, bool(labels), decimal, options.target)
        if options.response
        else None
    )
    is_offset_named = options.offset_kind is not None
    if not is_offset_named:
        options = replace(options, offset=encoding.get("offset"), exposure=encoding.get("exposure"))

    def count_rows() -> int:
        return sum(rows.matrix.shape[0] for rows in read(options))

    if vector and vector.upright() is not vector:
        vector = vector.upright(count_rows())
    response = vector.as_response(labels) if vector else None
    if vector and check:
        check(vector)
    offsets = strata = None
    count = 0

    def row_file(path: str, option: str, labels: bool) -> Vector:
        """The rows are counted first, since a prediction with another row's value cannot be taken back."""
        values = read_row_file(path, option, first, labels, decimal)
        values.require_rows(count_rows(), first.name)
        return values

    for rows in read(options):
        start, count = count, count + rows.matrix.shape[0]
        if response is not None:
            # A file that is too short is reported at the end, when the number of rows is known.
            rows.response = np.full((count - start, *response.shape[1:]), np.nan, response.dtype)
            rows.response[: len(response[start:count])] = response[start:count]
        if options.offset_kind is not None and rows.offset is None:
            if not is_offset_named:
                raise InputError(
                    f"{first.name}: lacks {quoted(options.offset_name)}, the model's {options.offset_kind}. "
                    f"Add it, or name another column or a file with --{options.offset_kind}."
                )
            offsets = offsets or row_file(options.offset_name or "", f"--{options.offset_kind}", labels=False)
            rows.set_offset(
                offsets.select(slice(start, count)), options.offset_kind, rules.missing_rule(encoding)
            )
        is_fits_own = rules.strata == encoding.get("strata")
        if rules.strata is not None and rows.strata is None and (rules.needs_strata or not is_fits_own):
            if is_fits_own:
                raise InputError(
                    f"{first.name}: lacks {quoted(rules.strata)}, the model's strata, which survival needs. "
                    "Add it, or name another column or a file with --strata."
                )
            strata = strata or row_file(rules.strata, "--strata", labels=True)
            rows.strata = strata.select(slice(start, count))
        yield rows
    if not count:
        raise InputError(f"{first.name}: has no rows of data. Check the step that wrote it.")
    if vector:
        vector.require_rows(count, first.name)

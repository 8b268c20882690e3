"""NaN in a matrix to predict is treated as a table's missing value is, since no fit will come to check it."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.data.row_blocks import NewRows
from sparsefit.data.row_rules import GAP_REMEDY, RowRules
from sparsefit.design.in_memory import is_sparse
from sparsefit.errors import InputError


def rows_of_matrix(name: str, matrix: Any, start: int, encoding: dict[str, Any], rules: RowRules) -> NewRows:
    """`start` rows of the whole matrix come before these."""
    if np.isfinite(matrix.data if is_sparse(matrix) else matrix).all():
        return NewRows(matrix)
    used = np.arange(matrix.shape[1]) if rules.used is None else rules.used
    kind = np.complex128 if np.iscomplexobj(matrix) else np.float64
    if is_sparse(matrix):
        kept = matrix[:, used].tocoo().astype(kind)
        values = kept.data
        bad = ~np.isfinite(values)
        rows, columns = kept.row[bad], used[kept.col[bad]]
    else:
        values = kept = np.asarray(matrix[:, used], kind)
        bad = ~np.isfinite(values)
        rows, columns = np.nonzero(bad)
        columns = used[columns]
    # With factors the means are those of a table's columns, and not of the matrix's.
    fills = None if encoding.get("factors") else encoding.get("fills")
    is_infinite = np.isinf(values[bad])
    is_refused = is_infinite | (not fills and rules.missing_rule(encoding) != "drop")
    for first in np.flatnonzero(is_refused)[:1]:
        problem = "is infinite. Correct it." if is_infinite[first] else f"is NaN. {GAP_REMEDY}"
        raise InputError(f"{name}, row {start + rows[first] + 1}, column {columns[first] + 1}: {problem}")
    values[bad] = np.array(fills)[columns] if fills else 0.0
    complete = None if fills else np.bincount(rows, minlength=matrix.shape[0]) == 0
    return NewRows(kept, complete=complete, features=used)

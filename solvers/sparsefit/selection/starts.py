"""The warm starts of many responses: a row of coefficients for each, or one for all."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.design.in_memory import is_sparse, number_array, real_array
from sparsefit.errors import InputError
from sparsefit.records import record


@record
class Starts:
    """`coefficients` is an array or a CSR matrix."""

    coefficients: Any
    intercepts: Floats | None

    @classmethod
    def of(cls, warm: Any, count: int, width: int, is_complex: bool) -> Starts | None:
        if warm is None:
            return None
        as_array = number_array if is_complex else real_array
        given = as_array(getattr(warm, "coef", warm), "--warm-start")
        table = given.reshape(1, -1) if given.ndim == 1 else given
        table = table.tocsr() if is_sparse(table) else table
        entries = table.data if is_sparse(table) else table
        if table.shape not in ((count, width), (1, width)) or not np.all(np.abs(entries) < 1e300):
            raise InputError(
                f"--warm-start needs {width} finite coefficients, none past 1e300, for each of the {count} "
                f"responses or for all, and this has shape {given.shape}."
            )
        intercepts = getattr(warm, "intercept", None)
        return cls(table, None if intercepts is None else np.resize(intercepts, count))

    def table(self, first: int, end: int) -> Floats:
        rows = self.coefficients[np.arange(first, end) % self.coefficients.shape[0]]
        return np.asarray(rows.toarray() if is_sparse(rows) else rows, np.result_type(rows.dtype, np.float64))

    def point(self, response: int) -> Any:
        """As the warm start of that response alone."""
        coefficients = self.table(response, response + 1)[0]
        if self.intercepts is None:
            return coefficients
        return SimpleNamespace(coef=coefficients, intercept=self.intercepts[response])

"""A `Fit` under test."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.checker.claims import Figures
from sparsefit.design.in_memory import is_sparse
from sparsefit.fit import Fit, documents_of
from sparsefit.rechecking.subject import Subject
from sparsefit.results.saving import curve_tables
from sparsefit.results.tables import Columns
from sparsefit.solutions import SparseRows

_ATTRIBUTES = {
    "cv.csv:": "curve.",
    "cv ": "cv.",
    "folds.csv:fold": "curve.folds",
    "folds.csv": "curve.folding",
    "path.csv:": "points.",
    "responses.csv:": "points.",
    "model.json:kept.path": "whole_path",
    "model.json:kept.penalized": "penalized",
    "model.json:kept.first": "first_fit",
    "model.json:": "",
}


def by_attribute(line: str) -> str:
    """Name a claim by the attribute that holds it, and not by the file that would."""
    for file, attribute in _ATTRIBUTES.items():
        if line.startswith(file):
            return attribute + line.removeprefix(file)
    return line


def is_copy_of(coef: Any, rows: SparseRows) -> bool:
    """`coef` is dense for one point, and else a sparse matrix."""
    if not is_sparse(coef):
        return np.array_equal(np.ravel(coef), rows.dense(0))
    certified = rows.to_scipy()
    return coef.shape == certified.shape and not (coef != certified).nnz


class FitSubject(Subject):
    def __init__(self, fit: Fit) -> None:
        self.certificate, self.model = documents_of(fit)
        self._fit = fit

    def figures(self) -> Figures:
        return self._fit.points

    def copy_failures(self, figures: Figures) -> Iterator[str]:
        """`coef` is what people read, and the model is what predicts and is checked."""
        if not is_copy_of(self._fit.coef, self.model.linear.shown_rows):
            yield "coef: differs from the coefficients that were certified"

    def coefficients(self) -> tuple[SparseRows, Floats]:
        return self.model.linear.rows, self.model.linear.intercepts

    def curve_tables(self, over: str) -> tuple[Columns, Columns]:
        assert self._fit.curve is not None
        return curve_tables(self._fit.curve)

    def untested_parts(self) -> Iterator[str]:
        if self._fit.curve is not None:
            yield "curve.fold_errors"

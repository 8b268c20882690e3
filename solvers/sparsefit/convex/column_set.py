"""What the engines and the inner solvers ask of a working set."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask
from sparsefit.design.sparse_columns import SparseColumns
from sparsefit.losses.curvature import Curvature
from sparsefit.model.penalty import NO_GROUPS
from sparsefit.model.problem import Problem


class ColumnSet(ABC):
    """Some `groups`, with their columns `index`, those columns' `norms`, and their `penalty`.

    Work is counted in the multiplications of a compiled loop.
    """

    packed: Any  # the columns, if they are held
    may_round: bool  # whether they are held in single precision too
    other_bytes: float  # what the solve holds apart from the set

    def __init__(self, problem: Problem) -> None:
        self._design, self._whole = problem.design, problem.penalty
        self.groups, self.index, self.norms = NO_GROUPS, NO_GROUPS, np.empty(0)
        self.penalty = self._whole
        # A ridge would let the support, and so the rows, outnumber the observations.
        is_plain = self._whole.is_lasso_like and not self._whole.has_ridge
        self.makes_gram_rows = problem.plan.makes_gram_rows and is_plain
        self.contains: Mask = np.zeros(len(self._whole.weights), bool)

    @property
    def is_everything(self) -> bool:
        return len(self.groups) == len(self.contains)

    def spread(self, index: Indices, values: Floats) -> Floats:
        """Coefficients given on other columns, as a vector on these."""
        if index is self.index:
            return values.copy()
        whole = np.zeros(self._design.shape[1])
        whole[index] = values
        return whole[self.index]

    def multiply(self, values: Floats) -> Floats:
        """values @ Z[:, index]'."""
        return (
            self._design.multiply(self.index, values) if self.packed is None else self.packed.multiply(values)
        )

    def correlate(self, vectors: Floats) -> Floats:
        """vectors @ Z[:, index]."""
        if self.packed is None:
            return self._design.correlate(vectors).take(self.index, axis=1)
        return self.packed.correlate(vectors)

    @abstractmethod
    def change(self, added: Indices, kept: Mask | None = None) -> Indices:
        """Keep the marked groups and add others; return each old column's new position, or -1."""

    @abstractmethod
    def stop_rounding(self) -> None: ...

    @abstractmethod
    def held(self, roughly: bool) -> Any:
        """The columns, if they are held; `roughly`, in single precision if they are held so too."""

    @abstractmethod
    def gram(self) -> Floats: ...

    @abstractmethod
    def on_gram(self) -> Any:
        """The compiled quadratic form, from the Gram matrix."""

    @abstractmethod
    def on_columns(self, may_round: bool) -> Any:
        """The same from the columns, which must be held."""

    def for_gram_rows(self) -> Floats | None:
        """The weighted columns, if an active set should make only the Gram rows that it needs."""
        return None

    def spare_bytes(self) -> float:
        """The room that the set is not going to need in the next round."""
        return 0.0

    def in_lanes(self) -> bool:
        """Whether that form suits `LaneDescent`."""
        return False

    def for_windows(self) -> SparseColumns | None:
        """The weighted columns, if they are sparse and many, and there is room for their `Windows`."""
        return None

    @abstractmethod
    def column_sweep_work(self) -> float | None:
        """None unless the columns are held."""

    @abstractmethod
    def gram_sweep_work(self) -> float: ...

    @abstractmethod
    def gram_work(self) -> float:
        """Of bringing the Gram matrix up to date."""

    @abstractmethod
    def gram_fits(self, count: int) -> bool:
        """Whether the Gram matrix of this many columns may be held."""

    @abstractmethod
    def factor_fits(self, count: int) -> bool:
        """Whether there is memory for a Cholesky factor beside it."""


class CurvedSet(ColumnSet):
    """One that a curved loss can use."""

    @abstractmethod
    def reweight(self, curvature: Curvature) -> None:
        """Take the Hessian of a curved loss from now on."""

    @abstractmethod
    def intercept_terms(self) -> tuple[Floats, Floats]:
        """That Hessian's inverse in the intercepts, and it times the block between them and the set."""

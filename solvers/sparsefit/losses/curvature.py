"""A loss's Hessian in the fitted values, at one point."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.records import record


@record
class Curvature:
    """diag(weights), unless there is a `root`.

    That multiplies each row of a table by an R for which R'R is the Hessian. The weights then stand in for
    the Hessian in an inner problem, where whole columns are not at hand.
    """

    weights: Floats
    root: Callable[[Floats], Floats] | None = None

    @property
    def is_usable(self) -> bool:
        return bool(0 < self.weights.sum() < np.inf)


@record
class SoftmaxCurvature(Curvature):
    """w_i*(diag(p_i) - p_i p_i') for row i. `probabilities` has a row for each output.

    It is also the sum, over the pairs of outputs, of w*p_k*p_l times the square of their difference. In that
    form nothing cancels.
    """

    probabilities: Floats = None  # type: ignore[assignment]

    @property
    def is_usable(self) -> bool:
        return bool(0 < self.constant_gram().trace() < np.inf)

    def pair_weights(self, output: int) -> Floats:
        """The Hessian times the constant of one output, with a row for each output."""
        table = -(self.weights * self.probabilities[output]) * self.probabilities
        table[output] = 0.0
        table[output] = -table.sum(axis=0)
        return table

    def constant_gram(self) -> Floats:
        """The Hessian in the intercepts."""
        gram = -(self.weights * self.probabilities) @ self.probabilities.T
        np.fill_diagonal(gram, 0.0)
        np.fill_diagonal(gram, -gram.sum(axis=1))
        return gram

    def constant_basis(self) -> Floats | None:
        """B B' inverts `constant_gram`, but for its flat direction. None if another is flat too."""
        gram = self.constant_gram()
        kept = np.arange(len(gram)) != np.argmax(gram.diagonal())
        basis = np.zeros_like(gram)
        try:
            basis[np.ix_(kept, kept)] = np.linalg.inv(np.linalg.cholesky(gram[np.ix_(kept, kept)])).T
        except np.linalg.LinAlgError:
            return None
        return basis - basis.mean(axis=0) if np.isfinite(basis).all() else None

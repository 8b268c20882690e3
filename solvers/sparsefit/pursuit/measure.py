"""A pursuit's figures, from fresh residuals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sparsefit.arrays import Floats, Indices, Mask, Records, distinct
from sparsefit.kernels import compiled
from sparsefit.model.duality import Evaluation, as_published, evaluate
from sparsefit.model.iterates import Errors
from sparsefit.model.problem import Problem
from sparsefit.model.quadratic import QuadraticIterates, squared_loss, written_residual
from sparsefit.model.rounding import offset_error
from sparsefit.pursuit.atoms import Atoms
from sparsefit.records import record
from sparsefit.solutions import Solutions, SparseRows, figure_type

_LEVEL_OVER_ERROR = 128  # `rounding_level` is 64*eps times the lengths, and a typical error eps/2 times.
_FOUND = (
    "iterations",
    "last_atom",
    "residual_energy",
    "largest_correlation",
    "orthogonality",
    "rounding_level",
)


def usable(problem: Problem, correlations: Floats, values: Floats) -> Floats:
    """Under b >= 0, a coefficient of zero cannot follow a negative correlation, which then counts as none."""
    if not problem.penalty.positive:
        return correlations
    return np.where(values > 0, correlations, np.maximum(correlations, 0.0))


def _is_blurred(figures: Records, null_energies: Floats, offset_errors: Floats) -> Mask:
    """Whether large terms cancel, so that the energy may not be that of the coefficients as written."""
    energies, error = figures["residual_energy"], figures["rounding_level"] / _LEVEL_OVER_ERROR
    errors = Errors(error, error, 1.0, null_energies, null_energies)
    is_blurred: Mask = compiled.is_blurred(energies / 2, energies, errors, offset_errors)
    return is_blurred


def signal_figures(
    found: dict[str, Floats], rows: SparseRows, total_weights: Floats | float
) -> tuple[Records, Mask]:
    """From the `SignalFigures` of a compiled loop that measures its own signals, and which are blurred."""
    figures = np.zeros(len(rows), figure_type(False, True))
    for name in _FOUND:
        figures[name] = found[name]
    figures["intercept"] = found["mean"] - found["offset"]
    figures["nonzeros"] = np.diff(rows.starts)
    figures["_spent"] = found["largest_correlation"] <= found["rounding_level"]
    offset_errors = compiled.intercept_rounding(found["mean"], found["offset_size"], 1.0) * np.sqrt(
        total_weights
    )
    return figures, _is_blurred(figures, found["null_energy"], offset_errors)


@record
class States:
    """Pursuit states, one per row: coefficients on the unit atoms `index`, and how they were reached."""

    problem: Problem
    atoms: Atoms
    refits: bool
    lam: Floats | float | None
    thresholds: Floats  # a row for all the states, or for each
    index: Indices
    values: Floats
    steps: Indices
    last_atoms: Indices
    products: tuple[Floats, Floats] | None = None  # energies and correlations, if already fresh

    def _fresh(self) -> tuple[Floats, Floats]:
        return self.products or self.atoms.residual_products(
            self.index, self.values, squared_loss(self.problem).responses
        )

    def evaluation(self) -> Evaluation | None:
        """Penalized-mp's objective is twice the lasso's at half its lambda; this is that lasso's gap."""
        if self.lam is None:
            return None
        energies, correlations = self._fresh()
        loss, norms = squared_loss(self.problem), self.problem.design.exact_norms
        values = self.values * self.atoms.column_scales[self.index]
        means = np.broadcast_to(loss.means, (len(energies), *loss.means.shape[1:]))
        groups, index = self.index, self.index
        if self.atoms.outputs > 1:  # Both parts of a complex coefficient are needed, even if one is zero.
            groups = distinct(self.index // self.atoms.outputs)
            index, given = self.problem.penalty.columns(groups), values
            values = np.zeros((len(given), len(index)))
            values[:, np.searchsorted(index, self.index)] = given
        iterates = QuadraticIterates(
            groups, index, norms[index], values, means, energies / 2, correlations * norms, None
        )
        return as_published(
            self.problem, evaluate(self.problem, iterates, np.full(len(energies), self.lam / 2))
        )

    def solutions(self) -> Solutions:
        design, loss, count = self.problem.design, squared_loss(self.problem), len(self.values)
        energies, correlations = products = self._fresh()
        figures = np.zeros(count, figure_type(self.lam is not None, True, design.intercept_shape))
        lasso = replace(self, products=products).evaluation()
        if lasso is not None:
            for name in ("lambda", "primal", "dual", "gap", "kkt_violation", "rounding_floor"):
                figures[name] = 2 * lasso.figures[name]
            figures["dual_scale"] = lasso.figures["dual_scale"]
        whole = self.values
        if len(self.index) < design.shape[1]:
            whole = np.zeros(correlations.shape)
            whole[:, self.index] = self.values
        starting = loss.energies if len(loss.energies) == count else loss.energies.repeat(count)
        correlations = self.atoms.by_atom(usable(self.problem, correlations, whole))
        largest, score, on_support, level = compiled.inspect_pursuits(
            self.atoms.by_atom(whole), correlations, self.thresholds, starting
        )
        on_last = np.where(self.last_atoms >= 0, np.abs(correlations[np.arange(count), self.last_atoms]), 0.0)
        values = self.values * self.atoms.column_scales[self.index]
        offsets, offset_sizes = design.offsets(self.index, values)
        figures["intercept"] = loss.means - offsets
        figures["iterations"], figures["last_atom"] = self.steps, self.last_atoms + 1
        figures["nonzeros"] = np.minimum(self.atoms.outputs * self.steps, len(self.index))
        figures["residual_energy"], figures["largest_correlation"] = energies, largest
        figures["orthogonality"], figures["rounding_level"] = on_support if self.refits else on_last, level
        figures["_spent"] = score <= level
        if lasso is None:
            means = loss.means if len(loss.means) == count else loss.means.repeat(count, axis=0)
            self._restate(figures, values, starting, offset_error(self.problem, means, offset_sizes))
        else:
            for name in ("intercept", "residual_energy"):
                figures[name] = lasso.figures[name]
        return self.problem.solutions(self.index, values, figures)

    def _restate(self, figures: Records, values: Floats, starting: Floats, offset_errors: Floats) -> None:
        """Where large terms cancel, give the energy of the coefficients as they are written."""
        energies, weights = figures["residual_energy"], self.problem.design.row_weights
        for row in np.flatnonzero(_is_blurred(figures, starting, offset_errors)).tolist():
            problem, intercepts = self.problem.for_row(row), figures["intercept"]
            fit = problem.design.written_fit(self.index, values[row : row + 1])
            residual, intercepts[row], stray = written_residual(problem, intercepts[row], *fit)
            energies[row] = weights @ residual**2 + stray

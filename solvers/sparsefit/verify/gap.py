"""The duality gap of any coefficients, and the optimality conditions that they violate."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sparsefit.arrays import Floats, Mask
from sparsefit.records import record
from sparsefit.verify.columns import Columns, orthonormalizer
from sparsefit.verify.residuals import Residuals, logistic_residuals, squared_residuals
from sparsefit.verify.statement import Statement


@record
class Gaps:
    """One row for each point. Tables have a column for each group, in the penalty's own units."""

    residuals: Residuals
    primal: Floats
    charge: Floats  # the penalty's part of it
    gap: Floats
    rho: Floats
    exact_fit: Mask
    norms: Floats
    excess: Floats  # the length of the dual point's correlation, past l1, before rescaling
    thresholds: Floats
    violations: Floats
    # One entry for each group.
    lengths: Floats
    finite_weights: Floats

    @property
    def norm(self) -> Floats:
        """What an l1 bound limits."""
        return self.norms @ self.finite_weights


class Referee:
    """Recomputes gaps for one statement."""

    def __init__(self, statement: Statement) -> None:
        self.statement, self.columns = statement, Columns(statement)

    @cached_property
    def _bases(self) -> list[tuple[Floats, Floats, float]]:
        members, columns = self.statement.members, self.columns
        factors = [
            factor * columns.varies[group]
            for factor, group in zip(columns.factors(members, columns.weights), members, strict=True)
        ]
        return [(factor, *orthonormalizer(factor)) for factor in factors]

    def _in_penalty_units(self, coefficients: Floats, *correlations: Floats) -> list[Floats]:
        """Standardized, or in an orthonormal basis of each group. Products b'c do not change."""
        if not self.statement.options["orthonormalize"]:
            return [
                coefficients * self.columns.scales,
                *(table / self.columns.scales for table in correlations),
            ]
        results, root = (
            [np.zeros_like(coefficients) for _ in range(1 + len(correlations))],
            self.columns.total**0.5,
        )
        for group, (factor, basis, _) in zip(self.statement.members, self._bases, strict=True):
            kept = group[: basis.shape[1]]
            results[0][:, kept] = coefficients[:, group] @ factor.T @ (factor @ basis) / root
            for result, table in zip(results[1:], correlations, strict=True):
                result[:, kept] = table[:, group] @ basis * root
        return results

    def residuals(
        self, responses: Floats, coefficients: Floats, intercepts: Floats | None, lam: float | None
    ) -> Residuals:
        statement = self.statement
        free = np.empty(0, np.int64) if lam is None else statement.free_columns(lam)
        held = free[coefficients[0, free] > 0] if statement.options["positive"] else free
        if statement.options["loss"] == "logistic":
            intercept = 0.0 if intercepts is None else intercepts[0]
            return logistic_residuals(self.columns, responses[0], coefficients, intercept, free, held)
        return squared_residuals(self.columns, responses, coefficients, intercepts, free, held)

    def points_at_once(self, lambdas: Floats) -> int:
        """How many points one call of `gaps` can take. Some need a projection of their own."""
        options, (height, width) = self.statement.options, self.statement.design.shape
        has_free = len(self.statement.free_columns(lambdas.min())) > 0
        if options["loss"] == "logistic" or (
            has_free and (options["positive"] or lambdas.min() == 0 < lambdas.max())
        ):
            return 1
        shares_rows = self.statement.design.memory_limit is not None and self.statement.response.shape[1] == 1
        return max((1 << 20) // (width if shares_rows else max(height // 4, width)), 1)

    def gaps(
        self, responses: Floats, coefficients: Floats, intercepts: Floats | None, lambdas: Floats
    ) -> Gaps:
        """gap = loss_gap + sum_g [penalty_g(b) + conjugate_g(c/rho) - b_g'c_g/rho]."""
        statement, options = self.statement, self.statement.options
        ridge, l1, delta, weights = options["ridge"], options["l1"], options["delta"], statement.group_weights
        residuals = self.residuals(responses, coefficients, intercepts, lambdas[0])
        b, c, gradients = self._in_penalty_units(coefficients, residuals.correlations, residuals.gradients)
        excluded = np.isinf(weights)
        thresholds = np.where(excluded, np.inf, lambdas[:, None] * weights)
        charged = np.where(excluded, 0.0, thresholds)

        def excess(table: Floats) -> Floats:
            return statement.by_group(
                np.hypot, np.maximum((table if options["positive"] else np.abs(table)) - l1, 0.0)
            )

        norms = statement.by_group(np.hypot, np.abs(b))
        if options["smooth"] == "huber":
            sizes = np.where(norms <= delta, norms / delta * norms / 2, norms - delta / 2)
        else:
            sizes = norms * (norms / (np.hypot(norms, delta) + delta)) if options["smooth"] else norms
        terms = np.where(norms > 0, charged * sizes + ridge / 2 * norms * norms, 0.0)
        terms += l1 * statement.by_group(np.add, np.abs(b))
        inner, penalized = statement.by_group(np.add, b * c), thresholds + l1 > 0

        def gap_at(rho: Floats) -> Floats:
            conjugates, scaled = np.zeros_like(terms), excess(c / rho[:, None]) if ridge or delta else terms
            if ridge:
                over = np.maximum(scaled - thresholds, 0.0)
                conjugates = over / (2 * ridge) * over
            elif delta:
                ratio = np.minimum(scaled / thresholds, 1.0)
                divisor = 2.0 if options["smooth"] == "huber" else 1 + np.sqrt(1 - ratio**2)
                conjugates = np.where(charged > 0, charged * delta * ratio**2 / divisor, 0.0)
            slacks = np.where(
                penalized | (ridge > 0), np.maximum(terms + conjugates - inner / rho[:, None], 0.0), 0.0
            )
            return residuals.loss_gap(rho) + slacks.sum(axis=1)

        reach = excess(c)
        rho = np.where(penalized, (reach + l1) / (thresholds + l1), 1.0).max(axis=1, initial=1.0)
        gap, charge = gap_at(rho), terms.sum(axis=1)
        if ridge:  # Then every dual point is feasible, and rescaling is only an option.
            plain = gap_at(np.ones_like(rho))
            gap, rho = np.minimum(gap, plain), np.where(plain < gap, 1.0, rho)
        infeasible = (coefficients[:, excluded[statement.group_of]] != 0).any(axis=1)
        infeasible |= options["positive"] & (coefficients < 0).any(axis=1)
        primal = np.where(infeasible, np.inf, residuals.loss + charge)
        error, offset_error = residuals.error, residuals.offset_error
        exact_fit = primal <= np.minimum((4 * error) ** 2, 4e-20 * residuals.null_loss) + offset_error**2
        exact_fit &= options["loss"] == "squared"
        # theta = 0 is feasible too, and gives gap = primal.
        gap = np.where(infeasible | ~np.isfinite(gap) | (exact_fit & (gap > primal)), primal, gap)

        lengths = statement.by_group(np.hypot, self.columns.lengths / self.columns.scales)
        if options["orthonormalize"]:
            lengths = np.sqrt(np.bincount(statement.group_of) * self.columns.total)
        violations = self._violations(b, gradients, norms, thresholds, excess(gradients))
        return Gaps(
            residuals,
            primal,
            charge,
            gap,
            rho,
            exact_fit,
            norms,
            reach,
            thresholds,
            violations,
            lengths,
            np.where(excluded, 0.0, weights),
        )

    def basis_condition(self) -> float:
        """The worst condition number that orthonormalizing undoes."""
        return max(basis[2] for basis in self._bases) if self.statement.options["orthonormalize"] else 1.0

    def _violations(self, b: Floats, c: Floats, norms: Floats, thresholds: Floats, excess: Floats) -> Floats:
        """Each group's distance from its correlation to the subdifferential of its penalty."""
        statement, options = self.statement, self.statement.options
        level, l1, delta = thresholds[:, statement.group_of], options["l1"], options["delta"]
        if delta:
            slopes = b / (
                np.maximum(np.abs(b), delta) if options["smooth"] == "huber" else np.hypot(b, delta)
            )
            return np.where(np.isinf(level), 0.0, np.abs(c - level * slopes))
        needed = level * (b / norms[:, statement.group_of]) + l1 * np.sign(b) + options["ridge"] * b
        misses = np.where(
            b != 0, np.abs(c - needed), np.maximum((c if options["positive"] else np.abs(c)) - l1, 0.0)
        )
        return np.where(norms > 0, statement.by_group(np.hypot, misses), np.maximum(excess - thresholds, 0.0))

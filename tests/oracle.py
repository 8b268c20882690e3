"""Independent answers: a conic solver, the objective in extended precision, and `verify` on a Python fit."""

import warnings
from fractions import Fraction

import cvxpy
import numpy as np
import scipy.sparse

from sparsefit.design.in_memory import in_memory
from sparsefit.verify.audit import audit
from sparsefit.verify.check import check_claims
from sparsefit.verify.claims import Claimed
from sparsefit.verify.statement import Statement


def dense(A):
    return A.toarray() if scipy.sparse.issparse(A) else A


def _exact(values):
    return np.array([Fraction(*value.as_integer_ratio()) for value in values.ravel()]).reshape(values.shape)


def _rounded(values):
    high = values.astype(float)
    return high.astype(np.longdouble) + (values - _exact(high)).astype(float)


class Reference:
    """A problem written out plainly from the options of `sparsefit.lasso` or `sparsefit.group_lasso`."""

    def __init__(self, A, y, **options):
        self.A = np.array(dense(A), dtype=np.longdouble)
        self.y, self.get = np.array(y, dtype=np.longdouble), options.get
        rows, columns = self.A.shape
        self.weights = np.array(options.get("row_weights", np.ones(rows)), dtype=np.longdouble)
        self.centre = options.get("intercept", self.get("standardize") or self.get("orthonormalize"))
        origin = self.A[np.argmax(self.weights)]
        means = origin + np.average(self.A - origin, axis=0, weights=self.weights)
        deviations = np.sqrt(np.average((self.A - means) ** 2, axis=0, weights=self.weights))
        varies = deviations > 16 * 2.0**-52 * np.abs(means)
        self.scales = np.where(varies, deviations, 1) if self.get("standardize") else np.ones(columns)
        self.means = means if self.centre else np.zeros(columns)
        labels = np.asarray(options.get("groups", np.arange(columns)))
        self.groups = [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())]
        self.factors = options.get("group_weights", options.get("penalty_weights", np.ones(len(self.groups))))
        self.logistic = self.get("loss") == "logistic"

    def _metric(self, group):
        """The matrix M for which the group's norm is ||M b||."""
        if not self.get("orthonormalize"):
            return np.diag(self.scales[group])
        return (self.A - self.means)[:, group] * np.sqrt(self.weights / self.weights.sum())[:, None]

    def _fit(self, coef, intercept, origin, centred=False):
        """A b + intercept - origin. If that cancels, it is summed in rational arithmetic."""
        used = np.flatnonzero(coef)
        A, coef, origin = self.A[:, used], coef[used], origin + np.zeros_like(self.y)
        fit = A @ coef + intercept - origin
        fit -= np.average(fit, weights=self.weights) if centred else 0
        if (np.abs(A) @ np.abs(coef) + np.abs(origin)).max() <= 1e4 * np.abs(fit[self.weights > 0]).max():
            return fit
        fit = _exact(A) @ _exact(coef) + _exact(np.array([intercept], np.longdouble)) - _exact(origin)
        weights = _exact(self.weights)
        return _rounded(fit - weights @ fit / weights.sum() if centred else fit)

    def _length(self, group, coef):
        if not self.get("orthonormalize"):
            return np.sqrt(np.sum((self.scales * coef)[group] ** 2))
        fit = self._fit(np.where(np.isin(np.arange(len(coef)), group), coef, 0), 0, 0, centred=True)
        return np.sqrt(np.average(fit**2, weights=self.weights))

    def objective(self, coef, intercept):
        coef = np.array(coef, dtype=np.longdouble)
        fit = self._fit(coef, intercept, 0 if self.logistic else self.y)
        losses = np.logaddexp(0, (1 - 2 * self.y) * fit) if self.logistic else fit**2 / 2
        total, delta = self.weights @ losses, self.get("delta")
        for group, factor in zip(self.groups, self.factors, strict=True):
            size = length = self._length(group, coef)
            if self.get("smooth") == "huber":
                size = length**2 / (2 * delta) if length <= delta else length - delta / 2
            elif self.get("smooth"):
                size = length**2 / (np.hypot(length, delta) + delta)
            if length:
                total += (
                    np.longdouble(self.get("lam") or 0) * factor * size + self.get("ridge", 0) * length**2 / 2
                )
        return total + self.get("l1", 0) * np.abs(coef * self.scales).sum()

    def solve(self):
        """Return Clarabel's coefficients and intercept, made feasible, or None if it fails.

        It is given unit columns and a unit response, whatever the scales of the problem.
        """
        X, root = self.A - self.means, np.sqrt(self.weights.sum())
        offset = np.average(self.y, weights=self.weights) if self.centre and not self.logistic else 0
        size = 1 if self.logistic else np.sqrt(self.weights @ (self.y - offset) ** 2) / root or 1
        lengths = np.sqrt(self.weights @ X**2) / root
        units = np.where(lengths > 0, size / np.where(lengths > 0, lengths, 1), 0)
        t, constant = cvxpy.Variable(len(units)), cvxpy.Variable() if self.centre else cvxpy.Constant(0)
        fitted, weights = (
            (X * units / size).astype(float) @ t + constant,
            (self.weights / root**2).astype(float),
        )
        if self.logistic:
            total = weights @ cvxpy.logistic(cvxpy.multiply(1 - 2 * self.y.astype(float), fitted))
        else:
            total = (
                cvxpy.sum_squares(
                    cvxpy.multiply(np.sqrt(weights), ((self.y - offset) / size).astype(float) - fitted)
                )
                / 2
            )
        per_unit, norms, constraints = 1 / (size * root) ** 2, [], [t >= 0] if self.get("positive") else []
        for group, factor in zip(self.groups, self.factors, strict=True):
            metric = self._metric(group) * units[group]
            reach = np.abs(metric).max()
            if factor == np.inf or not reach:
                constraints.append(t[group] == 0)
                units[group] = 0
                continue
            image = (metric / reach).astype(float) @ t[group]
            length, width = cvxpy.norm(image), float(self.get("delta", 0) / reach)
            rounded = {
                None: length,
                "huber": cvxpy.sum(cvxpy.huber(image, width)) / (2 * width or 1),
                "pseudo-huber": cvxpy.norm(cvxpy.hstack([image, np.array([width])])),
            }[self.get("smooth")]
            total += float(per_unit * (self.get("lam") or 0) * factor * reach) * rounded
            if self.get("ridge"):
                total += float(per_unit * self.get("ridge") * reach**2 / 2) * cvxpy.sum_squares(image)
            if self.get("l1"):
                total += float(per_unit * self.get("l1") * reach) * cvxpy.norm1(image)
            if self.get("l1_bound"):
                norms.append(float(factor * reach / self.get("l1_bound")) * length)
        constraints += [sum(norms) <= 1] if norms else []
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tight = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}
                cvxpy.Problem(cvxpy.Minimize(total), constraints).solve(cvxpy.CLARABEL, **tight)
        except (cvxpy.SolverError, ValueError):
            return None
        if t.value is None:
            return None
        values = np.maximum(t.value, 0) if self.get("positive") else t.value.copy()
        if norms:
            t.value = values
            values[np.array(self.factors) > 0] /= max(sum(norms).value, 1)
        coef = values * units
        return coef, offset + size * constant.value - self.means @ coef

    def is_separated(self):
        """By a linear program on every row: whether the unpenalized columns leave no optimum."""
        from scipy.optimize import linprog

        used, is_free = self.weights > 0, (np.array(self.factors) == 0) | (not self.get("lam"))
        X = (self.A - self.means)[used][:, is_free].astype(float)
        X = X[:, np.abs(X).max(axis=0) > 0]
        X = X / np.abs(X).max(axis=0)
        bounds = [(0 if self.get("positive") else -1, 1)] * X.shape[1] + [(-1, 1) if self.centre else (0, 0)]
        margins = np.column_stack([X, np.ones(len(X))]) * (2 * self.y[used, None].astype(float) - 1)
        return -linprog(-margins.sum(axis=0), -margins, np.zeros(len(X)), bounds=bounds).fun > 1e-6

    def optimum(self):
        return float(self.objective(*self.solve()))


def statement_of(fit, A, y, row_weights=None):
    y = np.asarray(y if fit.labels is None else np.asarray(y) == fit.labels[1], dtype=float)
    weights = np.ones(len(y)) if row_weights is None else np.asarray(row_weights, dtype=float)
    return Statement(in_memory(A), y.reshape(len(y), -1), weights, fit.certificate.problem["options"])


def claims_of(fit):
    table, undecided = fit.model.rows.to_scipy(), None if fit.undecided is None else fit.undecided.tolist()

    def coefficients(first, end):
        return table[first:end].toarray()

    return Claimed(fit.certificate.to_dict(), fit.points, fit.model.intercepts, coefficients, undecided)


def certified(fit, A, y, coef, intercept, row_weights=None):
    """What `certify` says of other coefficients, in the problem of a fit."""
    return audit(statement_of(fit, A, y, row_weights), coef, intercept, fit.certificate.lam, 1)


def failures(fit, A, y, row_weights=None):
    """What `verify` holds against a fit."""
    return check_claims(statement_of(fit, A, y, row_weights), claims_of(fit)).failures

"""Independent answers: a conic solver, the objective in extended precision, and `verify` on a Python fit."""

import warnings
from fractions import Fraction
from itertools import compress

import cvxpy
import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from sparsefit.checker.audit import audit
from sparsefit.checker.check import check_claims
from sparsefit.checker.claims import Claimed
from sparsefit.checker.statement import Statement
from sparsefit.design.in_memory import in_memory
from sparsefit.model.masks import with_unseen_filled


def dense(A):
    A = getattr(A, "A", A) if isinstance(A, LinearOperator) else A
    return A.toarray() if scipy.sparse.issparse(A) else A


def offset_of(options, default=None):
    exposure = options.get("exposure")
    return options.get("offset", default) if exposure is None else np.log(exposure)


def _exact(values):
    return np.array([Fraction(*value.as_integer_ratio()) for value in values.ravel()]).reshape(values.shape)


def _as_integers(values):
    """With the power of two that is their unit."""
    mantissas, exponents = np.frexp(values.astype(np.longdouble))
    least = int(exponents.min(initial=0))
    sizes = np.ldexp(np.abs(mantissas), 64).astype(np.uint64).astype(object) << (exponents - least).astype(
        object
    )
    return np.where(values < 0, -sizes, sizes), Fraction(2) ** (least - 64)


def exact_product(A, coef):
    (matrix, matrix_unit), (vector, vector_unit) = _as_integers(A), _as_integers(coef)
    return matrix @ vector * (matrix_unit * vector_unit)


def in_extended_precision(values):
    high = values.astype(float)
    return high.astype(np.longdouble) + (values - _exact(high)).astype(float)


def _log_link_losses(y, fit, power):
    """Half the Tweedie deviance, of which Poisson's is that at power 1."""
    misses = fit - np.log(np.where(y > 0, y, 1))
    losses = 0
    for rate in (1 - np.longdouble(power), 2 - np.longdouble(power)):
        if rate:
            at_zero = np.exp(rate * fit) if rate > 0 else 0
            curved = y ** (2 - np.longdouble(power)) * (np.expm1(rate * misses) - rate * misses)
            losses = losses + np.where(y > 0, curved, at_zero) / abs(rate)
    return losses


def partial_likelihood_terms(times, events, weights, strata, ties):
    """Each term of Cox's loss, one by one: its weight, its risk set, and that set's factors and outcome."""
    for stratum, time in sorted(set(compress(zip(strata, times, strict=True), events * weights))):
        rows = np.flatnonzero((strata == stratum) & (times >= time) & (weights > 0))
        is_tied = (times[rows] == time) & (events[rows] == 1)
        count, total = is_tied.sum(), weights[rows] @ is_tied
        for term in range(count):
            kept = 1 - np.longdouble(term) / count * is_tied * (ties == "efron")
            yield total / count, rows, kept * weights[rows], is_tied * weights[rows] / total


def _divergence(outcome, logs):
    """That of the outcome from the softmax of these logarithms, with no digit lost when it is near 0."""
    seen = outcome > 0
    inside = np.logaddexp.reduce(logs[seen])
    misses = logs[seen] - inside - np.log(outcome[seen])
    return outcome[seen] @ (np.expm1(misses) - misses) + np.logaddexp(
        0, np.logaddexp.reduce(logs[~seen]) - inside
    )


def as_table(blocks, places, variable):
    """Each block times its places in the variable, as a column that zeros pad. One expression is far
    quicker for cvxpy to take apart than one for each block.
    """
    height = max(map(len, blocks))
    padded = np.zeros((len(blocks), height, variable.size))
    for own, block, place in zip(padded, blocks, places, strict=True):
        own[: len(block), place] = block
    matrix = scipy.sparse.csr_array(padded.reshape(-1, variable.size))
    return cvxpy.reshape(matrix @ variable, (height, len(blocks)), "F")


def is_solved(objective, constraints):
    """Whether Clarabel has given the variables values."""
    problem = cvxpy.Problem(cvxpy.Minimize(objective), constraints)
    try:
        with warnings.catch_warnings(action="ignore"):
            problem.solve(
                cvxpy.CLARABEL,
                max_iter=60,
                tol_gap_abs=1e-12,
                tol_gap_rel=1e-12,
                tol_feas=1e-12,
                max_threads=1,
            )
    except (cvxpy.SolverError, ValueError):
        return False
    return all(variable.value is not None for variable in problem.variables())


class Reference:
    """A problem written out plainly from the options of `sparsefit.lasso` or `sparsefit.group_lasso`."""

    def __init__(self, A, y, **options):
        if "l1_ratio" in options:
            lam, ratio = np.longdouble(options.get("lam") or 0), np.longdouble(options["l1_ratio"])
            options |= {"lam": lam * ratio, "ridge": options.get("ridge", 0) + lam * (1 - ratio)}
        self.A = np.array(dense(A), dtype=np.longdouble)
        self.y, self.get = np.array(y, dtype=np.longdouble), options.get
        rows, columns = self.A.shape
        self.weights = np.array(options.get("row_weights", np.ones(rows)), dtype=np.longdouble)
        self.centre = options.get("intercept", self.get("standardize") or self.get("orthonormalize"))
        self.terms, self._cones = None, []
        if self.get("loss") == "cox":
            strata = np.zeros(rows) if self.get("strata") is None else self.get("strata")
            self.terms = list(
                partial_likelihood_terms(*self.y.T, self.weights, strata, self.get("ties", "efron"))
            )
            self.y, self.centre = self.y[:, 0], True
        origin = self.A[np.argmax(self.weights)]
        means = origin + np.average(self.A - origin, axis=0, weights=self.weights)
        deviations = np.sqrt(np.average((self.A - means) ** 2, axis=0, weights=self.weights))
        varies = deviations > 16 * 2.0**-52 * np.abs(means)
        self.scales = np.where(varies, deviations, 1) if self.get("standardize") else np.ones(columns)
        self.means = means if self.centre else np.zeros(columns)
        labels = np.asarray(options.get("groups", np.arange(columns)))
        self.groups = [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())]
        self.factors = options.get("group_weights", options.get("penalty_weights", np.ones(len(self.groups))))
        free = set(options.get("unpenalized", ()))
        self.has_l1 = np.array([free.isdisjoint(group) for group in self.groups])
        assert all(free.issuperset(group) for group in compress(self.groups, ~self.has_l1))
        self.factors = np.where(self.has_l1, self.factors, 0.0)
        self.loss = self.get("loss", "squared")
        self.power = {"poisson": 1.0, "tweedie": self.get("power")}.get(self.loss)
        self.has_link = self.loss not in ("squared", "huber")
        self.offset = np.array(offset_of(options, np.zeros(rows)), dtype=np.longdouble)

    def _metric(self, group):
        """The matrix M for which the group's norm is ||M b||."""
        if not self.get("orthonormalize"):
            return np.diag(self.scales[group])
        return (self.A - self.means)[:, group] * np.sqrt(self.weights / self.weights.sum())[:, None]

    def without_dependent(self, coef, intercept):
        """Less the part along unpenalized directions that count as zero, by the manual's numerical rank."""
        binds = self.is_bounded and not self.get("is_slack")
        is_free = (self.factors == 0) | (not (self.get("lam") or self.get("ridge") or binds))
        is_free &= np.isfinite(self.factors) & ~(self.has_l1 & bool(self.get("l1")))
        free = np.array([column for group in compress(self.groups, is_free) for column in group], int)
        X = (self.A - self.means)[:, free] * np.sqrt(self.weights)[:, None]
        lengths = np.sqrt(np.square(X).sum(axis=0))
        free, X, lengths = free[lengths > 0], X[:, lengths > 0], lengths[lengths > 0]
        _, values, directions = np.linalg.svd((X / lengths).astype(float))
        dropped = directions[np.count_nonzero(values > 1e-12 * values.max(initial=0)) :]
        change = np.zeros(len(coef), np.longdouble)
        change[free] = dropped @ (lengths * coef[free]) @ dropped / lengths
        return coef - change, intercept + self.means @ change

    @property
    def is_bounded(self):
        return self.get("l1_bound") is not None or self.get("energy") is not None

    def _fit(self, coef, intercept, origin, offset=None, centred=False):
        """A b + intercept - origin. If that cancels, it is summed in rational arithmetic."""
        used = np.flatnonzero(coef)
        A, coef, origin = self.A[:, used], coef[used], origin + np.zeros_like(self.y)
        if offset is not None:
            A, coef = np.column_stack([A, offset]), np.append(coef, 1)
        fit = A @ coef + intercept - origin
        fit -= np.average(fit, weights=self.weights) if centred else 0
        if (np.abs(A) @ np.abs(coef) + np.abs(origin)).max() <= 1e4 * np.abs(fit[self.weights > 0]).max():
            return fit
        fit = exact_product(np.column_stack([A, np.ones(len(A)), -origin]), np.append(coef, [intercept, 1]))
        weights = _exact(self.weights)
        return in_extended_precision(fit - weights @ fit / weights.sum() if centred else fit)

    def _length(self, group, coef):
        if not self.get("orthonormalize"):
            return np.sqrt(np.sum((self.scales * coef)[group] ** 2))
        fit = self._fit(np.where(np.isin(np.arange(len(coef)), group), coef, 0), 0, 0, centred=True)
        return np.sqrt(np.average(fit**2, weights=self.weights))

    def _loss(self, coef, intercept):
        if self.terms:
            # Only differences within a risk set count, and what its rows share may be far larger.
            fit, rounded = self.A @ coef + self.offset, np.asarray
            if (np.abs(self.A) @ np.abs(coef) + np.abs(self.offset)).max() > 1e4:
                used = np.flatnonzero(coef)
                fit, rounded = (
                    exact_product(self.A[:, used], coef[used]) + _exact(self.offset),
                    in_extended_precision,
                )
            return sum(
                weight * _divergence(outcome, rounded(fit[rows] - fit[rows].max()) + np.log(factors))
                for weight, rows, factors, outcome in self.terms
            )
        used = self.weights > 0
        fit = self._fit(coef, intercept, 0 if self.has_link else self.y, self.offset)[used]
        if self.power:
            with np.errstate(over="ignore", invalid="ignore"):
                losses = _log_link_losses(self.y[used], fit, self.power)
        elif self.has_link:
            losses = np.logaddexp(0, (1 - 2 * self.y[used]) * fit)
        else:
            inner = np.minimum(np.abs(fit), self.get("huber_delta") or np.inf)
            losses = inner * (np.abs(fit) - inner / 2)
        return self.weights[used] @ losses

    def objective(self, coef, intercept):
        coef = np.array(coef, dtype=np.longdouble)
        total, delta = self._loss(coef, intercept), self.get("delta")
        for group, factor, has_l1 in zip(self.groups, self.factors, self.has_l1, strict=True):
            size = length = self._length(group, coef)
            if self.get("smooth") == "huber":
                size = length**2 / (2 * delta) if length <= delta else length - delta / 2
            elif self.get("smooth"):
                size = length**2 / (np.hypot(length, delta) + delta)
            if length:
                total += np.longdouble(self.get("lam") or 0) * factor * size
                total += self.get("ridge", 0) * (factor > 0) * length**2 / 2
            total += self.get("l1", 0) * has_l1 * np.abs(coef * self.scales)[group].sum()
        return total

    def norm_and_length(self, coef, intercept):
        """The penalty without lambda, and the length of the residual."""
        coef = np.array(coef, dtype=np.longdouble)
        lengths = np.array([self._length(group, coef) for group in self.groups])
        return lengths[lengths > 0] @ self.factors[lengths > 0], np.sqrt(2 * self._loss(coef, intercept))

    @property
    def fit_size(self):
        return 1 if self.has_link else max(np.abs(self.y).max(), np.abs(self.offset).max()) or 1

    def is_modest(self, coef):
        """Coefficients 1e10 times the data's scale lean on columns that count as dependent."""
        return np.abs(self.A - self.means).max(axis=0) @ np.abs(coef) <= 1e10 * self.fit_size

    @property
    def null_objective(self):
        """About the loss of a fit that is right to no digit. One rounding of the data is a share of it."""
        if self.terms:
            return max(self.weights.sum(), self._loss(np.zeros(self.A.shape[1]), 0))
        if self.power:
            magnitudes = 1 + np.abs(np.log(self.y, where=self.y > 0, out=0 * self.y))
            return self.weights @ (self.y ** (2 - self.power) * magnitudes**2)
        return self._loss(np.zeros(self.A.shape[1]), 0)

    def _origin_and_size(self):
        """An intercept to start from, and the scale of the fit's changes."""
        if self.power:
            rates = self.weights * np.exp((1 - self.power) * self.offset)
            ratio = (rates @ self.y) / (rates @ np.exp(self.offset))
            return np.log(ratio) if self.centre and ratio else 0, 1
        if self.has_link:
            return 0, 1
        origin = np.average(self.y - self.offset, weights=self.weights) if self.centre else 0
        return origin, np.sqrt(np.average((self.y - self.offset - origin) ** 2, weights=self.weights)) or 1

    def _conic_partial_likelihood(self, change):
        """A term's log-sum-exp is the least level at which its exponentials sum to at most 1."""
        weights, risk_sets, factors, outcomes = zip(*self.terms, strict=True)
        shares = (np.array(weights) / self.weights.sum()).astype(float)
        logs = [self.offset[rows] + np.log(own) for rows, own in zip(risk_sets, factors, strict=True)]
        logs = np.concatenate([own - own.max() for own in logs]).astype(float)
        terms = np.repeat(np.arange(len(shares)), list(map(len, risk_sets)))
        of_term = scipy.sparse.eye_array(len(shares), format="csr")[terms]
        fits = scipy.sparse.eye_array(change.size, format="csr")[np.concatenate(risk_sets)] @ change
        levels = cvxpy.Variable(len(shares))
        self._cones = [of_term.T @ cvxpy.exp(fits + logs - of_term @ levels) <= 1]
        return shares @ levels - (shares[terms] * np.concatenate(outcomes)).astype(float) @ fits

    def _conic_loss(self, change, origin, size):
        """The loss at origin + offset + size*change, less a constant, and the unit that it is in."""
        used, total = np.flatnonzero(self.weights), self.weights.sum()
        if self.terms:
            return self._conic_partial_likelihood(change), total
        y, shares, change = self.y[used], self.weights[used] / total, change[used]
        start = origin + self.offset[used]
        if self.power:
            falling = shares * y * np.exp((1 - self.power) * start)
            rising = shares * np.exp((2 - self.power) * start)
            unit, loss = falling.sum() + rising.sum(), 0
            for parts, rate, sign in ((falling, 1 - self.power, -1), (rising, 2 - self.power, 1)):
                rows = np.flatnonzero(parts)
                terms = cvxpy.exp(rate * change[rows]) / abs(rate) if rate else sign * change[rows]
                loss += (parts[rows] / unit).astype(float) @ terms if len(rows) else 0
            return loss, unit * total
        shares = shares.astype(float)
        if self.has_link:
            margins = cvxpy.multiply(1 - 2 * y.astype(float), change + start.astype(float))
            return shares @ cvxpy.logistic(margins), total
        misses = ((y - start) / size).astype(float) - change
        if self.loss == "huber":
            width = float(min(self.get("huber_delta") / size, 1e6))
            return shares @ cvxpy.huber(misses, width) / (2 * min(width, 1)), size**2 * total * min(width, 1)
        self._misses = cvxpy.multiply(np.sqrt(shares), misses)
        return cvxpy.sum_squares(self._misses) / 2, size**2 * total

    def solve(self):
        """Return Clarabel's coefficients and intercept, made feasible, or None if it fails.

        It is given unit columns and a unit response, whatever the scales of the problem.
        """
        X = self.A - self.means
        origin, size = self._origin_and_size()
        lengths = np.sqrt(np.average(X**2, axis=0, weights=self.weights))
        units = np.where(lengths > 0, size / np.where(lengths > 0, lengths, 1), 0)
        t = cvxpy.Variable(len(units))
        constant = cvxpy.Variable() if self.centre and not self.terms else cvxpy.Constant(0)
        total, unit = self._conic_loss((X * units / size).astype(float) @ t + constant, origin, size)
        metrics = [self._metric(group) * units[group] for group in self.groups]
        reaches = np.array([np.abs(metric).max() for metric in metrics])
        is_dead = np.isinf(self.factors) | (reaches == 0)
        dead = [column for group in compress(self.groups, is_dead) for column in group]
        constraints = self._cones + [t >= 0] * bool(self.get("positive")) + ([t[dead] == 0] if dead else [])
        units[dead], reaches[is_dead] = 0, 1
        charges = np.where(is_dead, 0, self.factors) * reaches
        if self.get("groups") is None:
            norms = sums = cvxpy.abs(t)
            squares = cvxpy.square(t)
        else:
            blocks = [metric / reach for metric, reach in zip(metrics, reaches, strict=True)]
            images = as_table(blocks, self.groups, t)
            norms = cvxpy.norm(images, axis=0)
            sums, squares = cvxpy.sum(cvxpy.abs(images), axis=0), cvxpy.sum(cvxpy.square(images), axis=0)
        sizes, widths = norms, np.where(is_dead, 1, self.get("delta", 0) / reaches).astype(float)
        if self.get("smooth") == "huber":
            inner = cvxpy.Variable(len(widths))
            sizes = cvxpy.multiply(cvxpy.square(inner), 0.5 / widths) + cvxpy.abs(t - inner)
        elif self.get("smooth"):
            sizes = cvxpy.norm(cvxpy.vstack([t, widths]), axis=0)
        for strength, factors, terms in (
            (self.get("lam"), charges, sizes),
            (self.get("ridge"), (~is_dead & (self.factors > 0)) * reaches**2 / 2, squares),
            (self.get("l1"), (~is_dead & self.has_l1) * reaches, sums),
        ):
            total += (strength / unit * factors).astype(float) @ terms if strength else 0
        if self.get("l1_bound"):
            used_share = (charges / self.get("l1_bound")).astype(float) @ norms
            constraints.append(used_share <= 1)
        if self.get("energy") is not None:
            radius = float(np.sqrt(self.get("energy") / unit))
            constraints.append(cvxpy.norm(self._misses) <= radius if radius else self._misses == 0)
            typical = np.median(charges[charges > 0]) if charges.any() else 1
            total = (charges / typical).astype(float) @ norms
        if not is_solved(total, constraints):
            return None
        values = np.maximum(t.value, 0) if self.get("positive") else t.value.copy()
        if self.get("l1_bound"):
            t.value = values
            values[np.array(self.factors) > 0] /= max(used_share.value, 1)
        coef = values * units
        return coef, origin + size * constant.value - self.means @ coef

    def is_separated(self):
        """By a linear program on every row: whether the unpenalized columns leave no optimum."""
        from scipy.optimize import linprog

        used, is_free = self.weights > 0, (np.array(self.factors) == 0) | (not self.get("lam"))
        origin = self.A[used][0] if self.centre else 0  # The rounding of a mean could pass for a direction.
        X = (self.A - origin)[used][:, is_free].astype(float)
        X = X[:, np.abs(X).max(axis=0) > 0]
        X = X / np.abs(X).max(axis=0)
        if X.size and not self.get("positive"):
            # The program's tolerance would pass a combination of columns that is merely short.
            directions, values, _ = np.linalg.svd(X, full_matrices=False)
            X = directions[:, values > 1e-12 * values[0]]
        bounds = [(0 if self.get("positive") else -1, 1)] * X.shape[1] + [(-1, 1) if self.centre else (0, 0)]
        X, y = np.column_stack([X, np.ones(len(X))]), self.y[used].astype(float)
        signs = -1.0 * (y == 0) if self.power else 2 * y - 1
        margins, ties = X * signs[:, None], X * (signs == 0)[:, None]
        zeros = np.zeros(len(X))
        best = linprog(-margins.sum(axis=0), -margins, zeros, ties, zeros, bounds=bounds)
        # It may also break each row's condition by 1e-7, which is far from a tie.
        return -best.fun > 1e-6 and max(-(margins @ best.x).min(), np.abs(ties @ best.x).max()) <= 1e-12

    def optimum(self):
        return float(self.objective(*self.solve()))


class OutputsReference(Reference):
    """A joint or a multinomial problem, with its Kronecker product written out."""

    def __init__(self, A, y, **options):
        is_labels = options.get("loss") == "multinomial"
        self.table = np.array(np.unique(y)[:, None] == y if is_labels else y.T, np.longdouble)
        self.singles = [Reference(A, row, **options | {"loss": "squared"}) for row in self.table]
        count, width = len(self.table), A.shape[1]
        super().__init__(A, self.table[0], **{"groups": np.arange(width)} | options)
        copies = [[output * width + group for output in range(count)] for group in self.groups]
        if self.get("joint"):
            self.groups = list(map(np.concatenate, copies))
        else:
            self.groups = [group for own in copies for group in own]
            self.factors, self.has_l1 = self.factors.repeat(count), self.has_l1.repeat(count)
        self.means = np.kron(np.eye(count), self.means + 0 * self.A)
        self.A, self.y = np.kron(np.eye(count), self.A), self.table.ravel()
        self.scales, self.weights, self.offset = (
            np.tile(vector, count) for vector in (self.scales, self.weights, self.offset)
        )
        self._constants = cvxpy.Variable((count, 1)) if self.centre else cvxpy.Constant(np.zeros((count, 1)))

    def _loss(self, coef, intercept):
        count, weights = len(self.table), self.singles[0].weights
        table, constants = coef.reshape(count, -1), intercept + np.zeros(count, np.longdouble)
        if not self.has_link:
            parts = zip(self.singles, table, constants, strict=True)
            return sum(single._loss(own, constant) for single, own, constant in parts)
        # Only the outputs' differences count, and what they share may be far larger.
        A = np.column_stack([self.singles[0].A, np.ones(len(weights))])
        fit = exact_product(A, np.vstack([table.T, constants])).T
        leads = in_extended_precision(fit - fit[self.table.argmax(axis=0), np.arange(len(weights))])
        others = np.where(self.table > 0, -np.inf, leads)
        return weights[weights > 0] @ np.logaddexp(0, np.logaddexp.reduce(others))[weights > 0]

    def without_dependent(self, coef, intercept):
        parts = zip(self.singles, coef.reshape(len(self.singles), -1), intercept, strict=True)
        table, intercepts = zip(*(single.without_dependent(*own) for single, *own in parts), strict=True)
        return np.concatenate(table), np.array(intercepts)

    def _origin_and_size(self):
        if self.has_link:
            return 0, 1
        origins = np.array([single._origin_and_size()[0] for single in self.singles])
        origin = origins.repeat(self.table.shape[1])
        return origin, np.sqrt(np.average((self.y - self.offset - origin) ** 2, weights=self.weights)) or 1

    def _conic_loss(self, change, origin, size):
        table = cvxpy.reshape(change, self.table.shape, "C") + self._constants
        if not self.has_link:
            return super()._conic_loss(cvxpy.vec(table, "C"), origin[self.weights > 0], size)
        weights = self.singles[0].weights
        losses = cvxpy.log_sum_exp(table, axis=0) - cvxpy.sum(
            cvxpy.multiply(self.table.astype(float), table), 0
        )
        return (weights / weights.sum()).astype(float)[weights > 0] @ losses[weights > 0], weights.sum()

    def solve(self):
        found = super().solve()
        if found is None:
            return None
        coef, constants = found
        shifts = self._origin_and_size()[1] * self._constants.value[:, 0]
        return coef, constants[:: self.table.shape[1]] + shifts


def reference_of(A, y, **options):
    has_outputs = options.get("joint") or options.get("loss") == "multinomial"
    return (OutputsReference if has_outputs else Reference)(A, y, **options)


def statement_of(fit, A, y, row_weights=None, offset=None):
    y = np.asarray(y if fit.labels is None else np.searchsorted(fit.labels, y), dtype=float)
    weights = np.ones(len(y)) if row_weights is None else np.asarray(row_weights, dtype=float)
    offset = None if offset is None else np.asarray(offset, dtype=float)
    problem, response = fit.certificate.problem, y.reshape(len(y), -1)
    response = with_unseen_filled(response, weights, problem["options"]["loss"])
    masks, weights = (weights, np.ones(len(y))) if weights.ndim == 2 else (None, weights)
    return Statement(
        in_memory(A),
        response,
        weights,
        problem["options"],
        offset,
        strata=fit.strata,
        outputs=problem["outputs"],
        is_pursuit=fit.certificate.solver not in ("lasso", "group-lasso"),
        masks=masks,
    )


def claims_of(fit):
    table, undecided = fit.model.rows.to_scipy(), None if fit.undecided is None else fit.undecided.tolist()

    def coefficients(numbers):
        return table[numbers].toarray()

    reported = undecided, fit.stand_ins, fit._profile, fit.dual_vectors
    return Claimed(fit.certificate.to_dict(), fit.points, fit.model.intercepts, coefficients, *reported)


def certified(fit, A, y, coef, intercept, row_weights=None, offset=None):
    """What `certify` says of other coefficients, in the problem of a fit."""
    return audit(
        statement_of(fit, A, y, row_weights, offset), np.ravel(coef), intercept, fit.certificate.lam, 1
    )


def failures(fit, A, y, row_weights=None, offset=None):
    """What `verify` holds against a fit."""
    return check_claims(statement_of(fit, A, y, row_weights, offset), claims_of(fit)).failures

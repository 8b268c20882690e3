"""Hostile problems that are large enough for rounded copies, Gram matrices and thousands of nonzeros."""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import sparsefit
from hostile_problems import ORDERS, flawed_data, on_disk

_KINDS = np.float64, np.float64, np.float32


class PlainProblem:
    """The textbook gap in extended precision: the primal, less the dual at the rescaled residual."""

    def __init__(self, A, y, options):
        self.get, self.y = options.get, np.asarray(y, np.longdouble)
        self.weights = np.asarray(self.get("row_weights", np.ones(len(y))), np.longdouble)
        self.has_intercept = self.get("intercept") or self.get("standardize")
        A = A if scipy.sparse.issparse(A) else getattr(A, "A", A)
        self.A, shares = A.astype(np.longdouble), self.weights / self.weights.sum()
        self.means = shares @ self.A * bool(self.has_intercept)
        if not scipy.sparse.issparse(A):
            self.A -= self.means
        self.scales = np.ones(A.shape[1], np.longdouble)
        if self.get("standardize"):
            variances = shares @ self.A**2 - (shares @ self.A) ** 2
            self.scales = np.sqrt(np.where(variances > 0, variances, 1))

    def _lengths(self, values):
        return np.sqrt(np.sum(values.reshape(-1, self.get("group_size", 1)) ** 2, axis=1))

    def _loss(self, fit):
        """Each row's loss, its negative derivative, and its curvature."""
        y, loss = self.y, self.get("loss")
        if loss == "logistic":
            means = np.exp(-np.logaddexp(0, -fit))
            return np.logaddexp(0, (1 - 2 * y) * fit), y - means, means * (1 - means)
        if loss == "poisson":
            return np.exp(fit) - y * fit + _x_log_x(y) - y, y - np.exp(fit), np.exp(fit)
        width = self.get("huber_delta", np.inf)
        clipped = np.clip(y - fit, -width, width)
        return clipped * (y - fit - clipped / 2), clipped, np.where(np.abs(y - fit) < width, 1, 1e-9)

    def _dual_terms(self, theta):
        """Minus the conjugate of each row's loss at -theta."""
        y, loss = self.y, self.get("loss")
        if loss == "logistic":
            return -_x_log_x(y - theta) - _x_log_x(1 - y + theta)
        if loss == "poisson":
            return _x_log_x(y) - _x_log_x(y - theta) - theta
        return theta * (y - theta / 2)

    def fitted(self, coef, intercept):
        centring = 0 if scipy.sparse.issparse(self.A) else self.means @ coef
        return np.where(self.weights > 0, self.A @ coef + (centring + intercept), 0)  # Others may overflow.

    def residual(self, fit):
        """After a Newton step on the intercept, so that it sums to 0."""
        _, residual, curvature = self._loss(fit)
        step = (self.weights @ residual) / (self.weights @ curvature) if self.has_intercept else 0
        return residual - step * curvature

    def primal_and_gap(self, result):
        """Of its last point."""
        last = len(result.points["lambda"]) - 1
        coef = result.model.rows.dense(last).astype(np.longdouble)
        fit = self.fitted(coef, result.model.intercepts[last])
        loss, norm = self.weights @ self._loss(fit)[0], self._lengths(coef * self.scales).sum()
        residual = self.residual(fit)
        largest = self._lengths((self.weights * residual) @ self.A / self.scales).max()
        if self.get("energy"):
            reach = np.sqrt(self.get("energy") * (self.weights @ residual**2))
            return norm, norm - (self.weights @ (residual * self.y) - reach) / largest
        if self.get("l1_bound"):
            return loss, loss - self.weights @ self._dual_terms(residual) + self.get("l1_bound") * largest
        lam = result.points["lambda"][last]
        scale = max(
            1, largest / lam, np.abs(residual[self.weights > 0]).max() / self.get("huber_delta", np.inf)
        )
        dual = self.weights @ self._dual_terms(residual / scale)
        return loss + lam * norm, loss + lam * norm - dual


def _x_log_x(values):
    return values * np.log(np.where(values > 0, values, 1))


def _posed(random, fit):
    """The solver's name, a response about this fit, and the options but for the level."""
    loss = str(random.choice(["squared"] * 4 + ["logistic", "poisson", "huber"]))
    options = {"loss": loss} | ({"huber_delta": 1.0} if loss == "huber" else {})
    y = fit + random.standard_normal(len(fit)) * (random.choice([0.01, 1]) if loss == "squared" else 1)
    if loss == "logistic":
        y = 1.0 * (y > 0)
    elif loss == "poisson":
        y = 1.0 * random.poisson(np.exp(fit.clip(max=3)))
    if random.uniform() < 0.6:
        options[str(random.choice(["intercept", "standardize"]))] = True
    if random.uniform() < 0.3:
        options["row_weights"] = random.choice([0, 0.5, 1, 3], len(y))
    if random.uniform() < 0.2:
        options["tol"] = 1e-10
    if random.uniform() < 0.3:
        return "group-lasso", y, options | {"group_size": int(random.choice([2, 10]))}
    return "lasso", y, options


def _with_ties(random, A, y, options, fit):
    """Move unused columns along the residual, until they miss or pass the threshold by very little."""
    size = options.get("group_size", 1)
    unused = np.flatnonzero(~fit.coef.reshape(-1, size).any(axis=1))
    groups = random.choice(unused, min(random.choice([1, 10, 100]), len(unused)), replace=False)
    columns = np.add.outer(size * groups, np.arange(size)).ravel()
    margins = random.choice([-1, 1], len(groups)) * 10.0 ** random.uniform(-12, -2, len(groups))
    used = np.flatnonzero(fit.coef)
    support = PlainProblem(A[:, used], y, options)
    residual = support.residual(support.fitted(fit.coef[used], fit.intercept))
    weighted = support.weights * residual
    for _ in range(12 if options.get("standardize") else 1):  # Moving a column changes its scale.
        tied = PlainProblem(A[:, columns], y, options)
        found = (weighted @ tied.A / tied.scales).reshape(-1, size)
        wanted = found * (options["lam"] * (1 + margins) / np.linalg.norm(found, axis=1))[:, None]
        A[:, columns] += np.outer(residual, (wanted - found).ravel() * tied.scales / (weighted @ residual))


def _dense(random, rows, columns, kind):
    A = random.standard_normal((rows, columns), kind)
    A += random.choice([0, 0, 1, 3]) * random.standard_normal((rows, 1), kind)
    true = random.choice(columns, random.choice([3, 30]), replace=False)
    fit = A[:, true] @ random.standard_normal(len(true))
    name, y, options = _posed(random, 2 * fit / fit.std())
    if random.uniform() < 0.4:  # Where such a row has no weight, it sets only the range of its column.
        spoiled = np.append(true[:2], random.integers(columns, size=random.choice([1, columns // 2])))
        hit = random.integers(random.choice([1, rows]), size=len(spoiled))
        A[hit, spoiled] *= 10.0 ** random.uniform(1, 7 if "row_weights" in options else 3, len(spoiled))
    if random.uniform() < 0.3 and options.keys() & {"intercept", "standardize"}:
        A += 10.0 ** random.uniform(0, np.finfo(kind).precision // 2, columns)
    if random.uniform() < 0.3:
        A *= 10.0 ** (random.uniform(-1, 1, columns) * random.choice([1, 3]))
    if random.uniform() < 0.2:
        A *= 10.0 ** (random.uniform(-1, 1) * np.finfo(kind).maxexp / 10)
    if options["loss"] == "squared" and name == "lasso" and random.uniform() < 0.25:
        options.pop("tol", None)
        return "omp", A, y, options | {"steps": 20}
    probe = sparsefit.solve(name, A, y, lambda_ratio=random.choice([0.5, 0.2, 0.05]), **options)
    options["lam"] = probe.certificate.lam
    if random.uniform() < 0.5:
        _with_ties(random, A, y, options, probe)
    return name, A, y, _in_any_form(random, name, options, probe)


def _in_any_form(random, name, options, probe):
    """At times the bound that this penalized fit meets, in place of its lambda."""
    if options["loss"] != "squared" or random.uniform() < 0.7:
        return options
    energy, lam = probe.certificate.residual_energy, options.pop("lam")
    if name == "lasso" and random.uniform() < 0.5:
        return options | {"l1_bound": (probe.certificate.primal - energy / 2) / lam}
    return options | {"energy": energy}


def _with_thousands_of_nonzeros(random):
    rows = int(random.choice([6000, 12000, 40000], p=[0.6, 0.3, 0.1]))
    columns = int(rows * random.choice([0.3, 1, 1.5]))
    entries = random.standard_normal(5 * columns) + random.choice([0, 1])
    places = random.integers(rows, size=5 * columns), np.arange(5 * columns) // 5
    A = scipy.sparse.csc_array((entries, places), (rows, columns))
    coef = 0.4 * random.standard_normal(columns) * (random.uniform(size=columns) < 0.3)
    name, y, options = _posed(random, A @ coef)
    probe = sparsefit.solve(name, A, y, lambda_ratio=random.choice([0.03, 0.1]), **options | {"tol": 1e-2})
    options = _in_any_form(random, name, options | {"lam": probe.certificate.lam}, probe)
    is_operator = random.uniform() < 0.3 and "standardize" not in options
    return name, aslinearoperator(A) if is_operator else A, y, options


def large_problem(random):
    """Most are dense and wide, and just large enough for an eight-bit copy."""
    shape = random.choice(["wide", "tall", "sparse"], p=[0.8, 0.14, 0.06])
    if shape == "sparse":
        return _with_thousands_of_nonzeros(random)
    kind, short = random.choice(_KINDS), int(random.choice([50, 130, 301]))
    long = 10 * (210_000 // short)
    sides = (short, long) if shape == "wide" else (long, short // 10 * 10)
    name, A, y, options = _dense(random, *sides, kind)
    A = ORDERS[random.integers(2)](A)
    return name, on_disk(A) if random.uniform() < 0.25 else A, y, options


def middling_problem(random):
    """The same faults and ties, in a hundredth of the entries."""
    rows, columns = random.choice([50, 130]), random.choice([300, 600])
    name, A, y, options = _dense(random, rows, columns, random.choice(_KINDS))
    return name, ORDERS[random.integers(2)](A), y, options


def with_many_groups(random):
    """Flawed data with so many groups in use that descent takes them, and solves for their lengths."""
    _, A, y = flawed_data(random, random.choice([60, 130, 250]), random.choice([120, 360]))
    options = {"group_size": int(random.choice([2, 3, 5, 12]))}
    if np.abs(A).min() > 10 or random.uniform() < 0.5:
        options[str(random.choice(["intercept", "standardize"]))] = True
    if random.uniform() < 0.3:
        options["row_weights"] = random.choice([0, 0.5, 1, 3], len(y))
    A = (*ORDERS, scipy.sparse.csc_array)[random.integers(2 + (np.abs(A).min() < 10))](A)
    top = sparsefit.group_lasso(A, y, lambda_ratio=1, **options).certificate.lambda_max
    return "group-lasso", A, y, options | {"lam": top * random.choice([0.1, 0.03, 0.01, 0.001])}

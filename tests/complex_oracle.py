"""Independent answers in complex numbers: a conic solver, the objective, and the pursuits as plain loops."""

from itertools import compress

import cvxpy
import numpy as np

from oracle import as_table, dense, exact_product, in_extended_precision, is_solved


def complex_normal(random, *shape):
    return random.standard_normal(shape) + 1j * random.standard_normal(shape)


class ComplexReference:
    """A problem written out plainly. Coefficients are a row for each response."""

    def __init__(self, A, y, **options):
        self.A, self.get = np.array(dense(A), complex), options.get
        self.y = np.array(y, complex).reshape(len(self.A), -1)
        self.weights = np.array(options.get("row_weights", np.ones(len(self.A))), np.longdouble)
        self.centre = options.get("intercept", self.get("standardize"))
        self.origin = np.argmax(self.weights)
        self.columns, means = self._centred(self.A)
        deviations = np.sqrt(np.average(np.abs(self.columns) ** 2, axis=0, weights=self.weights))
        varies = deviations > 16 * 2.0**-52 * np.maximum(np.abs(means.real), np.abs(means.imag))
        self.scales = np.where(varies & bool(self.get("standardize")), deviations, 1)
        self.responses = self._centred(self.y)[0] if self.centre else self.y.astype(np.clongdouble)
        self.columns = self.columns if self.centre else self.A.astype(np.clongdouble)
        labels = np.asarray(options.get("groups", np.arange(self.A.shape[1])))
        self.groups = [np.flatnonzero(labels == label) for label in dict.fromkeys(labels.tolist())]
        self.factors = np.array(options.get("penalty_weights", np.ones(len(self.groups))), float)
        self.factors[[group[0] in options.get("unpenalized", ()) for group in self.groups]] = 0
        lam, ratio = np.longdouble(self.get("lam") or 0), self.get("l1_ratio", 1)
        self.lam, self.ridge = lam * ratio, self.get("ridge", 0) + lam * (1 - ratio)
        self.means = means if self.centre else 0 * means
        self.fit_size = np.abs(self.responses).max()
        self.null_objective = (self.weights @ np.abs(self.responses) ** 2).sum() / 2

    def _centred(self, table):
        moved = table.astype(np.clongdouble) - table[self.origin]
        means = np.average(moved, axis=0, weights=self.weights)
        return moved - means, means + table[self.origin]

    def energy(self, coef, intercept=None):
        """With the best intercept, unless one is given."""
        coef, total = np.atleast_2d(coef).astype(complex), 0
        constants = np.zeros(len(coef)) + (0 if intercept is None else intercept)
        for own, constant, response in zip(coef, constants, self.y.T, strict=True):
            table = np.column_stack([self.A, np.ones(len(self.A)), response])
            values = np.append(own, [constant, -1])
            for parts in ([values.real, -values.imag], [values.imag, values.real]):
                misses = exact_product(np.hstack([table.real, table.imag]), np.concatenate(parts))
                has_best = self.centre and intercept is None
                misses = in_extended_precision(misses - misses[self.origin] if has_best else misses)
                total += self.weights @ (self._centred(misses)[0].real if has_best else misses) ** 2
        return total

    def _lengths(self, coef):
        sizes = np.abs(np.atleast_2d(coef)) * self.scales
        return np.array([np.sqrt(np.sum(sizes[:, group] ** 2)) for group in self.groups])

    def norm(self, coef):
        lengths = self._lengths(coef)
        return lengths[lengths > 0] @ self.factors[lengths > 0]

    def norm_and_length(self, coef, intercept):
        return self.norm(coef), np.sqrt(self.energy(coef, intercept))

    def is_modest(self, coef):
        return np.max(np.abs(coef) @ np.abs(self.A - self.means).max(axis=0)) <= 1e10 * self.fit_size

    def objective(self, coef, intercept=None):
        if self.get("energy") is not None:
            return self.norm(coef)
        squares = np.sum(self._lengths(coef)[self.factors > 0] ** 2)
        return self.energy(coef, intercept) / 2 + self.lam * self.norm(coef) + self.ridge / 2 * squares

    def solve(self):
        """The coefficients and None for the best intercept; or None if the conic solver fails."""
        roots, size = np.sqrt(self.weights)[:, None], np.sqrt(2 * self.null_objective) or 1
        columns = roots * self.columns / self.scales
        units = np.ones(columns.shape[1], np.longdouble)
        for group in self.groups:
            units[group] = np.sqrt(np.sum(np.abs(columns[:, group]) ** 2, axis=0)).max() or 1
        # The variables are the real parts and then the imaginary parts, with a column for each response.
        width, count = len(units), self.y.shape[1]
        values = cvxpy.Variable(2 * width * count)
        matrix, responses = (columns / units).astype(complex), (roots * self.responses / size).astype(complex)
        doubled = np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])
        fits = doubled @ cvxpy.reshape(values, (2 * width, count), "F")
        misses = np.vstack([responses.real, responses.imag]) - fits
        places = [np.add.outer(width * np.arange(2 * count), group).ravel() for group in self.groups]
        images = as_table([np.eye(len(place)) for place in places], places, values)
        is_dead, lightest = np.isinf(self.factors), units.min()
        factors, group_units = np.where(is_dead, 0, self.factors), units[[own[0] for own in self.groups]]
        constraints = [images[:, is_dead] == 0] if is_dead.any() else []
        norm = (factors * lightest / group_units).astype(float) @ cvxpy.norm(images, axis=0)
        objective = cvxpy.sum_squares(misses) / 2 + float(self.lam / size / lightest) * norm
        if self.ridge:
            ridges = (self.ridge * (factors > 0) / group_units**2).astype(float)
            objective += ridges @ cvxpy.sum(cvxpy.square(images), axis=0) / 2
        if self.get("l1_bound") is not None:
            constraints.append(norm <= float(self.get("l1_bound") * lightest / size))
        if self.get("energy") is not None:
            objective = norm
            constraints.append(cvxpy.norm(cvxpy.vec(misses, "C")) <= float(self.get("energy") ** 0.5 / size))
        if not is_solved(objective, constraints):
            return None
        parts = values.value.reshape(count, 2, width)
        coef = ((parts[:, 0] + 1j * parts[:, 1]) * size / units / self.scales).astype(complex)
        for group in compress(self.groups, np.isinf(self.factors)):
            coef[:, group] = 0
        if self.get("l1_bound") is None or self.norm(coef) <= self.get("l1_bound"):
            return coef, None
        return coef * float(self.get("l1_bound") / self.norm(coef)) * (1 - 1e-15), None


def plain_pursuit(name, A, Y, steps, lam=0.0):
    """The coefficients, with a row for each column of Y, and the atoms in the order taken."""
    norms = np.linalg.norm(A, axis=0)
    coef, taken = np.zeros((A.shape[1], Y.shape[1]), complex), []
    for _ in range(steps):
        correlations = A.conj().T @ (Y - A @ coef)
        lengths = np.linalg.norm(correlations, axis=1)
        atom = int(np.argmax((lengths - lam / 2) / norms))
        taken.append(atom)
        if name == "omp":
            coef[taken] = np.linalg.lstsq(A[:, taken], Y)[0]
        else:
            coef[atom] += correlations[atom] * (1 - lam / 2 / lengths[atom]) / norms[atom] ** 2
    return coef.T, taken

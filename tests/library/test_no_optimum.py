"""Multinomial and Cox problems without an optimum, against a linear program on every pair of conditions."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog

import sparsefit


def label_margins(X, y, weights):
    """A row for each row and label, on the coefficients of one label after another."""
    unit = np.eye(y.max() + 1)
    return np.array([np.kron(unit[y[i]] - other, X[i]) for i in np.flatnonzero(weights) for other in unit])


def risk_margins(X, y, weights, strata):
    """A row for each event and each row at risk then."""
    (times, events), used = y.T, weights > 0
    pairs = (times[:, None] <= times) & (strata[:, None] == strata) & np.outer(used * events > 0, used)
    first, second = np.nonzero(pairs)
    return X[first] - X[second]


def can_escape(margins, positive=False):
    bounds = (0 if positive else -1, 1)
    return linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=bounds).fun < -1e-7


def random_problem(seed, loss):
    """Whole numbers make exact ties, and so separation in part."""
    random = np.random.default_rng(seed)
    n, p = random.integers(7, 30 if loss == "multinomial" else 16), random.integers(1, 5)
    A = random.integers(-1, 3, (n, p)).astype(float) if seed % 3 else random.standard_normal((n, p))
    weights = random.choice([0, 1, 1, 2.5], n) if seed % 2 else np.ones(n)
    weights[:3] = 1
    free = np.arange(p) if seed % 5 < 3 else np.arange((p + 1) // 2)
    options = {"loss": loss, "row_weights": weights, "standardize": bool(random.integers(2))}
    options |= {"lam": 0.0} if len(free) == p else {"lam": 0.5, "unpenalized": free.tolist()}
    signal = A @ random.standard_normal((p, 3)) * random.choice([0.3, 3, 10])
    if loss == "multinomial":
        y = (signal + random.gumbel(size=(n, 3))).argmax(axis=1)
        y[:3] = 0, 1, 2
        options |= {"intercept": bool(random.integers(2)), "joint": bool(random.integers(2))}
        margins = label_margins(np.c_[A[:, free], np.full(n, options["intercept"])], y, weights)
    else:
        ranks = np.argsort(np.argsort(signal[:, 0] + random.gumbel(size=n)))
        y = np.c_[ranks // random.integers(1, 3), random.uniform(size=n) < 0.6].astype(float)
        y[0, 1] = 1
        strata = random.integers(random.integers(1, 3), size=n)
        options |= {"strata": strata, "ties": random.choice(["efron", "breslow"]), "positive": seed % 7 == 0}
        margins = risk_margins(A[:, free], y, weights, strata)
    return sp.csc_array(A) if seed % 4 == 0 else A, y, options, free, margins


def compare_with_program(seed, loss):
    A, y, options, free, margins = random_problem(seed, loss)
    fit = sparsefit.lasso(A, y, **options)
    assert (fit.status == "no-optimum") == can_escape(margins, options.get("positive")), seed
    if fit.status == "no-optimum":
        assert not sparsefit.verify(fit, A, y).failures, seed
        proof = fit.certificate.separation
        direction = np.zeros((*np.shape(proof["intercept"]), len(free)))
        direction[..., np.array(proof["columns"]) - 1] = proof["direction"]
        if loss == "multinomial":
            direction = np.c_[direction, proof["intercept"]]
        moves = margins @ direction.ravel()
        assert moves.max() > 0
        assert moves.min() >= -1e-11 * moves.max()
    return fit


@pytest.mark.parametrize("loss", ["multinomial", "cox"])
def test_the_status_is_that_of_a_plain_linear_program(loss):
    statuses = [compare_with_program(seed, loss).status for seed in range(60)]
    assert set(statuses) == {"optimal", "no-optimum"}


def test_a_first_step_that_overshoots_proves_nothing():
    """The first to die has a level of their own, whose Newton step is about the number at risk."""
    for n in range(20, 120, 7):
        A, y = np.eye(n, 1), np.c_[np.arange(n), np.ones(n)]
        assert sparsefit.lasso(A, y, 0.0, loss="cox").status == "no-optimum"


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_only_the_columns_that_are_to_blame_are_named(origin, random):
    A = random.integers(-5, 6, (1500, 5)).astype(float)
    total = A[:, 1] + 2 * A[:, 4]
    labels = np.where(total + random.uniform(-0.5, 0.5, 1500) > 1, 2, random.integers(2, size=1500))
    fit = sparsefit.lasso(A + origin, labels, 0.0, loss="multinomial", intercept=True)
    assert fit.certificate.separation["columns"] == [2, 5]
    survival = np.c_[20 - total + random.uniform(size=1500), random.integers(2, size=1500)]
    assert sparsefit.lasso(A + origin, survival, 0.0, loss="cox").certificate.separation["columns"] == [2, 5]


def test_a_monotone_likelihood_is_blamed_on_its_own_columns(random):
    A = random.standard_normal((1000, 8))
    y = np.c_[np.exp(A[:, 2] + A[:, 5]), random.integers(2, size=1000)]
    assert sparsefit.lasso(A, y, 0.0, loss="cox").certificate.separation["columns"] == [3, 6]

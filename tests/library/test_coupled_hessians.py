"""The Hessians that couple rows or outputs, in each form that the solvers use, against plain matrices."""

import numpy as np
import pytest
import scipy.sparse
from scipy.special import logsumexp, softmax

import sparsefit
from sparsefit.convex.inner import InnerSolver
from sparsefit.convex.rounds import working_set_for
from sparsefit.design.in_memory import in_memory
from sparsefit.kernels import compiled
from sparsefit.losses.base import Targets
from sparsefit.losses.cox import CoxLoss
from sparsefit.model.data import Data
from sparsefit.options import Options


def cox_terms(time, event, weights, strata, ties):
    """Each term's weight, the logarithms of its rows' factors, and its events' shares."""
    for stratum in np.unique(strata):
        own = (strata == stratum) & (weights > 0)
        for moment in np.unique(time[own & (event == 1)]):
            tied = own & (time == moment) & (event == 1)
            for term in range(tied.sum()):
                kept = 1 - term / tied.sum() * (ties == "efron")
                factors = weights * (own & (time >= moment)) * np.where(tied, kept, 1)
                shares = weights * tied / weights[tied].sum()
                yield weights[tied].mean(), factors / (kept * weights[tied].sum()), shares


@pytest.mark.parametrize("spread", [1, 500])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_risk_sets_give_the_sums_of_their_definition(ties, spread, random):
    time, event, strata = random.integers(0, [[8], [2], [3]], (3, 60))
    weights, f = random.choice([0, 1, 2.5], 60), spread * random.normal(size=60)
    loss, gradient, hessian = 0.0, np.zeros(60), np.zeros((60, 60))
    for weight, factors, shares in cox_terms(time, event, weights, strata, ties):
        rows = np.flatnonzero(factors)
        p = np.zeros(60)
        p[rows] = softmax(f[rows] + np.log(factors[rows]))
        loss += weight * (logsumexp(f[rows], b=factors[rows]) - shares @ f)
        gradient += weight * (shares - p)
        hessian += weight * (np.diag(p) - np.outer(p, p))
    targets = Targets(np.array([time, event], float), weights, strata=strata, ties=ties)
    state, change = CoxLoss(targets).at(f[None]), random.normal(size=(1, 60))
    root = state.curvature(0).root(np.eye(60))
    assert state.values[0] == pytest.approx(loss, rel=1e-13)
    assert state.residuals[0] == pytest.approx(gradient, abs=1e-12)
    assert state.bent(change) == pytest.approx(change @ hessian, abs=1e-12)
    assert root @ root.T == pytest.approx(hessian, abs=1e-12)
    assert not state.curvature(0).root(0.1 + strata[None]).any()


def softmax_problem(A, joint, intercept, random):
    options = Options(
        loss="multinomial",
        joint=joint,
        intercept=intercept,
        row_weights=random.choice([0, 1, 2.0], A.shape[0]),
    )
    return Data.of(in_memory(A), np.arange(A.shape[0]) % 3, options, grouped=False).problem()


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csc_array])
def test_a_softmax_s_columns_gram_matrix_and_factor_agree(kind, joint, intercept, random):
    A = (1 + random.normal(size=(40, 6))) * (random.uniform(size=(40, 6)) < 0.6)
    problem = softmax_problem(kind(A), joint, intercept, random)
    state, working = problem.loss.at(random.normal(size=(1, 120))), working_set_for(problem)
    working.change(problem.penalty.everything)
    working.reweight(state.curvature(0))
    columns = np.vstack([working.multiply(np.eye(18)), np.kron(np.eye(3), np.ones(40))])
    whole = np.vstack([state.bent(column[None]) for column in columns]) @ columns.T
    expected = (
        whole[:18, :18]
        - intercept * whole[:18, 18:] @ np.linalg.pinv(whole[18:, 18:], 1e-10) @ whole[18:, :18]
    )
    span = problem.design.span(working.index, state.curvature(0))
    assert working.gram() == pytest.approx(expected, abs=1e-11)
    assert span.factor.T @ span.factor == pytest.approx(expected, abs=1e-11)
    assert span.rank == 12

    descent = compiled.Descent(working.penalty.terms, working.on_columns(False), False)
    values, gradient = np.zeros(18), expected @ random.normal(size=18)
    descent.start(values, gradient, 1e3)
    descent.solve(0.3, 1e-13, 0.0, 1e9, -1)
    correlation = np.empty(18)
    descent.write(values, correlation)
    assert values.any()
    assert correlation == pytest.approx(gradient - expected @ values, abs=1e-10)


@pytest.mark.parametrize("method", ["columns", "gram", "direct"])
@pytest.mark.parametrize("kind", [np.array, scipy.sparse.csc_array])
def test_a_joint_fit_is_the_group_lasso_on_the_kronecker_product(kind, method, random, monkeypatch):
    A = random.normal(size=(30, 41)) * (random.uniform(size=(30, 41)) < 0.6)
    Y = A[:, :9] @ random.normal(size=(9, 3)) + random.normal(size=(30, 3))
    Z = np.kron(A - A.mean(axis=0), np.eye(3))
    expected = sparsefit.group_lasso(
        Z, (Y - Y.mean(axis=0)).ravel(), 3.0, group_size=3, group_weights=np.ones(41), tol=1e-13
    )
    monkeypatch.setattr(InnerSolver, "_choose", lambda *arguments: (method, np.inf))
    fit = sparsefit.lasso(kind(A), Y, 3.0, joint=True, intercept=True, tol=1e-13)
    assert fit.status == "optimal"
    assert fit.coef.T.ravel() == pytest.approx(expected.coef, abs=1e-9)
    assert fit.intercept == pytest.approx((Y - A @ fit.coef.T).mean(axis=0))

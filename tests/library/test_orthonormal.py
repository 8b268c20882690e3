"""The bases of --orthonormalize: those of factors, and those of groups that are nearly dependent."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.preprocessing import SplineTransformer

import sparsefit
from oracle import Reference, certified, claims_of, failures, statement_of
from sparsefit.checker.exact import exact_gaps
from sparsefit.design.indicators import contrast_basis


@pytest.mark.parametrize("count", [1, 2, 7, 8, 33])
def test_contrasts_are_orthonormal(count, random):
    shares = random.dirichlet(np.ones(count + 2))
    shares[count // 2], shares[-1] = 0, shares[-1] + shares[count // 2]
    levels = shares[:-1]
    rows, columns, values = contrast_basis(levels, shares[-1])
    basis = scipy.sparse.coo_array((values, (rows, columns))).toarray()
    basis = np.pad(basis, ((0, len(levels) - len(basis)), (0, 0)))
    assert basis.T @ (np.diag(levels) - np.outer(levels, levels)) @ basis == pytest.approx(np.eye(count))


@pytest.mark.parametrize("storage", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("first_level", [0, 1])
def test_the_coding_of_a_factor_does_not_matter(storage, loss, first_level, random):
    codes, x = random.integers(9, size=(2, 150)), random.standard_normal((150, 2))
    y = random.standard_normal(9)[codes[0]] + x[:, 0] + random.standard_normal(150)
    y = (y > 0) * 1.0 if loss == "logistic" else y
    weights = random.choice([0.5, 1, 2], 150) * (codes[0] != 4)
    A = np.column_stack([np.eye(9)[codes[0], first_level:], x, np.eye(9)[codes[1], first_level:]])
    groups = np.repeat([0, 1, 2], [9 - first_level, 2, 9 - first_level])
    options = {"lam": 4.0, "groups": groups, "orthonormalize": True, "loss": loss, "row_weights": weights}
    fit = sparsefit.group_lasso(storage(A), y, **options)
    assert (fit.status, failures(fit, storage(A), y, weights)) == ("optimal", [])
    reference = Reference(A, y, **options)
    assert fit.certificate.primal == pytest.approx(
        float(reference.objective(fit.coef, fit.intercept)), rel=1e-12
    )
    assert fit.certificate.primal == pytest.approx(reference.optimum(), rel=1e-7)
    assert sparsefit.group_lasso(storage(A), y, **options, warm_start=fit).certificate.iterations == 0


@pytest.mark.parametrize("first_level", [0, 1])
def test_a_large_factor_stays_sparse(first_level, random):
    codes = np.arange(20_000) % 2000
    A = scipy.sparse.eye_array(2000, format="csr")[codes][:, first_level:]
    y = random.standard_normal(2000)[codes] + random.standard_normal(20_000)
    tracemalloc.start()
    fit = sparsefit.group_lasso(A, y, lambda_ratio=0.1, group_size=A.shape[1], orthonormalize=True)
    wrong, peak = failures(fit, A, y) if not first_level else [], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (fit.status, wrong) == ("optimal", [])
    assert peak < 8 * 2000**2


@pytest.mark.parametrize("ridge", [0.0, 1.0])
@pytest.mark.parametrize("ratio", [0.1, 2.0])
def test_a_group_of_lower_rank_is_never_unique(ridge, ratio, random):
    A, y = np.eye(3)[np.arange(30) % 3], random.standard_normal(30)
    options = {"lambda_ratio": ratio, "ridge": ridge, "orthonormalize": True}
    assert sparsefit.group_lasso(A, y, group_size=3, **options).certificate.unique is False
    assert sparsefit.group_lasso(A[:, 1:], y, group_size=2, **options).certificate.unique is True


@pytest.mark.parametrize(("seed", "storage"), [(1, np.array), (3, scipy.sparse.csr_array), (6, np.array)])
def test_splines_of_skewed_columns(seed, storage):
    random = np.random.default_rng(seed)
    X = random.lognormal(0, 1, (1000, 15))
    A, y = (
        storage(SplineTransformer(n_knots=10).fit_transform(X)),
        np.log(X[:, 0]) + random.standard_normal(1000),
    )
    path = sparsefit.path(A, y, n_lambdas=4, group_size=12, orthonormalize=True)
    assert (path.certificate.counts, failures(path, A, y)) == ({"optimal": 4}, [])


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("closeness", [1e-5, 1e-8, 1e-11])
def test_a_nearly_dependent_group_keeps_its_weakest_direction(closeness, loss, random):
    plain = np.round(random.standard_normal((60, 4)) * 64) / 64
    y = plain @ [1, 2, 0, 1] + 2 * random.standard_normal(60)
    y = (y > 0) * 1.0 if loss == "logistic" else y
    A = plain.copy()
    A[:, 1] = A[:, 0] + 2.0 ** np.round(np.log2(closeness)) * A[:, 1]  # exactly the same span
    options = {"lam": 3.0, "group_size": 2, "orthonormalize": True, "loss": loss}
    fit = sparsefit.group_lasso(A, y, **options)
    assert (fit.status, fit.certificate.dependent_columns, failures(fit, A, y)) == ("optimal", 0, [])
    assert fit.certificate.primal == pytest.approx(
        sparsefit.group_lasso(plain, y, **options).certificate.primal, rel=2e-8
    )
    assert certified(fit, A, y, fit.coef, fit.intercept)["status"] == "optimal"
    assert loss == "logistic" or next(exact_gaps(statement_of(fit, A, y), claims_of(fit))).is_proved

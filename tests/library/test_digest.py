"""The data's digest is of the numbers as they were given."""

import numpy as np
import pytest

import sparsefit
from sparsefit.model import data


@pytest.fixture
def counts():
    random = np.random.default_rng(0)
    A = random.standard_normal((50, 3))
    exposure = random.uniform(0.5, 3, 50)
    return A, random.poisson(exposure * np.exp(0.5 * A[:, 0])), exposure


def test_an_exposure_verifies_where_the_logarithm_rounds_another_way(counts, monkeypatch):
    A, y, exposure = counts
    fit = sparsefit.lasso(A, y, 2.0, loss="poisson", exposure=exposure)
    fit.detach()
    offset_of = data.offset_of
    monkeypatch.setattr(data, "offset_of", lambda *given: np.nextafter(offset_of(*given), np.inf))
    assert sparsefit.verify(fit, A, y).failures == []
    assert sparsefit.verify(fit, A, y, exposure=list(exposure)).failures == []


@pytest.mark.parametrize(("kind", "other"), [("offset", "exposure"), ("exposure", "offset")])
def test_a_fit_verifies_with_its_own_vector_only(counts, kind, other):
    A, y, values = counts
    borrowed = values.copy()
    fit = sparsefit.cv(A, y, 3, n_lambdas=4, loss="poisson", **{kind: borrowed})
    borrowed[0] += 1
    assert sparsefit.verify(fit, A, y).failures == []
    assert sparsefit.verify(fit, A, y, **{kind: values}).failures == []
    assert "digest" in sparsefit.verify(fit, A, y, **{kind: borrowed}).failures[0]
    assert "digest" in sparsefit.verify(fit, A, y, **{other: values}).failures[0]

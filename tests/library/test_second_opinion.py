"""Fits whose gap is so near its rounding that the solver's estimate of that is not enough."""

import numpy as np
import pytest

import hostile
import sparsefit
from sparsefit.selection import second_opinion


def far_from_zero(seed):
    """Without an intercept, columns with offsets up to 1e8 are long and nearly parallel."""
    random = np.random.default_rng(seed)
    A = random.standard_normal((20, 12))
    y = A[:, :3].sum(axis=1) + random.standard_normal(20)
    options = {"standardize": True, "intercept": False, "unpenalized": [10]}
    return A + 10.0 ** random.integers(0, 9, 12), y, options


@pytest.mark.parametrize("job", ["lasso", "path", "stability"])
def test_what_is_called_optimal_verifies(job, monkeypatch):
    overruled, consult = [], second_opinion.consult_checker
    monkeypatch.setattr(
        second_opinion, "consult_checker", lambda *given: overruled.append(consult(*given)) or overruled[-1]
    )
    own = {"lasso": {"lam": 3.0}, "path": {"lambdas": [6.0, 3.0]}, "stability": {"pairs": 1}}[job]
    for seed in (0, 48, 49, 60, 61, 85, 130):
        A, y, options = far_from_zero(seed)
        assert sparsefit.verify(getattr(sparsefit, job)(A, y, **own, **options), A, y).failures == []
    assert any(overruled) and not all(overruled)


def test_a_floor_near_the_target_is_put_to_the_checker():
    outcome = hostile.multinomial(616)
    assert (outcome.status, outcome.wrong) == ("precision-limit", [])


def test_an_ordinary_fit_is_not(random, monkeypatch):
    monkeypatch.delattr(second_opinion, "consult_checker")
    A = random.standard_normal((300, 20))
    A[:, 0] = 1e9 * np.exp(A[:, 0])
    y = A[:, 1] + random.standard_normal(300)
    assert set(sparsefit.path(A, y, [100.0, 10.0, 1.0], intercept=True).status) == {"optimal"}

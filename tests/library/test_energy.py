"""The energy bound: basis pursuit denoising, and basis pursuit."""

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

import sparsefit

RANDOM = np.random.default_rng(0)
WIDE = RANDOM.standard_normal((40, 120))
PLANTED = np.append(RANDOM.uniform(0.5, 2, 6), np.zeros(114))
CLEAN = WIDE @ PLANTED


@pytest.mark.parametrize("store", [np.asarray, aslinearoperator])
@pytest.mark.parametrize("keywords", [{}, {"positive": True}, {"standardize": True}, {"group_size": 2}])
def test_basis_pursuit_recovers_a_planted_signal_with_exact_zeros(store, keywords):
    solve = sparsefit.group_lasso if "group_size" in keywords else sparsefit.lasso
    fit = solve(store(WIDE), CLEAN, energy=0, **keywords)
    assert fit.status == "optimal" and np.count_nonzero(fit.coef) == 6
    assert fit.coef == pytest.approx(PLANTED, abs=1e-12)
    assert sparsefit.verify(fit, store(WIDE), CLEAN).verified

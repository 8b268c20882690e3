"""Grids of alphas, and the estimators' `path`."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_X_y

from sparsefit.arrays import Floats
from sparsefit.errors import InputError
from sparsefit.model.problem import MANY
from sparsefit.options import check_count, check_number
from sparsefit.selection.path import listed_lambdas, solve_path
from sparsefit.sklearn.base import total_weight
from sparsefit.sklearn.solving import check_ratio, open_run, warn_of_misses

DEFAULT_ALPHAS = 100


def is_count(alphas: Any) -> bool:
    return alphas is None or isinstance(alphas, Integral)


def alpha_grid(alphas: Any, eps: float, l1_ratio: float, lasso_top: float) -> Floats:
    """Falling: those listed, or that many from the least alpha that selects nothing to `eps` times it.

    `lasso_top` is that least alpha at an l1 ratio of 1.
    """
    if not is_count(alphas):
        return -np.sort(-listed_lambdas(alphas))
    if not l1_ratio:
        raise InputError("`l1_ratio` 0 has no largest useful alpha to start a grid from. List the `alphas`.")
    count = DEFAULT_ALPHAS if alphas is None else check_count("lambdas", alphas, 1)
    shares = np.geomspace(1.0, check_number("eps", eps, positive=True), count)
    return -np.sort(-(lasso_top or 1.0) / l1_ratio * shares)


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | None = None,
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: Any = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    sample_weight: Any = None,
    tol: float = 1e-8,
    max_iter: int = 1000,
    random_state: Any = None,
    selection: str = "cyclic",
) -> tuple[Any, ...]:
    """The alphas, coefficients and gaps of the elastic net with no intercept; the alphas' axis comes last.

    The columns of a 2-D `y` share one support.
    """
    X, y = check_X_y(X, y, accept_sparse=("csc", "csr"), multi_output=True, y_numeric=True)
    options = {"row_weights": sample_weight, "positive": positive, "tol": tol, "max_iter": max_iter}
    ratio = check_ratio(l1_ratio)
    with open_run("lasso", X, y, has_folds=False, joint=y.ndim == 2, l1_ratio=ratio, **options) as run:
        problem, total = run.data.problem(MANY), total_weight(y, run.data.weights)
        null, tops = run.begin(problem)
        grid = alpha_grid(n_alphas if alphas is None else alphas, eps, ratio, ratio * tops[0] / total)
        solutions = solve_path(run, problem, null, total * grid, trusts_summary=True)
        run.confirm(solutions)
    figures = solutions.figures
    warn_of_misses(figures["status"])
    coefficients = solutions.rows.to_scipy().toarray().T.reshape(*y.shape[1:], X.shape[1], len(grid))
    path = grid, coefficients, figures["gap"] / total
    return (*path, figures["iterations"].tolist()) if return_n_iter else path


def lasso_path(X: Any, y: Any, **keywords: Any) -> tuple[Any, ...]:
    """`enet_path` at an l1 ratio of 1."""
    return enet_path(X, y, l1_ratio=1.0, **keywords)

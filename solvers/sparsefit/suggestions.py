"""The keyword that a caller meant, from a slip of the hand or the habits of scikit-learn and glmnet."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches

_STRENGTHS = ("lam", "lambdas", "threshold")
# Another library's name, and the keywords that may stand for it, best first.
_COUNTERPARTS = {
    "x": ("A",),
    "a": ("A",),
    "alpha": _STRENGTHS,
    "lam": _STRENGTHS,
    "lambda": _STRENGTHS,
    "lambda_": _STRENGTHS,
    "lambdas": _STRENGTHS,
    "lambda1": _STRENGTHS,
    "c": _STRENGTHS,
    "alphas": ("lambdas", "alpha"),
    "n_alphas": ("n_lambdas",),
    "nlambda": ("n_lambdas",),
    "eps": ("min_ratio",),
    "lambda_min_ratio": ("min_ratio",),
    "lambda2": ("ridge",),
    "fit_intercept": ("intercept",),
    "intercept_": ("intercept_value", "intercept"),
    "normalize": ("standardize",),
    "sample_weight": ("row_weights",),
    "weights": ("row_weights", "group_weights"),
    "penalty_factor": ("penalty_weights",),
    "exclude": ("penalty_weights",),
    "lower_limits": ("positive",),
    "family": ("loss",),
    "epsilon": ("huber_delta",),
    "var_power": ("power",),
    "thresh": ("tol", "threshold"),
    "maxit": ("max_iter",),
    "n_nonzero_coefs": ("steps",),
    "sigma": ("energy",),
    "coef_init": ("warm_start",),
    "cv": ("folds",),
    "nfolds": ("folds",),
    "foldid": ("folds",),
    "relax": ("refit",),
    "criterion": ("select",),
    "n_repeats": ("repeats",),
    "random_state": ("seed",),
    "n_jobs": ("threads",),
    "parallel": ("threads",),
    "verbose": ("monitor",),
}
# Where the same value would pose another problem.
_CAUTIONS = {
    "alphas": "A lambda is an alpha times the number of rows.",
    "c": "Lambda is 1/C.",
    "exclude": "A weight of inf excludes its column.",
    "lower_limits": "The only limit is 0, for all columns.",
    "sigma": "It is the square of a bound on the residual's length.",
    "epsilon": "It is in the response's units.",
}


def refusal(function: str, wrong: str, keywords: Sequence[str]) -> str:
    """The message for a keyword that is not among the function's `keywords`."""
    fault = f"{function} has no keyword {wrong!r}."
    plain = wrong.lower().replace(".", "_").replace("-", "_")
    counterparts = [name for name in _COUNTERPARTS.get(plain, ()) if name in keywords]
    if counterparts:
        return f"{fault} Use `{counterparts[0]}`. {_CAUTIONS.get(plain, '')}".rstrip()
    similar = get_close_matches(plain, keywords, n=1)
    if similar and plain not in _COUNTERPARTS:
        return f"{fault} Did you mean `{similar[0]}`?"
    return f"{fault} `help(sparsefit.{function})` lists those that it has."

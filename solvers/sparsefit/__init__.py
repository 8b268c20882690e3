"""Sparse regression and sparse approximation, with certificates that anyone can recheck."""

from sparsefit.api import compare, cv, group_lasso, lasso, mp, omp, path, penalized_mp, prox, solve
from sparsefit.certificate import Certificate
from sparsefit.checking import certify, verify
from sparsefit.errors import InputError, Interrupted
from sparsefit.fit import Fit
from sparsefit.monitor import Monitor
from sparsefit.verdict import Verdict

__version__ = "0.1.0"
__all__ = [
    "Certificate",
    "Fit",
    "InputError",
    "Interrupted",
    "Monitor",
    "Verdict",
    "certify",
    "compare",
    "cv",
    "group_lasso",
    "lasso",
    "mp",
    "omp",
    "path",
    "penalized_mp",
    "prox",
    "solve",
    "verify",
]

"""Sparse regression and sparse approximation, with certificates that anyone can recheck."""

from typing import TYPE_CHECKING

from sparsefit.api import compare, cv, group_lasso, lasso, mp, omp, path, penalized_mp, solve
from sparsefit.certificate import Certificate
from sparsefit.checking import certify, verify
from sparsefit.dataset import Dataset
from sparsefit.errors import InputError, Interrupted
from sparsefit.files import load, read
from sparsefit.fit import Fit
from sparsefit.lazy import lazy_names
from sparsefit.monitor import Monitor
from sparsefit.predictor import KeptFit
from sparsefit.resampling import stability
from sparsefit.saved_fit import SavedFit
from sparsefit.shrinkage import prox
from sparsefit.stable_selection import Stability
from sparsefit.verdict import Verdict

if TYPE_CHECKING:
    from sparsefit import operators as operators
    from sparsefit.selection.curve import Curve
else:
    __getattr__ = lazy_names(__name__, Curve="sparsefit.selection.curve", operators="sparsefit.operators")

__version__ = "0.1.0"
__all__ = [
    "Certificate",
    "Curve",
    "Dataset",
    "Fit",
    "InputError",
    "Interrupted",
    "KeptFit",
    "Monitor",
    "SavedFit",
    "Stability",
    "Verdict",
    "certify",
    "compare",
    "cv",
    "group_lasso",
    "lasso",
    "load",
    "mp",
    "omp",
    "path",
    "penalized_mp",
    "prox",
    "read",
    "solve",
    "stability",
    "verify",
]

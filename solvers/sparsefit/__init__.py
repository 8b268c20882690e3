"""Sparse regression and sparse approximation, with certificates that anyone can recheck."""

from importlib import import_module
from types import ModuleType

from sparsefit.api import compare, cv, group_lasso, lasso, mp, omp, path, penalized_mp, prox, solve
from sparsefit.certificate import Certificate
from sparsefit.checking import certify, verify
from sparsefit.dataset import Dataset
from sparsefit.errors import InputError, Interrupted
from sparsefit.files import load, read
from sparsefit.fit import Fit
from sparsefit.monitor import Monitor
from sparsefit.predictor import KeptFit
from sparsefit.resampling import stability
from sparsefit.saved_fit import SavedFit
from sparsefit.selection.curve import Curve
from sparsefit.stable_selection import Stability
from sparsefit.verdict import Verdict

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


def __getattr__(name: str) -> ModuleType:
    """`sparsefit.operators` needs no import of its own, and costs nothing until it is used."""
    if name != "operators":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")

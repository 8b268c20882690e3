"""What every contender is given and what it hands back, and how both travel between processes."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from time import perf_counter
from typing import Any, Self

import numpy as np
from scipy import sparse

Matrix = Any  # a NumPy array or a SciPy sparse matrix


class Record:
    """A dataclass saved as plain arrays and JSON, since adelie's process has another major NumPy."""

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for stale in folder.iterdir():
            stale.unlink()
        scalars = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if sparse.issparse(value):
                sparse.save_npz(folder / field.name, value, compressed=False)
            elif isinstance(value, np.ndarray):
                np.save(folder / field.name, value)
            else:
                scalars[field.name] = value
        (folder / "scalars.json").write_text(json.dumps(scalars))

    @classmethod
    def load(cls, folder: Path) -> Self:
        values = json.loads((folder / "scalars.json").read_text())
        values |= {file.stem: np.load(file) for file in folder.glob("*.npy")}
        values |= {file.stem: sparse.load_npz(file) for file in folder.glob("*.npz")}
        return cls(**values)


@dataclass(frozen=True)
class Problem(Record):
    """Minimize loss(A b + intercept) + lambda * penalty(b) + l1 * ||b||_1 + ridge/2 * ||b||^2, no 1/n."""

    A: Matrix
    y: np.ndarray  # (rows,) or (rows, responses); for other losses see `residuals` in gaps.py
    lambdas: np.ndarray | None = None  # decreasing; None for a pursuit or an l1 bound
    groups: np.ndarray | None = None  # a label per column: 0, 0, 1, 1, 1, ...
    folds: np.ndarray | None = None  # a label per row
    exposure: np.ndarray | None = None  # per row; its logarithm is added to the fit
    loss: str = "squared"
    steps: int = 0
    ridge: float = 0.0
    l1: float = 0.0
    l1_bound: float = 0.0
    smooth: str = ""
    delta: float = 0.0
    positive: bool = False
    intercept: bool = False
    standardize: bool = False
    joint: bool = False  # the columns of y are the outputs of one fit, with one support

    @property
    def logistic(self) -> bool:
        return self.loss == "logistic"

    @property
    def features(self) -> set[str]:
        """Everything beyond a dense lasso at one lambda that a contender must support."""
        options = ("steps", "ridge", "l1", "l1_bound", "smooth", "positive", "intercept", "standardize")
        present = {name: getattr(self, name) for name in (*options, "joint")} | {
            self.loss: self.loss != "squared",
            "exposure": self.exposure is not None,
            "sparse": sparse.issparse(self.A),
            "groups": self.groups is not None,
            "responses": self.y.ndim == 2 and not self.joint and self.loss != "cox",
            "path": self.lambdas is not None and len(self.lambdas) > 1,
        }
        return {name for name, value in present.items() if value}

    @property
    def responses(self) -> np.ndarray:
        """y with a column per response, even if there is only one."""
        return self.y.reshape(len(self.y), -1)

    @property
    def outputs(self) -> int:
        return self.y.shape[1] if self.joint else 1

    @property
    def tall(self) -> bool:
        """Whether the whole Gram matrix is worth forming."""
        return not sparse.issparse(self.A) and self.A.shape[0] >= 2 * self.A.shape[1]

    @property
    def group_bounds(self) -> np.ndarray:
        """Group g is columns bounds[g]:bounds[g + 1]; a lasso has groups of one."""
        sizes = np.ones(self.A.shape[1], int) if self.groups is None else np.bincount(self.groups)
        return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)


@dataclass(frozen=True)
class Answer(Record):
    """A row of coefficients per lambda or response; for cross-validation, the refit and the curve.

    A joint fit has a row for each lambda and output, and an intercept for each row.
    """

    coef: Matrix
    intercept: np.ndarray | float = 0.0
    curve: np.ndarray | None = None
    lambdas: np.ndarray | None = None  # of the curve, where the contender reports them
    status: str = ""  # sparsefit's, at its worst point


class Clock:
    """Adds up the time spent inside `with clock:`, so that converting arguments and answers is free."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def __enter__(self) -> None:
        self.started = perf_counter()

    def __exit__(self, *exception: object) -> None:
        self.seconds += perf_counter() - self.started


def by_columns(A: Matrix) -> Matrix:
    """The float64 Fortran or CSC form, which every peer is fastest with; not a copy if A is one."""
    return sparse.csc_matrix(A, dtype=float) if sparse.issparse(A) else np.asfortranarray(A, dtype=float)


def dense(A: Matrix) -> np.ndarray:
    return A.toarray() if sparse.issparse(A) else np.asarray(A)

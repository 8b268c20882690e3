"""Time the l1 bound on large sparse matrices against SPGL1, each at its defaults. Prints Markdown."""

import logging
import sys
import timeit
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import numpy as np
import spgl1
from scipy import sparse

import sparsefit
from report import table

# Rows, columns, and the bound for each column. The last support nearly fills the rows.
CASES = [(12000, 3600, 0.03), (12000, 18000, 0.15), (40000, 40000, 0.03), (6000, 6000, 1.0)]
REPEATS = 2
_ENTRIES = 5  # of a column


def make(random: np.random.Generator, rows: int, columns: int) -> tuple[Any, np.ndarray]:
    places = random.integers(rows, size=_ENTRIES * columns), np.arange(columns).repeat(_ENTRIES)
    A = sparse.csc_array((random.standard_normal(_ENTRIES * columns), places), shape=(rows, columns))
    planted = 0.4 * random.standard_normal(columns) * (random.random(columns) < 0.3)
    return A, A @ planted + random.standard_normal(rows)


def ours(A: Any, y: np.ndarray, bound: float, tolerance: float | None = None) -> np.ndarray:
    return sparsefit.lasso(A, y, l1_bound=bound, tol=tolerance).coef


def peers(A: Any, y: np.ndarray, bound: float) -> np.ndarray:
    with redirect_stdout(None):  # It prints when it goes back to an earlier iterate.
        return spgl1.spg_lasso(A, y, bound)[0]


def relative_gap(A: Any, y: np.ndarray, bound: float, coefficients: np.ndarray) -> float:
    residual = y - A @ coefficients
    correlations = A.T @ residual
    return (bound * np.abs(correlations).max() - correlations @ coefficients) / (residual @ residual / 2)


def main(seed: str = "0") -> None:
    logging.disable()
    rows = []
    for height, width, share in CASES:
        problem = *make(np.random.default_rng(int(seed)), height, width), share * width
        cells = [f"{height} x {width}", str(np.count_nonzero(ours(*problem)))]
        for solver in (ours, partial(ours, tolerance=1e-4), peers):
            seconds = min(timeit.repeat(partial(solver, *problem), number=1, repeat=REPEATS))
            cells.append(f"{seconds:.2g} ({relative_gap(*problem, solver(*problem)):.0e})")
        rows.append(cells)
    print(table(["Shape", "Nonzeros", "sparsefit: s (gap)", "With `tol=1e-4`", "SPGL1"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Time the energy bound against SPGL1, at equal true accuracy and each at its defaults. Prints Markdown.

The error of an answer is the larger of two shares: by which its l1 norm misses the optimum, and by which its
residual is longer than the bound (or, in basis pursuit, than 0, as a share of the response).
"""

import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.fft
import spgl1
from scipy.sparse.linalg import LinearOperator

import sparsefit

ACCURACY = 1e-6
TOLERANCES = 10 ** -np.arange(3, 9.1, 0.5)
REPEATS = 7
_NOISE = 0.005


@dataclass
class Case:
    A: Any
    y: np.ndarray
    radius: float


def partial_dct(random: np.random.Generator, rows: int, columns: int) -> LinearOperator:
    seen = np.sort(random.choice(columns, rows, replace=False))

    def adjoint(residual: np.ndarray) -> np.ndarray:
        whole = np.zeros(columns)
        whole[seen] = residual
        return scipy.fft.idct(whole, norm="ortho")

    return LinearOperator(
        (rows, columns), lambda b: scipy.fft.dct(b, norm="ortho")[seen], adjoint, dtype=float
    )


def make(name: str, seed: int) -> Case:
    """Gaussian spikes, an eighth as many as the rows."""
    random = np.random.default_rng(seed)
    is_dense = name.startswith("dense")
    A = random.standard_normal((1000, 4000)) / 1000**0.5 if is_dense else partial_dct(random, 16384, 65536)
    (rows, columns), count = A.shape, 120 if is_dense else 2000
    planted = np.zeros(columns)
    planted[random.choice(columns, count, replace=False)] = random.standard_normal(count)
    noise = random.standard_normal(rows) * _NOISE * name.endswith("noisy")
    return Case(A, A @ planted + noise, float(np.linalg.norm(noise)))


def ours(case: Case, tolerance: float | None = None) -> np.ndarray:
    fit = sparsefit.lasso(case.A, case.y, energy=case.radius**2, tol=tolerance)
    assert fit.status == "optimal"
    return fit.coef


def peers(case: Case, tolerance: float | None = None) -> np.ndarray:
    tolerances = (
        {}
        if tolerance is None
        else {"opt_tol": tolerance, "bp_tol": min(tolerance, ACCURACY), "iter_lim": 2000}
    )
    return spgl1.spgl1(case.A, case.y, sigma=case.radius, **tolerances)[0]


def error(case: Case, optimum: float, coefficients: np.ndarray) -> float:
    excess = np.linalg.norm(case.y - case.A @ coefficients) - case.radius
    return max(
        abs(np.abs(coefficients).sum() / optimum - 1), excess / (case.radius or np.linalg.norm(case.y))
    )


def loosest(solver: Callable[..., np.ndarray], case: Case, optimum: float) -> float:
    """The loosest tolerance that is accurate enough, or else the tightest."""
    accurate = (
        tolerance for tolerance in TOLERANCES if error(case, optimum, solver(case, tolerance)) <= ACCURACY
    )
    return next(accurate, TOLERANCES[-1])


def least_seconds(runs: list[Callable[[], Any]]) -> np.ndarray:
    """They take turns, so that a busy spell falls on all."""
    seconds = np.empty((REPEATS, len(runs)))
    for repeat, which in np.ndindex(seconds.shape):
        start = time.perf_counter()
        runs[which]()
        seconds[repeat, which] = time.perf_counter() - start
    return seconds.min(axis=0)


def row(name: str, seed: int) -> str:
    case = make(name, seed)
    optimum = np.abs(ours(case, 1e-10)).sum()  # That it is the optimum is proved.
    runs = [
        partial(peers, case, loosest(peers, case, optimum)),
        partial(ours, case, loosest(ours, case, optimum)),
        partial(ours, case, ACCURACY),
        partial(peers, case),
        partial(ours, case),
    ]
    seconds, errors = least_seconds(runs), [error(case, optimum, run()) for run in runs]
    cells = [f"{time:.3f} ({miss:.0e})" for time, miss in zip(seconds, errors, strict=True)]
    for ourselves, peer in ((1, 0), (2, 0), (4, 3)):
        cells[ourselves] += f" **{seconds[peer] / seconds[ourselves]:.1f}x**"
    return f"| {name}, {seed} | {' | '.join(cells)} |"


def main(*seeds: str) -> None:
    logging.disable()
    print("| Case, seed | SPGL1 to 1e-6 | sparsefit to 1e-6 | proved | SPGL1's default | sparsefit's |")
    print("|---" * 6 + "|")
    for name in ("dense-noisy", "dense-exact", "dct-noisy", "dct-exact"):
        for seed in seeds or "0":
            print(row(name, int(seed)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Time `stability` against the same loop over glmnet and scikit-learn. Prints Markdown."""

import argparse
import shutil
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression, lars_path, lasso_path

import sparsefit
from datasets import Source
from rscript import numbers_from
from sparsefit.design.in_memory import in_memory
from sparsefit.model.data import Data
from sparsefit.options import Options
from sparsefit.selection.stability_halves import Halves

CASES = {
    "wide": lambda source: source.generalized("squared", 500, 10000, 30),
    "tall": lambda source: source.generalized("squared", 50000, 200, 30),
    "sparse": lambda source: source.documents(10000, 50000, 100, 30),
    "logistic-wide": lambda source: source.generalized("logistic", 500, 10000, 30),
    "logistic-tall": lambda source: source.generalized("logistic", 50000, 200, 30),
    "small": lambda source: source.generalized("squared", 200, 500, 10),
}
HALVES = 100
TRIAL = 2  # halves, on which a peer's variants are compared
HOPELESS = 2.0  # A peer that is this many times slower than the best, over its trial, runs no more halves.
CHUNKS = (2, 10)  # lambdas to a call of `lasso_path`, which cannot stop at a count of features
Select = Callable[[Any, np.ndarray, int], np.ndarray]


def standardized(A: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
    """In place, as the caller's copy of a half may be. Sparse columns are only scaled.

    That is not quite the same problem, but centring them in `lasso_path` makes it some forty times slower.
    """
    if not sparse.issparse(A):
        A -= A.mean(axis=0)
        A /= np.sqrt(np.einsum("ij,ij->j", A, A) / len(A))
        return A, y - y.mean()
    means = np.ravel(A.mean(axis=0))
    deviations = np.sqrt(np.ravel(A.power(2).mean(axis=0)) - means**2)
    deviations[deviations == 0] = 1.0
    A.data /= np.repeat(deviations, np.diff(A.indptr))
    return A, y - y.mean()


def grid(A: Any, residual: np.ndarray) -> np.ndarray:
    """glmnet's, for each row."""
    height, width = A.shape
    return np.abs(A.T @ residual).max() / height * np.geomspace(1, 1e-2 if height < width else 1e-4, 100)


def by_lars(A: Any, y: np.ndarray, quota: int) -> np.ndarray:
    A, y = standardized(A, y)
    return lars_path(A, y, method="lasso", max_iter=quota, copy_X=False, return_path=False)[2] != 0


def by_lasso_path(chunk: int, A: Any, y: np.ndarray, quota: int) -> np.ndarray:
    A, y = standardized(A, y)
    A = A if sparse.issparse(A) else np.asfortranarray(A)
    is_tall = A.shape[0] > A.shape[1] and not sparse.issparse(A)
    settings = {"precompute": A.T @ A, "Xy": A.T @ y} if is_tall else {"precompute": False}
    kept = np.zeros(A.shape[1])
    for alphas in grid(A, y).reshape(-1, chunk):
        path = lasso_path(A, y, alphas=alphas, coef_init=kept.copy(), check_input=False, **settings)[1]
        for point in path.T:
            if np.count_nonzero(point) > quota:
                return kept != 0
            kept = point
    return kept != 0


def by_liblinear(A: Any, y: np.ndarray, quota: int) -> np.ndarray:
    """It has no warm start, so the grid is bisected."""
    A, residual = standardized(A, (y > 0).astype(float))
    alphas, kept = grid(A, residual), np.zeros(A.shape[1], bool)
    while len(alphas):
        middle = len(alphas) // 2
        model = LogisticRegression(l1_ratio=1, solver="liblinear", C=1 / (len(y) * alphas[middle]))
        used = model.fit(A, y).coef_[0] != 0
        kept, alphas = (kept, alphas[:middle]) if used.sum() > quota else (used, alphas[middle + 1 :])
    return kept


def rows_of(A: Any, mask: np.ndarray) -> Any:
    """In the layout of `A`."""
    return A.T.compress(mask, axis=1).T if isinstance(A, np.ndarray) and A.flags.f_contiguous else A[mask]


def loop(select: Select, A: Any, y: np.ndarray, masks: np.ndarray, quota: int) -> float:
    started = time.perf_counter()
    for mask in masks:
        select(rows_of(A, mask), y[mask], quota)
    return time.perf_counter() - started


def scikit_learn(problem: Any, masks: np.ndarray, quota: int, to_beat: float) -> tuple[float, str]:
    """The seconds of its fastest way, on the faster layout."""
    A = problem.A
    ways: list[tuple[str, Select]] = [("lasso_path", partial(by_lasso_path, chunk)) for chunk in CHUNKS]
    ways += [("lars_path", by_lars)] * (not sparse.issparse(A))
    ways = [("liblinear", by_liblinear)] if problem.loss == "logistic" else ways
    layouts = [A] if sparse.issparse(A) else [np.ascontiguousarray(A), np.asfortranarray(A)]
    trials = [
        (loop(select, layout, problem.y, masks[:TRIAL], quota) * HALVES / TRIAL, name, select, layout)
        for name, select in ways
        for layout in layouts
    ]
    seconds, name, select, layout = min(trials, key=lambda trial: trial[0])
    if seconds > HOPELESS * to_beat:
        return seconds, f"{name}, from {TRIAL} halves"
    return loop(select, layout, problem.y, masks, quota), name


def glmnet(problem: Any, masks: np.ndarray, quota: int) -> tuple[float, np.ndarray]:
    if not shutil.which("Rscript"):
        return np.inf, np.zeros(problem.A.shape[1])
    numbers = numbers_from(Path(__file__).with_suffix(".R"), problem, halves=masks, quota=quota)
    return numbers[0], numbers[1:]


def timed(problem: Any, threads: int | None) -> tuple[float, sparsefit.Stability]:
    started = time.perf_counter()
    result = sparsefit.stability(problem.A, problem.y, standardize=True, loss=problem.loss, threads=threads)
    assert result.status == "optimal"
    return time.perf_counter() - started, result


def row(name: str, seed: int) -> str:
    problem = CASES[name](Source(np.random.default_rng(seed)))
    own, alone = (min(timed(problem, threads)[0] for _ in range(3)) for threads in (None, 1))
    result = timed(problem, None)[1]
    halves = Halves(Data.of(in_memory(problem.A), problem.y, Options(loss=problem.loss), False), 0)
    masks = np.array([halves.mask(half) for half in range(HALVES)])
    in_r, counts = glmnet(problem, masks, result.quota)
    in_python, way = scikit_learn(problem, masks, result.quota, in_r)
    theirs = counts >= 0.75 * HALVES
    agreement = f"{result.selected.sum()}, {theirs.sum()}, {(theirs & result.selected).sum()}"
    shape = " x ".join(map(str, problem.A.shape))
    return (
        f"| {name}, {shape} | {result.quota} | {own:.2g} | {alone:.2g} | {in_r:.3g} | {in_python:.3g} "
        f"({way}) | {min(in_r, in_python) / own:.1f}x | {agreement} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| Case | q | sparsefit (s) | One thread (s) | glmnet (s) | scikit-learn (s) | Ratio "
        "| Selected: ours, glmnet's, both |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for name in arguments.cases:
        print(row(name, arguments.seed), flush=True)


if __name__ == "__main__":
    main()

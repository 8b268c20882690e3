"""Time a grid of five mixes by ten folds against scikit-learn's `ElasticNetCV`. Prints Markdown.

Both use every core, the same folds and the same alphas, and reach gap <= 1e-6*P(0). scikit-learn gets the
loosest tolerance at which its paths on all the rows do so.
"""

import argparse
import time
import warnings
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.linear_model import ElasticNetCV as PeerCV
from sklearn.linear_model import enet_path
from sklearn.model_selection import KFold

from cases import data
from datasets import Source
from problem import Problem
from report import table
from sparsefit.sklearn import ElasticNetCV

MIXES = [0.1, 0.5, 0.7, 0.9, 1.0]
GAP = 1e-6
# Each with its last alpha over its first.
CASES = {
    "wide": (data(Source.regression, 300, 5000, 30), 1e-2),
    "tall": (data(Source.regression, 50_000, 200, 30), 1e-3),
    "sparse": (data(Source.documents, 4000, 15_000, 50, 100), 1e-2),
}
_TOLERANCES = (1e-2, 1e-3, 1e-4, 1e-5, 3e-6, 1e-6, GAP / 2)  # Its gap is at most tol*2*P(0).
_ITERATIONS = 100_000


def loosest_tolerance(problem: Problem, eps: float) -> float:
    A, y = problem.A, problem.y - problem.y.mean()
    A = A if issparse(A) else A - A.mean(axis=0)
    for tolerance in _TOLERANCES:
        paths = (enet_path(A, y, l1_ratio=mix, eps=eps, tol=tolerance, max_iter=_ITERATIONS) for mix in MIXES)
        if all(gaps.max() <= GAP * (y @ y) / (2 * len(y)) for _, _, gaps in paths):
            break
    return tolerance


def seconds(estimator: Any, problem: Problem) -> float:
    start = time.perf_counter()
    estimator.fit(problem.A, problem.y)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--tolerance", type=float, help="scikit-learn's, in place of the search for it")
    arguments = parser.parse_args()
    warnings.simplefilter("error")  # A miss by either side spoils the race.
    rows = []
    for name in arguments.cases:
        make, eps = CASES[name]
        problem = make(Source(np.random.default_rng(arguments.seed)))
        shared = {"l1_ratio": MIXES, "eps": eps, "cv": KFold(10), "n_jobs": -1}
        tolerance = arguments.tolerance or loosest_tolerance(problem, eps)
        # Our tolerance is a share of each point's objective, which is at most P(0).
        ours, peer = ElasticNetCV(tol=GAP, **shared), PeerCV(tol=tolerance, max_iter=_ITERATIONS, **shared)
        times = [(seconds(ours, problem), seconds(peer, problem)) for _ in range(arguments.repeats)]
        own, other = np.min(times, axis=0)
        difference = np.abs(ours.mse_path_ / peer.mse_path_ - 1).max()
        shape = " x ".join(map(str, problem.A.shape))
        figures = f"{own:.3g}", f"{other:.3g}", f"{tolerance:g}", f"{other / own:.1f}x", f"{difference:.0e}"
        rows.append([f"{name}, {shape}", *figures])
    heads = ["Case", "sparsefit (s)", "scikit-learn (s)", "Its `tol`", "Ratio", "Errors differ by"]
    print(table(heads, rows))


if __name__ == "__main__":
    main()

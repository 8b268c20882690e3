"""Time one joint fit against scikit-learn's `MultiTaskLasso`, each at its defaults. Prints Markdown."""

import sys
import time
import tracemalloc
from typing import Any

import numpy as np
from sklearn.linear_model import MultiTaskLasso as PeerLasso

from sparsefit.sklearn import MultiTaskLasso

# Rows, columns and responses.
SHAPES = [(500, 10000, 5), (50000, 200, 5), (2000, 1000, 20), (200, 500, 3)]
RATIOS = [0.1, 0.02]
REPEATS = 7
_CORRELATION = 0.6  # of neighbouring columns
_TRUE_FEATURES = 30


def make(
    random: np.random.Generator, rows: int, columns: int, responses: int
) -> tuple[np.ndarray, np.ndarray]:
    A = random.standard_normal((columns, rows)).T
    for column in range(1, columns):
        A[:, column] = _CORRELATION * A[:, column - 1] + (1 - _CORRELATION**2) ** 0.5 * A[:, column]
    support = random.choice(columns, _TRUE_FEATURES, replace=False)
    signal = A[:, support] @ random.standard_normal((_TRUE_FEATURES, responses))
    return A, signal / signal.std() + random.standard_normal(signal.shape) / 3


def seconds(estimator: Any, A: np.ndarray, Y: np.ndarray) -> float:
    start = time.perf_counter()
    estimator.fit(A, Y)
    return time.perf_counter() - start


def peak_megabytes(estimator: Any, A: np.ndarray, Y: np.ndarray) -> float:
    tracemalloc.start()
    estimator.fit(A, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(seed: str = "0") -> None:
    print(
        "| Shape, responses | Lambda | sparsefit (s) | scikit-learn (s) | Ratio | Matrix (MB) | Peak (MB) |"
    )
    print("|---|---|---|---|---|---|---|")
    for rows, columns, responses in SHAPES:
        A, Y = make(np.random.default_rng(int(seed)), rows, columns, responses)
        top = np.linalg.norm(A.T @ (Y - Y.mean(axis=0)), axis=1).max() / rows
        for ratio in RATIOS:
            ours, peer = MultiTaskLasso(ratio * top), PeerLasso(ratio * top)
            own, other = np.min([(seconds(ours, A, Y), seconds(peer, A, Y)) for _ in range(REPEATS)], axis=0)
            assert ours.certificate_.status == "optimal"
            print(
                f"| {rows} x {columns}, {responses} | {ratio} | {own:.2g} | {other:.2g} | {other / own:.1f}x "
                f"| {A.nbytes / 1e6:.3g} | {peak_megabytes(ours, A, Y):.2g} |"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

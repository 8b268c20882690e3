"""Time batches of signals against SPAMS, on two threads each. Prints Markdown.

python many_signals.py [FIRST_SEED] [CASE...]
"""

import sys
import time
import timeit
from functools import partial
from typing import Any

import numpy as np
import spams

import sparsefit

THREADS = 2
REPEATS = 5
SEEDS = 2
LAMBDA = 0.2


def planted(random: Any, rows: int, columns: int, count: int, atoms: int) -> tuple[Any, Any, Any]:
    """Unit Gaussian atoms, noisy signals of a few of them, and the coefficients."""
    A = np.asfortranarray(random.standard_normal((rows, columns)))
    A /= np.linalg.norm(A, axis=0)
    B = np.zeros((count, columns))
    B[np.arange(count)[:, None], random.integers(columns, size=(count, atoms))] = random.standard_normal(
        (count, atoms)
    )
    return A, (B @ A.T + 0.05 * random.standard_normal((count, rows))).T, B


def masked_omp(random: Any, rows: int, columns: int, count: int, steps: int, seen: float) -> tuple[Any, ...]:
    A, Y, _ = planted(random, rows, columns, count, steps)
    masks = np.asfortranarray(random.uniform(size=Y.shape) < seen)
    ours = partial(sparsefit.omp, A, Y, steps, row_weights=masks, threads=THREADS)
    return ours, partial(spams.ompMask, Y, A, masks, L=steps, numThreads=THREADS)


def masked_lasso(
    random: Any, rows: int, columns: int, count: int, atoms: int, seen: float
) -> tuple[Any, ...]:
    """SPAMS multiplies lambda by the share of each signal that is seen."""
    A, Y, _ = planted(random, rows, columns, count, atoms)
    masks = np.asfortranarray(random.uniform(size=Y.shape) < seen)
    ours = partial(sparsefit.lasso, A, Y, LAMBDA * masks.mean(axis=0), row_weights=masks, threads=THREADS)
    return ours, partial(spams.lassoMask, Y, A, masks, lambda1=LAMBDA, mode=2, numThreads=THREADS)


def basis_pursuit(random: Any, rows: int, columns: int, count: int, atoms: int) -> tuple[Any, ...]:
    """SPAMS may leave an energy of 1e-10."""
    A, _, B = planted(random, rows, columns, count, atoms)
    Y = (B @ A.T).T
    ours = partial(sparsefit.lasso, A, Y, energy=0.0, threads=THREADS)
    return ours, partial(spams.lasso, Y, D=A, lambda1=1e-10, mode=1, numThreads=THREADS)


def non_negative(random: Any, rows: int, columns: int, count: int) -> tuple[Any, ...]:
    """Unmixing: positive spectra, and noisy mixtures that each lack about half of them."""
    A = np.asfortranarray(random.uniform(size=(rows, columns)))
    A /= np.linalg.norm(A, axis=0)
    shares = np.maximum(random.standard_normal((count, columns)), 0)
    Y = (shares @ A.T + 0.01 * random.standard_normal((count, rows))).T
    ours = partial(sparsefit.lasso, A, Y, 0.0, positive=True, threads=THREADS)
    return ours, partial(spams.lasso, Y, D=A, lambda1=0.0, pos=True, mode=2, numThreads=THREADS)


def bounded(random: Any, rows: int, columns: int, count: int, atoms: int) -> tuple[Any, ...]:
    A, Y, B = planted(random, rows, columns, count, atoms)
    bound = 0.75 * float(np.abs(B).sum(axis=1).mean())
    ours = partial(sparsefit.lasso, A, Y, l1_bound=bound, threads=THREADS)
    return ours, partial(spams.lasso, Y, D=A, lambda1=bound, mode=0, numThreads=THREADS)


CASES = {
    "masked-omp": ("20,000 on 64 x 256, 10 atoms, half seen", masked_omp, (64, 256, 20_000, 10, 0.5)),
    "masked-omp-large": ("4,000 on 144 x 600, 16 atoms, 80% seen", masked_omp, (144, 600, 4000, 16, 0.8)),
    "masked-lasso": ("5,000 on 64 x 256, 70% seen", masked_lasso, (64, 256, 5000, 10, 0.7)),
    "basis-pursuit": ("5,000 on 64 x 256, 8 atoms", basis_pursuit, (64, 256, 5000, 8)),
    "non-negative": ("50,000 on 200 x 12", non_negative, (200, 12, 50_000)),
    "non-negative-wider": ("20,000 on 100 x 30", non_negative, (100, 30, 20_000)),
    "l1-bound": ("10,000 on 64 x 256", bounded, (64, 256, 10_000, 10)),
    "l1-bound-large": ("3,000 on 144 x 600", bounded, (144, 600, 3000, 16)),
}


def main(first_seed: str = "0", *names: str) -> None:
    print("| Case | Signals | Seed | sparsefit (s) | SPAMS (s) | Ratio | verify (s) |")
    print("|---|---|---|---|---|---|---|")
    for name in names or CASES:
        description, make, sizes = CASES[name]
        for seed in range(int(first_seed), int(first_seed) + SEEDS):
            ours, peer = make(np.random.default_rng(seed), *sizes)
            # Apart, since the peer's threads spin for a while after it returns.
            own, other = (min(timeit.repeat(call, number=1, repeat=REPEATS)) for call in (ours, peer))
            fit, start = ours(), time.perf_counter()
            assert sparsefit.verify(fit, *ours.args[:2]).verified
            checking = time.perf_counter() - start
            assert set(fit.status) <= {"optimal", "steps-reached"}
            print(
                f"| {name} | {description} | {seed} | {own:.3f} | {other:.3f} | {other / own:.1f}x "
                f"| {checking:.2f} |"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

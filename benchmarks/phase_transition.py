"""Measure where basis pursuit stops recovering planted signals, beside Donoho and Tanner's curve.

Prints Markdown. Given a file's name, it also draws the trials and the curves there.
"""

import sys
from collections import Counter

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

import sparsefit

COLUMNS = 500
SHARES = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8)  # of rows to columns
TRIALS = 120  # for each share, spread over this distance on either side of the curve
SPREAD = 0.12


def predicted(share: float, positive: bool) -> float:
    """The nonzeros for each row at the transition, in the limit of large Gaussian matrices.

    With t the best soft threshold for unit noise, and one tail or two,

        share = tails*pdf(t) / (t + tails*(pdf(t) - t*sf(t))),    nonzeros/rows = 1 - t*sf(t)/pdf(t).
    """
    tails = 1 if positive else 2

    def share_at(t: float) -> float:
        return tails * norm.pdf(t) / (t + tails * (norm.pdf(t) - t * norm.sf(t)))

    threshold = brentq(lambda t: share_at(t) - share, 0, 10)
    return 1 - threshold * norm.sf(threshold) / norm.pdf(threshold)


def trial(random: np.random.Generator, rows: int, count: int, positive: bool) -> tuple[bool, str]:
    """Whether the support is exact and the values right to ten digits, and the status."""
    A, planted = random.standard_normal((rows, COLUMNS)), np.zeros(COLUMNS)
    planted[:count] = random.standard_normal(count)
    planted = np.abs(planted) if positive else planted
    fit = sparsefit.lasso(A, A @ planted, energy=0, positive=positive)
    is_exact = np.array_equal(fit.coef != 0, planted != 0) and np.abs(fit.coef - planted).max() < 1e-10
    # A miss is the problem's, and not the solver's, only if it has found a smaller norm.
    assert is_exact or fit.certificate.primal < np.abs(planted).sum() or fit.status != "optimal"
    return is_exact, fit.status


def midpoint(densities: np.ndarray, successes: np.ndarray) -> tuple[float, float]:
    """Where a logistic curve through the trials passes one half, and the standard error of that."""
    fit = sparsefit.lasso(densities[:, None], successes, 0.0, loss="logistic", intercept=True)
    slope, chances = fit.coef[0], fit.predict(densities[:, None])
    middle = -fit.intercept / slope
    table = np.column_stack([np.ones(len(densities)), densities - middle])
    covariance = np.linalg.inv(table.T * (chances * (1 - chances)) @ table)
    return middle, covariance[0, 0] ** 0.5 / abs(slope)


def draw(path: str, measured: dict[bool, list[tuple[float, float]]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((5.5, 3.6), layout="constrained")
    axes, grid = figure.subplots(), np.linspace(0.02, 0.98, 60)
    for positive, points in measured.items():
        name = "non-negative" if positive else "either sign"
        [line] = axes.plot(grid, [predicted(share, positive) for share in grid], label=f"{name}, predicted")
        middles, errors = np.transpose(points)
        axes.errorbar(
            SHARES, middles, 2 * errors, fmt="o", markersize=4, color=line.get_color(), label="measured"
        )
    axes.set(xlabel="rows / columns", ylabel="nonzeros / rows", xlim=(0, 1), ylim=(0, 1))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=90)


def main(picture: str | None = None) -> None:
    random, statuses = np.random.default_rng(0), Counter()
    measured: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    print("| Rows / columns | Either sign: predicted | measured | Non-negative: predicted | measured |")
    print("|---" * 5 + "|")
    for share in SHARES:
        rows, cells = round(share * COLUMNS), []
        for positive, points in measured.items():
            expected = predicted(share, positive)
            counts = np.rint(rows * np.linspace(expected - SPREAD, expected + SPREAD, TRIALS)).astype(int)
            successes, ends = zip(*(trial(random, rows, count, positive) for count in counts), strict=True)
            statuses.update(ends)
            points.append(midpoint(counts / rows, np.array(successes, float)))
            cells += [f"{expected:.3f}", "{:.3f} ± {:.3f}".format(*points[-1])]
        print(f"| {share} | {' | '.join(cells)} |", flush=True)
    print(f"\nStatuses: {dict(statuses)}")
    if picture:
        draw(picture, measured)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Count the false and the true selections of `stability` on simulated problems. Prints Markdown."""

import argparse
from typing import NamedTuple

import numpy as np

import sparsefit
from datasets import Source

ROWS = 200
COLUMNS = 500
TRUE_FEATURES = 8
SIGNAL_TO_NOISE = 4.0  # of variances


class Design(NamedTuple):
    chain: float = 0.0  # the correlation of neighbouring columns
    shared: float = 0.0  # that of all columns
    loss: str = "squared"
    true: int = TRUE_FEATURES
    rows: int = ROWS
    expected_false: float = 1.0


DESIGNS = {
    "independent": Design(),
    "neighbours 0.6": Design(chain=0.6),
    "neighbours 0.9": Design(chain=0.9),
    "all pairs 0.5": Design(shared=0.5),
    "no signal": Design(true=0),
    "logistic, independent": Design(loss="logistic", rows=2 * ROWS),
    "logistic, neighbours 0.6": Design(chain=0.6, loss="logistic", rows=2 * ROWS),
    "neighbours 0.9, E = 5": Design(chain=0.9, expected_false=5.0),
    "neighbours 0.9, E = 0.2": Design(chain=0.9, expected_false=0.2, true=3),
}


def trial(design: Design, seed: int) -> tuple[float, ...]:
    """The bound, the false selections, the true ones, and the halves that missed their target."""
    random = np.random.default_rng(seed)
    A = Source(random).gaussian(design.rows, COLUMNS, design.chain, design.shared)
    support = random.choice(COLUMNS, design.true, replace=False)
    signal = A[:, support] @ (random.choice([-1, 1], design.true) * random.uniform(0.5, 1.5, design.true))
    signal *= SIGNAL_TO_NOISE**0.5 / (signal.std() or 1.0)
    if design.loss == "logistic":
        y = signal + random.logistic(size=design.rows) > 0
    else:
        y = signal + random.standard_normal(design.rows)
    result = sparsefit.stability(A, y, design.expected_false, standardize=True, loss=design.loss, seed=seed)
    found = result.selected[support].sum()
    return result.bound, result.selected.sum() - found, found, result.certificate.stability["halves_missed"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--problems", type=int, default=200, help="for each design")
    arguments = parser.parse_args()
    print("| Design | Bound | False selections: mean (s.e.) | Most | True features found | Halves missed |")
    print("|---|---|---|---|---|---|")
    for name in arguments.designs:
        design = DESIGNS[name]
        bounds, false, found, missed = np.transpose(
            [trial(design, seed) for seed in range(arguments.problems)]
        )
        share = f"{found.mean() / design.true:.0%}" if design.true else "-"
        spread = false.std(ddof=1) / len(false) ** 0.5
        print(
            f"| {name} | {bounds[0]:.2f} | {false.mean():.3f} ({spread:.3f}) | {false.max():.0f} | {share} "
            f"| {missed.sum():.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

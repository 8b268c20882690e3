"""Time `cv`, its stages and `--select` against glmnet, each at its defaults. Prints Markdown."""

import argparse
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import sparsefit
from cases import data
from datasets import Source
from problem import Problem
from report import table
from rscript import numbers_from

CASES = {
    "small": data(Source.generalized, "squared", 200, 500, 10),
    "table": data(Source.generalized, "squared", 3000, 40, 10),
    "wide": data(Source.generalized, "squared", 300, 4000, 20),
    "tall": data(Source.generalized, "squared", 20000, 100, 20),
    "square": data(Source.generalized, "squared", 1000, 500, 30),
    "sparse": data(Source.documents, 1000, 3000, 30, 20),
    "leukemia": data(Source.real, "leukemia"),
    "gasoline": data(Source.real, "gasoline"),
    "logistic-small": data(Source.generalized, "logistic", 200, 500, 10),
    "logistic-table": data(Source.generalized, "logistic", 3000, 40, 10),
    "logistic-credit": data(Source.events, "modeldata", "credit_data", "Status", "bad"),
}
HEADS = ["cv", "--adaptive", "--refit", "path --select bic"]
FOLDS = 5
REPEATS = 2


def solve(problem: Problem, job: Callable[..., sparsefit.Fit], **options: object) -> None:
    fit = job(problem.A, problem.y, loss=problem.loss, standardize=True, **options)
    assert np.all(fit.status == "optimal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    parser.add_argument("--data", type=Path, help="the folder with leukemia.npz and gasoline.npz")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rows = []
    for name in arguments.cases:
        random = np.random.default_rng(arguments.seed)
        problem = CASES[name](Source(random, folder=arguments.data))
        folds = random.permutation(len(problem.y)) % FOLDS
        cells = [f"{name}, {' x '.join(map(str, problem.A.shape))}"]
        cv = partial(solve, problem, sparsefit.cv, fold_column=folds)
        jobs = [cv, partial(cv, adaptive=True), partial(cv, refit=True)]
        jobs.append(partial(solve, problem, sparsefit.path, select="bic"))
        peers = numbers_from(Path(__file__).with_suffix(".R"), problem, folds=folds + 1)
        for job, peer in zip(jobs, peers, strict=True):
            own = min(timeit.repeat(job, number=1, repeat=REPEATS))
            cells.append(f"{own:.2g}, {peer:.2g}: {peer / own:.1f}x")
        rows.append(cells)
    print(table(["Case: sparsefit (s), glmnet (s)", *HEADS], rows))


if __name__ == "__main__":
    main()

"""Time `cv`, plain and with each stage, against glmnet's, each at its defaults. Prints Markdown."""

import argparse
import subprocess
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import sparsefit
from cases import data
from datasets import Source
from problem import Problem
from report import table

CASES = {
    "small": data(Source.generalized, "squared", 200, 500, 10),
    "table": data(Source.generalized, "squared", 3000, 40, 10),
    "wide": data(Source.generalized, "squared", 300, 4000, 20),
    "tall": data(Source.generalized, "squared", 20000, 100, 20),
    "square": data(Source.generalized, "squared", 1000, 500, 30),
    "leukemia": data(Source.real, "leukemia"),
    "gasoline": data(Source.real, "gasoline"),
    "logistic-small": data(Source.generalized, "logistic", 200, 500, 10),
    "logistic-table": data(Source.generalized, "logistic", 3000, 40, 10),
    "logistic-credit": data(Source.events, "modeldata", "credit_data", "Status", "bad"),
}
STAGES = {"cv": {}, "--adaptive": {"adaptive": True}, "--refit": {"refit": True}}
FOLDS = 5
REPEATS = 2


def glmnet(problem: Problem, folds: np.ndarray) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"y": problem.y, "folds": folds + 1.0, "values": problem.A.T}.items():
            values.tofile(Path(folder, name))
        family = "binomial" if problem.loss == "logistic" else "gaussian"
        command = ["Rscript", Path(__file__).with_suffix(".R"), folder, family]
        return list(map(float, subprocess.run(command, capture_output=True, check=True).stdout.split()))


def search(problem: Problem, folds: np.ndarray, **stage: bool) -> None:
    fit = sparsefit.cv(problem.A, problem.y, fold_column=folds, loss=problem.loss, standardize=True, **stage)
    assert fit.status == "optimal"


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
        for stage, peer in zip(STAGES.values(), glmnet(problem, folds), strict=True):
            own = min(timeit.repeat(partial(search, problem, folds, **stage), number=1, repeat=REPEATS))
            cells.append(f"{own:.2g}, {peer:.2g}: {peer / own:.1f}x")
        rows.append(cells)
    print(table(["Case: sparsefit (s), glmnet (s)", *STAGES], rows))


if __name__ == "__main__":
    main()

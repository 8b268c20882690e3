"""The table of races. For profiling, with this folder on the path:

problem = cases.build("wide-path", seed=0)    # problem.A, problem.y, problem.lambdas, ...
run = cases.runner(problem)                   # run() calls sparsefit and returns its fit
"""

from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from datasets import Source
from gaps import TOLERANCE, lambda_max
from problem import Problem

PATH_LENGTH = 100
FOLDS = 10

Maker = Callable[[Source], Problem]


@dataclass(frozen=True)
class Case:
    make: Maker
    defaults: bool = False  # also time glmnet and adelie at their default tolerances
    calibrated_on: str = ""  # too slow to calibrate: one run with that case's tolerances


def one(make: Maker, ratio: float, **options: Any) -> Maker:
    """A single fit at ratio * lambda_max."""
    return path(make, ratio, np.array([ratio]), **options)


def path(make: Maker, ratio: float, grid: np.ndarray | None = None, **options: Any) -> Maker:
    """Geometric lambdas from lambda_max down to ratio * lambda_max."""

    def made(source: Source) -> Problem:
        problem = replace(make(source), **options)
        if problem.logistic:
            problem = replace(problem, y=np.where(problem.y > 0, 1.0, -1.0))
        ratios = np.geomspace(1, ratio, PATH_LENGTH) if grid is None else grid
        return replace(problem, lambdas=ratios * lambda_max(problem))

    return made


def changed(make: Maker, **changes: Callable[[Problem], Any]) -> Maker:
    """Set fields that depend on the data."""

    def made(source: Source) -> Problem:
        problem = make(source)
        return replace(problem, **{name: change(problem) for name, change in changes.items()})

    return made


def with_folds(make: Maker) -> Maker:
    def made(source: Source) -> Problem:
        problem = make(source)
        return replace(problem, folds=source.generator.permutation(len(problem.y)) % FOLDS)

    return made


def cross_validated(name: str) -> Case:
    return Case(with_folds(HEADLINE[name].make), calibrated_on=name)


def data(method: Callable[..., Problem], *arguments: Any, **options: Any) -> Maker:
    return lambda source: method(source, *arguments, **options)


def off_centre(problem: Problem) -> np.ndarray:
    """Columns with means and scales of their own."""
    columns = np.arange(problem.A.shape[1])
    return problem.A * (1.25 + 0.75 * np.sin(columns)) + 3 * np.cos(columns)


wide = data(Source.regression, 1000, 20_000, 100)
correlated = data(Source.regression, 500, 5000, 50, shared=0.8)
grouped = data(Source.grouped, 1000, 2000, (10,), 20)
imdb = data(Source.real, "imdb")
medium = data(Source.regression, 600, 6000, 40, chain=0.4)
shifted = changed(medium, A=off_centre, y=lambda problem: problem.y + 5)
documents = data(Source.documents, 8000, 30_000, 50, 100)

HEADLINE = {
    "wide-one": Case(one(wide, 0.05)),
    "wide-path": Case(path(wide, 0.01), defaults=True),
    "correlated-one": Case(one(correlated, 0.01)),
    "correlated-path": Case(path(correlated, 0.01)),
    "tall-path": Case(path(data(Source.regression, 100_000, 500, 50), 0.001)),
    "leukemia-path": Case(path(data(Source.real, "leukemia"), 0.01)),
    "gasoline-path": Case(path(data(Source.real, "gasoline"), 0.001)),
    "sparse-one": Case(one(data(Source.documents, 20_000, 100_000, 80, 200), 0.01)),
    "imdb-one": Case(one(imdb, 0.01)),
    "imdb-path": Case(path(imdb, 0.01)),
    "group-one": Case(one(grouped, 0.05)),
    "group-path": Case(path(grouped, 0.01), defaults=True),
    "omp-one": Case(data(Source.signals, 2000, 10_000, 1, 200)),
    "omp-patches": Case(data(Source.signals, 64, 256, 100_000, 10)),
    "omp-batch": Case(data(Source.signals, 256, 1024, 5000, 32)),
}

MODELS = {
    "many-responses": one(data(Source.signals, 64, 256, 20_000, 10), 0.15, steps=0),
    "elastic-net": changed(one(wide, 0.05), ridge=lambda problem: float(problem.lambdas[0])),
    "positive": one(wide, 0.05, positive=True),
    "sparse-group": changed(one(grouped, 0.03), l1=lambda problem: float(problem.lambdas[0]) / 4),
    "logistic-wide": one(wide, 0.05, loss="logistic"),
    "logistic-imdb": one(imdb, 0.02, loss="logistic"),
    "logistic-group": one(grouped, 0.1, loss="logistic"),
    "l1-bound": changed(wide, l1_bound=lambda problem: 0.2 * problem.A.shape[0] ** 0.5),
    "huber": one(medium, 0.05, smooth="huber", delta=0.01),
    "pseudo-huber": one(medium, 0.05, smooth="pseudo-huber", delta=0.01),
}

VARIATIONS = {
    "fortran-order": one(medium, 0.05),
    "c-order": one(changed(medium, A=lambda problem: np.ascontiguousarray(problem.A)), 0.05),
    "float32": one(changed(medium, A=lambda problem: problem.A.astype(np.float32, order="C")), 0.05),
    "integer": one(changed(medium, A=lambda problem: problem.A.round().astype(int, order="C")), 0.05),
    "csc": one(documents, 0.03),
    "csr": one(changed(documents, A=lambda problem: problem.A.tocsr()), 0.03),
    "intercept": one(shifted, 0.05, intercept=True),
    "sparse-intercept": one(changed(documents, y=lambda problem: problem.y + 5), 0.03, intercept=True),
    "standardize": one(shifted, 0.05, intercept=True, standardize=True),
    "uneven-groups": one(data(Source.grouped, 600, 600, (1, 2, 3, 5, 8, 13, 40), 12), 0.05),
    "full-support": one(data(Source.regression, 300, 3000, 150), 0.003),
    "small-lambda": one(data(Source.regression, 800, 600, 60), 1e-4),
    "tall": one(data(Source.regression, 40_000, 200, 30), 0.01),
    "tiny": one(data(Source.regression, 40, 12, 4), 0.05),
}

CASES = {
    **HEADLINE,
    **{f"cv-{name}": cross_validated(f"{name}-path") for name in ("wide", "tall", "imdb")},
    **{f"model-{name}": Case(make) for name, make in MODELS.items()},
    **{f"vary-{name}": Case(make) for name, make in VARIATIONS.items()},
}


def add_problem_options(parser: ArgumentParser) -> None:
    """The arguments of `build`, as command-line options."""
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, metavar="DIR", help="folder of the real data sets")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the synthetic sizes")


def build(name: str, seed: int = 0, scale: float = 1.0, data: Path | str | None = None) -> Problem:
    """The case's problem. Cases made from the same recipe share their data at the same seed."""
    return CASES[name].make(Source(np.random.default_rng(seed), scale, Path(data) if data else None))


def runner(problem: Problem, threads: int | None = None, tol: float | None = TOLERANCE) -> Callable[[], Any]:
    """The sparsefit call that solves the problem, with its arguments bound. None leaves a default."""
    import sparsefit

    names = ("ridge", "l1", "l1_bound", "smooth", "delta", "positive", "intercept", "standardize", "steps")
    options = {name: getattr(problem, name) for name in names if getattr(problem, name)}
    if threads:
        options["threads"] = threads
    if problem.steps:
        return partial(sparsefit.omp, problem.A, problem.y, **options)
    if tol is not None:
        options["tol"] = tol
    if problem.loss != "squared":
        options["loss"] = problem.loss
    if problem.joint:
        options["joint"] = True
    if problem.exposure is not None:
        options["exposure"] = problem.exposure
    solve = sparsefit.lasso
    if problem.groups is not None:
        solve, options["groups"] = sparsefit.group_lasso, problem.groups
    if "path" in problem.features:
        solve, options["lambdas"] = sparsefit.path, problem.lambdas
    elif problem.lambdas is not None:
        options["lam"] = float(problem.lambdas[0])
    if problem.folds is not None:
        solve, options["folds"] = sparsefit.cv, problem.folds
    y = problem.y.argmax(axis=1) if problem.loss == "multinomial" else problem.y
    return partial(solve, problem.A, y, **options)

"""Who races: what each peer can solve, the variants worth trying, and the steps it needs done for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import adapters
import cases
import glmnet
from adapters import DEFAULT, OWN_GRID, Setting
from gaps import TOLERANCE
from problem import Answer, Clock, Problem, by_columns, dense

Solve = Callable[[Problem, Setting, Clock], Answer]


@dataclass(frozen=True)
class Peer:
    solve: Solve
    package: str
    supports: str  # words of Problem.features
    variants: Callable[[Problem], list[str]] = lambda problem: [""]  # the likely best first; none: sits out
    tolerance: float = 0.0  # where calibration starts, on the loose side; 0 for an exact method
    stride: float = 10.0  # the factor between tolerances tried
    tightest: float = 1e-24
    requires: str = ""  # a feature without which it does not apply

    def enters(self, problem: Problem) -> bool:
        needed = problem.features - (set() if "sparse" in problem.features else {"intercept", "standardize"})
        suited = not self.requires or self.requires in needed
        return suited and needed <= set(self.supports.split()) and bool(self.variants(problem))

    def answer(self, problem: Problem, setting: Setting, clock: Clock) -> Answer:
        if problem.folds is not None and DEFAULT not in setting.variant:
            return cross_validate(self.solve, problem, setting, clock)
        if "centred" in setting.variant or not problem.features <= set(self.supports.split()):
            return solve_centred(self.solve, problem, setting, clock)
        return self.solve(problem, setting, clock)


def solve_centred(solve: Solve, problem: Problem, setting: Setting, clock: Clock) -> Answer:
    """Centre and scale a dense copy, as scikit-learn's estimators do."""
    with clock:
        means, scales = problem.A.mean(axis=0), 1.0
        A = problem.A - means
        if problem.standardize:
            scales = np.sqrt(np.einsum("ij,ij->j", A, A) / len(A))
            A /= scales
    plain = replace(problem, A=A, y=problem.y - problem.y.mean(), intercept=False, standardize=False)
    coef = np.atleast_2d(dense(solve(plain, setting, clock).coef)) / scales
    return Answer(coef, problem.y.mean() - coef @ means)


def cross_validate(solve: Solve, problem: Problem, setting: Setting, clock: Clock) -> Answer:
    """The peer's path on each fold, then a refit. Cutting out the folds is not charged to it."""
    rows, squared_error = len(problem.y), np.zeros(len(problem.lambdas))
    for fold in np.unique(problem.folds):
        kept = problem.folds != fold
        training = Problem(by_columns(problem.A[kept]), problem.y[kept], problem.lambdas * kept.mean())
        coef, held_out = dense(solve(training, setting, clock).coef), problem.A[~kept]
        with clock:
            squared_error += ((problem.y[~kept, None] - held_out @ coef.T) ** 2).sum(axis=0)
    chosen = replace(problem, folds=None, lambdas=problem.lambdas[[np.argmin(squared_error)]])
    return replace(solve(chosen, setting, clock), curve=squared_error / rows)


def solve_with_sparsefit(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    tolerance = None if DEFAULT in setting.variant else setting.tolerance or TOLERANCE
    run = cases.runner(problem, setting.threads, tolerance)
    if problem.folds is not None and OWN_GRID in setting.variant:
        run = partial(run, lambdas=None)
    with clock:
        fit = run()
    coef = fit.coef.reshape((-1, problem.A.shape[1])).tocsr() if problem.joint else fit.coef
    answer = Answer(coef, np.ravel(fit.intercept), status=fit.certificate.status)
    if problem.folds is None:
        return answer
    return replace(answer, curve=fit.curve.mean_error, lambdas=fit.curve.levels)


def with_gram(problem: Problem) -> list[str]:
    """The Gram matrix is clearly best for tall data, out of the question for wide, and tried between."""
    rows, columns = problem.A.shape
    if problem.tall or "responses" in problem.features:
        return ["gram"]
    return ["gram", ""] if columns <= 2 * rows and "sparse" not in problem.features else [""]


def spams_variants(problem: Problem) -> list[str]:
    if "responses" in problem.features:
        return ["threads", "threads cholesky", "threads gram", "threads gram cholesky"]
    return [f"{gram} {extra}".strip() for gram in with_gram(problem) for extra in ("", "cholesky", "threads")]


def celer_variants(problem: Problem) -> list[str]:
    if problem.logistic:
        return [] if problem.groups is not None else ["newton prune", "newton", "prune"]
    return ["prune", "", "prune centred"] if problem.features == {"intercept"} else ["prune", ""]


def skglm_variants(problem: Problem) -> list[str]:
    if problem.logistic:
        return ["newton", ""] if problem.groups is None else ["", "newton"]
    return ["centred", ""] if problem.features == {"intercept"} else [""]


def path_solver_variants(problem: Problem, *bases: str) -> list[str]:
    if "path" in problem.features:
        return list(bases)
    return [f"{base} {extra}".strip() for base in bases for extra in ("ladder", "")]


def adelie_variants(problem: Problem) -> list[str]:
    return path_solver_variants(problem, *(["gram"] if problem.tall else ["", "threads"]))


def glmnet_variants(problem: Problem) -> list[str]:
    if problem.tall:
        return path_solver_variants(problem, "covariance")
    return path_solver_variants(problem, *([""] if problem.logistic else ["", "covariance"]))


SPARSEFIT = "sparsefit"
DEFAULT_TOLERANCES = {"glmnet": 1e-7, "adelie": 1e-7}
COMMON = "path ridge positive sparse"

# Those that are usually fast come first, since the best time so far shortens the cap on the rest.
PEERS = {
    "skglm": Peer(adapters.skglm, "skglm", f"{COMMON} groups l1 logistic intercept", skglm_variants, 1e-6),
    "lars": Peer(adapters.lars, "scikit-learn", "path positive", with_gram),
    "celer": Peer(adapters.celer, "celer", f"{COMMON} groups logistic intercept", celer_variants, 1e-6),
    "adelie": Peer(
        adapters.adelie,
        "adelie",
        f"{COMMON} groups logistic poisson multinomial cox joint intercept",
        adelie_variants,
        1e-11,
        100,
    ),
    "spams": Peer(
        adapters.spams,
        "spams-bin",
        "path ridge positive l1_bound responses",
        spams_variants,
        tolerance=0.125,
        stride=1.5,
        tightest=0.01,
    ),
    "spams-omp": Peer(adapters.spams_omp, "spams-bin", "steps responses", requires="steps"),
    "glmnet": Peer(
        glmnet.glmnet,
        "glmnet",
        f"{COMMON} logistic poisson multinomial cox joint exposure intercept standardize",
        glmnet_variants,
        1e-11,
        100,
    ),
    "descent": Peer(adapters.descent, "scikit-learn", COMMON, with_gram, 1e-6),
    "sklearn-omp": Peer(adapters.sklearn_omp, "scikit-learn", "steps responses", with_gram, requires="steps"),
    "liblinear": Peer(
        adapters.liblinear, "scikit-learn", "logistic sparse", tolerance=1e-5, requires="logistic"
    ),
    "l-bfgs-b": Peer(adapters.lbfgs, "scipy", "smooth", tolerance=1e-2, requires="smooth"),
}

"""Compare sparsefit with R on real tables: Poisson paths with glmnet's, Cox fits with coxph's.

The first is on `Insurance` of the R package MASS: the claims and policyholders of 64 classes of risk. The
others are on tables of the package survival. Prints Markdown.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import kl_div

import sparsefit
from adapters import DEFAULT, Setting
from cases import PATH_LENGTH
from contender import Contender, ContenderError
from datasets import MissingDataError, expanded, r_table
from gaps import column_scales, lambda_max, threshold_violation
from peers import SPARSEFIT
from problem import Answer, Problem, dense
from report import table

CAP = 60.0  # seconds for one path
LAST_RATIO = 1e-4
GLMNET_THRESHOLD = 1e-20
SETTINGS = {"default": Setting(DEFAULT), "1e-12": Setting(tolerance=1e-12)}
# For each table: its time, its event, its stratum and its features.
SURVIVAL = {
    "veteran": ("time", "status", "celltype", "trt karno diagtime age prior"),
    "rotterdam": ("dtime", "death", "meno", "year age size grade nodes pgr er hormon chemo"),
    "flchain": ("futime", "death", "sex", "age kappa lambda creatinine mgus"),
}


def claims_problem() -> Problem:
    frame = r_table("MASS", "Insurance").astype({"District": str})
    claims = frame.pop("Claims").to_numpy(float)
    holders = frame.pop("Holders").to_numpy(float)
    # With every level of a balanced factor the lasso has many solutions, and coefficients need not agree.
    A = expanded(frame, drop_first=True)
    problem = Problem(A, claims, exposure=holders, loss="poisson", intercept=True, standardize=True)
    return replace(problem, lambdas=lambda_max(problem) * np.geomspace(1, LAST_RATIO, PATH_LENGTH))


def objectives(problem: Problem, answer: Answer) -> np.ndarray:
    """sum(mean - y + y log(y / mean)) + lambda * sum(sd_j |b_j|), with mean = exposure * exp(b0 + A b)."""
    b = dense(answer.coef).T
    means = problem.exposure[:, None] * np.exp(problem.A @ b + answer.intercept)
    penalties = problem.lambdas * np.abs(b * column_scales(problem)).sum(axis=0)
    return kl_div(problem.responses, means).sum(axis=0) + penalties


def differences(problem: Problem, own: Answer, other: Answer) -> list[float]:
    """The largest over the path: of a coefficient, of the intercept, and of the objective as a share."""
    return [
        np.abs(dense(own.coef) - other.coef).max(),
        np.abs(own.intercept - other.intercept).max(),
        np.abs(objectives(problem, own) / objectives(problem, other) - 1).max(),
    ]


def solve(name: str, problem: Problem, setting: Setting) -> Answer:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        problem.save(scratch / "problem")
        contender = Contender(name, sys.executable, setting.threads, scratch)
        stack.callback(contender.stop)
        try:
            return contender.run(scratch / "problem", setting, 1, CAP)[1]
        except ContenderError as error:
            sys.exit(f"{name} failed: {error}")


def coxph(A: np.ndarray, y: np.ndarray, strata: np.ndarray, weights: np.ndarray, ties: str) -> np.ndarray:
    """Its coefficients, then what they gain in log partial likelihood."""
    if shutil.which("Rscript") is None:
        sys.exit("coxph needs Rscript on the PATH, with the package survival.")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "table.csv")
        np.savetxt(path, np.column_stack([y, strata, weights, A]), delimiter=",")
        command = ["Rscript", Path(__file__).with_name("coxph.R"), path, ties]
        return np.array(subprocess.check_output(command, timeout=CAP).split(), float)


def compare_cox() -> None:
    rows = []
    for (name, (time, event, stratum, features)), ties in product(SURVIVAL.items(), ("efron", "breslow")):
        frame = r_table("survival", name)
        A = expanded(frame[features.split()], drop_first=True)
        y = frame[[time, event]].to_numpy(float)
        strata = frame[stratum].factorize()[0]
        weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
        *theirs, gain = coxph(A, y, strata, weights, ties)
        options = {"loss": "cox", "ties": ties, "strata": strata, "row_weights": weights}
        null = sparsefit.lasso(A, y, lambda_ratio=1, **options).certificate.primal
        for label, setting in SETTINGS.items():
            tolerance = {} if label == "default" else {"tol": setting.tolerance}
            fit = sparsefit.lasso(A, y, lam=0, **options, **tolerance)
            is_verified = not sparsefit.verify(fit, A, y).failures
            figures = (
                np.abs((fit.coef - theirs) * A.std(axis=0)).max(),
                abs((null - fit.certificate.primal) / gain - 1),
            )
            rows.append(
                [name, ties, label, fit.status, str(is_verified), *(f"{each:.1e}" for each in figures)]
            )
    header = ["Table", "Ties", "sparsefit's tol", "Status", "Verified", "Coefficients", "Gain (relative)"]
    print(table(header, rows), end="\n\n")
    print("- The largest differences from coxph at lambda 0, with strata and random weights")
    print("- Coefficients are per standard deviation, and the gain is in log partial likelihood")


def compare_poisson() -> None:
    problem = claims_problem()
    reference = solve("glmnet", problem, Setting(tolerance=GLMNET_THRESHOLD))
    rows = []
    for label, setting in SETTINGS.items():
        answer = solve(SPARSEFIT, problem, setting)
        figures = [*differences(problem, answer, reference), threshold_violation(problem, answer)]
        rows.append([label, answer.status, *(f"{figure:.1e}" for figure in figures)])
    header = ["sparsefit's tol", "Status", "Coefficients", "Intercept", "Objective (relative)", "Violation"]
    print(table(header, rows), end="\n\n")
    print(f"- The largest differences from glmnet over {PATH_LENGTH} lambdas")
    print(
        f"- glmnet at thresh = {GLMNET_THRESHOLD:g}: violation {threshold_violation(problem, reference):.1e}"
    )


def main() -> None:
    comparisons = {"poisson": compare_poisson, "cox": compare_cox}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loss", nargs="?", choices=comparisons, help="run only this comparison")
    chosen = parser.parse_args().loss
    try:
        for name in [chosen] if chosen else comparisons:
            comparisons[name]()
    except MissingDataError as error:
        sys.exit(f"The table {error}.")


if __name__ == "__main__":
    main()

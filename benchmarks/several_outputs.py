"""Compare multinomial and joint paths, sparsefit's and glmnet's, on tables of R packages. Prints Markdown."""

import argparse
import shutil
import sys
from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp, softmax

import sparsefit
from adapters import Setting
from datasets import MissingDataError, expanded, r_table
from glmnet import glmnet, session
from problem import Clock, Problem
from report import table

PATH_LENGTH = 50
LAST_RATIO = 0.05
TOLERANCE = 1e-12
GLMNET_THRESHOLD = 1e-14
LABELS = {("MASS", "fgl"): "type", ("datasets", "iris"): "Species"}
RESPONSES = {
    ("datasets", "mtcars"): ["mpg", "qsec", "wt"],
    ("MASS", "UScereal"): ["protein", "fat", "sugars"],
}


def cases() -> Iterator[tuple[str, np.ndarray, np.ndarray, str, bool]]:
    for (package, name), target in (LABELS | RESPONSES).items():
        frame = r_table(package, name)
        A, y = expanded(frame.drop(columns=target), drop_first=True), frame[target].to_numpy()
        if isinstance(target, str):
            yield name, A, y.astype(str), "multinomial", False
            yield name, A, y.astype(str), "multinomial", True
        else:
            yield name, A, y.astype(float), "squared", True


def figures(problem: Problem, joint: bool, coef: np.ndarray, intercepts: np.ndarray) -> list[np.ndarray]:
    """The coefficients per standard deviation, the predictions and the objective, at each lambda.

    Multinomial coefficients are taken less their mean over the labels, which changes no probability. With an
    even number of labels the ungrouped lasso does not settle that mean.
    """
    scaled = coef.reshape(PATH_LENGTH, problem.outputs, -1) * problem.A.std(axis=0)
    fits = (coef @ problem.A.T + intercepts[:, None]).reshape(PATH_LENGTH, problem.outputs, -1)
    sizes = np.linalg.norm(scaled, axis=1) if joint else np.abs(scaled).sum(axis=1)
    penalties = problem.lambdas * sizes.sum(axis=1)
    if problem.loss == "squared":
        return [scaled, fits, np.square(fits - problem.y.T).sum(axis=(1, 2)) / 2 + penalties]
    losses = (logsumexp(fits, axis=1) - (fits * problem.y.T).sum(axis=1)).sum(axis=1)
    return [scaled - scaled.mean(axis=1, keepdims=True), softmax(fits, axis=1), losses + penalties]


def compare(name: str, A: np.ndarray, y: np.ndarray, loss: str, joint: bool) -> list[str]:
    grid = {"n_lambdas": PATH_LENGTH, "min_ratio": LAST_RATIO}
    fit = sparsefit.path(A, y, loss=loss, joint=joint, standardize=True, tol=TOLERANCE, **grid)
    columns = y if loss == "squared" else (y[:, None] == np.unique(y)).astype(float)
    problem = Problem(
        A, columns, fit.points["lambda"], loss=loss, intercept=True, standardize=True, joint=True
    )
    answer = glmnet(problem, Setting("" if joint else "ungrouped", GLMNET_THRESHOLD), Clock())
    own = figures(problem, joint, fit.coef.toarray().reshape(-1, A.shape[1]), fit.intercept.ravel())
    other = figures(problem, joint, answer.coef, np.asarray(answer.intercept))
    differences = own[0] - other[0], own[1] - other[1], own[2] / other[2] - 1
    status = fit.certificate.status if sparsefit.verify(fit, A, y).verified else "not verified"
    model = f"{loss}, joint" if joint else loss
    shape = f"{A.shape[0]} x {A.shape[1]}, {problem.outputs} outputs"
    return [name, shape, model, status, *(f"{np.abs(each).max():.0e}" for each in differences)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if shutil.which("Rscript") is None:
        sys.exit("This needs glmnet, with Rscript on PATH.")
    try:
        rows = [compare(*case) for case in cases()]
    except MissingDataError as error:
        sys.exit(f"The table {error}.")
    finally:
        session().process.kill()
        shutil.rmtree(session().folder)
    header = ["Table", "Size", "Loss", "Status", "Coefficients", "Predictions", "Objective (relative)"]
    print(table(header, rows), end="\n\n")
    print(f"- The largest differences over {PATH_LENGTH} lambdas")
    print(f"- sparsefit at tol = {TOLERANCE:g}, and glmnet at thresh = {GLMNET_THRESHOLD:g}")


if __name__ == "__main__":
    main()

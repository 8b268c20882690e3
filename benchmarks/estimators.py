"""Time the estimators against their namesakes in scikit-learn, each at its defaults. Prints Markdown."""

import argparse
import time
import timeit
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import linear_model

import sparsefit.sklearn as ours
from cases import data
from datasets import Source
from report import table

CASES = {
    "wide": data(Source.regression, 400, 6000, 25),
    "tall": data(Source.regression, 30000, 120, 25),
    "square": data(Source.regression, 1500, 700, 40),
    "small": data(Source.regression, 200, 400, 10),
    "table": data(Source.regression, 500, 20, 8),
    "leukemia": data(Source.real, "leukemia"),
    "imdb": data(Source.real, "imdb"),
}
LAYOUTS = {"Fortran": np.asfortranarray, "C": np.ascontiguousarray}
LAYOUTS["float32"] = partial(np.ascontiguousarray, dtype=np.float32)
RATIO = 0.05  # of lambda_max, for one fit and for the end of a search
REPEATS = 3
_LONG_SECONDS = 0.2
_SPINNING_SECONDS = 0.1  # for which BLAS's threads keep their processors after the peer has finished


def rivals(name: str, top: float, rows: int) -> tuple[Any, Any]:
    """`top` is lambda_max."""
    logistic = {"C": 1 / (RATIO * top), "l1_ratio": 1, "solver": "liblinear"}
    search = {"Cs": np.geomspace(1, 1 / RATIO, 10) / top, "l1_ratios": [1], "solver": "liblinear"}
    keywords = {
        "Lasso": {"alpha": RATIO * top / rows},
        "ElasticNet": {"alpha": 2 * RATIO * top / rows},
        "OrthogonalMatchingPursuit": {"n_nonzero_coefs": 20},
        "LogisticRegression": logistic,
        "LassoCV": {"eps": RATIO},
        "ElasticNetCV": {"eps": RATIO},
        "LogisticRegressionCV": search,
    }[name]
    own = getattr(ours, "Sparse" * name.startswith("Logistic") + name)
    return own(**keywords), getattr(linear_model, name)(**keywords)


def seconds(estimator: Any, A: Any, y: np.ndarray) -> float:
    """The best of several fits, or one if it is long."""
    timer = timeit.Timer(partial(estimator.fit, A, y))
    first = timer.timeit(1)
    return first if first > _LONG_SECONDS else min(first, *timer.repeat(REPEATS - 1, 1))


def cell(name: str, A: Any, y: np.ndarray) -> str:
    if issparse(A) and name == "OrthogonalMatchingPursuit":
        return "-"
    y = (y > 0 if name.startswith("Logistic") else y).astype(A.dtype)
    estimators = rivals(name, float(np.abs(A.T @ (y - y.mean())).max()), len(y))
    time.sleep(_SPINNING_SECONDS)
    own, peer = (seconds(each, A, y) for each in estimators)
    assert estimators[0].certificate_.status in ("optimal", "steps-reached")
    return f"{1000 * own:.3g}, {1000 * peer:.3g}: {peer / own:.1f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("estimators", nargs="+", help="by scikit-learn's names, such as Lasso or LassoCV")
    parser.add_argument("--cases", nargs="*", default=list(CASES))
    parser.add_argument("--layouts", nargs="*", default=list(LAYOUTS), help="of the dense cases")
    parser.add_argument("--data", type=Path, help="the folder with the real cases")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for case in arguments.cases:
        problem = CASES[case](Source(np.random.default_rng(arguments.seed), folder=arguments.data))
        for layout in ["CSR"] if issparse(problem.A) else arguments.layouts:
            A = problem.A.tocsr() if layout == "CSR" else LAYOUTS[layout](problem.A)
            cells = [cell(name, A, problem.y) for name in arguments.estimators]
            rows.append([f"{case}, {' x '.join(map(str, A.shape))}, {layout}", *cells])
    print(table(["Case: sparsefit (ms), scikit-learn (ms)", *arguments.estimators], rows))


if __name__ == "__main__":
    main()

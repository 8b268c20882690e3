"""glmnet as a peer: an R process that keeps the matrix between runs and times itself."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

from adapters import OWN_GRID, Setting, family, ladder
from problem import Answer, Clock, Problem


class Session:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp())  # inside the race's own scratch folder, removed with it
        self.loaded: Problem | None = None
        command = ["Rscript", Path(__file__).with_suffix(".R"), self.folder]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def write(self, problem: Problem) -> None:
        A, self.loaded = problem.A, problem
        problem.y.T.tofile(self.folder / "y")
        (A.data if sparse.issparse(A) else A.T).tofile(self.folder / "values")
        if problem.exposure is not None:
            np.log(problem.exposure).tofile(self.folder / "offset")
        if problem.folds is not None:
            (problem.folds + 1.0).tofile(self.folder / "folds")
        if sparse.issparse(A):
            A.indices.astype(np.int32).tofile(self.folder / "indices")
            A.indptr.astype(np.int32).tofile(self.folder / "indptr")

    def fit(self, problem: Problem, lambdas: np.ndarray, settings: dict[str, object]) -> float:
        reload = problem is not self.loaded
        if reload:
            self.write(problem)
        lambdas.tofile(self.folder / "lambda")
        listed = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        print(f"list(reload={int(reload)}, {listed})", file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


session = cache(Session)


def glmnet(problem: Problem, setting: Setting, clock: Clock) -> Answer:
    rows, columns = problem.A.shape
    # glmnet scales y to unit length inside, which divides its ridge term by that scale.
    ridge = problem.ridge * np.sqrt(np.mean(problem.y**2))
    mixture = float(problem.lambdas[0] / (problem.lambdas[0] + ridge))
    switches = ("sparse", "positive", "intercept", "standardize", "exposure")
    settings = {name: int(name in problem.features) for name in switches} | {
        "columns": columns,
        "rows": rows,
        "family": family(problem, "mgaussian"),
        "cv": int(problem.folds is not None),
        "own_grid": int(problem.folds is not None and OWN_GRID in setting.variant),
        "alpha": mixture,
        "thresh": setting.tolerance,
        "updates": "covariance" if "covariance" in setting.variant else "naive",
        "labels": "ungrouped" if "ungrouped" in setting.variant else "grouped",
    }
    try:
        clock.seconds += session().fit(problem, ladder(problem, setting) / (mixture * rows), settings)
    except Exception:
        session().process.kill()  # or it would go on using a core after the time cap
        session.cache_clear()
        raise
    points = np.fromfile(session().folder / "coef").reshape(-1, columns + 1)
    if problem.folds is None:
        points = points[-problem.outputs * len(problem.lambdas) :]
        return Answer(points[:, 1:], points[:, 0])
    lambdas, curve = np.fromfile(session().folder / "curve").reshape(2, -1)
    chosen = points[[np.argmin(curve)]]
    return Answer(chosen[:, 1:], chosen[:, 0], curve, lambdas=lambdas * mixture * rows)


def version() -> str:
    command = ["Rscript", "-e", "cat(packageDescription('glmnet')$Version)"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout

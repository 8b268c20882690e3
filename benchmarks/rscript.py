"""Running an R script once on a problem. `rscript.R` reads what is written here."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

from problem import Problem


def numbers_from(script: Path, problem: Problem, **more: object) -> np.ndarray:
    """What the script prints. It finds each of `more` by its name, as a vector of doubles."""
    A = problem.A
    arrays = {"y": problem.y, "is_logistic": problem.loss == "logistic", **more}
    if sparse.issparse(A):
        arrays |= {"values": A.data, "indices": A.indices, "indptr": A.indptr}
    else:
        arrays["values"] = A.T
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.asarray(values, np.float64).tofile(Path(folder, name))
        command = ["Rscript", Path(__file__).with_suffix(".R"), folder, script]
        return np.array(subprocess.run(command, capture_output=True, check=True).stdout.split(), float)

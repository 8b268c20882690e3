"""What a numeric data frame costs a fit beside an array, here and in scikit-learn. Linux only.

python benchmarks/frames.py [SHAPE [FORM]]
"""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.linear_model import Lasso

import sparsefit
from reading import resident_bytes

SHAPES = {"tall": (200_000, 50), "wide": (1000, 10_000)}
BY_COLUMN = {"pandas-columns": partial(pd.DataFrame, copy=False), "polars": pl.DataFrame, "arrow": pa.table}
FORMS = ("array", "pandas", *BY_COLUMN)
ALPHA = 0.2


def calls_of(form, shape):
    """sparsefit's and scikit-learn's. Our frame made by column has the response in its middle."""
    random = np.random.default_rng(0)
    A = random.standard_normal(shape[::-1]).T
    y = A[:, :5].sum(axis=1) + random.standard_normal(len(A))
    names = [f"c{place}" for place in range(A.shape[1])]
    if form in BY_COLUMN:
        columns = list(zip(names, map(np.copy, A.T), strict=True))
        features = BY_COLUMN[form](dict(columns))
        columns.insert(len(columns) // 2, ("y", y))
        data = BY_COLUMN[form](dict(columns)), "y"
    else:
        features = A if form == "array" else pd.DataFrame(A, columns=names, copy=False)
        data = features, y
    peer = Lasso(ALPHA, fit_intercept=False)
    return partial(sparsefit.lasso, *data, alpha=ALPHA), partial(peer.fit, features, y)


def best_milliseconds(call):
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return 1000 * min(seconds)


def measure(shape, form):
    """Print the best of five times, and how far sparsefit's first call raised the resident memory."""
    calls_of(form, (50, 10))[0]()
    own, peer = calls_of(form, SHAPES[shape])
    Path("/proc/self/clear_refs").write_text("5")
    before = resident_bytes("VmRSS")
    own()
    peak = resident_bytes("VmHWM") - before
    times = f"{best_milliseconds(own):.0f} ms, scikit-learn {best_milliseconds(peer):.0f} ms"
    print(f"{SHAPES[shape]} {form}: {times}, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        measure(*sys.argv[1:])
    else:
        for shape in sys.argv[1:] or SHAPES:
            for form in FORMS:
                subprocess.run([sys.executable, __file__, shape, form], check=True)

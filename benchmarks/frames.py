"""What a numeric data frame costs a fit, beside an array: `python benchmarks/frames.py`."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import sparsefit

SHAPES = {"tall": (200_000, 50), "wide": (1000, 10_000)}
FORMS = ("copy", "array", "pandas", "pandas-columns", "polars", "arrow")


def kilobytes(field):
    return int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0])


def call_of(form, shape):
    """The response is the frame's middle column, so that the features are never one slice of it."""
    random = np.random.default_rng(0)
    A = random.standard_normal(shape[::-1]).T
    y = A[:, :5].sum(axis=1) + random.standard_normal(len(A))
    if form == "copy":
        return lambda: A.copy(order="F")
    if form == "array":
        return lambda: sparsefit.lasso(A, y, lambda_ratio=0.2)
    columns = [(f"c{place}", column) for place, column in enumerate(A.T)]
    if form == "pandas":
        frame = pd.DataFrame(A, columns=[name for name, _ in columns], copy=False)
        return lambda: sparsefit.lasso(frame, y, lambda_ratio=0.2)
    columns.insert(len(columns) // 2, ("y", y))
    make = {"polars": pl.DataFrame, "arrow": pa.table}.get(form, lambda data: pd.DataFrame(data, copy=False))
    frame = make(dict(columns))
    return lambda: sparsefit.lasso(frame, "y", lambda_ratio=0.2)


def measure(form, shape):
    """Print the best of seven times, and how far the first call raised the resident memory."""
    call_of(form, (50, 10))()
    call = call_of(form, shape)
    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS")
    call()
    peak = (kilobytes("VmHWM") - before) * 1024
    seconds = []
    for _ in range(7):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    print(f"{shape} {form}: {1000 * min(seconds):.0f} ms, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1], SHAPES[sys.argv[2]])
    else:
        for shape in SHAPES:
            for form in FORMS:
                subprocess.run([sys.executable, __file__, form, shape], check=True)

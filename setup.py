"""Compile the kernels: one module for each processor level, all from the same Python source.

Set SPARSEFIT_CHECKED=1 for a slow build with Cython's bounds checks and the address sanitizer.
"""

import os
import platform
import re
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCE = Path("solvers/sparsefit/kernels/source")
# In order of dependence. They are joined into one module so that the small routines inline everywhere.
PARTS = [
    *("vectors", "cholesky", "penalty", "gaps", "figures", "partner", "shared_steps", "active_set"),
    *("quadratic", "outputs", "pairs", "partnered", "blocks", "common_factor", "newton", "lengths"),
    *("descent", "pursuit", "compressed", "lanes", "summaries", "copies", "few_vectors", "special"),
    *("row_sums", "mixing", "local_terms", "lockstep", "risk_sets", "momentum", "wavelets", "masked"),
    *("batch_omp", "homotopy", "holding", "small_products", "coarse"),
]
CHECKED = os.environ.get("SPARSEFIT_CHECKED") == "1"
SANITIZER = ["-fsanitize=address"] if CHECKED else []
# Reassociation lets sums vectorize. Unlike -ffast-math, these flags keep NaN and infinity meaningful.
FLAGS = [
    *("-O3", "-g0", "-fno-wrapv", "-fno-strict-aliasing", "-fno-math-errno"),
    *("-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"),
    # Left to inline what it likes, GCC runs out of registers in the hottest loops.
    *("--param=max-inline-insns-auto=0", "-fno-inline-functions-called-once"),
    "-D__FAST_MATH__",  # Only so does glibc declare its vector functions, such as exp.
]
LEVELS = {"portable": []}
if platform.machine() == "x86_64" and not CHECKED:
    LEVELS["avx2"] = ["-march=x86-64-v3"]
    LEVELS["avx512"] = ["-march=x86-64-v4", "-mavx512vnni", "-mprefer-vector-width=512"]


def extension(level: str) -> Extension:
    text = "".join((SOURCE / f"{part}.py").read_text() for part in PARTS)
    text = re.sub(r"^from sparsefit\.kernels\.source\S* import (\([^)]*\)|.*)$", "", text, flags=re.MULTILINE)
    # A function that runs without the GIL raises nothing unless it says so; its callers then check nothing.
    text = re.sub(
        r"( *)@cython\.nogil\n(?! *@cython\.exceptval)", r"\g<0>\1@cython.exceptval(check=False)\n", text
    )
    joined = Path("build", "checked" if CHECKED else "kernels", f"_{level}.py")
    joined.parent.mkdir(parents=True, exist_ok=True)
    if not joined.exists() or joined.read_text() != text:
        joined.write_text(text)
    return Extension(
        f"sparsefit.kernels._{level}",
        [str(joined)],
        extra_compile_args=FLAGS + LEVELS[level] + SANITIZER,
        libraries=["m"],
        extra_link_args=SANITIZER,
        optional=level != "portable",  # An old compiler may not know the level.
    )


DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "infer_types": True,
    "auto_pickle": False,
}
setup(
    ext_modules=cythonize([extension(level) for level in LEVELS], compiler_directives=DIRECTIVES),
    options={"build_ext": {"parallel": len(LEVELS)}},
)

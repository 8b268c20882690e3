"""The compiled loops, in the build that suits this processor.

The source is in `source/`. The kernels check no bounds: callers pass only arrays that the package built
or validated. SPARSEFIT_KERNELS=portable|avx2|avx512 picks another build that the processor can run.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found,unused-ignore]

_NEEDS = {"avx512": ("AVX512_SKX", "AVX512VNNI"), "avx2": ("AVX2", "FMA3", "F16C"), "portable": ()}

RUNNABLE = [
    level
    for level, features in _NEEDS.items()
    if all(__cpu_features__.get(feature) for feature in features) and find_spec(f"{__name__}._{level}")
]
LEVEL = os.environ.get("SPARSEFIT_KERNELS") or next(iter(RUNNABLE), "portable")
if LEVEL not in RUNNABLE:
    raise ImportError(f"sparsefit's {LEVEL} kernels are not built or cannot run here; usable: {RUNNABLE}")

compiled: Any = import_module(f"{__name__}._{LEVEL}")

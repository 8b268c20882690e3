"""What this machine is, and how fast it reads memory and multiplies."""

import os
import platform
import timeit
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits


@dataclass(frozen=True)
class Machine:
    bandwidth: float  # bytes a second in A.T @ r, on a matrix far larger than the caches
    gram_rate: float  # floating-point operations a second in A.T @ A, counted as n p^2

    @classmethod
    def measure(cls, threads: int) -> "Machine":
        A = np.full((50_000, 1000), 0.5).T
        tall = A.T[:10_000]
        with threadpool_limits(threads):
            product = min(timeit.repeat(lambda: A.T @ A[:, 0], number=1, repeat=7))
            gram = min(timeit.repeat(lambda: tall.T @ tall, number=1, repeat=3))
        return cls(A.nbytes / product, tall.size * tall.shape[1] / gram)


def hardware() -> str:
    processor = platform.processor() or platform.machine()
    if (information := Path("/proc/cpuinfo")).exists():
        names = [line for line in information.read_text().splitlines() if line.startswith("model name")]
        processor = names[0].partition(":")[2].strip() if names else processor
    kernels = {
        f"{pool['internal_api']} {pool['version']}, kernel {pool.get('architecture')}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    software = f"Python {platform.python_version()}, NumPy {np.__version__}"
    return f"{processor}, {os.cpu_count()} cores; {software}; BLAS: {' and '.join(sorted(kernels))}"

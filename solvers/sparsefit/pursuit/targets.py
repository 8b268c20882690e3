"""Where a pursuit is to stop, in the terms of its loop."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import Floats, Indices
from sparsefit.driver import Stopping

_MOST_BATCH_STEPS = 10_000  # keeps a chunk of signals short enough to interrupt


def step_limit(stopping: Stopping) -> Any:
    return stopping.iterations if stopping.steps is None else np.minimum(stopping.steps, stopping.iterations)


def energy_goal(stopping: Stopping) -> float:
    return -np.inf if stopping.energy is None else stopping.energy


def batch_targets(stopping: Stopping, count: int) -> tuple[Indices, Floats]:
    """For each of that many signals, the most steps and the energy to stop at."""
    limits = np.full(count, np.minimum(step_limit(stopping), _MOST_BATCH_STEPS))
    return limits, np.full(count, energy_goal(stopping))

"""Descents on one quadratic model, on two threads: a lambda for each, or both on one lambda."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsefit.arrays import Floats
from sparsefit.kernels import compiled
from sparsefit.records import record
from sparsefit.threads import split_among_threads, with_partner

SMALL = 96  # columns, up to which the direct methods cost next to nothing
_SMALL_TIGHTENING = 1e-6  # of a small problem's tolerance, since more digits cost it next to nothing


@record
class Model:
    """loss(values + d) is about energy/2 - gradient'd + d'Gd/2; `size` is the response's length."""

    values: Floats
    gradient: Floats
    energy: float
    size: float


class Descents:
    """`make` gives a compiled descent. One is made for each thread that needs it, and kept."""

    def __init__(self, model: Model, make: Callable[[], Any]) -> None:
        self._model, self._make = model, make
        self._made: list[Any] = []

    def run(self, lambdas: list[float], starts: list[Floats], relative: float, *limits: float) -> list[Any]:
        model, is_small = self._model, len(self._model.values) <= SMALL
        while len(self._made) < len(lambdas):
            self._made.append(self._make())
            self._made[-1].start(model.values, model.gradient, model.energy)

        def descend(first: int, end: int) -> None:
            for descent, lam, start in list(zip(self._made, lambdas, starts, strict=False))[first:end]:
                descent.jump(start)
                descent.solve(lam, relative * (_SMALL_TIGHTENING if is_small else 1.0), *limits)
                if is_small:
                    descent.polish(lam)

        split_among_threads(descend, len(lambdas), np.inf)
        return self._made[: len(lambdas)]


class PartneredDescent(Descents):
    """For one lambda at a time. `make` takes the form, which is `quadratic` on two threads."""

    def __init__(self, model: Model, make: Callable[[Any], Any], quadratic: Any) -> None:
        partner = self._partner = compiled.Partner()
        super().__init__(model, lambda: make(compiled.Partnered(quadratic, partner)))

    def run(self, lambdas: list[float], starts: list[Floats], relative: float, *limits: float) -> list[Any]:
        return with_partner(self._partner, super().run, lambdas, starts, relative, *limits)

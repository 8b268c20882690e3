"""What each solver claims of its points. Nothing else in the checker knows a solver's name."""

from __future__ import annotations

from sparsefit.records import record


@record
class Rules:
    # Its objective and its lambda are this many times the lasso's. With 0 it has neither, and so no gap.
    units: int
    # The status of a pursuit that has no atom left to take.
    natural_end: str | None = None
    # Each step fits all the chosen atoms anew.
    refits: bool = False

    @property
    def is_pursuit(self) -> bool:
        return self.natural_end is not None


RULES = {
    "lasso": Rules(units=1),
    "group-lasso": Rules(units=1),
    "mp": Rules(units=0, natural_end="orthogonal"),
    "omp": Rules(units=0, natural_end="orthogonal", refits=True),
    "penalized-mp": Rules(units=2, natural_end="stalled"),
}

"""What a model needs of the rows to predict, and what becomes of a row that falls short."""

from __future__ import annotations

from typing import Any

from sparsefit.arrays import Indices
from sparsefit.errors import InputError
from sparsefit.options import UNSEEN_RULES
from sparsefit.records import record

GAP_REMEDY = "Use --missing drop to leave such predictions empty, or fit with --missing mean."


@record
class RowRules:
    """`used` lists, in order, the features with a nonzero coefficient. None stands for all.

    `missing` is for a value that the model has no mean for. None stands for the rule of the fit.
    A table's ids and responses are read only for a caller that `reports` them.
    """

    used: Indices | None = None
    missing: str | None = None
    unseen: str = "error"
    reports: bool = True
    strata: str | None = None  # their column, array or file, if they are wanted
    needs_strata: bool = True  # If not, rows that lack the fit's column or array come without.

    def __post_init__(self) -> None:
        if self.missing not in (None, "error", "drop"):
            raise InputError(
                f"--missing must be error or drop for new rows, not {self.missing!r}. "
                "A model that was fitted with --missing mean fills them in by itself."
            )
        if self.unseen not in UNSEEN_RULES:
            raise InputError(f"--unseen must be one of {', '.join(UNSEEN_RULES)}, not {self.unseen!r}.")

    def missing_rule(self, encoding: dict[str, Any]) -> str:
        return self.missing or str(encoding.get("missing", "error"))

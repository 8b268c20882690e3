"""The checker's own account of each loss. Nothing outside this package asks which loss it is."""

from __future__ import annotations

from sparsefit.checker.losses.base import Loss
from sparsefit.checker.losses.cox import Cox
from sparsefit.checker.losses.huber import Huber
from sparsefit.checker.losses.logistic import Logistic
from sparsefit.checker.losses.multinomial import Multinomial
from sparsefit.checker.losses.poisson import Poisson
from sparsefit.checker.losses.squared import Squared
from sparsefit.checker.losses.tweedie import Tweedie
from sparsefit.checker.statement import Statement

LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "logistic": Logistic,
    "poisson": Poisson,
    "tweedie": Tweedie,
    "huber": Huber,
    "multinomial": Multinomial,
    "cox": Cox,
}


def loss_of(statement: Statement) -> Loss:
    return LOSSES[statement.options["loss"]](statement)

"""The checker's own account of each loss. Nothing outside this package asks which loss it is."""

from __future__ import annotations

from sparsefit.verify.losses.base import Loss
from sparsefit.verify.losses.huber import Huber
from sparsefit.verify.losses.logistic import Logistic
from sparsefit.verify.losses.poisson import Poisson
from sparsefit.verify.losses.squared import Squared
from sparsefit.verify.losses.tweedie import Tweedie
from sparsefit.verify.statement import Statement

LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "logistic": Logistic,
    "poisson": Poisson,
    "tweedie": Tweedie,
    "huber": Huber,
}


def loss_of(statement: Statement) -> Loss:
    return LOSSES[statement.options["loss"]](statement)

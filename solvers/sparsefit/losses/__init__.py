"""The losses, as functions of the fitted values. They never see the matrix. To add one, list it here."""

from sparsefit.losses.base import Loss
from sparsefit.losses.cox import CoxLoss
from sparsefit.losses.huber import HuberLoss
from sparsefit.losses.logistic import LogisticLoss
from sparsefit.losses.multinomial import MultinomialLoss
from sparsefit.losses.poisson import PoissonLoss
from sparsefit.losses.squared import SquaredLoss
from sparsefit.losses.tweedie import TweedieLoss

LOSSES: dict[str, type[Loss]] = {
    loss.name: loss
    for loss in (SquaredLoss, LogisticLoss, PoissonLoss, TweedieLoss, HuberLoss, MultinomialLoss, CoxLoss)
}

"""Estimators for scikit-learn, with the keywords, attributes and objectives of their namesakes there.

After `fit`, `certificate_` is the sparsefit certificate, in sparsefit's undivided units. `tol` bounds the
gap relative to the objective, which is stricter than scikit-learn's bound at the same value. Keywords that
steer only scikit-learn's own solvers, such as `precompute` and `solver`, are accepted and change nothing.
"""

from sparsefit.sklearn.elastic_net import ElasticNet, Lasso
from sparsefit.sklearn.elastic_net_cv import ElasticNetCV, LassoCV
from sparsefit.sklearn.group_lasso import GroupLasso, GroupLassoCV
from sparsefit.sklearn.logistic import SparseLogisticRegression
from sparsefit.sklearn.logistic_cv import SparseLogisticRegressionCV
from sparsefit.sklearn.multi_task import MultiTaskLasso
from sparsefit.sklearn.omp import OrthogonalMatchingPursuit

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GroupLasso",
    "GroupLassoCV",
    "Lasso",
    "LassoCV",
    "MultiTaskLasso",
    "OrthogonalMatchingPursuit",
    "SparseLogisticRegression",
    "SparseLogisticRegressionCV",
]

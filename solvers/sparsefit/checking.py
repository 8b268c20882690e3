"""`verify` and `certify`: the independent checker, for arrays. It is loaded by the first call of either."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from sparsefit.api import open_run, split_keywords
from sparsefit.certificate import Certificate
from sparsefit.design.storage import open_design
from sparsefit.errors import InputError
from sparsefit.fit import Fit
from sparsefit.monitor import Monitor
from sparsefit.options import Options
from sparsefit.public import public
from sparsefit.threads import limit_threads
from sparsefit.verdict import Verdict

if TYPE_CHECKING:
    from sparsefit.keywords import CertifyKeywords


@public
def verify(
    fit: Fit,
    A: Any,
    y: Any,
    *,
    exact: bool = False,
    refit_folds: bool = True,
    row_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    threads: int | None = None,
    memory_limit: int | None = None,
    scheduler: str | None = None,
    monitor: Monitor | None = None,
) -> Verdict:
    """Recompute a fit's claims from the data, with a checker that shares no code with the solvers.

    A false claim raises nothing: read `verified`, `failures` and `unchecked`. The row weights and the offset
    or exposure are those of the fit, unless they are given again.
    """
    from sparsefit.rechecking import recheck

    if not isinstance(fit, Fit):
        raise InputError(
            f"`fit` must be a sparsefit.Fit, not a {type(fit).__name__}. For a result folder use the "
            "command's verify, and for other coefficients `sparsefit certify`."
        )
    if offset is None and exposure is None:
        offset = fit.offset if fit.exposure is None else None
        exposure = fit.exposure
    vectors = {
        "row_weights": fit.row_weights if row_weights is None else row_weights,
        "offset": offset,
        "exposure": exposure,
    }
    resources = Options(threads=threads, memory_limit=memory_limit)
    with (
        limit_threads(resources.threads),
        open_design(fit.own_columns(A), resources.memory_limit, scheduler, monitor) as design,
    ):
        return recheck(fit, design, y, vectors, exact, refit_folds, monitor or Monitor())


@public
def certify(
    A: Any,
    y: Any,
    coef: Any,
    lam: float | None = None,
    *,
    intercept_value: float | None = None,
    solver: str | None = None,
    features: Sequence[Any] | None = None,
    **options: Unpack[CertifyKeywords],
) -> Certificate:
    """Bound how far anyone's coefficients are from optimal, in the problem that the keywords pose.

    The status is "optimal" if the gap is within the tolerance, and else "not-proved". `violated` lists the
    worst optimality conditions, and `broken` the constraints that fail. Groups imply the group lasso.
    """
    from sparsefit.auditing import audit_coefficients, certifying_solver

    checked, monitor = split_keywords({"lam": lam, **options})
    if features is None and hasattr(A, "iloc"):
        features = list(A.columns)
    with open_run(certifying_solver(solver, checked), A, y, checked, monitor, features=features) as run:
        return Certificate(audit_coefficients(run, coef, intercept_value, features))

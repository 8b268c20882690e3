"""`verify` and `certify`: the independent checker, which is loaded by the first call of either."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from sparsefit.certificate import Certificate
from sparsefit.errors import InputError
from sparsefit.fit import Fit
from sparsefit.frames import is_frame
from sparsefit.monitor import Monitor
from sparsefit.opening import open_run, split_keywords
from sparsefit.options import Options
from sparsefit.posing import feature_names, require_response, with_frame
from sparsefit.public import public
from sparsefit.saved_fit import SavedFit
from sparsefit.stable_selection import Stability
from sparsefit.verdict import Verdict

if TYPE_CHECKING:
    from sparsefit.keywords import CertifyKeywords, DialectKeywords


@public
def verify(
    fit: Fit | SavedFit | Stability | str | os.PathLike[str],
    A: Any,
    y: Any = None,
    *,
    exact: bool = False,
    refit_folds: bool = True,
    target: str | Sequence[str] | None = None,
    features: Any = None,
    drop: Any = None,
    categorical: Any = None,
    missing: str | None = None,
    row_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    event: Any = None,
    strata: Any = None,
    fold_column: Any = None,
    time_column: Any = None,
    threads: int | None = None,
    memory_limit: int | None = None,
    scheduler: str | None = None,
    monitor: Monitor | None = None,
    **dialect: Unpack[DialectKeywords],
) -> Verdict:
    """Recompute a fit's claims from the data, with a checker that shares no code with the solvers.

    A false claim raises nothing: read `verified`, `failures` and `unchecked`. A file or a data frame is
    read as the result records, but for the keywords that are given. Row weights, an offset, an exposure or
    strata that came as values are those of a `Fit`, unless they are given again; a folder does not hold them.
    """
    from sparsefit.rechecking.evidence import Evidence
    from sparsefit.rechecking.verifying import verify_fit, verify_folder
    from sparsefit.results.loading import holds_stability

    keywords = {
        "target": target,
        "features": features,
        "drop": drop,
        "categorical": categorical,
        "missing": missing,
        "row_weights": row_weights,
        "offset": offset,
        "exposure": exposure,
        "event": event,
        "strata": strata,
        "fold_column": fold_column,
        "time_column": time_column,
    }
    given = {name: value for name, value in {**keywords, **dialect}.items() if value is not None}
    resources = Options(threads=threads, memory_limit=memory_limit, scheduler=scheduler)
    evidence = Evidence(A, y, given, resources, monitor or Monitor())
    subject = Path(fit) if isinstance(fit, str | os.PathLike) else fit
    if isinstance(subject, Stability) or (isinstance(subject, Path) and holds_stability(subject)):
        from sparsefit.rechecking.stability_claims import verify_stability

        return verify_stability(subject, evidence, exact)
    if isinstance(fit, Fit):
        return verify_fit(fit, evidence, exact, refit_folds)
    if isinstance(fit, SavedFit):
        return verify_folder(fit.path, evidence, exact, refit_folds, loaded=fit)
    if not isinstance(subject, Path):
        raise InputError(
            f"`fit` must be a fit or a result folder, and its type is {type(fit).__name__}. "
            "For other coefficients use `sparsefit certify`."
        )
    return verify_folder(subject, evidence, exact, refit_folds)


@public
def certify(
    A: Any,
    y: Any = None,
    coef: Any = None,
    lam: float | None = None,
    *,
    intercept_value: Any = None,
    solver: str | None = None,
    features: Sequence[Any] | None = None,
    **options: Unpack[CertifyKeywords],
) -> Certificate:
    """Bound how far anyone's coefficients are from optimal, in the problem that the keywords pose.

    The problem is solved, within `max_iter` and `time_limit`, and the checker proves from that solution that
    their objective is between `excess_lower` and `excess_upper` above the least. The status is "optimal" if
    that is within the tolerance, and else "not-proved" or "no-optimum". `wrongly_in` and `wrongly_out` name
    the features that every optimum treats otherwise. Groups imply the group lasso.
    """
    from sparsefit.auditing import audit_coefficients, certifying_solver, checking_bytes
    from sparsefit.given_coefficients import output_names

    keywords: Mapping[str, Any] = {"lam": lam, **options}
    if is_frame(A):
        keywords, features = {**keywords, "features": features}, None
    A, y, keywords = with_frame(A, y, keywords)
    checked, monitor = split_keywords(keywords)
    chosen = certifying_solver(solver, checked)
    require_response(A, y)
    if coef is None:
        raise InputError("`coef` is missing. Give the coefficients to judge, or their file.")
    features = feature_names(A) if features is None else features
    with open_run(chosen, A, y, checked, monitor, features=features, later_bytes=checking_bytes) as run:
        return Certificate(
            audit_coefficients(run, coef, intercept_value, features, output_names(A, run.data))
        )

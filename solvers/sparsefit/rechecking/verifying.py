"""Opening a `Fit` or a folder, and its data, for the one check that serves both."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from sparsefit.checker.columns import vector_bytes
from sparsefit.dataset import Dataset
from sparsefit.design.memory import Budget, budget, setting_aside, solving_bytes
from sparsefit.fit import Fit
from sparsefit.losses import LOSSES
from sparsefit.rechecking.data_claims import statement_of
from sparsefit.rechecking.evidence import Evidence
from sparsefit.rechecking.fit_subject import FitSubject, by_attribute, is_copy_of
from sparsefit.rechecking.folder_subject import FolderSubject
from sparsefit.rechecking.form_claims import altered_failures, form_failures
from sparsefit.rechecking.recheck import recheck
from sparsefit.results.damage import expecting_damage
from sparsefit.results.documents import json_text
from sparsefit.results.footprint import checking_bytes
from sparsefit.results.loading import SavedResult, folder_of, read_certificate, read_result
from sparsefit.saved_fit import SavedFit
from sparsefit.verdict import Verdict


def verify_fit(fit: Fit, evidence: Evidence, exact: bool, refit_folds: bool) -> Verdict:
    subject = FitSubject(fit)
    with evidence.open(subject.certificate["problem"], subject.model.encoding, fit) as dataset:
        verdict = recheck(subject, dataset, evidence.monitor, exact, refit_folds)
    verdict.failures = list(map(by_attribute, verdict.failures))
    verdict.unchecked = list(map(by_attribute, verdict.unchecked))
    verdict.status = subject.certificate["status"]
    verdict.points = len(fit.model.intercepts)
    return verdict


def _require_room(size: float, certificate: dict[str, Any], dataset: Dataset, refit_folds: bool) -> None:
    """Refuse unless a result of `size` bytes fits beside the vectors that its check will need."""
    statement = statement_of(dataset, certificate["problem"]["options"])
    refits = refit_folds and certificate["kind"] == "cv"
    size += vector_bytes(statement, has_folds=refits)
    if refits:
        loss = LOSSES[statement.options["loss"]]
        has_weights = dataset.row_weights is not None
        size += solving_bytes(
            statement.design.shape, loss, has_weights, has_folds=False, outputs=statement.outputs
        )
    budget().require(size, "the result and the vectors that check it")


def _counted_bytes(path: Path, evidence: Evidence, refit_folds: bool) -> float:
    """What the result will take of the limit, if there is one. One that is too large is refused unread."""
    limit = evidence.resources.memory_limit
    if limit is None:
        return 0
    folder = folder_of(path)
    certificate = read_certificate(folder)
    with expecting_damage(folder):
        size = checking_bytes(folder, certificate)
        if not Budget(limit).fits(size):
            # This refuses. The limit that would do depends on how the data is held, so that is opened.
            with evidence.open(certificate["problem"]) as dataset:
                _require_room(size, certificate, dataset, refit_folds)
    return size


def _is_loaded_from(loaded: SavedFit, saved: SavedResult) -> bool:
    """The folder is what is checked, and either of the two may have changed since it was loaded."""
    linear = saved.model.linear
    return (
        is_copy_of(loaded.coef, linear.shown_rows)
        and np.array_equal(loaded.model.intercepts, linear.intercepts)
        and json_text(loaded.written) == json_text({name: saved.written.get(name) for name in loaded.written})
    )


def verify_folder(
    path: Path, evidence: Evidence, exact: bool, refit_folds: bool, loaded: SavedFit | None = None
) -> Verdict:
    size = _counted_bytes(path, evidence, refit_folds)
    saved = read_result(path, allow_altered=True)
    with expecting_damage(saved.folder):
        verdict = Verdict(list(form_failures(saved)), [])
        if verdict.verified:
            with evidence.open(saved.certificate["problem"], saved.model.encoding) as dataset:
                if size:
                    _require_room(size, saved.certificate, dataset, refit_folds)
                with setting_aside(size):
                    verdict = recheck(FolderSubject(saved), dataset, evidence.monitor, exact, refit_folds)
        verdict.status = saved.certificate["status"]
        if loaded is not None and not _is_loaded_from(loaded, saved):
            verdict.failures.insert(0, f"the fit differs from the one that {saved.folder} now holds")
    verdict.failures[:0] = altered_failures(saved.altered)
    verdict.points = len(saved.model.linear.intercepts)
    return verdict

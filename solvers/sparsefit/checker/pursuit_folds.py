"""Proving that a fold's pursuit took the greedy steps, and bounding where another run of it can end."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsefit.arrays import EPSILON, Floats, Indices, Mask
from sparsefit.checker.columns import BLOCK_CELLS
from sparsefit.checker.fits import Fits
from sparsefit.checker.fold import Fold, FoldProof, strip_fit
from sparsefit.checker.fold_leverage import leverage_of
from sparsefit.checker.losses.base import over_outputs
from sparsefit.checker.losses.squared import Squared
from sparsefit.design.memory import budget
from sparsefit.records import record

# Scores closer than this share of the response's length are a tie. A pursuit runs on Gram entries, whose
# error is eps*condition^2, so this covers it up to the condition below. It also covers the atoms that omp
# skips, at a sine of 1e-8 from those chosen.
_TIE = EPSILON**0.5
_WORST_CONDITION = _TIE**-0.5
# Of the scores within this share of the best, the first is taken: the rule of docs/solvers.md.
_SAME_SCORE = 2.0**-36
# A replay has stalled once its best score is this share of the response's length.
_STALL = 64 * EPSILON
_MOST_GRAM_CELLS = 8 * BLOCK_CELLS
# A strip of fits takes about this many times the tables that a pass does.
_TABLES_PER_PASS = 4


def _strip_height(width: int) -> int:
    return budget().table_lines(_TABLES_PER_PASS * width, _TABLES_PER_PASS * BLOCK_CELLS)


class _UnitAtoms:
    """A fold's centred columns at unit length, and its centred response. A pursuit has the squared loss."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self.columns = columns = fold.referee.columns
        self.inverses = np.where(columns.lengths > 0, 1 / columns.lengths, 0.0)
        self.response, (self.mean,) = Squared(fold.statement).deviations(fold.response[None])
        self.length = float(np.sqrt(np.sum(np.square(self.response[0]) @ columns.weights)))

    def correlations(self, coefficients: Floats) -> Floats:
        return self.columns.residual_products(coefficients, self.response)[1] * self.inverses

    def by_atom(self, table: Floats) -> Any:
        """For one response, with a complex number for an atom's two parts if it has them."""
        if not self.fold.statement.is_complex:
            return table
        real, imaginary = np.split(table, 2, axis=-1)
        return real + 1j * imaginary

    def gram_rows(self, used: Indices) -> Any:
        """`used` are features."""
        width = len(self.inverses)
        budget().require(8 * len(used) * width, f"the Gram rows of {len(used)} columns")
        gram = self.by_atom(np.zeros((len(used), width)))
        stride = _strip_height(width)
        for first in range(0, len(used), stride):
            strip = used[first : first + stride]
            units = np.zeros((len(strip), width))
            units[np.arange(len(strip)), strip] = -self.inverses[strip]
            products = self.columns.residual_products(units, np.zeros_like(self.response))[1]
            gram[first : first + stride] = self.by_atom(products * self.inverses)
        return gram

    def noise(self, fits: Fits) -> Floats:
        return _TIE * self.length + self.fold.rounding(fits)

    def have_best_intercepts(self, fits: Fits) -> Mask:
        features, table = fits.by_feature()
        best = self.mean - strip_fit(table, self.columns.feature_means[None, features])[..., 0]
        misses = np.abs(fits.intercepts - best)
        return np.sqrt(self.columns.total) * over_outputs(np.hypot, misses) <= self.noise(fits)


def _runner_up(scores: Floats) -> Floats:
    return np.partition(scores, -2)[..., -2] if scores.shape[-1] > 1 else np.full(scores.shape[:-1], -np.inf)


def follow_steps(fold: Fold, fits: Fits, refits: bool) -> tuple[Mask, Mask]:
    """For the fits after 0, 1, 2... steps of mp, or of omp if it `refits`: whether every step so far was
    greedy, and whether none was a tie either. In a joint fit, sizes are lengths over the outputs."""
    atoms = _UnitAtoms(fold)
    noise, count = atoms.noise(fits), len(fits.values)
    is_greedy, is_forced = atoms.have_best_intercepts(fits), np.ones(count, bool)
    is_greedy[0] &= not fits.values[0].any()
    shape = fold.statement.output_count, fold.statement.design.shape[1]
    chosen = np.zeros(shape[1], bool)
    stride = _strip_height(fits.width)
    for first in range(0, count - 1, stride):
        table = fits.take(slice(first, first + stride + 1)).dense()
        correlations = atoms.correlations(table)
        if fold.statement.options["positive"]:
            is_greedy[first : first + len(table)] &= (table >= 0).all(axis=1)
            correlations = np.where(table > 0, correlations, np.maximum(correlations, 0.0))
            # mp cuts its increment short at zero.
            increments = np.maximum(correlations, -table * atoms.columns.lengths).reshape(-1, *shape)
        else:
            increments = correlations.reshape(-1, *shape)
        correlations = correlations.reshape(-1, *shape)
        all_scores = np.hypot.reduce(np.abs(correlations), axis=1)
        for row in range(len(table) - 1):
            step, scores = first + row + 1, all_scores[row]
            change = ((table[row + 1] - table[row]) * atoms.columns.lengths).reshape(shape)
            atom = np.argmax(np.abs(change).max(axis=0) * ~chosen)
            if refits:
                chosen[atom] |= change[:, atom].any()
                left = all_scores[row + 1, chosen].max(initial=0.0)
                miss = np.inf if table[row + 1].reshape(shape)[:, ~chosen].any() else left
                gained = scores[atom] * chosen[atom]
            else:
                change[:, atom] -= increments[row, :, atom]
                miss = np.abs(change).sum()
                gained = scores[atom]
            is_greedy[step] &= max(miss, scores.max() - gained) <= noise[step]
            is_forced[step] = gained - max(_runner_up(scores), 0.0) > 2 * noise[step]
    return np.logical_and.accumulate(is_greedy), np.logical_and.accumulate(is_greedy & is_forced)


def steps_distance(fold: Fold, fits: Fits, step: int, refits: bool) -> float:
    """Bound the weighted length by which another run's predictions can differ on the held-out rows. With no
    tie it takes the same atoms, and only rounding is left."""
    path, fit = fits.take(slice(step + 1)), fits.take([step])
    if not follow_steps(fold, path, refits)[1][step]:
        return np.inf
    features = np.unique(fold.statement.feature_of[fits.columns[path.values.any(axis=0)]])
    leverage = leverage_of(fold, features, fold.statement.row_weights)
    if leverage.condition > _WORST_CONDITION:
        return np.inf
    return leverage.held_out * leverage.condition * _UnitAtoms(fold).noise(fit)[0]


@record
class _Replay:
    """One row for each lambda. `excess` is the largest share by which a correlation passed its threshold
    when the first tie came, and `scores` are what the correlations pass them by at the end."""

    matches: Mask
    is_cut: Mask
    excess: Floats
    scores: Floats


def _replay(atoms: _UnitAtoms, gram: Floats, fits: Fits, lambdas: Floats) -> _Replay:
    """Run penalized-mp on the Gram rows of the atoms that the fits use, since they record no steps."""
    options, columns, (used, fitted) = atoms.fold.statement.options, atoms.columns, fits.by_feature()
    fitted = atoms.by_atom(fitted.reshape(len(fitted), -1))
    inverses = atoms.inverses[: atoms.fold.statement.design.shape[1]]
    places = np.full(len(inverses), -1)
    places[used] = np.arange(len(used))
    thresholds = np.outer(atoms.fold.share * lambdas / 2, columns.scales[: len(inverses)] * inverses)
    correlations = atoms.by_atom(atoms.correlations(np.zeros((1, fits.width)))).repeat(len(lambdas), axis=0)
    values, excess, noise = np.zeros_like(fitted), np.zeros(len(lambdas)), atoms.noise(fits)
    strayed, moving = np.zeros(len(lambdas), bool), np.arange(len(lambdas))
    steps = np.inf if options["steps"] is None else options["steps"]
    for _ in range(int(min(steps, options["max_iter"]))):
        scores = np.abs(correlations[moving]) - thresholds[moving]
        best = scores.max(axis=1)
        picks = np.argmax(scores >= (best - _SAME_SCORE * np.abs(best))[:, None], axis=1)
        untied = np.flatnonzero(excess[moving] == 0)
        margins = best[untied] - np.maximum(_runner_up(scores[untied]), 0.0)
        for row in untied[margins <= 2 * noise[moving[untied]]]:
            point = moving[row]
            excess[point] = np.nanmax(
                (scores[row] + noise[point]) / thresholds[point], where=inverses > 0, initial=0.0
            )
        strayed[moving] = (places[picks] < 0) & (best > noise[moving])
        goes_on = (places[picks] >= 0) & (best > _STALL * atoms.length)
        moving, picks = moving[goes_on], picks[goes_on]
        if not len(moving):
            break
        increments = best[goes_on] * np.sign(correlations[moving, picks])
        values[moving, places[picks]] += increments
        correlations[moving] -= increments[:, None] * gram[places[picks]]
    misses = np.abs(values - fitted * columns.lengths[used]).max(axis=1, initial=0.0)
    matches = ~strayed & (misses <= noise) & atoms.have_best_intercepts(fits)
    is_cut = np.isin(np.arange(len(lambdas)), moving) & (options["max_iter"] < steps)
    return _Replay(matches, is_cut, excess, np.abs(correlations) - thresholds)


def prove_penalized(fold: Fold, fits: Fits, lambdas: Floats) -> FoldProof:
    is_right, is_cut = np.zeros(len(lambdas), bool), np.zeros(len(lambdas), bool)
    if len(fits.columns) * fits.width <= _MOST_GRAM_CELLS:
        atoms, stride = _UnitAtoms(fold), _strip_height(fits.width)
        gram = atoms.gram_rows(fits.by_feature()[0])
        for first in range(0, len(lambdas), stride):
            points = slice(first, first + stride)
            replay = _replay(atoms, gram, fits.take(points), lambdas[points])
            is_right[points] = replay.matches
            is_cut[points] = replay.is_cut
    return FoldProof(is_right, is_right & ~is_cut)


def penalized_distance(fold: Fold, fit: Fits, lambdas: Floats) -> float:
    """Bound the weighted length by which another run's predictions can differ on the held-out rows.

    The runs agree until a tie. If no correlation then passes its threshold by over a share s, any steps that
    lower ||r||^2 + lambda*sum |increment| move the fit by at most sqrt(s)*||r||. So only an atom that ends
    within twice that of its threshold can have been taken since.
    """
    atoms = _UnitAtoms(fold)
    replay = _replay(atoms, atoms.gram_rows(fit.by_feature()[0]), fit, lambdas)
    radius = 2 * np.sqrt(replay.excess[0]) * atoms.length + atoms.noise(fit)[0]
    is_near = (replay.scores[0] >= -radius) & (atoms.inverses[: replay.scores.shape[1]] > 0)
    in_play = (atoms.by_atom(fit.dense()[0]) != 0) | is_near
    return leverage_of(fold, np.flatnonzero(in_play), fold.statement.row_weights).held_out * radius

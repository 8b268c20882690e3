"""The compiled arithmetic on figures, and the certificate that is drawn up when it is first read."""

import itertools
import time

import numpy as np
import pytest

import sparsefit
from sparsefit.kernels import compiled
from sparsefit.model.iterates import Errors
from sparsefit.solutions import figure_type

FIGURES = figure_type(duality=True, pursuit=False)

EDGES = [0.0, 1e-12, 1e-8, 1.0, np.inf, np.nan]


@pytest.mark.parametrize(("relative", "absolute"), [(1e-8, 0.0), (0.0, 1e-8), (1e-8, 1e-12)])
def test_no_target_is_met_by_nan_or_under_the_floor(relative, absolute):
    primal, gap, floor = np.array(list(itertools.product(EDGES, repeat=3))).T
    figures = np.zeros(len(gap), FIGURES)
    figures["primal"], figures["gap"], figures["rounding_floor"] = primal, gap, floor
    with np.errstate(invalid="ignore"):
        expected = np.maximum(gap, floor) <= np.maximum(relative * primal, absolute)
    assert np.array_equal(compiled.meets_target(figures, relative, absolute), expected)


def test_a_gap_that_is_not_finite_becomes_the_objective():
    figures, gaps = np.zeros(3, FIGURES), np.array([0.5, np.inf, np.nan])
    errors = Errors(1e-16, 1e-16, 1.0, 4.0, 4.0)
    compiled.record_gaps(figures, 2.0, gaps, np.array([1e-15, 1e-15, np.nan]), 1.5, errors, 0.0)
    assert figures["gap"].tolist() == [0.5, 2.0, 2.0]
    assert figures["dual"].tolist() == [1.5, 0.0, 0.0]
    assert figures["dual_scale"].tolist() == [1.5, np.inf, np.inf]
    assert figures["rounding_floor"].tolist() == [1e-15, 1e-15, 2.0**-51]
    assert not figures["_exact_fit"].any()


@pytest.mark.parametrize("stray", [np.nan, np.inf, -np.inf])
def test_one_stray_entry_is_found_anywhere(stray):
    assert compiled.all_finite(np.full((3, 23), 1e308))
    for place in range(69):
        table = np.ones((3, 23))
        table.flat[place] = stray
        assert not compiled.all_finite(table)


def test_a_certificate_read_late_is_that_of_the_run():
    random = np.random.default_rng(0)
    A, y = random.normal(size=(30, 8)), random.normal(size=30)
    expected = sparsefit.path(A, y, n_lambdas=5).certificate
    began = time.perf_counter()
    fit = sparsefit.path(A, y, n_lambdas=5)
    seconds = time.perf_counter() - began
    fit.lambdas[:] = 0.0
    fit.points["gap"][:] = 1.0
    late = fit.certificate
    assert (late.lam, late.gap, late.passes) == (expected.lam, expected.gap, expected.passes)
    assert late.seconds <= seconds

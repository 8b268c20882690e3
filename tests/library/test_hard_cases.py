import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

import hostile
import sparsefit
from examples import HARD_CASES, hard_case
from hostile_problems import convex_problem, with_any_loss, with_complex_numbers
from oracle import Reference, dense, failures

SAMPLE = [(job, 0) for job in hostile.JOBS if job not in ("chosen", "large", "weights")]
SAMPLE += [("fit", first) for first in range(15, 150, 15)]
# The only misses allowed in it: an exact fit whose intercept no float64 gives, and powers left unpenalized.
BEYOND_FLOAT64 = {"fit": {11, 105}, "batch": {11}, "shards": {11}, "float32": {11}, "unpenalized": {11}}
BEYOND_FLOAT64["energy"] = {8}  # Its columns differ in length by 1e18.
BEYOND_FLOAT64["losses"] = {2}  # The free columns span the others to rounding, and lambda is under that.
# Seeds that once showed a fault. 2193 and 2677 need the allowance for rounding the data by one unit.
SOLVED = [("fit", seed) for seed in (310, 390, 430, 443, 481, 561, 1245, 1343, 1996, 3304, 4384, 5486, 8189)]
SOLVED += [("fit", 9743), ("fit", 9900), ("separation", 166), ("gram", 724), ("bound", 35), ("bound", 77)]
SOLVED += [("path", 1661), ("batch", 6722), ("float32", 4265), ("float32", 5285), ("shards", 5093)]
SOLVED += [("losses", seed) for seed in (203, 207, 230, 374, 1801)]
SOLVED += [("separation", 351)]
SOLVED += [("multinomial", seed) for seed in (913, 1057, 1137, 108207)]
HONEST = [("fit", seed) for seed in (105, 294, 2193, 2528, 2677, 3650, 4517, 5545, 6730, 6851, 8594, 9808)]
HONEST += [("multinomial", seed) for seed in (1227, 1823, 3307, 3675, 115023, 117447, 119511)]
HONEST += [
    ("unpenalized", 10087),
    ("certify", 399),
    ("float32", 1375),
    ("long", 252),
    ("long", 305),
    ("separation", 6636),
]
HONEST += [
    ("zeros", 388),
    ("zeros", 399),
    ("separation", 388),
    ("separation", 894),
    *(("losses", seed) for seed in (646, 751, 1229, 1345, 1625, 1738, 1839, 3926)),
]
HONEST += [("cox", seed) for seed in (54, 72, 75, 105, 132, 264, 1084)]
HONEST += [("batch", 1636), ("batch", 100760), ("batch", 101096), ("cox", 102014)]
HONEST += [("multinomial", 303517), ("weights", 303898), ("greedy", 301146), ("greedy", 302650)]
HONEST += [("middling", 307317), ("chosen", 308170), ("zeros", 308484)]
SOLVED += [
    ("complex_energy", 118354),
    ("chosen", 103),
    ("long", 101332),
    ("large", 104999),
    ("large", 102326),
]
SOLVED += [("cox", 447), *((job, seed) for job in ("chosen", "large") for seed in (0, 1))]
SOLVED += [("complex_numbers", seed) for seed in (4, 95, 174, 222)]
SOLVED += [("zeros", 3109), ("middling", 2481), ("middling", 9008), ("complex_numbers", 13319)]
HONEST += [("mixed", 11625), ("joint", 18639), ("fit", 19936), ("zeros", 21089)]
HONEST += [("weights", 20423), ("weights", 31167), ("complex_numbers", 36848), ("cox", 43479)]
HONEST += [("operator", 43740), ("mixed", 100084), ("mixed", 107063), ("certify", 109944)]
HONEST += [("fit", 116753), ("joint", 127583), ("operator", 142330)]
HONEST += [("gram", 146806), ("batch", 148874), ("losses", 6156)]
SOLVED += [("multinomial", 11295), ("multinomial", 11591), ("storages", 12885)]
# One of each kind of miss that the full run leaves.
MISSED = {
    "an energy within 1e-12 of the least": ("complex_energy", 11564),
    "an energy that takes nearly dependent columns": ("energy", 10861),
    "a lambda_max that is rounding": ("separation", 12788),
    "a lambda of 1e-19 lambda_max on dependent columns": ("weights", 2),
    "a penalized column within 1e-12 of a free one": ("separation", 1734),
    "free columns that are nearly dependent": ("unpenalized", 14621),
    "a long column in two groups": ("long", 15321),
    "a long column in a group of every label": ("multinomial", 3759),
    "an exact fit whose intercept no float64 gives": ("losses", 1092),
    "a nearly exact fit with a lambda at its rounding": ("float32", 1469),
    "an l1 bound that takes nearly dependent columns": ("float32", 14516),
    "a ridge alone on a long column": ("mixed", 1695),
}


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_case(name):
    (A, y, options), expected = hard_case(name), HARD_CASES[name]["expected"]
    solve = sparsefit.group_lasso if "groups" in options else sparsefit.lasso
    if expected == "reject":
        with pytest.raises(sparsefit.InputError, match=r"NaN|empty|negative|overlap|incomplete"):
            solve(A, y, **options)
        return
    fit = solve(A, y, **options)
    assert fit.status == "optimal"
    assert fit.certificate.primal == pytest.approx(expected["objective"], rel=2e-8, abs=0)
    assert not failures(fit, A, y, options.get("row_weights"))
    if fit.certificate.unique:
        assert fit.coef == pytest.approx(expected["coef"], abs=2e-5 * max(map(abs, expected["coef"])))


@pytest.mark.parametrize(("job", "first"), SAMPLE)
def test_hostile_problems_are_solved_with_no_false_claim(job, first):
    outcomes = {seed: hostile.JOBS[job](seed) for seed in range(first, first + 15)}
    assert {seed: outcome.wrong for seed, outcome in outcomes.items() if outcome.wrong} == {}
    missed = {seed for seed, outcome in outcomes.items() if outcome.status in hostile.MISSES}
    assert missed <= BEYOND_FLOAT64.get(job, set())
    compared, skipped = np.sum([(outcome.compared, outcome.skipped) for outcome in outcomes.values()], axis=0)
    assert compared >= 4 * skipped + 6


@pytest.mark.parametrize(("job", "seed"), HONEST)
def test_hostile_regressions_at_the_limit_of_precision_are_honest(job, seed):
    assert hostile.JOBS[job](seed).wrong == []


@pytest.mark.parametrize("kind", MISSED)
def test_a_problem_at_the_edge_of_float64_is_proved_or_says_so(kind):
    """Which of the two depends on the order in which the build rounds."""
    job, seed = MISSED[kind]
    outcome = hostile.JOBS[job](seed)
    assert outcome.status in ("precision-limit", "optimal")
    assert outcome.wrong == []


def test_a_separation_whose_intercept_is_tiny_beside_the_column_is_found():
    outcome = hostile.zeros(51975)
    assert (outcome.status, outcome.wrong) == ("no-optimum", [])


def test_a_matching_pursuit_that_crawls_says_so():
    outcome = hostile.fit(833)
    assert (outcome.status, outcome.wrong) == ("budget-exhausted", [])


@pytest.mark.parametrize(("job", "seed"), SOLVED)
def test_hostile_regressions_are_solved(job, seed):
    outcome = hostile.JOBS[job](seed)
    assert (outcome.status, outcome.wrong) == ("optimal", [])


def test_the_checker_proves_a_fit_whose_span_and_units_together_magnify_its_noise():
    # Each magnifies rounding by less than 1e4, and lambda_max is 1e-4 of a typical correlation.
    _, A, y, options = convex_problem(10742, squared=True)
    A, y = np.tile(dense(A), (2, 1)), np.tile(y, 2)
    options = {name: options[name] for name in ("groups", "penalty_weights", "orthonormalize")}
    fit = sparsefit.path(A, y, n_lambdas=1, **options)
    assert (fit.status, failures(fit, A, y)) == ("optimal", [])


def test_penalized_copies_of_a_free_column_are_proved_zero_under_positivity():
    name, A, y, options = with_any_loss(np.random.default_rng(10436))
    fit = sparsefit.solve(name, A, y, **options)
    assert options["positive"]
    assert fit.status == "optimal"
    assert sparsefit.verify(fit, A, y).failures == []


def test_the_checker_holds_only_the_longest_column_where_an_operator_makes_all_seem_long():
    _, A, y, options = with_complex_numbers(np.random.default_rng(222))
    fit = sparsefit.lasso(A, y, **options)
    report = sparsefit.certify(aslinearoperator(A), y, fit.coef, intercept_value=fit.intercept, **options)
    assert report.status == "optimal"


@pytest.mark.parametrize("lengths", [[1e15], [1e9, 1e13, 1e18]])
def test_a_wide_fit_is_led_down_past_its_long_columns(lengths, random):
    A = random.standard_normal((60, 2000))
    y = A[:, :5].sum(axis=1) + random.standard_normal(60)
    A[:, -len(lengths) :] *= lengths
    fit = sparsefit.lasso(A, y, 5.0)
    assert (fit.status, failures(fit, A, y)) == ("optimal", [])


@pytest.mark.parametrize("sign", [-1, 1])
def test_the_gap_counts_what_leaning_on_a_direction_that_counts_as_zero_costs(sign, random):
    column, other, y = random.standard_normal((3, 10))
    A = np.column_stack([column + sign * 5e-13 * other, column - sign * 5e-13 * other])
    balanced = np.full(2, column @ y / (column @ column) / 2)
    fit = sparsefit.lasso(A, y, 0.0, warm_start=[2 * balanced[0], 0.0])
    reference = Reference(A, y)
    excess = reference.objective(fit.coef, 0.0) - reference.objective(balanced, 0.0)
    assert (fit.status, fit.certificate.dependent_columns) == ("optimal", 1)
    assert abs(excess) > 1e-14
    assert fit.certificate.gap == pytest.approx(max(excess, 0), abs=5e-15)

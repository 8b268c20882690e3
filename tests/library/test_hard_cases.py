import pytest

import hostile
import sparsefit
from examples import HARD_CASES, hard_case
from oracle import failures

# Seeds that once showed a fault.
REGRESSIONS = [310, 390, 430, 443, 481, 561, 1245, 1343, 1996, 3304, 4384, 5486, 8189, 9743, 9900]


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


@pytest.mark.parametrize("first", range(0, 200, 25))
def test_hostile_problems_get_no_false_claim(first):
    assert {seed: wrong for seed in range(first, first + 25) if (wrong := hostile.judge(seed)[1])} == {}


@pytest.mark.parametrize("seed", [294, 2528, 3650, 4517, 5545, 6730, 6851, 8594, 9808])
def test_hostile_regressions_at_the_limit_of_precision_are_honest(seed):
    assert hostile.judge(seed)[1] == []


@pytest.mark.parametrize("seed", REGRESSIONS)
def test_hostile_regressions_are_solved(seed):
    assert hostile.judge(seed) == ("optimal", [])

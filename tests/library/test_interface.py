"""What Python's caller sees: signatures, help, the words of errors, `verify` and `certify`."""

import ast
import inspect
import pickle
import pydoc
import re
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from examples import regression
from sparsefit.dataset import SIGNAL_KEYWORDS, TABLE_KEYWORDS
from sparsefit.options import DEFAULTS
from sparsefit.registry import SOLVERS
from sparsefit.wording import in_keywords

A, y = regression(rows=40, columns=6)
COUNTS = np.random.default_rng(1).poisson(np.exp(A[:, 0] / 2)).astype(float)
POSITIVE = np.linspace(0.5, 2, 40)
FUNCTIONS = [name for name in sparsefit.__all__ if name.islower()]


def parameters(function):
    return inspect.signature(getattr(sparsefit, function)).parameters


def refusal(function, *arguments, **keywords):
    with pytest.raises(sparsefit.InputError) as raised:
        function(*arguments, **keywords)
    return str(raised.value)


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
def test_a_solver_s_signature_is_what_it_accepts(solver):
    shared = {"A", "y", "monitor", *TABLE_KEYWORDS, *SIGNAL_KEYWORDS}
    stages = set() if solver.is_pursuit else {"adaptive", "refit"}
    assert parameters(solver.name.replace("-", "_")).keys() == solver.accepts | shared | stages


def test_solve_takes_every_option_with_its_default():
    defaults = {name: parameter.default for name, parameter in parameters("solve").items()}
    required = dict.fromkeys(["solver", "A"], inspect.Parameter.empty)
    assert (
        defaults
        == DEFAULTS
        | dict.fromkeys(["y", "resume", "monitor", "adaptive", "refit", *TABLE_KEYWORDS, *SIGNAL_KEYWORDS])
        | required
    )


@pytest.mark.parametrize(
    ("function", "refused"),
    [
        ("path", {"l1_bound"}),
        ("compare", {"l1_bound"}),
        ("cv", {"lam", "alpha", "lambda_ratio", "l1_bound", "energy", "warm_start"}),
        ("certify", {"algorithm", "step", "steps", "warm_start"}),
    ],
)
def test_the_other_signatures_leave_out_what_is_refused(function, refused):
    assert DEFAULTS.keys() - parameters(function).keys() == refused


@pytest.mark.parametrize("function", FUNCTIONS)
def test_help_explains_each_parameter(function):
    explained = re.findall(r"^(\w+)\n    \S", getattr(sparsefit, function).__doc__, re.MULTILINE)
    assert explained == list(parameters(function))
    assert list(typing.get_type_hints(getattr(sparsefit, function))) == [*explained, "return"]
    shown = pydoc.plain(pydoc.render_doc(getattr(sparsefit, function)))
    assert f"\n{function}(" in shown and "**options" not in shown and "Parameters" in shown
    assert pickle.loads(pickle.dumps(getattr(sparsefit, function))) is getattr(sparsefit, function)


@pytest.mark.parametrize(
    ("function", "wrong", "advice"),
    [
        ("lasso", "standardise", "Did you mean `standardize`?"),
        ("lasso", "lambda", "Use `lam`."),
        ("lasso", "fit_intercept", "Use `intercept`."),
        ("lasso", "sample_weight", "Use `row_weights`."),
        ("lasso", "family", "Use `loss`."),
        ("lasso", "penalty.factor", "Use `penalty_weights`."),
        ("lasso", "X", "Use `A`."),
        ("path", "alphas", "Use `lambdas`. A lambda is an alpha times the number of rows."),
        ("cv", "lambda_", "Use `lambdas`."),
        ("cv", "nfolds", "Use `folds`."),
        ("omp", "n_nonzero_coefs", "Use `steps`."),
        ("omp", "family", "`help(sparsefit.omp)` lists those that it has."),
        ("prox", "alpha", "Use `threshold`."),
        ("verify", "sample_weight", "Use `row_weights`."),
        ("compare", "options", "`help(sparsefit.compare)` lists those that it has."),
    ],
)
def test_a_wrong_keyword_suggests_the_right_one(function, wrong, advice):
    message = refusal(getattr(sparsefit, function), A, y, **{wrong: 1})
    assert message.startswith(f"{function} has no keyword {wrong!r}.")
    assert message.endswith(advice)


def test_another_solver_s_option_passes_at_its_default():
    assert sparsefit.omp(A, y, 2, ridge=0.0, groups=None, loss="squared").status == "steps-reached"


@pytest.mark.parametrize(
    ("solver", "keywords", "flags", "in_python", "in_command"),
    [
        (
            "omp",
            {"ridge": 1},
            "--ridge 1",
            "`ridge` does not apply to omp. `help(sparsefit.omp)` lists what does.",
            "--ridge does not apply to omp. `sparsefit omp --help` lists what does.",
        ),
        (
            "lasso",
            {"lam": 1, "step": 1},
            "--lambda 1 --step 1",
            '`step` applies only to `algorithm="proximal-gradient"`.',
            "--step applies only to --algorithm proximal-gradient.",
        ),
        (
            "group-lasso",
            {"lam": 1},
            "--lambda 1",
            "a group lasso needs groups. Give `groups` or `group_size`.",
            "error: a group lasso needs groups. Give --groups or --group-size.",
        ),
    ],
)
def test_python_gets_keywords_and_the_command_flags(
    solver, keywords, flags, in_python, in_command, run, samples
):
    assert in_command in run(f"{solver} data.npz {flags}", code=2).err
    assert refusal(sparsefit.solve, solver, A, y, **keywords) == in_python


@pytest.mark.parametrize(
    ("function", "keywords", "words"),
    [
        ("lasso", {"lam": 1, "loss": "huber"}, '`huber_delta` and `loss="huber"` go together.'),
        ("lasso", {}, "needs `lam`, `alpha` or `lambda_ratio`. If unsure, `sparsefit.cv` chooses."),
        ("group_lasso", {"lam": 1, "group_size": 4}, "`group_size=4` leaves"),
        ("group_lasso", {"orthonormalize": True, "intercept": False}, "with `intercept=False`."),
        ("cv", {"folds": np.ones(40)}, "labels put all the rows in one fold"),
        ("cv", {"select": "best"}, "`select` must be min or 1se"),
        ("path", {"alpha": 1}, "`alpha` fixes one point, and this tries many. List them with `lambdas`."),
    ],
)
def test_errors_name_keywords_and_their_values(function, keywords, words):
    assert words in refusal(getattr(sparsefit, function), A, y, **keywords)


@pytest.mark.parametrize(
    "text", ["--x", "--ridge", "a --loss huber b", "it's --tol", "' --tol \"", "\\' --l1"]
)
def test_the_user_s_own_text_is_left_alone(text):
    assert repr(text) in refusal(sparsefit.solve, text, A, y)
    assert repr(text) in refusal(sparsefit.lasso, A, y, 1, loss=text)
    assert repr(text) in refusal(sparsefit.omp, A, y, text)
    assert repr(text) in refusal(sparsefit.lasso, A, y, 1, row_weights=np.full(40, text, object))
    message = refusal(sparsefit.group_lasso, A, y, 1, groups=["z"] * 6, group_weights={text: 1})
    assert message.startswith(f"`group_weights` names {text!r}, which is not a group.")


def test_a_path_and_an_address_are_left_alone():
    assert (
        in_keywords("/a --tol b: c/A.npy: so --scheduler's workers")
        == "/a --tol b: c/A.npy: so `scheduler`'s workers"
    )
    assert (
        in_keywords("--scheduler tcp://a--b:1: no --time-limit")
        == '`scheduler="tcp://a--b:1"`: no `time_limit`'
    )


def test_every_flag_in_the_library_becomes_a_real_keyword():
    keywords = {name for function in FUNCTIONS for name in parameters(function)}
    keywords |= {"save", *inspect.signature(sparsefit.Fit.save).parameters}
    keywords |= set(inspect.signature(sparsefit.Fit.predict).parameters)
    named = set()
    for file in Path(sparsefit.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and file.name != "wording.py":
                flags = set(re.findall(r"--[a-z][a-z0-9-]*", node.value)) - {"--help"}
                named |= {re.match(r"`(\w+)", in_keywords(flag))[1] for flag in flags}
    assert {"lam", "memory_limit"} <= named <= keywords


def test_the_checker_loads_late():
    program = (
        "import sys, sparsefit\n"
        "assert not [name for name in sys.modules if name.startswith('sparsefit.checker')]\n"
        "assert 'sparsefit.keywords' not in sys.modules\n"
        "assert sparsefit.verify(sparsefit.lasso([[1.0]], [2.0], 1), [[1.0]], [2.0]).verified\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


PROBLEMS = {
    "plain": (y, {}),
    "weighted": (y, {"standardize": True, "row_weights": POSITIVE, "offset": A[:, 1], "ridge": 0.5}),
    "groups": (y, {"groups": list("aabbcc"), "group_weights": [1, 2, np.inf], "orthonormalize": True}),
    "free": (y, {"penalty_weights": [0, 1, 1, 2, 1, 1], "positive": True}),
    "logistic": (np.where(y > 0, "yes", "no"), {"loss": "logistic", "intercept": True}),
    "poisson": (COUNTS, {"loss": "poisson", "exposure": POSITIVE, "intercept": True}),
    "tweedie": (COUNTS, {"loss": "tweedie", "power": 1.5, "intercept": True}),
    "huber": (y, {"loss": "huber", "huber_delta": 1.0}),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_path_and_a_cv_verify_and_the_choice_is_certified(name):
    response, options = PROBLEMS[name]
    grid = {"n_lambdas": 5, "min_ratio": 0.05}
    assert sparsefit.verify(sparsefit.path(A, response, **grid, **options), A, response).failures == []
    chosen = pickle.loads(pickle.dumps(sparsefit.cv(A, response, 3, **grid, **options)))
    verdict = sparsefit.verify(chosen, scipy.sparse.csr_array(A), response)
    assert verdict.verified and verdict
    assert "curve.mean_error" not in verdict.unchecked
    keywords = {"lam": chosen.certificate.lam, "intercept_value": chosen.intercept} | options
    assert sparsefit.certify(A, response, chosen.coef, **keywords).status == "optimal"
    other = sparsefit.certify(A, response, chosen.coef + np.array([0.1, 0.2, 0, 0, 0, 0]), **keywords)
    assert other.status == "not-proved"
    assert other.dual < chosen.certificate.primal < other.primal


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
def test_each_solver_verifies(solver):
    options = {"group_size": 2} if solver.grouped else {"steps": 3} if solver.is_pursuit else {}
    level = {"lam": 1.0} if solver.lambda_units else {}
    for response in (y, np.column_stack([y, COUNTS])):
        fit = sparsefit.solve(solver.name, A, response, **level, **options)
        assert sparsefit.verify(fit, A, response).failures == []
    grid = {"n_lambdas": 4} if solver.lambda_units else {}
    chosen = sparsefit.cv(A, y, np.arange(40) % 3, solver=solver.name, **grid, **options)
    assert sparsefit.verify(chosen, A, y).failures == []


def test_other_data_fails():
    fit = sparsefit.lasso(A, y, 1, row_weights=POSITIVE)
    assert sparsefit.verify(fit, A, y, row_weights=POSITIVE)
    for matrix, response, keywords in [
        (A[:, :5], y, {}),
        (np.where(A > 1, np.nan, A), y, {}),
        (A, y + 1e-9, {}),
        (A, y, {"row_weights": POSITIVE[::-1]}),
        (A, y, {"offset": POSITIVE}),
    ]:
        verdict = sparsefit.verify(fit, matrix, response, **keywords)
        assert not verdict and verdict.failures[0].startswith("data: ")


@pytest.mark.parametrize(
    ("falsify", "claim"),
    [
        (lambda fit: fit.coef.fill(0), "coef"),
        (lambda fit: fit.model.rows.values.fill(1), "primal"),
        (lambda fit: fit.model.intercepts.fill(9), "primal"),
        (lambda fit: setattr(fit.certificate, "primal", 0.5), "primal"),
        (lambda fit: fit.curve.mean_error.__setitem__(0, 1e6), "curve.mean_error"),
        (lambda fit: fit.curve.folds.sort(), "curve.folds"),
        (lambda fit: fit.certificate.cv.update(minimum=7.0), "cv.minimum"),
    ],
)
def test_a_false_claim_is_named(falsify, claim):
    fit = sparsefit.cv(A, y, 3, n_lambdas=5, intercept=True)
    fit.detach()
    falsify(fit)
    assert any(line.startswith(claim) for line in sparsefit.verify(fit, A, y).failures)


def test_filled_entries_and_folds_that_are_not_refitted():
    matrix = A.copy()
    matrix[:9, 0] = matrix[9:, 0].mean()
    fit = sparsefit.cv(matrix, y, 3, n_lambdas=5, filled=(np.arange(9), np.zeros(9, int)))
    assert sparsefit.verify(fit, matrix, y).failures == []
    assert "curve.mean_error" in sparsefit.verify(fit, matrix, y, refit_folds=False).unchecked


def test_the_exact_gap():
    fit = sparsefit.lasso(A, y, 1)
    assert 0 <= sparsefit.verify(fit, A, y, exact=True).exact_gap <= 1e-8 * fit.certificate.primal
    smooth = sparsefit.lasso(A, y, 1, smooth="huber", delta=0.1)
    assert refusal(sparsefit.verify, smooth, A, y, exact=True).startswith("`exact` covers")
    assert "must be a fit or a result folder" in refusal(sparsefit.verify, fit.coef, A, y)


def test_certify_by_hand():
    """At b = 0 the objective is 5, and the dual point y/3 scores 10/3 - 5/9. The optimum is 3."""
    certificate = sparsefit.certify(np.eye(2), [3, 1], [0, 0], lam=1.0, features=["age", "dose"])
    assert (certificate.primal, certificate.dual, certificate.own_gap) == pytest.approx((5, 3, 20 / 9))
    assert [item["name"] for item in certificate.violated] == ["age"]
    assert sparsefit.certify(np.eye(2), [3, 1], [[2, 0]], lam=1.0).status == "optimal"
    assert sparsefit.certify(np.eye(2), [3, 1], [2, -1], 1, positive=True).broken == [
        "x2 must not be negative"
    ]


def test_certify_takes_the_intercept_three_ways():
    fit = sparsefit.lasso(A, y + 5, 1, intercept=True)

    def status(coef, **keywords):
        return sparsefit.certify(A, y + 5, coef, 1, intercept=True, **keywords).status

    assert status(fit.coef) == status([fit.intercept, *fit.coef]) == "optimal"
    assert status(fit.coef, intercept_value=np.array([fit.intercept])) == "optimal"
    assert status(fit.coef, intercept_value=0) == "not-proved"


@pytest.mark.parametrize(
    ("coef", "keywords", "words"),
    [
        (np.zeros(7), {}, "needs 6 values"),
        (np.zeros((2, 3)), {}, "needs 6 values"),
        ([0, np.nan, 0, 0, 0, 0], {}, "column 2"),
        (np.zeros(6), {"intercept_value": 2}, "Add `intercept=True`"),
        (np.zeros(6), {"intercept_value": np.inf, "intercept": True}, "finite number"),
        (np.zeros(6), {"loss": "huber", "huber_delta": 1, "intercept": True}, "Give `intercept_value`"),
        (np.zeros(6), {"algorithm": "cd"}, "`algorithm` does not apply to certify"),
        (np.zeros(6), {"solver": "omp"}, "claims no optimum"),
        (np.zeros(6), {"features": ["a"]}, "1 names for 6 columns"),
    ],
)
def test_certify_s_refusals(coef, keywords, words):
    assert words in refusal(sparsefit.certify, A, y, coef, 1, **keywords)

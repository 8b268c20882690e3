"""`verify` and `certify` on fits with several outputs."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import sparsefit
from hostile import Rows
from oracle import certified, claims_of, statement_of
from sparsefit.checker.check import check_claims
from sparsefit.design.shards import Shards

MODELS = {
    "joint": {"joint": True},
    "multinomial": {"loss": "multinomial"},
    "joint-multinomial": {"loss": "multinomial", "joint": True},
}
OPTIONS = {
    "plain": {},
    "weighted": {"standardize": True, "row_weights": np.arange(45) % 4 / 2},
    "unpenalized": {"intercept": True, "unpenalized": [1], "ridge": 0.5},
    "groups": {"solver": "group-lasso", "group_size": 2, "l1": 0.3, "intercept": True},
}
STORAGES = {
    "dense": np.asarray,
    "sparse": scipy.sparse.csc_array,
    "shards": lambda A: Shards([Rows(A[:20]), Rows(A[20:])], A.shape[1]),
}
each_model = pytest.mark.parametrize("model", MODELS)


def problem(model, width=8, seed=0):
    random = np.random.default_rng(seed)
    A = random.normal(1, 2, (45, width)) * (random.random((45, width)) < 0.6)
    fit = (A[:, :3] - 0.6) @ random.normal(0, 0.5, (3, 3))
    if model == "joint":
        return A, fit + random.normal(3, 1, fit.shape)
    return A, np.array(["a", "b", "c"])[np.argmax(fit + random.gumbel(size=fit.shape), axis=1)]


def solved(A, y, solver="lasso", **options):
    return sparsefit.solve(solver, A, y, **options)


@each_model
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("options", OPTIONS)
def test_fits_verify(model, storage, options):
    A, y = problem(model)
    A = STORAGES[storage](A)
    fit = solved(A, y, lambda_ratio=0.3, **MODELS[model], **OPTIONS[options])
    verdict = sparsefit.verify(fit, A, y)
    assert fit.status == "optimal" and fit.certificate.proved_zero
    assert verdict.failures == []
    assert not {"gap", "primal", "dual_scale", "kkt_violation"} & set(verdict.unchecked)
    assert "lambda_max" not in verdict.unchecked or (options == "unpenalized" and model != "joint")


@each_model
@pytest.mark.parametrize(("options", "storage"), [*zip(OPTIONS, [*STORAGES, "dense"], strict=True)])
def test_paths_and_curves_verify(model, options, storage):
    A, y = problem(model)
    A = STORAGES[storage](A)
    keywords = {"n_lambdas": 4, "min_ratio": 0.05, **MODELS[model], **OPTIONS[options]}
    assert sparsefit.verify(sparsefit.path(A, y, **keywords), A, y).failures == []
    verdict = sparsefit.verify(sparsefit.cv(A, y, folds=3, **keywords), A, y)
    assert verdict.failures == []
    assert "curve.mean_error" not in verdict.unchecked


@each_model
@pytest.mark.parametrize(
    "figure", ["primal", "residual_energy", "dual_scale", "kkt_violation", "lambda", "nonzeros"]
)
def test_a_forged_figure_fails(model, figure):
    A, y = problem(model)
    fit = solved(A, y, lambda_ratio=0.3, standardize=True, **MODELS[model])
    claimed = claims_of(fit)
    figures = claimed.figures | {figure: claimed.figures[figure] * (1 + 1e-6) + 1e-5}
    failures = check_claims(statement_of(fit, A, y), replace(claimed, figures=figures)).failures
    assert any(line.startswith(figure) for line in failures)


@each_model
def test_a_forged_status_or_gap_fails(model):
    A, y = problem(model)
    fit = solved(A, y, lam=4.0, standardize=True, **MODELS[model])
    other = solved(A, y, lam=4.004, standardize=True, **MODELS[model])
    # The other fit's objective is stated truly, so that only its gap can give it away.
    truth = certified(fit, A, y, other.coef.ravel(), other.intercept)
    claimed = claims_of(fit)
    figures = claimed.figures | {name: np.array([truth[name]]) for name in ("primal", "residual_energy")}
    figures["dual"] = figures["primal"] - figures["gap"]
    forged = replace(claims_of(other), certificate=claimed.certificate, figures=figures)
    failed = {line.split(":")[0] for line in check_claims(statement_of(fit, A, y), forged).failures}
    assert {"gap", "status optimal"} <= failed and "primal" not in failed


@each_model
def test_forged_claims_of_every_optimum_fail(model):
    A, y = problem(model)
    A[:, 7] = A[:, 0]
    fit = solved(A, y, lambda_ratio=0.1, standardize=True, **MODELS[model])
    statement, claimed = statement_of(fit, A, y), claims_of(fit)
    assert {0, 7} <= set(claimed.undecided)
    forged = {"unique": True, "proved_zero": 9 - len(claimed.undecided)}
    forged["lambda_max"] = 1.001 * fit.certificate.lambda_max
    claimed = replace(claimed, certificate=claimed.certificate | forged, undecided=claimed.undecided[:-1])
    assert {*forged, "undecided"} <= {
        line.split(":")[0] for line in check_claims(statement, claimed).failures
    }


@each_model
def test_a_forged_curve_is_refuted(model):
    A, y = problem(model)
    fit = sparsefit.cv(A, y, folds=3, n_lambdas=3, min_ratio=0.3, standardize=True, **MODELS[model])
    fit.curve.mean_error[0] *= 1.05
    assert any("mean_error at point 1" in line for line in sparsefit.verify(fit, A, y).failures)


def test_a_zero_coefficient_on_its_threshold_is_proved_to_a_tight_tolerance():
    """With two labels, a feature's correlation in one is minus that in the other."""
    A, y = problem("multinomial")
    y, options = np.where(y == "a", "a", "b"), {"lam": 3.0, "intercept": True, "tol": 1e-13}
    one = solved(A, y, loss="logistic", **options)
    coef, intercepts = [0 * one.coef, one.coef], [0, one.intercept]
    found = sparsefit.certify(A, y, coef, intercept_value=intercepts, loss="multinomial", **options)
    assert found.status == "optimal"


@each_model
def test_exact_arithmetic_is_refused(model):
    A, y = problem(model)
    with pytest.raises(sparsefit.InputError, match="covers"):
        sparsefit.verify(solved(A, y, lambda_ratio=0.3, **MODELS[model]), A, y, exact=True)


@each_model
def test_certify_takes_every_form_of_coefficients(model, tmp_path):
    A, y = problem(model)
    options = {"lam": 4.0, "standardize": True, **MODELS[model]}
    fit = solved(A, y, **options)
    fit.save(tmp_path / "csv")
    fit.save(tmp_path / "npz", format="npz")
    with_intercepts = np.column_stack([fit.intercept, fit.coef])
    np.save(tmp_path / "matrix.npy", with_intercepts)
    np.savetxt(tmp_path / "matrix.csv", with_intercepts, delimiter=",")
    files = ["csv/coefficients.csv", "npz/coefficients.npz", "matrix.npy", "matrix.csv"]
    forms = [(tmp_path / file, None) for file in files]
    forms += [(with_intercepts, None), (fit.coef.ravel(), fit.intercept), (fit.named_coef, fit.intercept)]
    for coef, intercept in forms:
        found = sparsefit.certify(A, y, coef, intercept_value=intercept, **options)
        assert (found.status, found.primal) == ("optimal", pytest.approx(fit.certificate.primal, rel=1e-13))


@each_model
def test_certify_names_what_is_violated_and_bounds_the_error(model):
    A, y = problem(model)
    options = {"lam": 4.0, "standardize": True, **MODELS[model]}
    fit = solved(A, y, **options)
    coef = fit.coef.copy()
    coef[1, 5] += 0.1
    found = sparsefit.certify(A, y, coef, intercept_value=fit.intercept, **options)
    assert found.status == "not-proved"
    assert found.gap >= found.primal - fit.certificate.primal > 0
    assert found.violated[0]["name"] == ("x6 for b" if model == "multinomial" else "x6")


@pytest.mark.parametrize(
    ("coef", "intercept", "message"),
    [
        (np.zeros((8, 3)), np.zeros(3), "a row for each output"),
        (np.zeros((3, 8)), None, "needs the intercepts"),
        (np.zeros((3, 8)), 0.0, "3 finite numbers"),
        (np.full((3, 8), np.nan), np.zeros(3), "not finite"),
        ({"x1": 1.0}, np.zeros(3), "needs an output"),
        ({"a": {"(intercept)": 1.0}}, None, "for 'b'"),
        ("feature,coefficient\nx1,1\n", None, "needs response, feature and coefficient"),
        ("response,feature,coefficient\na,x1,1\na,x1,2\n", None, "more than once"),
    ],
)
def test_certify_refuses_coefficients_that_do_not_suit(coef, intercept, message, tmp_path):
    if isinstance(coef, str):
        (tmp_path / "b.csv").write_text(coef)
        coef = tmp_path / "b.csv"
    with pytest.raises(sparsefit.InputError, match=message):
        sparsefit.certify(
            *problem("multinomial"), coef, 1.0, intercept_value=intercept, loss="multinomial", intercept=True
        )


@pytest.mark.parametrize(
    "options", ["--target species --loss multinomial", "--target body_mass_g --target bill_depth_mm --joint"]
)
def test_the_commands_check_a_result_folder(options, run, samples):
    posed = f"penguins.csv {options} --missing drop --standardize"
    assert run(f"lasso {posed} --lambda 20 --out fit").code == 0
    assert run("verify fit penguins.csv").code == 0
    assert run(f"certify {posed} --lambda 20 --coefficients fit/coefficients.csv").code == 0
    run(f"certify {posed} --lambda 10 --coefficients fit/coefficients.csv", code=1)


@pytest.mark.parametrize(("joint", "factor"), [(False, 1.0), (True, 0.5**0.5)])
def test_two_labels_give_the_logistic_probabilities(joint, factor):
    """The outputs differ by the logistic b, and the least penalty on them is |b|, or |b|/sqrt(2) if joint."""
    A, y = problem("multinomial")
    y, options = np.where(y == "a", "a", "b"), {"standardize": True, "tol": 1e-13}
    both = solved(A, y, lam=3.0, loss="multinomial", joint=joint, **options)
    one = solved(A, y, lam=3.0 * factor, loss="logistic", **options)
    assert 0 < one.certificate.nonzeros < 8
    assert both.certificate.primal == pytest.approx(one.certificate.primal, rel=1e-12)
    assert both.predict(A)[:, 1] == pytest.approx(one.predict(A), abs=1e-6)

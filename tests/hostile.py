"""Hostile problems through every route to a certificate, judged by `verify` and by an independent solver.

Run `python tests/hostile.py 0 50000` for the full set. Add the names of jobs to run only those, and -v to
list the misses and the slow ones too.
"""

import gc
import signal
import sys
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import hostile_large
import hostile_problems as problems
import sparsefit
from hostile_judging import Outcome, judged, judged_as_complex
from oracle import Reference, certified, dense, offset_of, reference_of
from sparsefit.convex import inner, working_set
from sparsefit.convex.operator_engine import OperatorEngine
from sparsefit.design import plan
from sparsefit.design.shards import Shards
from sparsefit.options import PER_RESPONSE

MISSES = ("precision-limit", "budget-exhausted")
HANG_SECONDS = 60  # of the processor
TIE = 2.0**-36  # By the manual, a pursuit takes the first atom within this share of the best.


def solved(name, A, y, options):
    return judged(sparsefit.solve(name, A, y, **options), A, y, options)


def solved_as_a_path(name, A, y, options):
    options = {key: value for key, value in options.items() if key not in ("lam", "l1_bound")}
    return judged(sparsefit.path(A, y, solver=name, n_lambdas=4, min_ratio=1e-3, **options), A, y, options)


def fit(seed):
    return solved(*problems.hostile_problem(seed)[1:])


def path(seed):
    return solved_as_a_path(*problems.convex_problem(seed))


def unpenalized(seed):
    return (solved if seed % 4 else solved_as_a_path)(*problems.unpenalized_problem(seed))


def batch(seed):
    _, name, A, y, options = problems.hostile_problem(seed)
    others = (
        [1 - y]
        if "loss" in options
        else [y[::-1], 0 * y, dense(A)[:, 0] / (abs(A).max() or 1) * abs(y).max()]
    )
    Y, random = np.column_stack([y, *others]), np.random.default_rng(seed)
    is_convex, count = name.endswith("lasso"), Y.shape[1]
    kind = random.choice(["plain", "masks", "levels", "warm", "positive", "bound", "energy"])
    if kind in ("positive", "bound", "energy") and name == "lasso":
        dropped = ("lam", "lambda_ratio", "l1_bound", "smooth", "delta", "ridge", "algorithm")
        options = {key: value for key, value in options.items() if key not in dropped}
        if kind == "energy" and "loss" not in options:
            return solved_under_energies(random, A, Y, options)
        if kind == "bound":
            sizes = abs(sparsefit.lasso(A, Y, lambda_ratio=1e-3, **options).coef).sum(axis=1)
            sizes[sizes == 0] = sizes.max() or 1
            options["l1_bound"] = sizes * random.choice([1e-9, 0.1, 0.9, 3], count)
        else:
            options |= {"lam": 0.0, "positive": True}
    if name in ("mp", "omp") and random.uniform() < 0.5:
        options["positive"] = True
    for key in sorted(options.keys() & PER_RESPONSE) if kind == "levels" else ():
        if options[key] is not None:
            options[key] = options[key] * random.integers(key == "l1_bound", 3, size=count)
    if kind == "warm" and is_convex and "l1_bound" not in options:
        options["warm_start"] = sparsefit.solve(name, A, Y[:, ::-1], **options)
    if kind == "masks" or (not is_convex and random.uniform() < 0.4):
        is_seen = random.uniform(size=Y.shape) < random.choice([0, 0.3, 0.7, 0.9, 1], count)
        is_seen[-2:] |= is_seen.any(axis=0) & ("loss" in options)  # both labels
        is_seen[:, random.integers(count)] = True
        options["row_weights"] = is_seen * np.reshape(options.get("row_weights", 1.0), (-1, 1))
        Y = np.where(is_seen, Y, np.nan)
    return solved(name, A, Y, options)


def solved_under_energies(random, A, Y, options):
    """The energies of penalized fits, whose norms no fit of as much energy can better."""
    penalized = sparsefit.lasso(
        A, Y, lambda_ratio=random.choice([1e-4, 0.1, 0.9], Y.shape[1]), **options
    ).points
    fit = sparsefit.lasso(A, Y, energy=penalized["residual_energy"], **options)
    outcome = Outcome(fit.certificate.status, sparsefit.verify(fit, A, Y).failures)
    slack = penalized["gap"] + penalized["rounding_floor"] + 1e-7 * penalized["primal"]
    objectives = penalized["lambda"] * fit.points["dual"] + penalized["residual_energy"] / 2
    if (objectives > penalized["primal"] + slack).any():
        outcome.wrong.append("the dual value is above the norm of a penalized fit that meets the bound")
    return outcome


@dataclass
class Rows:
    matrix: object

    @property
    def rows(self):
        return self.matrix.shape[0]

    def blocks(self):
        yield self.matrix


def solved_in_shards(seed, name, A, y, options):
    A = A.tocsr() if scipy.sparse.issparse(A) else A
    cut = np.random.default_rng(seed).integers(A.shape[0])
    parts = Shards([Rows(A[:cut]), Rows(A[cut:])], A.shape[1])
    return judged(sparsefit.solve(name, parts, y, **options), A, y, options)


def shards(seed):
    return solved_in_shards(seed, *problems.hostile_problem(seed)[1:])


def gram(seed):
    """A path of tall data that is certified from its Gram matrix, as large data would be."""
    name, A, y, options = problems.convex_problem(seed, squared=True)
    copies = -(-2 * A.shape[1] // A.shape[0])
    if "row_weights" in options:
        options["row_weights"] = np.tile(options["row_weights"], copies)
    with patch.object(plan, "_suits_summary", return_value=True):
        return solved_as_a_path(name, np.tile(dense(A), (copies, 1)), np.tile(y, copies), options)


def float32(seed):
    """Descent on columns in single precision, as for a large working set, until it is distrusted."""
    name, A, y, options = problems.convex_problem(seed)
    choose = inner.InnerSolver._choose

    def by_descent(solver, *arguments):
        has_failed = solver._is_hard or solver._sweeps > 1e9  # That doubles whenever descent is cut short.
        return choose(solver, *arguments) if has_failed else ("columns", 1e6)

    with (
        patch.object(working_set, "_CACHED_CELLS", 0),
        patch.object(inner, "_WORTH_A_PARTNER", 0 if seed % 3 == 1 else np.inf),
        patch.object(inner.InnerSolver, "_choose", by_descent),
        patch.object(inner, "WORK_SLICE", 1e8),  # so that a hopeless descent gives way soon
    ):
        return solved(name, dense(A), y, options)


def solved_unless_separated(name, A, y, options):
    outcome = solved(name, A, y, options)
    is_separated = Reference(A, y, **options, lam=options["lambda_ratio"]).is_separated()
    if is_separated and outcome.status == "optimal":
        outcome.wrong.append("there is no optimum, and the status is optimal")
    return outcome


def separation(seed):
    return solved_unless_separated(*problems.with_free_logistic_columns(np.random.default_rng(seed)))


def zeros(seed):
    return solved_unless_separated(*problems.with_free_columns_and_few_counts(np.random.default_rng(seed)))


def by_any_route(seed, pose, *more_routes):
    random = np.random.default_rng(seed)
    problem = pose(random)
    routes = (solved, solved_as_a_path, partial(solved_in_shards, seed), partial(spoiled_and_certified, seed))
    routes = (*more_routes, *routes)
    return routes[random.integers(len(routes))](*problem)


def losses(seed):
    return by_any_route(seed, problems.with_any_loss, solved)


def joint(seed):
    return by_any_route(seed, problems.with_joint_responses)


def multinomial(seed):
    return by_any_route(seed, problems.with_many_labels)


def complex_numbers(seed):
    """In any storage. The conic solver's variables are complex too."""
    random = np.random.default_rng(seed)
    name, A, y, options = problems.with_complex_numbers(random)
    storages = np.asarray, np.asfortranarray, scipy.sparse.csr_array, aslinearoperator
    stored = storages[random.integers(len(storages))](A)
    with patch.object(plan, "_suits_summary", return_value=stored is A and len(A) >= 2 * A.shape[1]):
        fit = sparsefit.solve(name, stored, y, **options)
    outcome = judged_as_complex(fit, stored, y, options)
    if outcome.status == "optimal" and fit.certificate.kind == "fit" and seed % 3 == 0:
        report = sparsefit.certify(stored, y, fit.coef, intercept_value=fit.intercept, solver=name, **options)
        outcome.wrong += ["certify does not accept the solver's own optimum"] * (report.status != "optimal")
    return outcome


def solved_on_disk(name, A, y, options):
    return solved(name, problems.on_disk(dense(A)), y, options)


def cox(seed):
    random = np.random.default_rng(seed)
    problem = problems.with_survival_times(random)
    routes = (solved, solved, solved_as_a_path, solved_on_disk, partial(spoiled_and_certified, seed))
    return routes[random.integers(len(routes))](*problem)


def mixed(seed):
    """The elastic net, whose ridge moves with lambda, on any of the kinds of problem above."""
    random = np.random.default_rng(seed)
    poses = (
        *problems.OTHER_MODELS,
        problems.with_long_columns,
        lambda _: problems.unpenalized_problem(seed),
        *[lambda _: problems.convex_problem(seed)] * 3,
    )
    name, A, y, options = poses[random.integers(len(poses))](random)
    options = {key: value for key, value in options.items() if key not in ("smooth", "delta", "l1_bound")}
    options |= {"lam": options["lam"] or 0.0, "l1_ratio": random.choice([0, 1e-3, 0.5, 0.5, 0.9, 1 - 1e-9])}
    route = (solved, solved_as_a_path, partial(spoiled_and_certified, seed))[random.integers(3)]
    with patch.object(
        plan, "_suits_summary", return_value=A.shape[0] >= A.shape[1] and random.uniform() < 0.5
    ):
        return route(name, A, y, options)


def operator(seed):
    """Known only by its products. Half the time the accelerated method is left to itself for a while."""
    random = np.random.default_rng(seed)
    poses = (*problems.OTHER_MODELS, *[lambda _: problems.hostile_problem(seed)[1:]] * 4)
    name, A, y, options = poses[random.integers(len(poses))](random)
    A = aslinearoperator(A.astype(float))
    if name not in ("lasso", "group-lasso") or random.uniform() < 0.5:
        return solved(name, A, y, options)
    with patch.object(OperatorEngine, "_steps_before_columns", return_value=np.inf):
        outcome = solved(name, A, y, options | {"max_iter": 4})
    return replace(outcome, status="cut short") if outcome.status == "budget-exhausted" else outcome


def long(seed):
    return solved(*problems.with_long_columns(np.random.default_rng(seed)))


def bound(seed):
    return solved(*problems.with_a_bound_near_an_exact_fit(np.random.default_rng(seed)))


def energy(seed):
    random = np.random.default_rng(seed)
    name, A, y, options = problems.with_an_energy_bound(random)
    route = random.choice(
        ["memory", "memory", "memory", "shards", "operator", "accelerated", "batch", "gram"]
    )
    if route == "shards":
        return solved_in_shards(seed, name, A, y, options)
    if route == "batch" and y.ndim == 1:
        return solved(name, A, np.column_stack([y, y[::-1], 0 * y]), options)
    if route == "accelerated":
        with patch.object(OperatorEngine, "_steps_before_columns", _after_some_steps):
            return solved(name, aslinearoperator(A), y, options)
    with patch.object(plan, "_suits_summary", return_value=route == "gram" and A.shape[0] >= A.shape[1]):
        return solved(name, aslinearoperator(A) if route == "operator" else A, y, options)


def complex_energy(seed):
    random = np.random.default_rng(seed)
    name, A, y, options = problems.with_an_energy_bound(random, ["complex"])
    stored = (np.asarray, scipy.sparse.csr_array, aslinearoperator)[random.integers(3)](A)
    return judged_as_complex(sparsefit.solve(name, stored, y, **options), stored, y, options)


def _after_some_steps(engine, nonzeros):
    return 300 - engine._accelerator.steps


def spoiled_and_certified(seed, name, A, y, options):
    best, random = sparsefit.solve(name, A, y, **options), np.random.default_rng(seed)
    has_intercept = best.certificate.problem["options"]["intercept"]
    vectors = options.get("row_weights"), offset_of(options)
    coef, intercept = problems.spoiled(random, A, best.coef, best.intercept, has_intercept)
    report = sparsefit.certify(A, y, coef, intercept_value=intercept, solver=name, **options).to_dict()
    outcome = Outcome(report["status"])
    if (
        best.status == "optimal"
        and certified(best, A, y, best.coef, best.intercept, *vectors)["status"] != "optimal"
    ):
        outcome.wrong.append("certify does not accept the solver's own optimum")
    if report["feasible"]:
        reference = reference_of(A, y, **options)
        objective, null = float(reference.objective(coef, intercept)), float(reference.null_objective)
        gap = np.inf if report["gap"] is None else report["gap"]
        outcome.compare(reference, coef, intercept, gap + 1e-9 * objective)
        # A log link's fit is known only to the rounding of a logarithm.
        rounding = 1e-26 * null + 1e-15 * objective**0.5 * null**0.5 * bool(
            reference.power or reference.terms
        )
        if not abs(report["primal"] - objective) <= 1e-9 * objective + rounding:
            outcome.wrong.append(f"the primal is {report['primal']}, and the objective {objective}")
        if report["status"] == "optimal" and gap > max(1e-8 * objective, 4e-20 * null):
            outcome.wrong.append(f"optimal at a relative gap of {report['relative_gap']}")
        most = objective - best.certificate.dual + 1e-9 * objective + rounding
        if report["dependent_columns"]:  # By the manual, leaning on those directions may beat the optimum.
            most = max(most, 0.0)
        if best.status == "optimal" and not report["excess_lower"] <= most:
            outcome.wrong.append(f"the excess is at most {most}, and not {report['excess_lower']} or more")
    return outcome


def certify(seed):
    return spoiled_and_certified(seed, *problems.convex_problem(seed))


def storages(seed):
    """Any loss and form, real or complex, in any storage and either precision."""
    random = np.random.default_rng(seed)
    name, A, y, options = problems.of_any_kind(random)
    A = problems.in_any_storage(random, dense(A))
    is_complex = np.iscomplexobj(A) or np.iscomplexobj(y)
    return (judged_as_complex if is_complex else judged)(
        sparsefit.solve(name, A, y, **options), A, y, options
    )


def chosen(seed):
    """A lambda chosen by folds or a criterion, the stages around a fit, and stability selection."""
    random = np.random.default_rng(seed)
    poses = (*problems.OTHER_MODELS, *[lambda _: problems.convex_problem(seed)] * 3)
    name, A, y, options = poses[random.integers(len(poses))](random)
    A = problems.in_any_storage(random, dense(A))
    lam = options.pop("lam") or 0.0
    options.pop("l1_bound", None)
    stages = [{}, {}, {"refit": True}, {"adaptive": 1.0}][random.integers(4)]
    grid = {"n_lambdas": 4, "min_ratio": 1e-2}
    runs = (
        *[partial(sparsefit.cv, folds=3, **grid, **stages)] * 2,
        partial(sparsefit.path, select="bic", **grid, **stages),
        partial(sparsefit.solve, name, lam=lam, **stages or {"refit": True}),
        partial(sparsefit.stability, pairs=2, expected_false=0.9),
    )
    run = runs[random.integers(len(runs))]
    try:
        with planned_as_large() if seed % 3 == 2 else nullcontext():
            result = run(A, y, **options, **({} if run.args else {"solver": name}))
    except sparsefit.InputError:  # Such as too few rows for the folds.
        return Outcome("refused")
    status = result.status if np.ndim(result.status) == 0 else result.certificate.status
    return Outcome(status, sparsefit.verify(result, A, y).failures)


def judged_plainly(seed, pose):
    """Too large for the conic solver. The gap is recomputed plainly instead."""
    random = np.random.default_rng(seed)
    name, A, y, options = pose(random)
    if (
        name.endswith("lasso")
        and options.keys().isdisjoint({"energy", "l1_bound"})
        and random.uniform() < 0.25
    ):
        lambdas = options.pop("lam") * np.geomspace(2, 1, 12)
        fit = sparsefit.path(A, y, lambdas, solver=name, **options)
    else:
        fit = sparsefit.solve(name, A, y, **options)
    outcome = Outcome(fit.certificate.status, sparsefit.verify(fit, A, y).failures)
    if outcome.status == "optimal":
        primal, gap = hostile_large.PlainProblem(A, y, options).primal_and_gap(fit)
        outcome.compared += 1
        if not gap <= options.get("tol", 1e-8) * primal + fit.points["rounding_floor"][-1]:
            outcome.wrong.append(f"optimal, and the plain gap is {gap} of {primal}")
    return outcome


def large(seed):
    return judged_plainly(seed, hostile_large.large_problem)


def groups(seed):
    """Some share their products with a second thread, as larger ones would."""
    with patch.object(inner, "_WORTH_A_PARTNER", 0) if seed % 2 else nullcontext():
        return judged_plainly(seed, hostile_large.with_many_groups)


def planned_as_large():
    """Any dense matrix gets an eight-bit copy, and working sets in place of a whole Gram matrix."""
    return patch.multiple(
        plan, _suits_coarse_copy=lambda design, *_: design.picking_cost is not None, _CHOOSING_WORK=0
    )


def middling(seed):
    with planned_as_large():
        return judged_plainly(seed, hostile_large.middling_problem)


def coarse(seed):
    random = np.random.default_rng(seed)
    name, A, y, options = problems.convex_problem(seed, squared=True)
    if random.uniform() < 0.15:
        name, A, y, options = problems.with_long_columns(random)
        options.pop("loss", None)
    with planned_as_large():
        route = solved if random.uniform() < 0.7 else solved_as_a_path
        return route(name, problems.ORDERS[random.integers(2)](dense(A)), y, options)


def greedy(seed):
    """omp must take the best atom, though a batch ranks them in float32, and one signal in eight bits."""
    A, signals, options = problems.with_near_ties(np.random.default_rng(seed))
    if seed % 2:
        with planned_as_large():
            fit = sparsefit.path(A, signals[-1], solver="omp", steps=5, **options)
        steps, y = np.arange(len(fit.points["status"])), signals[-1]
        signals = np.tile(y, (len(steps), 1))
    else:
        steps, signals = np.tile(np.arange(6), len(signals)), signals.repeat(6, axis=0)
        y = signals.T
        fit = sparsefit.omp(A, y, steps=steps, **options)
    outcome, points = judged(fit, A, y, options), fit.points
    reference = Reference(A, signals[0], **options)
    atoms, roots = problems.unit_atoms(reference), np.sqrt(reference.weights)
    for point in np.flatnonzero((steps > 0) & (points["iterations"] == steps)):
        before = point - 1
        residual = signals[point] - reference.A @ fit.model.rows.dense(before) - fit.model.intercepts[before]
        correlations = np.abs(roots * residual @ atoms)
        shortfall = correlations.max() - correlations[points["last_atom"][point] - 1]
        outcome.compared += 1
        rounding = 2 * (points["rounding_level"][before] + points["orthogonality"][before])
        if not shortfall <= TIE * correlations.max() + rounding:
            outcome.wrong.append(f"the atom of point {point} is {shortfall} short of {correlations.max()}")
    return outcome


def weights(seed):
    """Weights far from 1, of the rows or of the penalty, with or without a lambda to match."""
    random = np.random.default_rng(seed)
    name, A, y, options = problems.convex_problem(seed)
    factor, count = 10.0 ** random.integers(-22, 23), len(set(options.get("groups", range(A.shape[1]))))
    if random.uniform() < 0.5:
        options["row_weights"], matching = factor * options.get("row_weights", np.ones(len(y))), factor
    else:
        factors = np.where(random.uniform(size=count) < random.choice([0.3, 1]), factor, 1.0)
        options["penalty_weights"], matching = factors * options.get("penalty_weights", 1.0), 1 / factor
    if options["lam"] and random.uniform() < 0.8:
        options["lam"] *= matching
    return solved(name, A, y, options)


JOBS = {
    job.__name__: job
    for job in (
        fit,
        path,
        batch,
        shards,
        gram,
        float32,
        separation,
        long,
        bound,
        energy,
        complex_energy,
        certify,
        losses,
        zeros,
        joint,
        multinomial,
        unpenalized,
        cox,
        mixed,
        operator,
        complex_numbers,
        storages,
        chosen,
        large,
        groups,
        middling,
        coarse,
        greedy,
        weights,
    )
}
SHARES = {"large": 0.25}  # of the seeds that any other job gets


def _give_up(*_):
    raise TimeoutError("it seems to hang")


def main(first, end, *words):
    signal.signal(signal.SIGPROF, _give_up)
    tallies, slowest = {name: Counter() for name in JOBS if name in words or not JOBS.keys() & words}, 0.0
    spent, shares = Counter(), np.array([SHARES.get(name, 1.0) for name in tallies])
    gc.freeze()  # Or each collection would go through all of cvxpy.
    for seed in range(int(first), int(end)):
        # Taking the jobs in turn would leave each only one remainder of its seeds.
        name = str(np.random.default_rng([seed, 2]).choice(list(tallies), p=shares / shares.sum()))
        started = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            outcome = JOBS[name](seed)
        except Exception as error:
            outcome = Outcome("crash", [repr(error)])
        seconds = time.process_time() - started
        slowest = max(slowest, seconds)
        spent[name] += seconds
        tallies[name].update(compared=outcome.compared, skipped=outcome.skipped)
        tallies[name]["wrong" if outcome.wrong else outcome.status] += 1
        if outcome.wrong or ("-v" in words and (outcome.status in MISSES or seconds > 3)):
            print(name, seed, outcome.status, f"{seconds:.1f} s", *outcome.wrong, flush=True)
    for name, tally in tallies.items():
        print(name, dict(sorted(tally.items())), f"{spent[name]:.0f} s")
    print(f"slowest {slowest:.1f} s of the processor, with the independent solver")
    return any(tally["wrong"] for tally in tallies.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

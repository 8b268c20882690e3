"""Seeded problems made to break a solver. A seed's problem never changes, so that tests can pin it."""

import tempfile

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

import sparsefit
from complex_oracle import ComplexReference
from oracle import Reference, dense

FLAWS = (
    "none",
    "ties",
    "duplicates",
    "near-duplicates",
    "low-rank",
    "offsets",
    "uneven",
    "powers",
    "one-hot",
    "constant",
)


def hostile_data(random):
    rows, columns = (
        int(random.choice([1, 2, 3, 5, 10, 20, 40, 130], p=[0.05, 0.05, 0.1, 0.2, 0.2, 0.2, 0.12, 0.08]))
        for _ in "ab"
    )
    return flawed_data(random, rows, columns)


def flawed_data(random, rows, columns):
    flaw, A = str(random.choice(FLAWS)), random.standard_normal((rows, columns))
    others = random.integers(columns, size=columns)
    if flaw == "ties":
        A = random.integers(-1, 2, A.shape).astype(float)
    elif flaw == "duplicates":
        A = A[:, others] * random.choice([-1, 1, 1, 2], columns)
    elif flaw == "near-duplicates":
        A = A[:, others] + 10.0 ** random.integers(-15, -2) * random.standard_normal(A.shape)
    elif flaw == "low-rank":
        A = A[:, :2] @ random.standard_normal((min(columns, 2), columns))
    elif flaw == "uneven":
        A *= 10.0 ** random.uniform(-3, 3, columns)
    elif flaw == "powers":
        A = random.uniform(size=(rows, 1)) ** (1 + np.arange(columns) % 12)
    elif flaw == "one-hot":
        A = np.eye(columns)[random.integers(columns, size=rows)]
    elif flaw == "constant":
        A[:, others[:2]] = random.choice([0.0, 0.1, 1.0])
    y = A @ (random.standard_normal(columns) * (random.uniform(size=columns) < 0.4))
    y = y + random.choice([0, 1e-3, 1]) * random.standard_normal(rows)
    if flaw == "offsets":
        A, y = A + 10.0 ** random.integers(2, 9), y + 10.0 ** random.integers(0, 9)
    return flaw, A, np.round(y) if flaw == "ties" else y


def hostile_problem(seed):
    """Return the flaw, the solver's name, A, y and the options."""
    random = np.random.default_rng(seed)
    flaw, A, y = hostile_data(random)
    rows, options = len(y), {}

    def sometimes(share):
        return random.uniform() < share

    if sometimes(0.2) and rows > 1:
        options["row_weights"] = np.append(random.choice([0, 0.5, 1, 3], rows - 2), [1, 2])
    if sometimes(0.5) or (flaw == "offsets" and sometimes(0.8)):
        options[str(random.choice(["intercept", "standardize"]))] = True
    if sometimes(0.15) and rows > 1:
        options["loss"], y = "logistic", np.append(y[2:] > np.median(y), [0, 1]).astype(float)
    if sometimes(0.3):
        A, y = (
            A * 10.0 ** random.integers(-100, 101),
            y * (1 if "loss" in options else 10.0 ** random.integers(-100, 101)),
        )
    A = np.asfortranarray(A) if sometimes(0.3) else scipy.sparse.csr_array(A) if sometimes(0.3) else A
    if sometimes(0.2) and "loss" not in options:
        name = str(random.choice(["mp", "omp", "penalized-mp"]))
        options |= {"lambda_ratio": 0.1} if name == "penalized-mp" else {}
        return flaw, name, A, y, options | ({"steps": int(random.integers(12))} if sometimes(0.5) else {})
    return flaw, *_penalized(random, A, y, options)


def _penalized(random, A, y, options):
    name, columns = "lasso", A.shape[1]
    count = columns
    if random.uniform() < 0.4:
        name, options["groups"] = "group-lasso", random.integers(max(columns // 3, 1), size=columns)
        count = len(set(options["groups"]))
    if random.uniform() < 0.25:
        choices = [0.3, 1, 1, 4, np.inf] + [0] * (options.get("loss") != "logistic")
        options["penalty_weights"] = random.choice(choices, count)
    model = random.choice(["plain", "plain", "plain", "positive", "ridge", "special", "other"])
    if model == "other" and name == "group-lasso":
        options["orthonormalize"] = True
    options |= {"positive": True} if model == "positive" else {}
    probe = sparsefit.solve(name, A, y, lambda_ratio=0.3, max_iter=20, **options)
    top = probe.certificate.lambda_max or 0.0
    size = np.abs(probe.coef * Reference(A, y, **options).scales).max().astype(float)
    ratio = random.choice([1.0, 0.5, 0.1, 1e-2, 1e-4] + [0.0] * (options.get("loss") != "logistic"))
    options["lam"] = ratio * top
    if model == "ridge" and size:
        options["ridge"] = top / size * 10.0 ** random.integers(-4, 2)
    elif model == "special" and name == "group-lasso":
        options["l1"] = 0.3 * options["lam"]
    elif model == "special" and size:
        options |= {
            "smooth": str(random.choice(["huber", "pseudo-huber"])),
            "delta": size * 10.0 ** random.integers(-4, 1),
        }
    elif model == "other" and name == "lasso" and size:
        options |= {"lam": None, "l1_bound": size * random.choice([0.5, 2, 10])}
    return name, A, y, options


def convex_problem(seed, squared=False):
    """The first problem from this seed on that is convex, and if asked has the squared loss."""
    while True:
        _, name, A, y, options = hostile_problem(seed)
        if name in ("lasso", "group-lasso") and not (squared and "loss" in options):
            return name, A, y, options
        seed += 1_000_003


def with_free_logistic_columns(random):
    """Few rows and coarse columns, so that about half of these are separated."""
    _, A, y = hostile_data(random)
    A = np.vstack([A, A[random.integers(len(A), size=random.choice([1, 2 * len(A)]))]])
    y = np.append(y, np.median(y) + random.standard_normal(len(A) - len(y)))
    y = np.append(
        [0, 1], y[2:] + random.choice([0, 1, 3]) * y.std() * random.standard_normal(len(y) - 2) > np.median(y)
    )
    options = {"loss": "logistic", "lambda_ratio": random.choice([0.5, 0.05, 0.0], p=[0.4, 0.4, 0.2])}
    options["penalty_weights"] = np.where(random.uniform(size=A.shape[1]) < 2 / A.shape[1], 0.0, 1.0)
    for name, share in (("intercept", 0.6), ("standardize", 0.3), ("positive", 0.15)):
        if random.uniform() < share:
            options[name] = True
    if random.uniform() < 0.3:
        options["row_weights"] = np.append([1, 2], random.choice([0, 0.5, 1, 3], len(y) - 2))
    return "lasso", scipy.sparse.csr_array(A) if random.uniform() < 0.3 else A, y.astype(float), options


def _counts(random, fit, power):
    """A response in the range of this power's loss. Half of those with zeros have many."""
    means = np.exp(fit + random.choice([-1, 1, 4, 12]))
    if random.uniform() < 0.1:
        return means
    y = means * random.gamma(2, 0.5, len(fit)) if power == 2 else random.poisson(means).astype(float)
    y[-1] = y[-1] or 1.0
    return y if power in (1, 2) else y * random.gamma(2, 0.5, len(fit))


def with_any_loss(random):
    """The hostile data, with an offset or a loss of counts or outliers, and with any penalty."""
    flaw, A, y = hostile_data(random)
    rows = len(y)
    fit = (y - y.mean()) / (y.std() or 1) * random.choice([0.3, 1, 2])
    loss = str(
        random.choice(["poisson", "poisson", "tweedie", "tweedie", "huber", "huber", "squared", "logistic"])
    )
    options = {"loss": "huber" if loss == "logistic" and rows == 1 else loss}
    has_offset = options["loss"] in ("squared", "logistic") or random.uniform() < 0.5
    offset = has_offset * random.standard_normal(rows) * random.choice([0.1, 1, 3])
    if rows > 1 and random.uniform() < 0.3:
        options["row_weights"] = np.append(random.choice([0, 0.5, 1, 3], rows - 2), [1, 2])
    if random.uniform() < (0.9 if flaw == "offsets" else 0.7):
        options[str(random.choice(["intercept", "standardize"]))] = True
    size = 10.0 ** random.integers(-100, 141) if random.uniform() < 0.25 else 1.0
    if options["loss"] == "logistic":
        y = np.append(fit[2:] + offset[2:] > random.logistic(size=rows - 2), [0, 1]).astype(float)
    elif options["loss"] in ("poisson", "tweedie"):
        options |= {"power": random.choice([1.01, 1.5, 1.99, 2.0])} if loss == "tweedie" else {}
        y = size * _counts(random, fit + offset, options.get("power", 1))
        # With no intercept, only an offset can bring the fit near such counts.
        if size != 1 and not options.keys() & {"intercept", "standardize"}:
            offset, has_offset = offset + np.log(size), True
    else:
        outliers = (
            (random.uniform(size=rows) < 0.15) * random.standard_normal(rows) * 10.0 ** random.integers(7)
        )
        offset = size * offset * 10.0 ** random.choice([0, 0, 6])
        y = size * (y + outliers) + offset
        options |= (
            {"huber_delta": size * 10.0 ** random.integers(-3, 3)} if options["loss"] == "huber" else {}
        )
    if has_offset and loss in ("poisson", "tweedie") and random.uniform() < 0.5:
        options["exposure"] = np.exp(offset)
    elif has_offset:
        options["offset"] = offset
    A = A * 10.0 ** random.integers(-60, 61) if random.uniform() < 0.15 else A
    A = scipy.sparse.csr_array(A) if random.uniform() < 0.3 else A
    return _penalized(random, A, y, options)


def with_free_columns_and_few_counts(random):
    """Many of these have no optimum."""
    name, A, y, options = with_free_logistic_columns(random)
    options |= {"loss": "poisson"} if random.uniform() < 0.5 else {"loss": "tweedie", "power": 1.5}
    counts = random.poisson(random.choice([0.1, 0.5, 3]), len(y))
    counts[1] += 1
    return name, A, y * counts, options


def with_long_columns(random):
    """An ordinary problem, but for a few columns of populations or timestamps."""
    rows, columns = random.choice([30, 200]), random.choice([4, 12, 120])
    A = random.standard_normal((rows, columns))
    y = A[:, :3] @ random.standard_normal(3) + random.standard_normal(rows)
    options = {"lam": rows * random.choice([0.2, 0.02]), "intercept": random.uniform() < 0.8}
    for column in random.choice(columns, random.choice([1, 1, 2, 3]), replace=False):
        kinds = A[:, column], np.exp(2 * A[:, column]), 70 + A[:, column]
        A[:, column] = kinds[random.integers(3)] * 10.0 ** random.integers(6, 19)
    if random.uniform() < 0.15:
        A[:, -1] = A[:, np.abs(A).max(axis=0).argmax()]
    if random.uniform() < 0.4:
        options["loss"], y = "logistic", (y > np.median(y)).astype(float)
    name, model = "lasso", random.choice(["plain", "plain", "ridge", "positive", "groups", "bound"])
    if model == "groups":
        name, options["groups"] = "group-lasso", np.arange(columns) // 2
    options |= {"ridge": {"ridge": 1.0}, "positive": {"positive": True}}.get(model, {})
    options |= {"lam": None, "l1_bound": 0.5} if model == "bound" else {}
    return name, scipy.sparse.csr_array(A) if random.uniform() < 0.2 else A, y, options


def _for_several_outputs(random, A, y, options):
    """Any penalty that several outputs allow, at times with a long column."""
    name, columns = "lasso", A.shape[1]
    labels = np.arange(columns)

    def sometimes(share):
        return random.uniform() < share

    if sometimes(0.7):
        options[str(random.choice(["intercept", "standardize"]))] = True
    if sometimes(0.35):
        labels = random.integers(max(columns // 2, 1), size=columns)
        name, options["groups"] = "group-lasso", labels
    if "unpenalized" in options:
        options["unpenalized"] = np.flatnonzero(labels == labels[0]).tolist()
    elif sometimes(0.25):
        options["penalty_weights"] = random.choice([0.3, 1, 1, 4, np.inf], len(set(labels)))
    A = A * 10.0 ** random.integers(-60, 61) if sometimes(0.15) else A
    probe = sparsefit.solve(name, A, y, lambda_ratio=0.3, max_iter=20, **options)
    top, size = probe.certificate.lambda_max or 0.0, np.abs(probe.coef).max()
    options["lam"] = top * random.choice([1.0, 0.5, 0.1, 1e-2, 1e-4] + [0.0] * ("loss" not in options))
    if size and sometimes(0.25):
        size = np.abs(probe.coef * Reference(A, A[:, 0], standardize=options.get("standardize")).scales).max()
        options["ridge"] = top / float(size) * 10.0 ** random.integers(-4, 2)
    if (name == "group-lasso") and sometimes(0.3):
        options["l1"] = 0.3 * options["lam"]
    if sometimes(0.15):
        A[:, random.integers(columns)] *= 10.0 ** random.integers(6, 19)
    return name, scipy.sparse.csr_array(A) if sometimes(0.3) else A, y, options


def _mixed_fits(random):
    """The hostile data, with a few responses of which some may be equal, or zero."""
    _, A, y = hostile_data(random)
    A, y = A[:40, :20], y[:40]
    others = [y, y[::-1], 0 * y, A[:, 0], y + random.standard_normal(len(y)), random.standard_normal(len(y))]
    return A, np.column_stack([y, *(others[kind] for kind in random.integers(6, size=random.integers(1, 4)))])


def with_joint_responses(random):
    A, y = _mixed_fits(random)
    options = {"joint": True} | ({"unpenalized": [0]} if random.uniform() < 0.25 else {})
    if len(y) > 1 and random.uniform() < 0.3:
        options["row_weights"] = np.append(random.choice([0, 0.5, 1, 3], len(y) - 2), [1, 2])
    if random.uniform() < 0.2:
        y = y * 10.0 ** random.integers(-4, 5, y.shape[1]) * 10.0 ** random.integers(-60, 61)
    if random.uniform() < 0.15:
        options["offset"] = random.standard_normal(len(y)) * np.abs(y).max()
    if random.uniform() < 0.1:
        options["positive"] = True
    return _for_several_outputs(random, A, y, options)


def with_complex_numbers(random):
    """The hostile data with its flaws kept, as each row and column is turned, or with one part flawed."""
    A, y = _mixed_fits(random)
    rows, columns = A.shape

    def sometimes(share):
        return random.uniform() < share

    def phases(*shape):
        return (
            np.exp(2j * np.pi * random.uniform(size=shape))
            if sometimes(0.7)
            else 1j ** random.integers(4, size=shape)
        )

    kind = random.choice(["columns", "both", "parts", "real matrix", "real response"])
    if kind == "parts":
        A, y = A + 1j * A[::-1, ::-1], y + 1j * y[::-1]
    else:
        turns = phases(rows, 1) if kind == "both" else 1
        A = A if kind == "real matrix" else turns * A * phases(columns)
        y = (
            y
            if kind == "real response"
            else turns * (y + 1j * sometimes(0.5) * y[:, ::-1]) * phases(y.shape[1])
        )
    options = {"joint": True} if sometimes(0.3) else {}
    y = y if options or sometimes(0.15) else y[:, 0]
    if rows > 1 and sometimes(0.3):
        options["row_weights"] = np.append(random.choice([0, 0.5, 1, 3], rows - 2), [1, 2])
    if sometimes(0.6):
        options[str(random.choice(["intercept", "standardize"]))] = True
    if sometimes(0.2):
        A, y = A * 10.0 ** random.integers(-60, 61), y * 10.0 ** random.integers(-60, 61)
    if sometimes(0.2):
        name = str(random.choice(["mp", "omp", "omp" if "joint" in options else "penalized-mp"]))
        options |= {"lambda_ratio": 0.1} if name == "penalized-mp" else {}
        return (
            name,
            A,
            y,
            options | ({"steps": int(random.integers(12))} if name == "mp" or sometimes(0.5) else {}),
        )
    name, labels = "lasso", np.arange(columns)
    if sometimes(0.3):
        labels = random.integers(max(columns // 2, 1), size=columns)
        name, options["groups"] = "group-lasso", labels
    if sometimes(0.15):
        options["unpenalized"] = np.flatnonzero(labels == labels[0]).tolist()
    elif sometimes(0.25):
        options["penalty_weights"] = random.choice([0.3, 1, 1, 4, np.inf], len(set(labels)))
    probe = sparsefit.solve(name, A, y, lambda_ratio=0.3, max_iter=20, **options)
    top = probe.certificate.lambda_max or 0.0
    size = float(np.abs(dense(probe.coef) * ComplexReference(A, y, **options).scales).max())
    options["lam"] = top * random.choice([1.0, 0.5, 0.1, 1e-2, 1e-4, 0.0])
    model = random.choice(["plain", "plain", "plain", "ridge", "mix", "bound", "long"])
    if model == "ridge" and size:
        options["ridge"] = top / size * 10.0 ** random.integers(-4, 2)
    elif model == "mix":
        options["l1_ratio"] = random.choice([0, 0.5, 0.9])
    elif model == "bound" and name == "lasso" and size:
        options |= {"lam": None, "l1_bound": size * random.choice([0.5, 2, 10])}
    elif model == "long":
        A[:, random.integers(columns)] *= 10.0 ** random.integers(6, 19)
    return name, A, y, options


def with_many_labels(random):
    """The last label may be on one row alone. If a column is free, each row has each label: so an optimum."""
    A, fit = _mixed_fits(random)
    count = fit.shape[1]
    fit = (fit - fit.mean(axis=0)) / np.where(fit.std(axis=0) > 0, fit.std(axis=0), 1)
    fit[:, -1] -= random.choice([0, 0, 100])
    y = np.argmax(fit * random.choice([0.3, 1, 10]) + random.gumbel(size=fit.shape), axis=1)
    weights = random.choice([0, 0.5, 1, 3], len(y)) if random.uniform() < 0.3 else np.ones(len(y))
    options = {"loss": "multinomial", "joint": bool(random.integers(2))}
    if random.uniform() < 0.25:
        options["unpenalized"], rows = [0], np.flatnonzero(weights[:10]).tolist() or [0]
        weights[10:] = 0
        added = np.repeat(rows, count)
    else:
        added = random.integers(len(y), size=count)
    A, y = np.vstack([A, A[added]]), np.append(y, np.arange(len(added)) % count)
    weights = np.append(weights, np.full(len(added), random.choice([1, 1, 0.01])))
    return _for_several_outputs(random, A, y, options | ({"row_weights": weights} if np.ptp(weights) else {}))


def with_survival_times(random):
    """The hostile data under Cox's loss: ties, strata, weights, offsets, and columns that it cannot see."""
    _, A, y = hostile_data(random)
    A, y = A[:40, :40], y[:40]
    rows, columns = A.shape
    options = {"loss": "cox", "ties": str(random.choice(["efron", "breslow"]))}

    def sometimes(share):
        return random.uniform() < share

    fit = (y - y.mean()) / (y.std() or 1) * random.choice([0.3, 1, 4])
    times = random.exponential(np.exp(-fit))
    if sometimes(0.6):
        times = np.floor(times.argsort().argsort() / random.choice([2, 5, 20]))
    events = np.append(random.uniform(size=rows - 1) < random.choice([0.3, 0.7, 1]), 1)
    if sometimes(0.4):
        options["strata"] = random.integers(random.choice([2, 3, rows // 2 + 1]), size=rows)
        if sometimes(0.4):
            A[:, random.integers(columns)] = 0.1 * options["strata"]
    if sometimes(0.35):
        options["row_weights"] = np.append(random.choice([0, 0.01, 0.5, 1, 3], rows - 1), 2)
    if sometimes(0.35):
        options["offset"] = random.standard_normal(rows) * random.choice([0.1, 1, 3, 300])
        options["offset"] += random.choice([0, 0, 1000])
    if sometimes(0.4):
        options["standardize"] = True
    if sometimes(0.15):
        A *= 10.0 ** random.integers(-60, 61)
    column = random.integers(columns)
    if sometimes(0.15):
        A[:, column] *= 10.0 ** random.integers(6, 19)
        # The lambda of the other columns, beside which this one is long.
        options["lam"] = options["row_weights"].mean() if "row_weights" in options else 1.0
    A = scipy.sparse.csr_array(A) if sometimes(0.3) else A
    y = np.column_stack([times, events])
    return ("lasso", A, y, options) if "lam" in options else _penalized(random, A, y, options)


def with_a_bound_near_an_exact_fit(random):
    rows, columns = [(20, 8), (20, 50), (60, 200)][random.integers(3)]
    A = random.standard_normal((rows, columns)) * random.uniform(0.5, 2, columns)
    coef = np.zeros(columns)
    coef[:3] = random.standard_normal(3)
    options = [{}, {"intercept": True}, {"standardize": True}][random.integers(3)]
    y = A @ coef + 3 * bool(options)
    norm = float(np.abs(coef) @ Reference(A, y, **options).scales)
    shortfall = 0.0 if random.uniform() < 0.25 else 10.0 ** -random.integers(2, 16)
    return "lasso", A, y, options | {"l1_bound": norm * (1 - shortfall)}


def with_an_energy_bound(random, kinds=("plain", "plain", "plain", "joint", "long", "unpenalized")):
    """From nothing to all of the energy, and at times just above or below the least there can be."""
    kind = random.choice(kinds)
    while True:
        seed = int(random.integers(2**31))
        name, A, y, options = {
            "plain": lambda seed=seed: convex_problem(seed),
            "joint": lambda: with_joint_responses(random),
            "complex": lambda: with_complex_numbers(random),
            "long": lambda: with_long_columns(random),
            "unpenalized": lambda seed=seed: unpenalized_problem(seed),
        }[kind]()
        if "loss" not in options and name.endswith("lasso") and (y.ndim == 1 or "joint" in options):
            break
    dropped = ("lam", "lambda_ratio", "l1_bound", "l1_ratio", "ridge", "l1", "smooth", "delta")
    options = {key: value for key, value in options.items() if key not in dropped}
    most, least = (
        sparsefit.solve(name, A, y, lambda_ratio=ratio, max_iter=20, **options).certificate.residual_energy
        for ratio in (1, 0)
    )
    shares = [1e-20, 1e-12, 1e-6, 1e-3, 0.1, 0.5, 0.9, 1.5]
    energies = [0.0] * 5 + [0.9 * least] + [least + share * most for share in shares]
    return name, A, y, options | {"energy": energies[random.integers(len(energies))]}


def with_near_ties(random):
    """Signals for a pursuit, in which two atoms tie to between 5 and 15 digits."""
    _, A, y = hostile_data(random)
    options = {"intercept": True} if random.uniform() < 0.4 else {}
    if len(y) > 1 and random.uniform() < 0.3:
        options["row_weights"] = np.append(random.choice([0, 0.5, 1, 3], len(y) - 2), [1, 2])
    atoms, roots = unit_atoms(Reference(A, y, **options)), np.sqrt(options.get("row_weights", 1.0))
    mixtures = np.zeros((3, A.shape[1]))
    for mixture in mixtures:
        mixture[random.integers(A.shape[1], size=3)] = (
            1,
            1 + 10 ** random.uniform(-15, -5),
            random.choice([0, 9]),
        )
    signals = np.vstack([y, (mixtures @ atoms.T).astype(float) / np.where(roots > 0, roots, 1)])
    if random.uniform() < 0.3:
        A, signals = A * 10.0 ** random.integers(-100, 101), signals * 10.0 ** random.integers(-100, 101)
    return A, signals, options


def unit_atoms(reference):
    """Its columns, centred, weighted and of length 1."""
    atoms = (reference.A - reference.means) * np.sqrt(reference.weights)[:, None]
    lengths = np.sqrt(np.square(atoms).sum(axis=0))
    return atoms / np.where(lengths > 0, lengths, 1)


def spoiled(random, A, coef, intercept, has_intercept):
    """Coefficients that are slightly off, and half the time moved far along a direction that cancels."""
    A = dense(A)
    if coef.ndim == 2:
        outputs = [spoiled(random, A, *output, has_intercept) for output in zip(coef, intercept, strict=True)]
        return np.concatenate([own for own, _ in outputs]), np.array([constant for _, constant in outputs])
    coef = coef * (1 + 10.0 ** random.integers(-12, 0) * random.standard_normal(len(coef)))
    if random.uniform() < 0.5:
        return coef, intercept
    table = np.column_stack([A, np.full(len(A), float(has_intercept))])[:, : len(coef) + has_intercept]
    lengths = np.abs(table).max(axis=0)
    lengths[lengths == 0] = np.inf
    size = np.abs(A @ coef).max() * 10.0 ** random.integers(3, 15)
    direction = np.linalg.svd(table / lengths)[2][-1] / lengths * size
    return coef + direction[: len(coef)], intercept + has_intercept * direction[-1]


def unpenalized_problem(seed):
    """A ridge or an l1 term with one group free of it, and at times another of weight 0."""
    name, A, y, options = convex_problem(seed)
    random = np.random.default_rng([seed, 1])
    options = {key: value for key, value in options.items() if key not in ("smooth", "delta", "l1_bound")}
    options["lam"] = options["lam"] or 0.0
    has_l1 = "groups" in options and not options.get("orthonormalize") and random.uniform() < 0.6
    if has_l1:
        options["l1"] = 0.3 * options["lam"]
    if not has_l1 or random.uniform() < 0.6:
        scales = Reference(A, y, **options).scales
        energy = np.square(dense(A) / scales).sum(axis=0).mean()
        options.setdefault("ridge", float(energy) * 10.0 ** random.integers(-4, 1))
    labels = options.get("groups", np.arange(A.shape[1]))
    distinct = list(dict.fromkeys(labels.tolist()))
    weights = options.setdefault("penalty_weights", np.ones(len(distinct)))
    free, unweighted = random.integers(len(distinct), size=2)
    weights[free] = 1.0
    if random.uniform() < 0.5:
        weights[unweighted] = 0.0
    return name, A, y, options | {"unpenalized": np.flatnonzero(labels == distinct[free]).tolist()}


OTHER_MODELS = (with_any_loss, with_joint_responses, with_many_labels, with_survival_times)


def of_any_kind(random):
    seed = int(random.integers(2**31))
    poses = (
        *OTHER_MODELS,
        with_any_loss,
        with_long_columns,
        with_complex_numbers,
        with_an_energy_bound,
        with_a_bound_near_an_exact_fit,
        lambda random: with_an_energy_bound(random, ["complex"]),
        lambda _: hostile_problem(seed)[1:],
        lambda _: unpenalized_problem(seed),
    )
    return poses[random.integers(len(poses))](random)


def on_disk(A):
    """The map outlives its file's name."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/A.npy", A)
        return np.load(f"{folder}/A.npy", mmap_mode="r")


ORDERS = (np.ascontiguousarray, np.asfortranarray)
STORAGES = (
    *ORDERS,
    lambda A: np.repeat(A, 2, axis=1)[:, ::2],
    scipy.sparse.csr_array,
    scipy.sparse.csc_array,
    *(lambda A, order=order: on_disk(order(A)) for order in ORDERS),
    lambda A: aslinearoperator(A.astype(np.result_type(A, float))),
)


def in_any_storage(random, A):
    """Half the time in single precision, if that has the range."""
    if random.uniform() < 0.5 and 1e-20 < np.abs(A).max() < 1e30:
        A = A.astype(np.complex64 if np.iscomplexobj(A) else np.float32)
    return STORAGES[random.integers(len(STORAGES))](A)

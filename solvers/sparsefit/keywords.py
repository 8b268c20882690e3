"""The type and meaning of each keyword, and which functions take it. The defaults are those of `Options`.

A fit does not import this module: it is for type checkers, `inspect` and `help`.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypedDict, get_args

from sparsefit.losses import LOSSES
from sparsefit.monitor import Monitor
from sparsefit.options import DEFAULTS, Algorithm, Smoothing, Ties

# The parameters that functions declare for themselves.
_ARGUMENTS = {
    "A": "An array, a sparse matrix, a data frame or a memory map, a row for each observation; or a Dataset.",
    "y": "The response: a value for each row, or the name of a data frame's column. A Dataset has its own.",
    "solver": "Which solver: lasso, group-lasso, mp, omp or penalized-mp.",
    "lambdas": "The lambdas to solve at. By default they fall geometrically from lambda_max.",
    "n_lambdas": "How many lambdas the default grid has: 100 unless given.",
    "min_ratio": "The default grid's last lambda over its first: 1e-4, or 1e-2 with more columns than rows.",
    "folds": "A count, 10 by default; each row's, or their column; a splitter; or (train, test) pairs.",
    "repeats": "How many times to shuffle the folds.",
    "seed": "The seed of the shuffle.",
    "select": '"min" for the least error, or "1se" for the simplest model within one standard error of it.',
    "measure": "The held-out error: deviance, mse, mae, error-rate, auc (as 1 - AUC) or c-index (as 1 - C).",
    "filled": "The rows and columns of entries that hold their column's mean. Each fold fills them anew.",
    "resume": "The folder of an unfinished result of this problem, whose finished points are kept.",
    "expected_false": "The most false selections to expect. It sets how many features a half may select.",
    "pairs": "How many times the rows are split into two halves.",
    "cutoff": "The share of the halves that must select a feature: above 0.5, and at most 1.",
    "values": "The point to shrink.",
    "threshold": "The factor on the penalty.",
    "fit": "The result of a solver, of `path` or of `cv`; or a saved one, or its folder.",
    "exact": "Also bound the gap in rational arithmetic.",
    "refit_folds": "Check the curve of a `cv` by fitting its folds again.",
    "coef": "The coefficients in the input's units, or their file. An output has a row, any intercept first.",
    "intercept_value": "The intercept to judge. For the squared loss it may be left out: the best is taken.",
    "source": "A table; an .npz, .mat, HDF5 or matrix file; a folder or a glob of shards; or - for stdin.",
    "target": "The response's column or array, or several: y unless given.",
    "fold_column": "The column, the array, or the file that gives each row's fold or group.",
    "time_column": "Likewise, each row's time: a number or a date. Each fold is fitted to earlier rows only.",
    "folder": "A result folder, or its model.json alone.",
}
# Where a function takes a keyword in a sense of its own.
_OWN_SENSES = {
    "stability": {"solver": "lasso, or group-lasso for whole factors or groups. Groups imply it."},
    "certify": {
        "features": "Of a data frame, the only columns to use. Of a matrix, its columns' names.",
    },
    "path": {
        "select": 'Mark the point that predicts by default: that of the least "aic", "bic" or "ebic".',
    },
    "cv": {
        "l1_ratio": "The elastic net's share of l1 in the penalty, or a list of them to choose from.",
        "fold_column": "A label for each row, or their column. With a count of `folds`, its group.",
        "time_column": "A time for each row, or their column. Each fold is then fitted to earlier rows only.",
    },
    "read": {
        "row_weights": "The column, the array, or the file that gives each row's weight.",
        "offset": "Likewise, a known part of each row's fit.",
        "exposure": "Likewise, a positive number for each row, whose log is the offset.",
        "event": "Likewise, for Cox's loss: 1 for an event and 0 for a censored time. `target` is the time.",
        "strata": "Likewise, for Cox's loss: each row's stratum.",
    },
    "verify": {
        "A": "The data that was fitted: as for a fit, or the name of its file.",
        "target": "The response's column or array in that file, if it is not the recorded one.",
    },
}


class DialectKeywords(TypedDict, total=False):
    """How a file is written. Each is worked out from the file unless it is given."""

    response: Annotated[str | None, "The response's file, when the data holds only the matrix."]
    input_format: Annotated[str | None, "The file's format, if its name does not tell: csv, svmlight, ..."]
    id: Annotated[str | None, "A column that names the rows."]
    header: Annotated[bool | None, "Whether the first row holds names."]
    delimiter: Annotated[str | None, "The character between cells."]
    decimal: Annotated[str | None, "The decimal mark."]
    encoding: Annotated[str | None, "The text encoding."]
    skip_rows: Annotated[int | None, "Lines to skip above the table."]
    sheet: Annotated[str | None, "The sheet of a workbook, if several hold data."]
    matrix: Annotated[str | None, "The matrix's name in an .npz, .mat or HDF5 file: A or X unless given."]


class _Lambda(TypedDict, total=False):
    lam: Annotated[Any, "The penalty's strength, against a loss summed over the rows; or each response's."]


class _Strength(TypedDict, total=False):
    alpha: Annotated[Any, "Lambda per row, for `lam`: scikit-learn's alpha, glmnet's lambda."]
    lambda_ratio: Annotated[Any, "In place of `lam`, lambda as a share of lambda_max."]


class _Bound(TypedDict, total=False):
    l1_bound: Annotated[Any, "In place of `lam`, require ||b||_1 <= l1_bound."]


class _Table(TypedDict, total=False):
    drop: Annotated[Any, "Columns of a table to leave out."]
    categorical: Annotated[Any, "Columns of a table to treat as factors, whatever they hold."]
    id: Annotated[str | None, "A column of a table that names the rows."]
    event: Annotated[Any, "For Cox's loss, with `y` the time: 1 for an event, 0 if censored; or a column."]
    missing: Annotated[
        str | None, 'For a gap in a table: "error", the default; "drop" its row; or the "mean".'
    ]


class _Signal(TypedDict, total=False):
    dictionary: Annotated[Any, 'Makes the data a signal, and gives its atoms: "dct", "wavelet:db4", ...']
    mask: Annotated[Any, "Which of the signal's samples were seen, in its shape. The others may be NaN."]
    measured_in: Annotated[str | None, 'The samples are of its "fourier" transform; or "fourier:real".']


class _Features(TypedDict, total=False):
    features: Annotated[Any, "The only columns of a table to use. They keep the table's order."]


class _Rows(TypedDict, total=False):
    intercept: Annotated[bool | None, "Whether there is an intercept, which is never penalized."]
    standardize: Annotated[bool, "Scale columns to unit standard deviation. Implies an intercept."]
    row_weights: Annotated[
        Any, "A weight for each row, or their column; 3 counts as three copies. Shaped like a 2-D `y`, masks."
    ]
    offset: Annotated[Any, "A known part of each row's fit, added before the link; or its column."]


class _Joint(TypedDict, total=False):
    joint: Annotated[bool, "The responses, or the labels, share one support."]


class _Positive(TypedDict, total=False):
    positive: Annotated[bool, "Require b >= 0."]


class _Convex(_Joint, _Positive, total=False):
    loss: Annotated[str, f"One of {', '.join(LOSSES)}."]
    power: Annotated[float | None, 'For loss="tweedie": above 1 and at most 2, which is the gamma loss.']
    positive_label: Annotated[Any, "Which of two labels the model predicts: the later one by default."]
    ties: Annotated[Ties, "How Cox's loss treats events at one time."]
    strata: Annotated[
        Any, "For Cox's loss, a label for each row, or their column. Each has its own baseline."
    ]
    huber_delta: Annotated[float | None, 'For loss="huber": the residual past which the loss is linear.']
    exposure: Annotated[Any, "For a log link: a positive number for each row, whose log is the offset."]
    penalty_weights: Annotated[Any, "Each column's weight, or some by name: 0 frees it, and inf excludes it."]
    unpenalized: Annotated[Any, "Columns or factors, by name or position, free of lambda, `ridge` and `l1`."]
    l1_ratio: Annotated[Any, "The elastic net: lambda*(l1_ratio*penalty + (1 - l1_ratio)/2*||b||^2)."]
    ridge: Annotated[float, "Add ridge/2*||b||^2, whatever lambda is."]
    tol: Annotated[float | None, "The gap that counts as optimal, over the objective: 1e-8 by default."]
    abs_tol: Annotated[float | None, "The gap that counts as optimal. Given alone, it replaces `tol`."]


class _Smooth(TypedDict, total=False):
    smooth: Annotated[Smoothing | None, "Round the penalty's corner, over the width `delta`."]
    delta: Annotated[float | None, "The width of the rounding of `smooth`."]


class _Groups(TypedDict, total=False):
    groups: Annotated[Any, "A label for each column, in order or by name; or lists of names or positions."]
    group_size: Annotated[int | None, "In place of `groups`, runs of this many columns."]
    group_weights: Annotated[Any, 'A weight for each group in order, or for some by label, or "sqrt-size".']
    orthonormalize: Annotated[bool, "Orthonormalize each group. Implies an intercept."]
    l1: Annotated[float, "Add l1*||b||_1, which makes the sparse-group lasso."]


class _Method(TypedDict, total=False):
    algorithm: Annotated[Algorithm, '"auto" is the fast one; the others are the textbook iterations.']
    step: Annotated[float | None, "The step of proximal gradient: 1/||A||^2 by default."]


class _Start(TypedDict, total=False):
    warm_start: Annotated[
        Any, "A fit, a result folder or coefficients to start from: a row for each response."
    ]


class _Stages(TypedDict, total=False):
    adaptive: Annotated[
        float | bool | None, "Divide each weight by a first fit's size to this power; True is 1."
    ]
    refit: Annotated[bool | None, "Report and predict with the unpenalized fit on the chosen support."]


class _Steps(TypedDict, total=False):
    steps: Annotated[Any, "The most steps that a pursuit takes, or those for each response."]


class _Energy(TypedDict, total=False):
    energy: Annotated[Any, "Require ||r||^2 <= energy, in place of `lam`; a pursuit stops there."]


class _Budgets(TypedDict, total=False):
    max_iter: Annotated[int | None, "The budget of iterations or steps."]
    time_limit: Annotated[float | None, "The budget of seconds."]


class _Resources(TypedDict, total=False):
    threads: Annotated[int | None, "The most threads to use: OMP_NUM_THREADS, or else all, by default."]
    memory_limit: Annotated[int | None, "The most memory to use, in bytes."]
    scheduler: Annotated[str | None, 'A Dask scheduler\'s address, or "local", to read a memory map with.']
    monitor: Annotated[Monitor | None, "Receives the trace and the progress."]


class _Common(_Features, _Table, _Signal, _Rows, _Budgets, _Resources):
    pass


class LassoKeywords(_Strength, _Bound, _Energy, _Convex, _Smooth, _Stages, _Method, _Start, _Common):
    pass


class GroupLassoKeywords(_Strength, _Energy, _Groups, _Convex, _Stages, _Method, _Start, _Common):
    pass


class PursuitKeywords(_Energy, _Joint, _Positive, _Common):
    pass


class PenalizedPursuitKeywords(_Strength, _Steps, _Energy, _Common):
    pass


class _AnySolver(_Groups, _Convex, _Smooth, _Method, _Steps, _Common):
    pass


class StabilityKeywords(_Groups, _Convex, _Common):
    pass


class CvKeywords(_Stages, _AnySolver):
    pass


class CompareKeywords(_Strength, _Energy, _Start, _AnySolver):
    pass


class PathKeywords(_Lambda, _Stages, CompareKeywords):
    """A pursuit's path is over its steps, so that of `penalized_mp` takes a lambda."""


class SolveKeywords(_Bound, PathKeywords):
    """Every keyword."""


class CertifyKeywords(
    _Strength, _Energy, _Bound, _Groups, _Convex, _Smooth, _Table, _Signal, _Rows, _Budgets, _Resources
):
    pass


_MEANINGS = _ARGUMENTS | {
    name: get_args(declared)[1]
    for name, declared in (SolveKeywords.__annotations__ | DialectKeywords.__annotations__).items()
}


def meaning_of(function: str, keyword: str) -> str:
    return _OWN_SENSES.get(function, {}).get(keyword) or _MEANINGS[keyword]


def spelled_out(function: Callable[..., Any]) -> inspect.Signature:
    """The function's signature, with each keyword in place of `**options` or `**dialect`."""
    signature = inspect.signature(function, locals=globals(), eval_str=True)
    parameters = dict(signature.parameters)
    options = parameters.pop("options", None) or parameters.pop("dialect", None)
    keywords = {} if options is None else get_args(options.annotation)[0].__annotations__
    for name, declared in keywords.items():
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=DEFAULTS.get(name), annotation=get_args(declared)[0]
        )
    return signature.replace(parameters=list(parameters.values()))

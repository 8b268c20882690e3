"""Every option that commands share, declared once."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import typer

from sparsefit.frontend import LOSSES, PER_RESPONSE, flag

Command = Callable[..., None]


class Option(NamedTuple):
    kind: Any
    help: str
    metavar: str | None = None
    default: Any = None
    spellings: tuple[str, ...] = ()


def _switch(help: str) -> Option:
    return Option(bool, help, default=False)


STRENGTH = {
    "lam": Option(float, "The penalty's strength.", "L"),
    "alpha": Option(float, "Lambda per row: scikit-learn's alpha, glmnet's lambda.", "A"),
    "lambda_ratio": Option(float, "Lambda as a share of lambda_max.", "R"),
    "l1_bound": Option(float, "In place of lambda, require ||b||_1 <= TAU.", "TAU"),
}
OFFSETS = {
    "offset": Option(str, "A known term of each row's fit.", "COLUMN|FILE"),
    "exposure": Option(str, "Each row's time or size at risk; its logarithm is the offset.", "COLUMN|FILE"),
}
PROBLEM = {
    "intercept": Option(bool, "Fit an unpenalized intercept.", spellings=("--intercept/--no-intercept",)),
    "standardize": _switch("Scale columns to unit standard deviation. Implies --intercept."),
    "orthonormalize": _switch("Orthonormalize each group. Implies --intercept."),
    "groups": Option(str, "A label per column (1,1,2), or a column,group table.", "LIST|FILE"),
    "group_size": Option(int, "Groups of K consecutive columns.", "K"),
    "group_weights": Option(str, "One per group, some by label (a=2), or sqrt-size.", "LIST|FILE"),
    "penalty_weights": Option(
        str, "One per column, or some by name (age=2). 0 frees, inf excludes.", "LIST|FILE"
    ),
    "unpenalized": Option(list[str], "Columns or factors free of lambda, --ridge and --l1.", "NAMES"),
    "row_weights": Option(
        str, "One weight per row; 3 equals three copies. A column per response masks each.", "COLUMN|FILE"
    ),
    "l1_ratio": Option(float, "The elastic net: lambda*(R*penalty + (1 - R)/2*||b||^2).", "R"),
    "ridge": Option(float, "Add MU/2*||b||^2, whatever lambda is.", "MU"),
    "l1": Option(float, "Add NU*||b||_1 (the sparse-group lasso).", "NU"),
    "positive": _switch("Require b >= 0."),
    "smooth": Option(Literal["huber", "pseudo-huber"], "Round the penalty's corner over --delta."),
    "delta": Option(float, "The width of the rounding.", "D"),
    "loss": Option(Literal[tuple(LOSSES)], "The loss.  [default: squared]"),
    "power": Option(float, "The Tweedie loss's power, in (1, 2]; 2 is the gamma loss.", "P"),
    "huber_delta": Option(float, "The residual at which the Huber loss turns linear.", "D"),
    "positive_label": Option(str, "Which of two labels the model predicts.  [default: the later]", "LABEL"),
    "joint": _switch("The responses, or the labels, share one support."),
    "ties": Option(
        Literal["efron", "breslow"], "How Cox's loss treats events at one time.  [default: efron]"
    ),
    "strata": Option(str, "Each row's stratum, which has its own baseline hazard.", "COLUMN|FILE"),
    **OFFSETS,
}
STAGES = {
    "adaptive": Option(float, "Weights 1/|b|^GAMMA from a first fit. GAMMA is 1 if left out.", "[GAMMA]"),
    "refit": _switch("Report and predict with the unpenalized fit on the chosen support."),
}
TOLERANCES = {
    "tol": Option(float, "Stop when gap <= T*primal.  [default: 1e-8]", "T"),
    "abs_tol": Option(float, "Stop when gap <= E.", "E"),
}
STOPPING = {
    "steps": Option(int, "Take at most K steps.", "K", spellings=("--steps", "-k")),
    "energy": Option(float, "Require ||r||^2 <= E: a pursuit stops there, and a lasso needs no lambda.", "E"),
    **TOLERANCES,
    "max_iter": Option(int, "The budget of iterations or steps.", "N"),
    "time_limit": Option(float, "The budget of seconds.", "S"),
    "algorithm": Option(
        Literal["auto", "cd", "proximal-gradient"], "auto is fast; the others are the textbook's."
    ),
    "step": Option(float, "Proximal gradient's step.  [default: 1/||A||^2]", "S"),
    "warm_start": Option(Path, "Start from an earlier result, or an .npy or .mat of coefficients.", "RESULT"),
}
GRID = {
    "lambdas": Option(str, "The lambdas to solve at.", "LIST|FILE"),
    "n_lambdas": Option(int, "How many, from lambda_max down.  [default: 100]", "N"),
    "min_ratio": Option(
        float, "The last over the first.  [default: 1e-4, or 1e-2 with more columns than rows]", "R"
    ),
}
DIALECT = {
    "response": Option(str, "The response, when DATA holds only the matrix.", "FILE"),
    "input_format": Option(str, "DATA's format, if its name does not tell: csv, svmlight, ...", "FORMAT"),
    "id": Option(str, "A column that names the rows.", "COLUMN"),
    "header": Option(bool, "Whether the first row holds names.", spellings=("--header/--no-header",)),
    "delimiter": Option(str, "The character between cells.", "CHAR"),
    "decimal": Option(str, "The decimal mark.", "CHAR"),
    "encoding": Option(str, "The text encoding.", "NAME"),
    "skip_rows": Option(int, "Lines to skip above the table.", "N"),
    "sheet": Option(str, "The sheet of a workbook, if several hold data.", "NAME"),
    "matrix": Option(str, "The matrix in an .npz, .mat or HDF5 file.  [default: A or X]", "NAME"),
}
SIGNAL = {
    "dictionary": Option(
        str,
        "DATA is a signal, with these atoms: identity, dct, fourier, wavelet:db4, gabor:LENGTHS, "
        "convolve:FILE, or several joined by +.",
        "SPEC",
    ),
    "mask": Option(str, "1 for each sample that was seen, and 0 for the others.", "FILE"),
    "measured_in": Option(
        Literal["fourier", "fourier:real"], "The samples are of the signal's Fourier transform."
    ),
}
TABLE = {
    "target": Option(list[str], "The response column or array; repeat for several.  [default: y]", "NAME"),
    "event": Option(
        str, "For --loss cox: 1 for an event, 0 if censored. --target is the time.", "COLUMN|FILE"
    ),
    "features": Option(list[str], "Use only these columns.", "NAMES"),
    "drop": Option(list[str], "Leave out these columns.", "NAMES"),
    "categorical": Option(list[str], "Treat these columns as factors.", "NAMES"),
    "missing": Option(Literal["error", "drop", "mean"], "What to do with missing values.  [default: error]"),
    **DIALECT,
    **SIGNAL,
}
RESOURCES = {
    "threads": Option(int, "The most threads to use.  [default: all]", "N"),
    "memory_limit": Option(str, "The most memory to use, such as 500MB. Larger data stays on disk.", "SIZE"),
    "scheduler": Option(str, "Run the passes on a Dask cluster, or on `local`.", "ADDRESS"),
}
REPORT = {
    "json": _switch("Print the outcome as JSON on stdout."),
    "quiet": Option(
        bool, "Report only errors and missed targets.", default=False, spellings=("--quiet", "-q")
    ),
}
TRACE = {
    "trace": Option(
        Literal["table", "csv", "jsonl", "none"],
        "The trace on stdout.  [default: table; on a terminal, a few rows of a path or cv]",
    ),
    "trace_file": Option(Path, "Also save the trace, as .csv or .jsonl.", "FILE"),
    **REPORT,
}
VERBATIM = {"verbatim": _switch("Do not guard CSV text that a spreadsheet would run as a formula.")}
OUTPUT = {
    "out": Option(str, "The result folder.  [default: under sparsefit-out]", "DIR"),
    "resume": _switch("Do nothing if this result is finished; go on from it if it is not."),
    "format": Option(
        Literal["csv", "parquet", "npz", "npy", "mat"],
        "The coefficients as a table or, in npy and mat, a plain array.",
        default="csv",
    ),
    "plot": Option(Path, "Draw the run, as .png, .svg or .pdf.", "FILE"),
    **TRACE,
    **VERBATIM,
}
SOLVER = {
    "solver": Option(
        str, "A name from `sparsefit solvers`.  [default: lasso, or group-lasso given groups]", "NAME"
    )
}
SOLVING = STRENGTH | PROBLEM | STOPPING
# A solver's own command also takes a list of these, or a file, with one for each response.
FOR_EACH = {
    name: Option(str, f"{option.help} A list or file has one per response.", *option[2:])
    for name, option in SOLVING.items()
    if name in PER_RESPONSE
}

DATA = typer.Argument(
    metavar="DATA",
    help="A table, an npz, mat, HDF5 or matrix file, shards, or - for stdin.",
    show_default=False,
)
RESULT = typer.Argument(metavar="RESULT", help="A result folder.", show_default=False)


def takes(options: dict[str, Option], hidden: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command these options, which it receives as keywords. A hidden one can be refused with a
    reason."""

    def parameters() -> Iterable[inspect.Parameter]:
        for name, option in options.items():
            declared = typer.Option(
                option.default,
                *(option.spellings or [flag(name)]),
                help=option.help,
                metavar=option.metavar,
                hidden=name in hidden,
                show_default=bool(option.default),
            )
            yield inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=declared, annotation=option.kind
            )

    def decorate(command: Command) -> Command:
        own = [
            p
            for p in inspect.signature(command, eval_str=True).parameters.values()
            if p.kind != p.VAR_KEYWORD
        ]
        signature = inspect.Signature([*own, *parameters()])
        command.__signature__ = signature  # type: ignore[attr-defined]
        command.__annotations__ = {
            name: parameter.annotation for name, parameter in signature.parameters.items()
        }
        return command

    return decorate

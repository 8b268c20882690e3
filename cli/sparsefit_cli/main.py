"""The entry point. It loads only the command that was asked for, since start-up is most of a small run."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from sparsefit_cli import end_at_interrupt

if TYPE_CHECKING:
    import typer

# Beside these, each solver in the registry is a command.
COMMANDS = ("path", "cv", "stability", "compare", "predict", "verify", "certify", "show", "prox", "solvers")
_HELP = """Sparse regression and sparse approximation, with certificates that anyone can recheck.

\b
Example:
  sparsefit lasso sample_data/data.npz --lambda 1 --out result
  sparsefit verify result sample_data/data.npz
"""


def build_app(only: str | None = None) -> typer.Typer:
    import typer

    import sparsefit
    from sparsefit.frontend import SOLVERS
    from sparsefit_cli.commands.topics import CommandByTopic

    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )

    def print_version(asked: bool) -> None:
        if asked:
            print(f"sparsefit {sparsefit.__version__}")
            raise typer.Exit

    @app.callback(help=_HELP)
    def root(
        version: bool = typer.Option(
            False, "--version", callback=print_version, is_eager=True, help="Print the version."
        ),
    ) -> None:
        pass

    names = [*SOLVERS, *COMMANDS]
    for name in [only] if only in names else names:
        if name in SOLVERS:
            command = import_module("sparsefit_cli.commands.fit").command_for(SOLVERS[name])
        else:
            command = getattr(import_module(f"sparsefit_cli.commands.{name}"), name)
        app.command(name, cls=CommandByTopic)(command)
    return app


def run(app: typer.Typer, arguments: list[str]) -> None:
    """Always ends in SystemExit. Bad input and failed writes get a short message and exit code 2."""
    from sparsefit import InputError
    from sparsefit.frontend import naming_flags
    from sparsefit_cli.display import streams

    try:
        with naming_flags():
            app(arguments, prog_name="sparsefit")
    except InputError as error:
        streams.fail(str(error))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        streams.fail(f"{place}{error.strerror or error}. Check the path, its permissions and the free space.")
    except MemoryError:
        streams.fail("out of memory. Keep the data on disk with --memory-limit, or use a smaller problem.")


def _leave(codes: list[int]) -> None:
    """Skip taking the interpreter apart, module by module: a tenth of a small run."""
    if codes and "distributed" not in sys.modules:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(codes[0])


def main() -> None:
    end_at_interrupt()
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the shell
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A run holds BLAS to one thread. OpenBLAS would start others as it is loaded, and have them spin.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Registered first, this runs last, once everything that must be cleaned up has been.
    codes: list[int] = []
    atexit.register(_leave, codes)
    # The imported modules live until the process ends, so collecting among them is wasted time.
    gc.disable()
    app = build_app(sys.argv[1] if len(sys.argv) > 1 else None)
    gc.freeze()
    gc.enable()
    try:
        run(app, sys.argv[1:])
    except SystemExit as ending:
        codes += [ending.code] if isinstance(ending.code, int) else []
        from sparsefit.frontend import has_abandoned_work

        if has_abandoned_work():
            _leave(codes)  # An orderly exit would wait for it, past the time limit.
        raise

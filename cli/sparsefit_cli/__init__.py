"""The `sparsefit` command."""

# Both modules are already loaded. `signal` is not, and a Ctrl-C during its import would print a traceback.
import _signal  # type: ignore[import-not-found]
import sys


def end_at_interrupt() -> None:
    """Until there is an iterate to keep, Ctrl-C ends the process at once, even inside a C library."""
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)


# This is the command's first code to run. A program that merely imports the package keeps its handler.
if sys.argv[0].rpartition("/")[2] == "sparsefit" or (sys.argv[0] == "-m" and __name__ in sys.orig_argv):
    try:  # noqa: SIM105
        end_at_interrupt()
    except ValueError:  # Imported on a thread, by a Dask worker that inherited the command's arguments.
        pass

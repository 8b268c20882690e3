from contextlib import closing
from functools import cache, partial
from typing import Any

import sparsefit
from sparsefit.frontend import check_stability
from sparsefit_cli.commands.destinations import checked_destination
from sparsefit_cli.commands.ending import exit_if_missed, report_finished, report_written
from sparsefit_cli.commands.inputs import chosen, fit_keywords, opened, read_data
from sparsefit_cli.commands.options import (
    DATA,
    OUTPUT,
    REPORT,
    RESOURCES,
    SOLVING,
    STAGES,
    STRENGTH,
    TABLE,
    VERBATIM,
    Option,
    takes,
)
from sparsefit_cli.commands.plotting import draw
from sparsefit_cli.commands.resuming import find_earlier, folder_for, request_of
from sparsefit_cli.display.stability import advice, status_lines, summary_parts
from sparsefit_cli.display.trace import Tracer
from sparsefit_cli.signals import orderly_interrupts

CONTROL = {
    "expected_false": Option(float, "The most false selections to expect.", "E", 1.0),
    "pairs": Option(int, "How many times to split the rows into two halves.", "B", 50),
    "cutoff": Option(float, "The share of the halves that must select a feature; above 0.5.", "T", 0.75),
    "seed": Option(int, "The seed of the splits.  [default: 0]", "N", 0),
}
_WRITING = {
    "out": OUTPUT["out"],
    "resume": Option(bool, "Do nothing if this result is finished.", default=False),
    "plot": OUTPUT["plot"],
    **REPORT,
    **VERBATIM,
}
_OWN_SENSES = {
    "solver": Option(
        str, "lasso, or group-lasso for whole factors.  [default: lasso, or group-lasso given groups]", "NAME"
    ),
    "row_weights": Option(str, "One weight per row. A row goes to a half whole.", "COLUMN|FILE"),
}
_REFUSED = {*STRENGTH, "smooth", "delta", "steps", "energy", "algorithm", "step", "warm_start"}


@takes(CONTROL | SOLVING | STAGES | _OWN_SENSES | TABLE | RESOURCES | _WRITING, hidden={*_REFUSED, *STAGES})
def stability(data: str = DATA, **given: Any) -> None:
    """Select the features that most halves of the rows select.

    The expected number of false selections is bounded. With --solver group-lasso or --groups, whole factors
    or groups are selected.

    \b
    Example:
      sparsefit stability sample_data/diabetes.csv --standardize --expected-false 2
    """
    control = chosen(given, CONTROL)
    given["solver"] = check_stability(given["solver"], chosen(given, SOLVING | STAGES), **control).name
    destination = checked_destination(data, given)
    dataset = read_data(data, given)
    keywords = fit_keywords(dataset, given) | control | {"solver": given["solver"]}
    tracer = Tracer(given, None)
    with orderly_interrupts() as signals:
        with closing(tracer), opened(dataset, given, tracer) as ready:
            request = cache(partial(request_of, "stability", ready, given, keywords))
            earlier = find_earlier(data, given, request()) if given["resume"] else None
            if earlier is not None and earlier.is_finished:
                saved = sparsefit.Stability.read(earlier.place)
                report_finished(saved, given, status_lines(saved))
                return
            destination.check_folder("stability")
            result = sparsefit.stability(ready, monitor=tracer, **keywords)
            signals.hold()
            folder = folder_for(data, given, request()) if earlier is None else earlier.folder
            saved = result.save(
                folder, verbatim=given["verbatim"], keep=destination.inputs, request=request()
            )
        report_written(
            saved, given, summary_parts(saved), status_lines(saved), [*advice(saved), *saved.notes]
        )
    if given["plot"] is not None:
        draw(saved, given)
    exit_if_missed(saved)

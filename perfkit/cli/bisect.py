"""perfkit bisect"""

from typing import Annotated, Any, cast

import typer

from perfkit.cli import options
from perfkit.cli.exit_status import ExitStatus
from perfkit.cli.output import progress


@options.with_suite_options
def bisect(
    good: Annotated[str, typer.Argument(help="The older commit, or version.")],
    bad: Annotated[str, typer.Argument(help="The newer commit, or version.")],
    bench: options.Bench = None,
    threshold: options.Threshold = None,
    budget: options.Budget = "10m",
    measure_all: options.MeasureAll = False,
    metric: options.Metric = "time",
    package: options.Package = None,
    at: options.At = None,
    python: options.Python = None,
    environment: Annotated[
        str | None,
        typer.Option(
            "--environment", metavar="NAME", help="One of the matrix.  [default: its first]"
        ),
    ] = None,
    no_build: options.NoBuild = False,
    queue: options.Queue = None,
    machine: options.Workers = None,
    config: options.Config = None,
    json: options.Json = False,
    **suite: Any,
) -> None:
    """Find the commit or the release that changed a benchmark, and say why."""
    from perfkit import api
    from perfkit.cli.bisection_text import BisectionPrinter

    printer = BisectionPrinter(as_json=json)
    try:
        result = api.bisect(
            good,
            bad,
            config=config,
            bench=bench,
            threshold=threshold,
            budget=budget,
            no_build=no_build,
            python=python,
            environment=environment,
            package=package,
            at=at,
            metric=cast(Any, metric),
            measure_all=measure_all,
            queue=queue,
            machine=machine,
            progress=progress,
            update=printer.update,
            **suite,
        )
    except KeyboardInterrupt:
        printer.finish()
        raise
    printer.update(result)
    printer.finish()
    check = result.confirmation
    if result.verdict == "inconclusive" or (check and check.verdict == "inconclusive"):
        raise typer.Exit(ExitStatus.INCONCLUSIVE)
    if check and check.verdict == "regression":
        raise typer.Exit(ExitStatus.REGRESSION)

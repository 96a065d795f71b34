"""perfkit bisect"""

from typing import Annotated

import typer

from perfkit.cli import options
from perfkit.cli.exit_status import ExitStatus
from perfkit.cli.output import print_json, progress


def bisect(
    good: Annotated[str, typer.Argument(help="The older commit.")],
    bad: Annotated[str, typer.Argument(help="The newer commit.")],
    bench: options.Bench = None,
    threshold: options.Threshold = None,
    budget: options.Budget = "10m",
    no_build: options.NoBuild = False,
    queue: options.Queue = None,
    machine: options.Workers = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Find the commit that changed a benchmark, and say why."""
    from perfkit import api
    from perfkit.cli.bisection_text import print_bisection

    result = api.bisect(
        good,
        bad,
        config=config,
        bench=bench,
        threshold=threshold,
        budget=budget,
        no_build=no_build,
        queue=queue,
        machine=machine,
        progress=progress,
    )
    if json:
        print_json(result)
    else:
        print_bisection(result)
    if result.verdict == "inconclusive":
        raise typer.Exit(ExitStatus.INCONCLUSIVE)
    if result.confirmation and result.confirmation.verdict == "regression":
        raise typer.Exit(ExitStatus.REGRESSION)

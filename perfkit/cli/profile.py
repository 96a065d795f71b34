"""perfkit profile"""

from pathlib import Path
from typing import Annotated, Any

import typer

from perfkit.cli import options
from perfkit.cli.exit_status import ExitStatus
from perfkit.cli.output import print_json, print_table, progress, say

_MOST_FUNCTIONS = 10


@options.with_suite_options
def profile(
    base: Annotated[str, typer.Argument(help="The commit to compare with.")],
    head: Annotated[str | None, typer.Argument(help="[default: the working tree]")] = None,
    bench: options.Bench = None,
    budget: options.Budget = "1m",
    html: Annotated[
        Path | None, typer.Option("--html", metavar="FILE", help="Save the flame graph as a page.")
    ] = None,
    speedscope: Annotated[
        Path | None,
        typer.Option("--speedscope", metavar="FILE", help="Save both profiles for speedscope."),
    ] = None,
    package: options.Package = None,
    at: options.At = None,
    python: options.Pythons = None,
    environment: options.Environments = None,
    no_build: options.NoBuild = False,
    queue: options.Queue = None,
    machine: options.Workers = None,
    config: options.Config = None,
    json: options.Json = False,
    **suite: Any,
) -> None:
    """Say which functions of a benchmark got slower or faster between two commits."""
    from perfkit import api
    from perfkit.tracker.gate.text import HEADER, comparison_cells
    from perfkit.tracker.why.text import why_lines

    result = api.profile(
        base,
        head,
        config=config,
        bench=bench,
        budget=budget,
        html=html,
        speedscope=speedscope,
        no_build=no_build,
        python=python or (),
        environment=environment or (),
        package=package,
        at=at,
        queue=queue,
        machine=machine,
        progress=progress,
        **suite,
    )
    found = result.why.profile
    if json:
        print_json(result)
    else:
        print_table(HEADER, [comparison_cells(result.comparison)], numeric=HEADER[2:])
        say("\n".join(["", *why_lines(result.why, _MOST_FUNCTIONS)]))
        if found and found.hunk:
            say("\n".join(["", *found.hunk]))
    if not (found and found.pairs):
        raise typer.Exit(ExitStatus.INCONCLUSIVE)

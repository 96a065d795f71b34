"""perfkit nightly"""

from typing import Annotated

import typer

from perfkit.cli import options
from perfkit.cli.exit_status import ExitStatus
from perfkit.cli.output import print_json, progress
from perfkit.errors import PerfkitError


def nightly(
    git_range: Annotated[
        str | None,
        typer.Argument(metavar="[RANGE]", help="OLD..NEW  [default: since the last night]"),
    ] = None,
    bench: options.Bench = None,
    budget: options.Budget = "30m",
    machine: Annotated[
        str | None,
        typer.Option(
            "--machine",
            help="asv's machine name; with --queue, the workers'.  [default: this CPU's kind]",
        ),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Also take commits that were measured or had failed.")
    ] = False,
    no_build: options.NoBuild = False,
    queue: options.Queue = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Measure new commits with asv, check what moved, and write the report."""
    from perfkit import api
    from perfkit.cli.night_text import print_night

    result = api.nightly(
        git_range,
        config=config,
        bench=bench,
        budget=budget,
        machine=machine,
        no_build=no_build,
        again=again,
        queue=queue,
        progress=progress,
    )
    if json:
        print_json(result)
    else:
        print_night(result, config)
    if result.failed and not result.measured:
        raise PerfkitError(
            "no commit could be measured, for the reasons above; mend that, and run with --again"
        )
    if result.new_regressions:
        raise typer.Exit(ExitStatus.REGRESSION)

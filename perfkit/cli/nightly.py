"""perfkit nightly"""

from typing import Annotated, Any, cast

import typer

from perfkit.cli import options
from perfkit.cli.exit_status import ExitStatus
from perfkit.cli.output import print_json, progress, warn
from perfkit.errors import PerfkitError


@options.with_suite_options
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
    tags: Annotated[
        bool, typer.Option("--tags", help="Measure the tagged commits, within RANGE if given.")
    ] = False,
    python: Annotated[
        list[str] | None,
        typer.Option("--python", metavar="VERSION|PATH", help="The Pythons to measure in."),
    ] = None,
    no_build: options.NoBuild = False,
    queue: options.Queue = None,
    config: options.Config = None,
    json: options.Json = False,
    **suite: Any,
) -> None:
    """Measure new commits, check what moved, and write the report."""
    from perfkit import api
    from perfkit.cli.night_text import print_night
    from perfkit.tracker.night.run import describe_missing
    from perfkit.tracker.suite_options import open_project

    result = api.nightly(
        git_range,
        config=config,
        bench=bench,
        budget=budget,
        machine=machine,
        no_build=no_build,
        again=again,
        tags=tags,
        python=python or (),
        queue=queue,
        progress=progress,
        **suite,
    )
    if json:
        print_json(result)
    else:
        print_night(result, open_project(config, cast(Any, suite)))
    if result.failed and not result.measured:
        raise PerfkitError(
            "no commit could be measured, for the reasons above; mend that, and run with --again"
        )
    # A regression fails only one night, and so it goes before a problem that will fail the next.
    if result.new_regressions:
        if result.missing:
            warn(describe_missing(result.missing))
        raise typer.Exit(ExitStatus.REGRESSION)
    if result.missing:
        raise PerfkitError(describe_missing(result.missing))

"""perfkit compare"""

from typing import Annotated, Any, cast

import typer

from perfkit.cli import options
from perfkit.cli.exit_status import ExitStatus
from perfkit.cli.output import print_json, print_table, progress, say

_STATUS = {"regression": ExitStatus.REGRESSION, "inconclusive": ExitStatus.INCONCLUSIVE}


@options.with_suite_options
def compare(
    base: Annotated[str, typer.Argument(help="The commit to compare with.")],
    head: Annotated[str | None, typer.Argument(help="[default: the working tree]")] = None,
    bench: options.Bench = None,
    threshold: options.Threshold = None,
    budget: options.Budget = "5m",
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a comment for a pull request.")
    ] = False,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", help="Stop at the first regression.")
    ] = False,
    measure_all: options.MeasureAll = False,
    metric: options.Metric = "time",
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
    """Compare two commits in random alternation: a gate for pull requests."""
    from perfkit import api
    from perfkit.tracker.formatting import format_packages
    from perfkit.tracker.gate.text import (
        HEADER,
        advice,
        as_markdown,
        comparison_cells,
        notes,
        summary,
        tally,
    )
    from perfkit.tracker.why.text import why_lines

    result = api.compare(
        base,
        head,
        config=config,
        bench=bench,
        threshold=threshold,
        budget=budget,
        no_build=no_build,
        python=python or (),
        environment=environment or (),
        package=package,
        at=at,
        metric=cast(Any, metric),
        measure_all=measure_all,
        fail_fast=fail_fast,
        queue=queue,
        machine=machine,
        progress=progress,
        **suite,
    )
    if json:
        print_json(vars(result) | ({"markdown": as_markdown(result)} if markdown else {}))
    elif markdown:
        say(as_markdown(result))
    else:
        print_table(HEADER, map(comparison_cells, result.benchmarks), numeric=HEADER[2:])
        for names, note in notes(result):
            say(f"{names}: {note}")
        if result.packages:
            say(f"the packages differ: {format_packages(result.packages)}")
        for each in result.benchmarks:
            if each.why:
                say("\n  ".join([f"\n{each.benchmark}:", *why_lines(each.why)]))
        say(f"\n{tally(result)}. {summary(result)}".rstrip(". "))
        if result.verdict == "inconclusive" and advice(result):
            say(advice(result))
    raise typer.Exit(_STATUS.get(result.verdict, ExitStatus.FINE))

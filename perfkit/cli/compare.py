"""perfkit compare"""

from typing import Annotated

import typer

from perfkit.cli import options
from perfkit.cli.exit_status import ExitStatus
from perfkit.cli.output import print_json, print_table, progress, say

_STATUS = {"regression": ExitStatus.REGRESSION, "inconclusive": ExitStatus.INCONCLUSIVE}


def compare(
    base: Annotated[str, typer.Argument(help="The commit to compare with.")],
    head: Annotated[str | None, typer.Argument(help="[default: the working tree]")] = None,
    bench: options.Bench = None,
    threshold: options.Threshold = None,
    budget: options.Budget = "5m",
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print a comment for a pull request.")
    ] = False,
    no_build: options.NoBuild = False,
    queue: options.Queue = None,
    machine: options.Workers = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Compare two commits in random alternation: a gate for pull requests."""
    from perfkit import api
    from perfkit.tracker.verdicts.markdown import HEADER, as_markdown, comparison_cells, tally

    result = api.compare(
        base,
        head,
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
        print_json(vars(result) | ({"markdown": as_markdown(result)} if markdown else {}))
    elif markdown:
        say(as_markdown(result))
    else:
        print_table(HEADER, map(comparison_cells, result.benchmarks), numeric=HEADER[2:])
        for each in result.benchmarks:
            if each.note:
                say(f"{each.benchmark} fails {each.note}")
        for name, reason in result.skipped.items():
            say(f"left out {name}, {reason}")
        say(f"\n{tally(result)}")
        if any(each.verdict == "inconclusive" and not each.note for each in result.benchmarks):
            say("To settle the rest, raise --budget or --threshold.")
    raise typer.Exit(_STATUS.get(result.verdict, ExitStatus.FINE))

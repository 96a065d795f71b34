"""`perfkit report`."""

from pathlib import Path
from typing import Annotated

import typer

from perfkit.cli.alerts import GitRange
from perfkit.cli.options import Bench, Config, Csv, Json, Results
from perfkit.cli.output import print_json, say, warn

Out = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Where to write.  [default: reports]")
]


def report(
    git_range: GitRange = None,
    results: Results = None,
    csv: Csv = None,
    config: Config = None,
    bench: Bench = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Write the report: a static site, figures and a Markdown summary."""
    from perfkit import api

    written = api.report(git_range, config=config, results=results, csv=csv, bench=bench, out=out)
    for warning in written.warnings:
        warn(warning)
    if json:
        print_json(written)
    else:
        say(str(written.index))

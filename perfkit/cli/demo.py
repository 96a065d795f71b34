"""perfkit demo"""

from pathlib import Path
from typing import Annotated

import typer

from perfkit.cli import options
from perfkit.cli.output import print_json, print_table, progress, say


def demo(
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="[default: a new temporary directory]")
    ] = None,
    json: options.Json = False,
) -> None:
    """Replay a real bf16 regression in a scratch repository, then track and bisect it."""
    from perfkit.cli.alert_table import print_alerts
    from perfkit.cli.bisection_text import print_bisection
    from perfkit.demo.run import run_demo

    result = run_demo(directory, progress)
    if json:
        print_json(result)
        return
    say()
    print_table(["commit", "message"], ([at[:8], text] for at, text in result.commits.items()))
    say()
    print_alerts([alert for alert in result.alerts if alert.kind == "regression"])
    say()
    print_bisection(result.bisection)
    say(f"\nproject: {result.directory}\nreport:  {result.report}")

"""perfkit demo"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perfkit.cli import options
from perfkit.cli.output import print_json, print_table, progress, say
from perfkit.progress import reporting_to

if TYPE_CHECKING:
    from perfkit.demo.paddle import PaddleDemoResult
    from perfkit.demo.run import DemoResult


def demo(
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="[default: a new temporary directory]")
    ] = None,
    paddle: Annotated[
        bool,
        typer.Option(
            "--paddle",
            help="Plant nothing, and bisect Paddle's own releases. Needs AVX-512; downloads 1 GB.",
        ),
    ] = False,
    json: options.Json = False,
) -> None:
    """Replay a real bf16 regression in a scratch repository, then track and bisect it."""
    from perfkit.demo.paddle import run_paddle_demo
    from perfkit.demo.run import run_demo

    with reporting_to(progress):
        if paddle:
            (print_json if json else _print_releases)(run_paddle_demo(directory))
        else:
            (print_json if json else _print_commits)(run_demo(directory))


def _print_commits(result: "DemoResult") -> None:
    from perfkit.cli.alert_table import print_alerts
    from perfkit.cli.bisection_text import print_bisection

    say()
    print_table(["commit", "message"], ([at[:8], text] for at, text in result.commits.items()))
    say()
    print_alerts([alert for alert in result.alerts if alert.kind == "regression"])
    say()
    print_bisection(result.bisection)
    say(f"\nproject: {result.directory}\nreport:  {result.report}")


def _print_releases(result: "PaddleDemoResult") -> None:
    from statistics import median

    from perfkit.cli.bisection_text import print_bisection
    from perfkit.tracker.formatting import format_value

    rows = [
        [
            " → ".join(compared.labels),
            each.benchmark.partition("(")[0].rpartition(".")[2],
            # A move of the candidates either way is a regression, which a fix should not show.
            each.verdict.replace("regression", "changed")
            if "candidates" in each.benchmark
            else each.verdict,
            *(
                format_value(median(values), each.unit * (each.unit == "seconds")) if values else ""
                for values in (each.before, each.after)
            ),
        ]
        for compared in result.comparisons
        for each in sorted(compared.benchmarks, key=lambda each: each.benchmark)
    ]
    say()
    print_table(
        ["Paddle", "PicoDet in bf16", "verdict", "before", "after"], rows, ["before", "after"]
    )
    for bisection in result.bisections:
        say()
        if bisection.culprit and bisection.confirmation:
            did = "broke" if bisection.confirmation.verdict == "regression" else "fixed"
            say(f"Paddle {bisection.culprit} {did} it.")
        print_bisection(bisection)
    say(f"\nproject: {result.directory}")

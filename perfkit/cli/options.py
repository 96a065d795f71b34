"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def percent(text: object) -> float:
    return float(str(text).rstrip("% ").replace(",", "."))


Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
Config = Annotated[
    Path | None,
    typer.Option("--config", help="asv's configuration file.  [default: ./asv.conf.json]"),
]
Bench = Annotated[
    str | None,
    typer.Option("--bench", "-b", metavar="REGEX", help="Only the benchmarks that match."),
]
Results = Annotated[
    Path | None,
    typer.Option("--results", metavar="DIR", help="A folder of asv's or pytest-benchmark's runs."),
]
Csv = Annotated[
    Path | None,
    typer.Option("--csv", metavar="FILE", help="A CSV file of benchmark, commit and value."),
]
NoBuild = Annotated[
    bool,
    typer.Option("--no-build", help="Run each commit's source tree in this Python, unbuilt."),
]
Python = Annotated[
    str | None,
    typer.Option("--python", metavar="VERSION|PATH", help="The Python to measure in."),
]
Pythons = Annotated[
    list[str] | None,
    typer.Option("--python", metavar="VERSION|PATH", help="Give two to compare them."),
]
Environments = Annotated[
    list[str] | None,
    typer.Option(
        "--environment", metavar="NAME", help="One of the matrix. Give two to compare them."
    ),
]
Package = Annotated[
    str | None,
    typer.Option("--package", metavar="NAME", help="Take versions of this package, not commits."),
]
At = Annotated[
    str | None,
    typer.Option("--at", metavar="COMMIT", help="With --package: the commit.  [default: HEAD]"),
]
Metric = Annotated[
    str,
    typer.Option("--metric", metavar="time|instructions", help="Instructions need valgrind."),
]
MeasureAll = Annotated[
    bool, typer.Option("--measure-all", help="Also time benchmarks that load nothing changed.")
]
Queue = Annotated[
    str | None,
    typer.Option(
        "--queue", metavar="URL", help="The workers' Redis or Valkey.  [default: $PERFKIT_QUEUE]"
    ),
]
Workers = Annotated[
    str | None,
    typer.Option(
        "--machine", metavar="KIND", help="With --queue: which workers.  [default: this CPU's kind]"
    ),
]
Budget = Annotated[
    str, typer.Option("--budget", metavar="TIME", help="How long to measure: 90s, 5m, 1h30m.")
]
Threshold = Annotated[
    float | None,
    typer.Option(
        "--threshold",
        metavar="PCT",
        parser=percent,
        help="The smallest change that matters, where a series declares none.  [default: 3]",
    ),
]


def _text(metavar: str, help: str) -> Any:
    return Annotated[str | None, typer.Option(metavar=metavar, help=help)], None


def _code(help: str) -> Any:
    return Annotated[list[str] | None, typer.Option(metavar="CODE", help=help)], None


_SUITE_OPTIONS = {
    "statement": _code("Time this Python code, as timeit does. Repeat it for more lines."),
    "setup": _code("Run this Python code first, once and untimed. Repeat it for more lines."),
    "command": _text("CMD", "Measure this shell command, run in a checkout of each commit."),
    "pytest": _text("PATH", "Measure the pytest benchmarks in this file or folder."),
    "build": _text("CMD", "Build each commit with this; unless with --command, install it."),
    "prepare": _text("CMD", "Run this, untimed, before every run of the command."),
    "incremental": (
        Annotated[bool, typer.Option("--incremental", help="Build on an earlier build's files.")],
        False,
    ),
    "value": _text("REGEX", "Track the number that the command prints, and not its time."),
    "better": _text("lower|higher", "Which way that number improves.  [default: lower]"),
    "timeout": _text("TIME", "How long a benchmark may run.  [default: 60s]"),
    "build_timeout": _text("TIME", "How long a build may take.  [default: 10m; --build: 1h]"),
}


def with_suite_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer a command's `**suite` as the options that say what to measure."""

    @functools.wraps(command)
    def with_stdin(**given: Any) -> None:
        command(**given, stdin=True)

    signature = inspect.signature(command)
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)
        for name, (hint, default) in _SUITE_OPTIONS.items()
    ]
    *own, _ = signature.parameters.values()
    vars(with_stdin)["__signature__"] = signature.replace(parameters=[*own, *added])
    with_stdin.__annotations__ |= {each.name: each.annotation for each in added}
    return with_stdin

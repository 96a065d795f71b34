"""The `perfkit` command: its sub-commands, and how their failures end."""

import errno
import os
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn, cast

import typer

from perfkit.cli.exit_status import ExitStatus
from perfkit.errors import PerfkitError

# Each is a module of this package, with a function of the same name.
COMMANDS: list[str] = [
    "demo",
    "doctor",
    "nightly",
    "compare",
    "bisect",
    "alerts",
    "triage",
    "report",
    "serve",
    "worker",
    "run",
    "explain",
    "ablate",
    "tune",
]


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Track performance per commit on noisy machines, and study bf16 placement.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for name in COMMANDS:
        app.command(name)(getattr(import_module(f"perfkit.cli.{name}"), name))
    return app


def main() -> None:
    # Tables hold → and µ, which some terminals' encodings lack.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="replace")
    try:
        build_app()(prog_name="perfkit")
    except PerfkitError as error:
        _fail(str(error))
    except OSError as error:
        _fail(_describe(error))


def _describe(error: OSError) -> str:
    where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    remedy = "free some disk space and run again" if full else "check the path and its permissions"
    return f"{where}{error.strerror or error}; {remedy}"


def _fail(message: str) -> NoReturn:
    print("perfkit:", " ".join(message.split()), file=sys.stderr)
    sys.exit(ExitStatus.FAILURE)

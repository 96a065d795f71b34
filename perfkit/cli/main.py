"""The `perfkit` command: its sub-commands, and how their failures end."""

import errno
import os
import signal
import sys
import traceback
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated, NoReturn, cast

import typer

from perfkit.cli import data_branch
from perfkit.cli.exit_status import ExitStatus
from perfkit.errors import PerfkitError

# Each is a module of this package, with a function of the same name.
COMMANDS: list[str] = [
    "demo",
    "doctor",
    "nightly",
    "compare",
    "gate",
    "comment",
    "bisect",
    "profile",
    "alerts",
    "triage",
    "report",
    "paths",
    "serve",
    "worker",
    "run",
    "explain",
    "ablate",
    "tune",
    "export",
]


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Track performance per commit on noisy machines, and study bf16 placement.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_global_options)
    for name in COMMANDS:
        command = getattr(import_module(f"perfkit.cli.{name}"), name)
        if name in data_branch.COMMANDS:
            command = data_branch.with_data_branch(name, command)
        lenient = dict.fromkeys(["ignore_unknown_options", "allow_extra_args"], name == "paths")
        app.command(name, context_settings=lenient)(command)
    return app


def main() -> None:
    """Run a command. Exit status 1 means a regression, so no failure may end with it."""
    if sys.stdout is None:
        _fail("stdout is closed; redirect it to a file, or to /dev/null")
    # Tables hold → and µ, which some terminals' encodings lack.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="replace")
    try:
        try:
            build_app()(prog_name="perfkit")
        except SystemExit as ending:
            # typer and rich both turn a closed pipe into status 1.
            if isinstance(ending.__context__, BrokenPipeError):
                raise ending.__context__ from None
            raise
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # The reader has had enough, as `head` does.
    except PerfkitError as error:
        _fail(str(error))
    except OSError as error:
        _fail(_describe(error))
    except MemoryError:
        _fail("there is not enough memory; free some, or raise the limit")
    except Exception as error:
        if os.environ.get("PERFKIT_TRACEBACK"):
            traceback.print_exc()
        _fail(f"unexpected {type(error).__name__}: {error}; set PERFKIT_TRACEBACK=1 to see where")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print("perfkit", version("perfkit"))
        except PackageNotFoundError:
            print("perfkit", version("perfkit-tracker"), "(the light install, without the lab)")
        raise typer.Exit


def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _describe(error: OSError) -> str:
    where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "free some disk space and run again" if full else "check the path and its permissions"
    return f"{where}{error.strerror or error}; {remedy}"


def _fail(message: str) -> NoReturn:
    print("perfkit:", " ".join(message.split()), file=sys.stderr)
    # Python would try again to write what stdout has refused, and end with another status.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(ExitStatus.FAILURE)

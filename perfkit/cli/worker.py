"""perfkit worker"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from perfkit.cli import options
from perfkit.cli.output import print_json, progress, say

Machine = Annotated[
    str | None,
    typer.Option(
        "--machine", metavar="KIND", help="Whose jobs to take.  [default: this CPU's kind]"
    ),
]
Directory = Annotated[
    Path | None,
    typer.Option(
        "--dir", metavar="DIR", help="For clones and environments.  [default: ~/.cache/perfkit]"
    ),
]


def worker(
    queue: options.Queue = None,
    machine: Machine = None,
    directory: Directory = None,
    json: options.Json = False,
) -> None:
    """Measure for the commands that are given the same --queue."""
    from perfkit.fleet.worker import Started, work

    def announce(started: Started) -> None:
        if json:
            print_json(started)
            sys.stdout.flush()
        else:
            say(f"Measuring as {started.machine} for {started.queue} (Ctrl-C stops it)")

    work(queue, machine=machine, directory=directory, ready=announce, progress=progress)

"""perfkit worker"""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from perfkit.cli import options
from perfkit.cli.output import print_json, progress, say
from perfkit.errors import PerfkitError
from perfkit.files import cache_dir
from perfkit.progress import reporting_to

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
Heartbeat = Annotated[
    int,
    typer.Option(
        metavar="SECONDS", min=1, max=20, help="After six missed heartbeats, a job goes elsewhere."
    ),
]


def worker(
    queue: options.Queue = None,
    machine: Machine = None,
    directory: Directory = None,
    heartbeat: Heartbeat = 5,
    json: options.Json = False,
) -> None:
    """Measure for the commands that are given the same --queue."""
    from perfkit.fleet.options import machine_name, queue_url

    url, kind = queue_url(queue), machine_name(machine)
    if url is None:
        raise PerfkitError(
            "a worker needs a queue; pass --queue redis://HOST, or set PERFKIT_QUEUE"
        )
    from perfkit.fleet.connection import connect
    from perfkit.fleet.handler import TaskHandler
    from perfkit.fleet.worker import work

    def announce(name: str) -> None:
        if json:
            place = {"queue": server.address, "directory": handler.directory}
            print_json({"name": name, "machine": kind, **place})
            sys.stdout.flush()
        else:
            say(f"Measuring as {kind} for {server.address} (Ctrl-C stops it)")

    server = connect(url)
    parent = (directory or cache_dir()).expanduser().resolve()
    with reporting_to(progress), closing(TaskHandler(server.redis, parent)) as handler:
        work(server, kind, handler.handle, announce, heartbeat)

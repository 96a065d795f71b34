"""`perfkit serve`."""

import os
import sys
from typing import Annotated, Any, cast

import typer

from perfkit.cli.options import (
    Config,
    Json,
    NoBuild,
    Python,
    Queue,
    Results,
    Workers,
    with_suite_options,
)
from perfkit.cli.output import print_json, say
from perfkit.tracker.secrets import TOKEN_VARIABLE

Host = Annotated[str, typer.Option(help="The address to bind.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")]
Token = Annotated[
    str | None,
    typer.Option(
        envvar=TOKEN_VARIABLE, help="The secret that every request carries.  [default: a new one]"
    ),
]
NoToken = Annotated[
    bool, typer.Option("--no-token", help="Let in every user of this machine. On loopback only.")
]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A host name by which the service is reached. Repeatable."),
]


@with_suite_options
def serve(
    results: Results = None,
    config: Config = None,
    host: Host = "127.0.0.1",
    port: Port = 8750,
    token: Token = None,
    no_token: NoToken = False,
    allow_host: AllowHost = None,
    no_build: NoBuild = False,
    python: Python = None,
    queue: Queue = None,
    machine: Workers = None,
    json: Json = False,
    **suite: Any,
) -> None:
    """Serve the report live, with triage, bisection jobs and a JSON API."""
    from perfkit.tracker.history.source import find_source
    from perfkit.tracker.suite_options import open_project
    from perfkit.web import server

    if any((suite | {"stdin": False}).values()):
        project = open_project(config, cast(Any, suite))
        project.save()  # Each job is a command of its own, which reads this file.
        config = project.config_path

    def announce(url: str, made: str | None) -> None:
        url += f"?token={made}" if made else ""
        if json:
            print_json({"url": url, "token": made})
            sys.stdout.flush()
        else:
            say(f"Serving on {url} (Ctrl-C stops it)")

    server.serve(
        find_source(config=config, results=results),
        host=host,
        port=port,
        # typer takes an empty variable for an absent one.
        token=os.environ.get(TOKEN_VARIABLE) if token is None else token,
        no_token=no_token,
        allowed_hosts=allow_host or (),
        no_build=no_build,
        python=python,
        queue=queue,
        machine=machine,
        ready=announce,
    )

"""`perfkit serve`."""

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

Host = Annotated[str, typer.Option(help="The address to bind. Any but loopback needs a token.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")]
Token = Annotated[
    str | None,
    typer.Option(envvar="PERFKIT_TOKEN", help="A secret that every request must then carry."),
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

    if any(suite.values()):
        project = open_project(config, cast(Any, suite))
        project.save()  # Each job is a command of its own, which reads this file.
        config = project.config_path

    def announce(url: str) -> None:
        if json:
            print_json({"url": url})
            sys.stdout.flush()
        else:
            say(f"Serving on {url} (Ctrl-C stops it)")

    server.serve(
        find_source(config=config, results=results),
        host=host,
        port=port,
        token=token,
        allowed_hosts=allow_host or (),
        no_build=no_build,
        python=python,
        queue=queue,
        machine=machine,
        ready=announce,
    )

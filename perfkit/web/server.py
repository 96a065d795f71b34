"""Starts the service on an address."""

import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.util import find_spec

from perfkit.errors import PerfkitError
from perfkit.fleet.options import check_routing, queue_url
from perfkit.tracker.history.source import Source
from perfkit.web.access import Access
from perfkit.web.jobs import JobQueue, JobRunner
from perfkit.web.live import LiveReport


def serve(
    source: Source,
    *,
    host: str,
    port: int,
    token: str | None,
    no_token: bool,
    allowed_hosts: Iterable[str],
    no_build: bool,
    python: str | None,
    queue: str | None,
    machine: str | None,
    ready: Callable[[str, str | None], None],
) -> None:
    """Serve until a signal ends it. `ready` hears the URL, and the token if one was made."""
    access = Access.for_address(host, token, allowed_hosts, no_token=no_token)
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise PerfkitError("the service needs the `serve` extra; run `pip install fastapi uvicorn`")
    import uvicorn

    from perfkit.web.app import create_app

    url, project = queue_url(queue), source.project
    check_routing(url, machine)
    if url:
        from perfkit.fleet.connection import connect

        connect(url).redis.close()  # A wrong URL is told now, and not by the first job.
    jobs = JobQueue(source.store_path)
    runner = (
        JobRunner(jobs, project.config_path, no_build, url, machine, python) if project else None
    )
    with _listen(host, port) as listener:
        app = create_app(LiveReport(source), access, runner)
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5)
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        ready(f"http://{address}/", None if token else access.token)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise PerfkitError(
            f"cannot listen: {error.strerror}; try another --port or --host"
        ) from None
    # asyncio sets this only on sockets of its own making; without it, a reply may wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

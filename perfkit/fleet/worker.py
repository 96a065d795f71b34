"""`perfkit worker`: lends this machine to a queue."""

import itertools
import os
import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from perfkit.errors import PerfkitError
from perfkit.files import ignored_directory
from perfkit.fleet.options import machine_name, queue_url


@dataclass(frozen=True)
class Started:
    name: str
    machine: str
    queue: str
    """Without the user and the password."""
    directory: Path


def work(
    queue: str | None,
    *,
    machine: str | None,
    directory: Path | None,
    ready: Callable[[Started], None],
    progress: Callable[[str], None],
) -> None:
    """Take jobs until a signal ends it."""
    url, machine = queue_url(queue), machine_name(machine)
    if url is None:
        raise PerfkitError(
            "a worker needs a queue; pass --queue redis://HOST, or set PERFKIT_QUEUE"
        )
    from perfkit.fleet.connection import connect
    from perfkit.fleet.listener import Listener
    from perfkit.fleet.messages import Presence
    from perfkit.fleet.workshop import Workshop

    server = connect(url)
    name = f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "perfkit"
    with (
        _own_folder((directory or cache).expanduser().resolve(), progress) as folder,
        closing(Workshop(server, folder, progress)) as workshop,
    ):
        listener = Listener(server, Presence(name=name, machine=machine), workshop.answer, progress)
        listener.listen(lambda: ready(Started(name, machine, server.address, folder)))


@contextmanager
def _own_folder(directory: Path, progress: Callable[[str], None]) -> Iterator[Path]:
    """The first that no other worker is using, so that a restarted one finds its builds again."""
    for number in itertools.count(1):
        folder = ignored_directory(directory / f"worker-{number}")
        lock = FileLock(folder / "lock")
        with suppress(Timeout):
            lock.acquire(blocking=False)
            break
    if number > 1:
        progress("warning: another worker runs on this machine; they disturb each other's timings")
    try:
        yield folder
    finally:
        lock.release()

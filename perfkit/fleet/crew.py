"""The workers of one kind of machine, as one command sees them."""

import time
from collections.abc import Callable, Collection

from perfkit.errors import PerfkitError
from perfkit.fleet import connection
from perfkit.fleet.connection import Server
from perfkit.fleet.messages import VERSION, Presence
from perfkit.fleet.roster import BEAT_SECONDS, living_workers

# A worker that has just been started, or whose server has, needs a moment to show up.
_FIRST_WAIT_SECONDS = 5 * BEAT_SECONDS


class Crew:
    def __init__(self, server: Server, machine: str, progress: Callable[[str], None]) -> None:
        self.server = server
        self.machine = machine
        self.workers: dict[str, Presence] = {}
        self._progress = progress
        self._others: list[Presence] = []
        self._built: dict[str, set[str]] = {}
        """The commits that each worker last built for us."""
        self._gather(_FIRST_WAIT_SECONDS)

    def refresh(self) -> None:
        living = self.server.persist(lambda: living_workers(self.server.redis), self._progress)
        self.workers = {
            each.name: each
            for each in living
            if (each.machine, each.version) == (self.machine, VERSION)
        }
        self._others = [each for each in living if each.name not in self.workers]

    def await_anyone(self) -> None:
        if not self.workers:
            self._progress(f"no worker for {self.machine} is left; waiting for one")
            self._gather(connection.PATIENCE_SECONDS)

    def note_build(self, worker: str, commits: Collection[str]) -> None:
        self._built[worker] = set(commits) or self._built.get(worker, set())

    def has_served(self, worker: str) -> bool:
        return worker in self._built

    def readiest(self, workers: Collection[str], commits: Collection[str]) -> str | None:
        """The one with the least to fetch and build."""

        def readiness(worker: str) -> tuple[bool, int]:
            return self.has_served(worker), len(self._built.get(worker, set()) & set(commits))

        return max(workers, key=readiness, default=None)

    def _gather(self, seconds: float) -> None:
        give_up_at = time.monotonic() + seconds
        self.refresh()
        while not self.workers:
            if time.monotonic() > give_up_at:
                raise PerfkitError(self._absence())
            time.sleep(BEAT_SECONDS / 4)
            self.refresh()

    def _absence(self) -> str:
        remedy = "start `perfkit worker` on such a machine"
        if any(each.machine == self.machine for each in self._others):
            remedy = "those there speak another version, so install one perfkit everywhere"
        elif kinds := sorted({each.machine for each in self._others}):
            remedy += f", or pass --machine with one of: {', '.join(kinds)}"
        return f"no worker for {self.machine} is on the queue at {self.server.address}; {remedy}"

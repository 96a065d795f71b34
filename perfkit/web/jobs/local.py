"""Runs a bisection in a process of its own, which measures here or on a queue's workers."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue

from perfkit.errors import PerfkitError
from perfkit.tracker.measuring.tether import QUEUE_VARIABLE
from perfkit.tracker.storage.records import Bisection
from perfkit.web.jobs import child
from perfkit.web.jobs.queue import Task

_POLL_SECONDS = 0.3


@dataclass(frozen=True)
class LocalExecutor:
    config: Path
    no_build: bool
    queue: str | None = field(repr=False)
    machine: str | None

    def __call__(
        self, task: Task, *, progress: Callable[[str], None], give_up: Callable[[], bool]
    ) -> Bisection | None:
        machine = (self.machine or task.machine) if self.queue else None
        order = child.Order(task=task, config=self.config, no_build=self.no_build, machine=machine)
        # The benchmarks have no use for the token, and a commit's code should not see it.
        variables = {name: text for name, text in os.environ.items() if name != "PERFKIT_TOKEN"}
        with subprocess.Popen(
            [sys.executable, "-P", "-m", child.__name__, order.model_dump_json()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Not in the order, since anyone may read a command line.
            env=variables | {QUEUE_VARIABLE: self.queue or ""},
            start_new_session=True,
        ) as process:
            assert process.stdin and process.stdout
            lines: SimpleQueue[bytes | None] = SimpleQueue()
            reader = threading.Thread(target=_forward, args=(process.stdout, lines))
            reader.start()
            try:
                return _follow(lines, progress, give_up)
            finally:
                process.stdin.close()  # This tells the child to stop.
                reader.join()


def _forward(stream: Iterable[bytes], lines: SimpleQueue[bytes | None]) -> None:
    for line in stream:
        lines.put(line)
    lines.put(None)


def _follow(
    lines: SimpleQueue[bytes | None], progress: Callable[[str], None], give_up: Callable[[], bool]
) -> Bisection | None:
    while not give_up():
        try:
            line = lines.get(timeout=_POLL_SECONDS)
        except Empty:
            continue
        if line is None:
            raise PerfkitError("the bisection ended without an answer; see the server's log")
        news = child.News.model_validate_json(line)
        if news.problem is not None:
            raise PerfkitError(news.problem)
        if news.result is not None:
            return news.result
        progress(news.progress)
    return None

"""Takes jobs from the queue, one at a time, and hands each to an executor."""

import logging
import threading
from collections.abc import Callable
from typing import Protocol

from filelock import FileLock, Timeout

from perfkit.errors import PerfkitError
from perfkit.tracker.storage.records import Bisection
from perfkit.web.jobs.queue import Job, JobQueue, Task

_log = logging.getLogger(__name__)


class Executor(Protocol):
    """Carries out a task, here or elsewhere. Returns None if it was told to give up."""

    def __call__(
        self, task: Task, *, progress: Callable[[str], None], give_up: Callable[[], bool]
    ) -> Bisection | None: ...


class Runner:
    def __init__(self, queue: JobQueue, execute: Executor) -> None:
        self._queue = queue
        self._execute = execute

    def run_next(self, stopping: threading.Event) -> None:
        if self._next() is None:
            return
        try:
            # Whoever holds this lock knows that a job marked as running has lost its server.
            with FileLock(self._queue.store_path.with_name("jobs.lock"), timeout=0):
                if job := self._next():
                    self._run(job, stopping)
        except Timeout:
            _log.debug("another server is running this project's jobs")

    def _next(self) -> Job | None:
        return next((job for job in self._queue.all() if not job.is_finished), None)

    def _run(self, job: Job, stopping: threading.Event) -> None:
        def give_up() -> bool:
            current = self._queue.get(job.id)
            return stopping.is_set() or current is None or current.is_finished

        if job.state == "running":
            self._queue.put_back(job)
        self._queue.start(job)
        try:
            result = self._execute(
                job, progress=lambda line: self._queue.note(job, line), give_up=give_up
            )
        except PerfkitError as error:
            self._queue.fail(job, str(error))
            return
        if result is None:
            self._queue.put_back(job)
        else:
            self._queue.finish(job, result)

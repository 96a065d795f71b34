"""Runs a job's task on a worker, with the executor that a command uses without a queue."""

import itertools
import logging
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from redis import Redis

from perfkit.files import ignored_directory
from perfkit.fleet.clone import WorkerClone
from perfkit.fleet.messages import JobRequest, Reply, RevisionFailure, TaskResult
from perfkit.tracker.builds.revision import Unmeasurable
from perfkit.tracker.builds.staging import open_staging
from perfkit.tracker.measuring.local import LocalExecutor, open_local_executor
from perfkit.tracker.measuring.tasks import Task

log = logging.getLogger(__name__)


class TaskHandler:
    """Keeps a local executor, with its builds, open while one command's jobs keep coming."""

    def __init__(self, redis: Redis, parent: Path) -> None:
        # The first free directory is taken, so that a restarted worker finds its builds again.
        for number in itertools.count(1):
            self.directory = ignored_directory(parent / f"worker-{number}")
            self._lock = FileLock(self.directory / "lock")
            with suppress(Timeout):
                self._lock.acquire(blocking=False)
                break
        if number > 1:
            log.warning("another worker runs on this machine; they disturb each other's timings")
        self._redis = redis
        self._resources = ExitStack()
        self._executor: LocalExecutor | None = None
        self._command = ""

    def handle(self, request: JobRequest) -> Reply:
        try:
            return self._handle(request)
        except Unmeasurable as error:
            return RevisionFailure(revision=error.revision, stage=error.stage, reason=error.reason)
        except BaseException:
            self.close()  # The executor may have been left in mid-task.
            raise

    def close(self) -> None:
        self._executor = None
        self._resources.close()

    def _handle(self, request: JobRequest) -> Reply:
        if request.command != self._command:
            self.close()
            self._command = request.command
        clone = WorkerClone(self.directory, request.project)
        commits, packs = {each.commit for each in request.task.revisions}, list(request.packs)
        while missing := clone.missing(commits):
            if not packs:
                log.info("  asking for the commits that the clone lacks")
                return missing
            clone.receive(self._redis, packs.pop(0))
        if self._executor is None:
            project = clone.check_out()
            opened = open_local_executor(project, open_staging(project), request.options)
            self._executor = self._resources.enter_context(opened)
        task: Task[Any] = request.task
        return TaskResult(value=self._executor.execute(task))

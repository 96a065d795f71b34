"""Keeps a bisection's measurements, so that an interrupted one goes on where it stopped.

The search is a pure function of its measurements, so replaying them restores its state.
"""

import hashlib
import logging
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from perfkit.files import write_atomically
from perfkit.tracker.builds.packages import package_changes
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.builds.suite_copy import suite_files
from perfkit.tracker.measuring.executor import Executor, finished
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.tasks import MeasurePair, Pair, Task

log = logging.getLogger(__name__)

R = TypeVar("R")


class _Entries(BaseModel):
    version: Literal[1] = 1
    outcomes: dict[str, list[Pair | dict[str, str]]] = {}
    """Failures were once kept too. They are not replayed, since their cause may be gone."""
    packages: dict[str, str] | None = None


class Journal:
    """An executor that first gives again the pairs that it gave before."""

    def __init__(self, executor: Executor, path: Path, packages: dict[str, str] | None = None):
        self._executor = executor
        self._path = path
        self._packages = packages
        self._lock = threading.Lock()
        self._stored: dict[str, list[Pair]] = {}
        # A journal only saves time, so one that cannot be read is started afresh.
        with suppress(FileNotFoundError, ValidationError):
            entries = _Entries.model_validate_json(path.read_bytes())
            if entries.packages is None or not package_changes(entries.packages, packages or {}):
                for key, outcomes in entries.outcomes.items():
                    self._stored[key] = [each for each in outcomes if isinstance(each, Pair)]
        self._kept: dict[str, list[Any]] = {key: [*pairs] for key, pairs in self._stored.items()}
        if count := sum(map(len, self._stored.values())):
            log.info("resuming, with %d measurements from before", count)

    @property
    def capacity(self) -> int:
        return self._executor.capacity

    def submit(self, task: Task[R]) -> Future[R]:
        if not isinstance(task, MeasurePair):
            return self._executor.submit(task)
        key = f"{_key(task.before)} {_key(task.after)} {task.benchmark}"
        key += "" if task.metric == "time" else f" {task.metric}"
        future: Future[Any]
        if replayed := self._stored.get(key):
            future = finished(partial(replayed.pop, 0))
        else:
            future = self._executor.submit(task)
            future.add_done_callback(partial(self._keep, key))
        return future

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _keep(self, key: str, outcome: Future[Pair]) -> None:
        if not outcome.cancelled() and outcome.exception() is None:
            with self._lock:
                self._kept.setdefault(key, []).append(outcome.result())
                entries = _Entries(outcomes=self._kept, packages=self._packages)
                write_atomically(self._path, entries.model_dump_json())


def open_journal(session: Session, good: Revision, bad: Revision) -> Journal:
    """Another suite, configuration, machine or set of packages makes another journal."""
    project = session.project
    suite = hashlib.sha256(repr(project.raw_config).encode())
    tree = session.repository.working_tree
    for source in suite_files(project, tree.path if tree else None):
        if source.suffix == ".py" and source.is_file():
            suite.update(source.read_bytes())
    setting = [_key(good), _key(bad), good.environment, suite.hexdigest(), session.machine]
    name = hashlib.sha256(" ".join(setting).encode()).hexdigest()[:16]
    path = project.state_dir / "journals" / f"{name}.json"
    return Journal(session.executor, path, session.packages(good))


def _key(revision: Revision) -> str:
    return repr(tuple(revision)) if revision.release or revision.pins else revision.commit

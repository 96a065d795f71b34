"""What one measuring command works with: its project, repository and executor."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from perfkit.errors import PerfkitError
from perfkit.files import ignored_directory
from perfkit.tracker.builds.builder import BuildOptions
from perfkit.tracker.builds.environments import Matrix
from perfkit.tracker.builds.packages import package_changes
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.builds.staging import StagingRepository, open_staging
from perfkit.tracker.measuring.executor import Executor, OpenExecutor
from perfkit.tracker.measuring.suite import ListedSuite
from perfkit.tracker.measuring.tasks import Inventory, ListEnvironments, TakeInventory
from perfkit.tracker.project import Project
from perfkit.tracker.storage.records import PackageChange
from perfkit.tracker.storage.store import store_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    project: Project
    repository: StagingRepository
    executor: Executor
    matrix: Matrix
    machine: str
    _inventories: dict[Revision, Inventory] = field(default_factory=dict)

    def inventory(self, revision: Revision) -> Inventory:
        # A release gets other dependencies once it has failed with today's.
        if revision not in self._inventories or revision.release:
            task = TakeInventory(revision=revision)
            self._inventories[revision] = self.executor.submit(task).result()
        return self._inventories[revision]

    def suite(self, revision: Revision) -> ListedSuite:
        return ListedSuite.of(self.inventory(revision).listing, self.project)

    def packages(self, revision: Revision) -> dict[str, str]:
        fingerprint = self.inventory(revision).fingerprint
        return {"python": fingerprint.python} | fingerprint.packages

    def package_changes(self, before: Revision, after: Revision) -> list[PackageChange]:
        """List what differs between two revisions' packages, if both can be built."""
        try:
            return package_changes(self.packages(before), self.packages(after))
        except Unmeasurable:
            return []


@contextmanager
def open_session(
    project: Project, options: BuildOptions, open_executor: OpenExecutor, machine: str
) -> Iterator[Session]:
    """Commands take turns, since two would disturb each other's timings and share checkouts."""
    if problem := project.suite_problem():
        raise PerfkitError("; ".join(problem))
    # Suites with separate results may share a work folder.
    with _turn(store_path(project.results_dir).parent), _turn(project.work_dir):
        repository = open_staging(project)
        with open_executor(project, repository, options) as executor:
            matrix = executor.submit(ListEnvironments()).result()
            yield Session(project, repository, executor, matrix, machine)


@contextmanager
def _turn(directory: Path) -> Iterator[None]:
    lock = FileLock(ignored_directory(directory) / "measuring.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("another perfkit is measuring this project; waiting for it to end")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()

"""Where a project's commits are measured: on this machine's workbench, or on others."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from perfkit.errors import PerfkitError
from perfkit.files import ignored_directory
from perfkit.tracker.measuring.lock import measuring_lock
from perfkit.tracker.measuring.pair_source import PairSource
from perfkit.tracker.measuring.staging import Staging, fetch_repository
from perfkit.tracker.measuring.suite import Benchmark, Listing, expand
from perfkit.tracker.measuring.suite_run import SuiteOrder, SuiteOutcome
from perfkit.tracker.measuring.tether import Tether, tethered
from perfkit.tracker.project import Project

Progress = Callable[[str], None]


class Rig(PairSource):
    environments: list[str]
    environment: str
    """The one in use."""

    def __init__(self, project: Project, tether: Tether, kind: str, progress: Progress) -> None:
        self.project = project
        self.tether = tether
        self.kind = kind
        """Of the machines that measure."""
        self.progress = progress
        self.repository = fetch_repository(project)
        self.staging = Staging(project, self.repository)
        self._listings: dict[tuple[str, str], Listing] = {}
        self._suites: dict[tuple[str, str], dict[str, Benchmark]] = {}

    def use_environment(self, name: str) -> None:
        self.environment = name

    def listing(self, commit: str, *, beside: str | None = None) -> Listing:
        """`beside` is a commit whose build is about to be needed too."""
        key = self.environment, commit
        if key not in self._listings:
            self._listings[key] = self._discover(commit, beside)
        return self._listings[key]

    def benchmarks(self, commit: str, *, beside: str | None = None) -> dict[str, Benchmark]:
        key = self.environment, commit
        if key not in self._suites:
            listing = self.listing(commit, beside=beside)
            timeout = self.project.config.default_benchmark_timeout
            self._suites[key] = expand(listing, self.project.settings, timeout)
        return self._suites[key]

    def suite_digest(self) -> str:
        sources = sorted(self.project.benchmark_dir.rglob("*.py"))
        digest = hashlib.sha256(self.project.config_path.read_bytes())
        for source in sources:
            digest.update(source.read_bytes())
        return digest.hexdigest()

    @abstractmethod
    def describe(self, commit: str, benchmark: str, *, beside: str) -> Any:
        """What the suite's `describe_benchmark` hook says, if it has one."""

    @abstractmethod
    def result_files(self, machine: str, commits: list[str]) -> dict[str, str]:
        """Where asv keeps each commit's results, relative to the results directory."""

    @abstractmethod
    def start_suite(self, order: SuiteOrder) -> None:
        """Take an order, whose outcome `finish_suite` will give."""

    @abstractmethod
    def finish_suite(self) -> tuple[SuiteOrder, SuiteOutcome]:
        """Wait for any one of the orders."""

    @abstractmethod
    def _discover(self, commit: str, beside: str | None) -> Listing: ...


class RigOpener(Protocol):
    def __call__(
        self, project: Project, *, no_build: bool, progress: Progress
    ) -> AbstractContextManager[Rig]: ...


@contextmanager
def reserved(project: Project, progress: Progress) -> Iterator[Tether]:
    """Keep the project's work folder and results for one rig."""
    if not (project.benchmark_dir / "__init__.py").exists():
        raise PerfkitError(
            f"{project.benchmark_dir} is no benchmark suite; give it an __init__.py, "
            'or correct "benchmark_dir"'
        )
    with measuring_lock(project, progress):
        ignored_directory(project.work_dir)
        with tethered() as tether:
            yield tether

"""Holds any two commits of a project ready, side by side."""

import hashlib
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.files import ignored_directory
from perfkit.tracker.measuring.alternation import Pair, measure_pair
from perfkit.tracker.measuring.channel import Channel, ChildError, check_for_full_disk, last_words
from perfkit.tracker.measuring.lock import measuring_lock
from perfkit.tracker.measuring.side import Side, Unmeasurable
from perfkit.tracker.measuring.staging import Staging, fetch_repository
from perfkit.tracker.measuring.suite import (
    Benchmark,
    Listing,
    expand,
    import_errors,
    importable,
    is_in_module,
)
from perfkit.tracker.measuring.tether import Tether, tethered
from perfkit.tracker.project import Project

Progress = Callable[[str], None]

# Names of one length, so that neither side's paths or memory layout differ from the other's.
_SLOT_NAMES = ("a", "b")
_DRIVER = [sys.executable, "-P", "-m", "perfkit.tracker.measuring.asv_side.driver"]
_IMPORT_SECONDS = 600.0


@contextmanager
def open_workbench(
    project: Project, *, no_build: bool, progress: Progress
) -> Iterator["Workbench"]:
    if not (project.benchmark_dir / "__init__.py").exists():
        raise PerfkitError(
            f"{project.benchmark_dir} is no benchmark suite; give it an __init__.py, "
            'or correct "benchmark_dir"'
        )
    with ExitStack() as stack:
        stack.enter_context(measuring_lock(project, progress))
        ignored_directory(project.work_dir)
        tether = stack.enter_context(tethered())
        driver = Channel(_DRIVER, [], tether.variables, project.root)
        stack.callback(driver.close)
        workbench = Workbench(project, tether, driver, no_build, progress)
        stack.callback(workbench.close)
        yield workbench


class Workbench:
    def __init__(
        self, project: Project, tether: Tether, driver: Channel, no_build: bool, progress: Progress
    ) -> None:
        self.project = project
        self.tether = tether
        self.progress = progress
        self.repository = fetch_repository(project)
        self.staging = Staging(project, self.repository)
        self._driver = driver
        self._rng = random.Random()
        self._slots: list[Side | None] = [None, None]
        self._listings: dict[str, Listing] = {}
        self._suites: dict[str, dict[str, Benchmark]] = {}
        self._broken: dict[str, Unmeasurable] = {}
        private = {"repo": str(self.staging.path), "checkout": str(self.repository.path)}
        self.environments: list[str] = self._set_up(
            "open",
            config=project.raw_config | private | {"dvcs": "git"},
            no_build=no_build,
            env_dirs=[str(project.work_dir / name) for name in _SLOT_NAMES],
        )
        self.environment = self.environments[0]

    def close(self) -> None:
        for side in filter(None, self._slots):
            side.close()
        self._slots = [None, None]

    def use_environment(self, name: str) -> None:
        if name != self.environment:
            self.close()
            for known in (self._listings, self._suites, self._broken):
                known.clear()
            self.environment = name

    def side(self, commit: str, *, beside: str | None = None) -> Side:
        """Build the commit unless it is ready, sparing the place of the commit `beside`."""
        held = [side and side.commit for side in self._slots]
        if commit in held:
            return self._in_slot(held.index(commit), commit)
        return self._in_slot(1 if beside and held[0] == beside else 0, commit)

    def listing(self, commit: str, *, beside: str | None = None) -> Listing:
        if commit not in self._listings:
            side = self.side(commit, beside=beside)
            try:
                listing = side.ask("discover", _IMPORT_SECONDS)
                if (errors := import_errors(listing)) and not importable(listing):
                    raise Unmeasurable(commit, "build", next(iter(errors.values())))
            except Unmeasurable as error:
                raise self._mark_broken(commit, f"the suite cannot be imported: {error}") from None
            self._listings[commit] = listing
        return self._listings[commit]

    def benchmarks(self, commit: str, *, beside: str | None = None) -> dict[str, Benchmark]:
        if commit not in self._suites:
            listing = self.listing(commit, beside=beside)
            timeout = self.project.config.default_benchmark_timeout
            self._suites[commit] = expand(listing, self.project.settings, timeout)
        return self._suites[commit]

    def pair(self, before: str, after: str, benchmark: str) -> Pair:
        sides = [self._ready(before, after, benchmark), self._ready(after, before, benchmark)]
        if before == after:
            other_slot = 1 - self._slots.index(sides[0][0])
            sides[1] = (self._in_slot(other_slot, after), sides[1][1])
        return measure_pair(sides, self._rng)

    def describe(self, commit: str, benchmark: str, *, beside: str) -> Any:
        """What the suite's `describe_benchmark` hook says, if it has one."""
        side, found = self._ready(commit, beside, benchmark)
        return side.ask("describe", found.timeout, benchmark_id=found.runner_id)

    def ask_asv(self, job: str, commit: str, **arguments: Any) -> Any:
        """Have asv do a job on a commit, in the place where it is built."""
        slot = self._slots.index(self.side(commit))
        return self._call(job, slot=slot, environment=self.environment, commit=commit, **arguments)

    def result_files(self, machine: str, commits: list[str]) -> dict[str, str]:
        """Where asv keeps each commit's results, relative to the results directory."""
        files = self._call(
            "result_files", machine=machine, environment=self.environment, commits=commits
        )
        return dict(zip(commits, files, strict=True))

    def suite_digest(self) -> str:
        sources = sorted(self.project.benchmark_dir.rglob("*.py"))
        digest = hashlib.sha256(self.project.config_path.read_bytes())
        for source in sources:
            digest.update(source.read_bytes())
        return digest.hexdigest()

    def _ready(self, commit: str, beside: str, benchmark: str) -> tuple[Side, Benchmark]:
        found = self.benchmarks(commit, beside=beside).get(benchmark)
        if found is None:
            for module, error in import_errors(self.listing(commit)).items():
                if is_in_module(benchmark, module):
                    raise Unmeasurable(commit, "run", f"{module} cannot be imported: {error}")
            raise Unmeasurable(commit, "skip", "does not exist")
        return self.side(commit, beside=beside), found

    def _in_slot(self, slot: int, commit: str) -> Side:
        if commit in self._broken:
            raise self._broken[commit]
        if side := self._slots[slot]:
            if side.commit == commit:
                return side
            side.close()
            self._slots[slot] = None
        self._set_up("create", slot=slot, environment=self.environment)
        self.staging.offer(commit)
        try:
            python, variables = self._call(
                "build", slot=slot, environment=self.environment, commit=commit
            )
        except ChildError as error:
            raise self._mark_broken(commit, f"the build failed: {error}") from None
        preimport = self.project.raw_config.get("launch_method") == "forkserver"
        side = Side(commit, python, variables, self.project.benchmark_dir, self.tether, preimport)
        self._slots[slot] = side
        return side

    def _mark_broken(self, commit: str, reason: str) -> Unmeasurable:
        self._broken[commit] = Unmeasurable(commit, "build", reason)
        return self._broken[commit]

    def _set_up(self, job: str, **arguments: Any) -> Any:
        """A job whose failure is the configuration's fault, and no commit's."""
        try:
            return self._call(job, **arguments)
        except ChildError as error:
            raise PerfkitError(
                f"asv cannot set up its environment: {str(error).rstrip('.')}; install what it "
                f"lacks, correct {self.project.config_path.name}, or pass --no-build for a "
                "pure-Python project"
            ) from None

    def _call(self, job: str, **arguments: Any) -> Any:
        try:
            self._driver.send(job=job, **arguments)
            reply = self._driver.receive(None)
        except ChildError as error:
            config = self.project.config_path.name
            raise PerfkitError(f"asv crashed: {error}; check {config} with `asv check`") from None
        if "error" in reply:
            check_for_full_disk(reply["error"])
            raise ChildError(last_words(reply["error"]))
        return reply["result"]

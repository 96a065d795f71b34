"""Holds any two commits of a project ready, side by side."""

import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.tracker.measuring.alternation import Pair, measure_pair
from perfkit.tracker.measuring.channel import Channel, ChildError, check_for_full_disk, last_words
from perfkit.tracker.measuring.rig import Progress, Rig, reserved
from perfkit.tracker.measuring.side import Side, Unmeasurable
from perfkit.tracker.measuring.suite import (
    Benchmark,
    Listing,
    import_errors,
    importable,
    is_in_module,
)
from perfkit.tracker.measuring.suite_run import SuiteOrder, SuiteOutcome, run_suite
from perfkit.tracker.measuring.tether import Tether
from perfkit.tracker.project import Project

# Names of one length, so that neither side's paths or memory layout differ from the other's.
_SLOT_NAMES = ("a", "b")
_DRIVER = [sys.executable, "-P", "-m", "perfkit.tracker.measuring.asv_side.driver"]
_IMPORT_SECONDS = 600.0


@contextmanager
def open_workbench(
    project: Project, *, no_build: bool, progress: Progress
) -> Iterator["Workbench"]:
    with ExitStack() as stack:
        tether = stack.enter_context(reserved(project, progress))
        driver = Channel(_DRIVER, [], tether.variables, project.root)
        stack.callback(driver.close)
        workbench = Workbench(project, tether, driver, no_build, progress)
        stack.callback(workbench.close)
        yield workbench


class Workbench(Rig):
    def __init__(
        self, project: Project, tether: Tether, driver: Channel, no_build: bool, progress: Progress
    ) -> None:
        super().__init__(project, tether, this_cpu().kind, progress)
        self._driver = driver
        self._rng = random.Random()
        self._slots: list[Side | None] = [None, None]
        self._orders: deque[SuiteOrder] = deque()
        self._broken: dict[str, Unmeasurable] = {}
        private = {"repo": str(self.staging.path), "checkout": str(self.repository.path)}
        self.environments = self._set_up(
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
            self._broken.clear()
        super().use_environment(name)

    def side(self, commit: str, *, beside: str | None = None) -> Side:
        """Build the commit unless it is ready, sparing the place of the commit `beside`."""
        held = [side and side.commit for side in self._slots]
        if commit in held:
            return self._in_slot(held.index(commit), commit)
        return self._in_slot(1 if beside and held[0] == beside else 0, commit)

    @property
    def room(self) -> int:
        return 0 if self._orders else 1

    def start_suite(self, order: SuiteOrder) -> None:
        self._orders.append(order)

    def finish_suite(self) -> tuple[SuiteOrder, SuiteOutcome]:
        order = self._orders.popleft()
        return order, run_suite(self, order)

    def pair(self, before: str, after: str, benchmark: str) -> Pair:
        sides = [self._ready(before, after, benchmark), self._ready(after, before, benchmark)]
        if before == after:
            other_slot = 1 - self._slots.index(sides[0][0])
            sides[1] = (self._in_slot(other_slot, after), sides[1][1])
        return measure_pair(sides, self._rng)

    def describe(self, commit: str, benchmark: str, *, beside: str) -> Any:
        side, found = self._ready(commit, beside, benchmark)
        return side.ask("describe", found.timeout, benchmark_id=found.runner_id)

    def ask_asv(self, job: str, commit: str, **arguments: Any) -> Any:
        """Have asv do a job on a commit, in the place where it is built."""
        slot = self._slots.index(self.side(commit))
        return self._call(job, slot=slot, environment=self.environment, commit=commit, **arguments)

    def result_files(self, machine: str, commits: list[str]) -> dict[str, str]:
        files = self._call(
            "result_files", machine=machine, environment=self.environment, commits=commits
        )
        return dict(zip(commits, files, strict=True))

    def _discover(self, commit: str, beside: str | None) -> Listing:
        side = self.side(commit, beside=beside)
        try:
            listing: Listing = side.ask("discover", _IMPORT_SECONDS)
            if (errors := import_errors(listing)) and not importable(listing):
                raise Unmeasurable(commit, "build", next(iter(errors.values())))
        except Unmeasurable as error:
            raise self._mark_broken(commit, f"the suite cannot be imported: {error}") from None
        return listing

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

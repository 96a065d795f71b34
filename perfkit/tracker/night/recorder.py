"""Orders runs of the suite, and puts what comes back into the results and the store."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path

from perfkit.files import write_atomically
from perfkit.tracker.history.asv_results import read_entries
from perfkit.tracker.measuring.rig import Rig
from perfkit.tracker.measuring.suite_run import LISTING_FILE, MACHINE_FILE, AsvFiles, SuiteOrder
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import RUNS, CommitRun


@dataclass
class Recorder:
    rig: Rig
    store: Store
    machine: str
    bench: str | None
    _files: dict[str, dict[str, str]] = field(default_factory=dict, init=False)
    """By environment and commit."""
    _started_at: dict[tuple[str, str], float] = field(default_factory=dict, init=False)
    _listed_at: float = field(default=math.inf, init=False)

    @property
    def _results_dir(self) -> Path:
        return self.rig.project.results_dir

    def done(self, commits: list[str], environment: str) -> set[str]:
        """Those already measured or found broken, by us or by plain asv."""
        runs: dict[str, list[CommitRun]] = {}
        for run in self.store.all(RUNS, machine=self.machine, environment=environment):
            runs.setdefault(run.commit, []).append(run)

        def is_done(commit: str, has_results: bool) -> bool:
            covering = [run for run in runs.get(commit, []) if run.selection in (None, self.bench)]
            if covering:
                return has_results or covering[-1].problem is not None
            return has_results and commit not in runs

        self.rig.use_environment(environment)
        files = self._files[environment] = self.rig.result_files(self.machine, commits)
        return {
            each for each in commits if is_done(each, (self._results_dir / files[each]).exists())
        }

    def start(self, commit: str, environment: str) -> None:
        """The commit is one that `done` was asked about."""
        file = self._results_dir / self._files[environment][commit]
        known = read_entries(self._results_dir, warnings=[])
        order = SuiteOrder(
            commit=commit,
            environment=environment,
            machine=self.machine,
            bench=self.bench,
            earlier=file.read_text("utf-8", "replace") if file.exists() else None,
            known=[each for each in known.values() if isinstance(each, dict) and "name" in each],
        )
        self._started_at[environment, commit] = time.time()
        self.rig.start_suite(order)

    def finish(self) -> CommitRun:
        """Wait for any one of the runs that were started, and record it."""
        order, outcome = self.rig.finish_suite()
        run = CommitRun(
            commit=order.commit,
            machine=self.machine,
            environment=order.environment,
            started_at=self._started_at.pop((order.environment, order.commit)),
            seconds=outcome.seconds,
            fingerprint=outcome.fingerprint,
            problem=outcome.problem,
            failures=outcome.failures,
            selection=self.bench,
        )
        with self.store.transaction():
            self.store.put(RUNS, run)
            if outcome.files:
                self._write(run, outcome.files)
        return run

    def _write(self, run: CommitRun, files: AsvFiles) -> None:
        """The result goes last, so that asv never meets one without its machine and its suite."""
        # The night starts with its newest commit, whose listing is the one to keep.
        if run.started_at < self._listed_at:
            write_atomically(self._results_dir / LISTING_FILE, files.listing, durable=True)
            self._listed_at = run.started_at
        result = self._results_dir / self._files[run.environment][run.commit]
        write_atomically(result.with_name(MACHINE_FILE), files.machine, durable=True)
        write_atomically(result, files.result, durable=True)

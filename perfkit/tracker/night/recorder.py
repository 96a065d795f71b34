"""Has asv measure a commit in a scratch directory, and moves what it wrote into the results."""

import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from perfkit.cpu import this_cpu
from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.tracker.history.asv_results import read_entries
from perfkit.tracker.measuring.channel import ChildError, check_for_full_disk, last_words
from perfkit.tracker.measuring.side import Unmeasurable
from perfkit.tracker.measuring.suite import (
    Listing,
    expand,
    import_errors,
    importable,
    is_in_module,
    select,
)
from perfkit.tracker.measuring.workbench import Workbench
from perfkit.tracker.night.fingerprint import take_fingerprint
from perfkit.tracker.storage.records import CommitRun
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import RUNS

_LISTING = "benchmarks.json"


@dataclass
class Recorder:
    workbench: Workbench
    store: Store
    machine: str
    bench: str | None
    _has_listed: bool = field(default=False, init=False)

    @property
    def _results_dir(self) -> Path:
        return self.workbench.project.results_dir

    def done(self, commits: list[str]) -> set[str]:
        """Those already measured or found broken in this environment, by us or by plain asv."""
        runs: dict[str, list[CommitRun]] = {}
        for run in self.store.all(RUNS).values():
            if (run.machine, run.environment) == (self.machine, self.workbench.environment):
                runs.setdefault(run.commit, []).append(run)

        def is_done(commit: str, has_results: bool) -> bool:
            covering = [run for run in runs.get(commit, []) if run.selection in (None, self.bench)]
            if covering:
                return has_results or covering[-1].problem is not None
            return has_results and commit not in runs

        files = self.workbench.result_files(self.machine, commits)
        return {
            each for each in commits if is_done(each, (self._results_dir / files[each]).exists())
        }

    def measure(self, commit: str) -> CommitRun:
        scratch = self.workbench.tether.new_directory()
        run = CommitRun(
            commit=commit,
            machine=self.machine,
            environment=self.workbench.environment,
            started_at=time.time(),
            seconds=0,
            selection=self.bench,
        )
        try:
            outcome = self._run_suite(commit, scratch)
        except (Unmeasurable, ChildError) as error:
            outcome = {"problem": str(error)}
            shutil.rmtree(scratch)
        run = run.model_copy(update=outcome | {"seconds": time.time() - run.started_at})
        with self.store.transaction():
            self.store.put(RUNS, f"{commit} {run.machine} {run.environment} {run.started_at}", run)
            if scratch.exists():
                self._move_in(scratch)
        return run

    def _run_suite(self, commit: str, scratch: Path) -> dict[str, object]:
        workbench = self.workbench
        errors = import_errors(workbench.listing(commit))
        listing = importable(workbench.listing(commit)) + self._known_in(errors)
        timeout = workbench.project.config.default_benchmark_timeout
        benchmarks = expand(listing, workbench.project.settings, timeout)
        try:
            chosen = select(benchmarks, self.bench, errors)
        except PerfkitError as error:
            if errors:
                raise Unmeasurable(commit, "build", str(error)) from None
            raise
        fingerprint = take_fingerprint(workbench, commit)
        # Our idle worker would hold a second copy of the project in memory.
        workbench.side(commit).close()
        file = workbench.result_files(self.machine, [commit])[commit]
        if (self._results_dir / file).exists():
            write_atomically(scratch / file, (self._results_dir / file).read_bytes())
        reply = workbench.ask_asv(
            "run",
            commit,
            listing=listing,
            names=[benchmark.name for benchmark in chosen],
            machine={"machine": self.machine, "cpu": this_cpu().model},
            out=str(scratch),
        )
        check_for_full_disk("".join(reply["failures"].values()))
        failures = {name: last_words(output) for name, output in reply["failures"].items()}
        problem = None
        if reply["values"] == 0:
            cause = next(iter(failures.values()), "each one skipped itself")
            problem = f"no benchmark gave a value: {cause}"
        return {"fingerprint": fingerprint, "failures": failures | errors, "problem": problem}

    def _known_in(self, modules: dict[str, str]) -> Listing:
        """What modules held when they could be imported, so that asv records those as failed."""
        known = read_entries(self._results_dir, warnings=[]) if modules else {}
        return [
            entry
            for name, entry in known.items()
            if any(is_in_module(name, module) for module in modules)
        ]

    def _move_in(self, scratch: Path) -> None:
        """The result goes last, so that asv never meets one without its machine and its suite."""
        machine_file = scratch / self.machine / "machine.json"
        results = [path for path in machine_file.parent.iterdir() if path != machine_file]
        # The night's first commit is its newest, whose listing is the one to keep.
        listing = [] if self._has_listed else [scratch / _LISTING]
        for path in [*listing, machine_file, *results]:
            target = self._results_dir / path.relative_to(scratch)
            write_atomically(target, path.read_bytes(), durable=True)
        self._has_listed = True
        shutil.rmtree(scratch)

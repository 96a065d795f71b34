"""Writes suite runs into asv's results directory, and into the store."""

import datetime
import math
import os
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.machine import Machine
from asv.results import Results, get_filename
from asv.runner import BenchmarkResult

from perfkit.errors import PerfkitError
from perfkit.files import write_atomically
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.history.asv_results import read_entries
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.suite import ListedSuite, Listing, cases, importable
from perfkit.tracker.measuring.tasks import Measurement, SuiteRun
from perfkit.tracker.project import Project
from perfkit.tracker.selection import Selection
from perfkit.tracker.storage.store import Store
from perfkit.tracker.storage.tables import RUNS, CommitRun

_LISTING_FILE = "benchmarks.json"
_MACHINE_FILE = "machine.json"


def check_writable(project: Project, machine: str) -> None:
    """Refuse a folder that cannot be written now, and not after hours of measuring."""
    for folder in (project.results_dir, project.results_dir / machine, project.reports_dir):
        nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise PerfkitError(
                f"cannot write to {nearest}: {error.strerror}; check the path and its permissions"
            ) from None


@dataclass
class ResultWriter:
    session: Session
    store: Store
    selection: Selection
    _listed_at: float = field(default=math.inf, init=False)

    def done(self, commits: list[str], environment: str) -> set[str]:
        """Find the commits that are measured or known to be broken, by us or by plain asv."""
        runs: dict[str, list[CommitRun]] = defaultdict(list)
        machine, results = self.session.machine, self.session.project.results_dir
        for run in self.store.all(RUNS, machine=machine, environment=environment):
            runs[run.commit].append(run)

        def is_done(commit: str) -> bool:
            has_results = (results / get_filename(machine, commit, environment)).exists()
            earlier = runs.get(commit, [])
            if covering := [at for at in earlier if at.selection in (None, self.selection.pattern)]:
                return has_results or covering[-1].problem is not None
            return has_results and not earlier

        return set(filter(is_done, commits))

    def write(self, revision: Revision, started_at: float, outcome: SuiteRun) -> CommitRun:
        run = CommitRun(
            commit=revision.commit,
            machine=self.session.machine,
            environment=revision.environment,
            started_at=started_at,
            seconds=outcome.seconds,
            fingerprint=outcome.inventory.fingerprint if outcome.inventory else None,
            problem=outcome.problem,
            failures=outcome.failures,
            skipped=outcome.skipped,
            selection=self.selection.pattern,
        )
        with self.store.transaction(), tempfile.TemporaryDirectory() as scratch:
            self.store.put(RUNS, run)
            if outcome.inventory:
                self._write_files(run, outcome, outcome.inventory.listing, Path(scratch))
        return run

    def _write_files(
        self, run: CommitRun, outcome: SuiteRun, listing: Listing, scratch: Path
    ) -> None:
        """asv writes in place, so it writes to `scratch`, from which whole files are moved in."""
        project, directory = self.session.project, self.session.project.results_dir
        # The benchmarks of a module that no longer imports stay listed, and count as failed.
        suite, known = ListedSuite.of(listing, project), read_entries(directory, []).values()
        lost = [
            at for at in known if isinstance(at, dict) and suite.import_error_of(at.get("name", ""))
        ]
        entries = [*importable(listing), *lost]
        names = []
        # The night starts with its newest commit, whose listing is the one to keep.
        if run.started_at < self._listed_at:
            by_name = {entry["name"]: dict(entry) for entry in entries}
            for entry in by_name.values():
                entry.pop("setup_key", None)  # It is perfkit's own, and this file is asv's.
            util.write_json(scratch / _LISTING_FILE, by_name, Benchmarks.api_version)
            self._listed_at = run.started_at
            names.append(_LISTING_FILE)
        machine_file = os.path.join(run.machine, _MACHINE_FILE)
        try:
            machine = util.load_json(directory / machine_file, Machine.api_version)
        except (OSError, util.UserError):
            machine = outcome.host | {"machine": run.machine}
            util.write_json(scratch / machine_file, machine, Machine.api_version)
            names.append(machine_file)
        results = self._earlier_results(run, machine | {"machine": run.machine}, scratch)
        for entry in entries:
            self._add(results, entry, run, outcome.measurements)
        results.save(scratch)
        # The result goes last, so that asv never meets one without its machine and its suite.
        for name in (*names, get_filename(run.machine, run.commit, run.environment)):
            write_atomically(directory / name, (scratch / name).read_bytes(), durable=True)

    def _earlier_results(self, run: CommitRun, machine: dict[str, str], scratch: Path) -> Any:
        """Start from the commit's result file, so that its other benchmarks are kept."""
        session, env = self.session, self.session.matrix.find(run.environment)
        date = int(session.repository.commits([run.commit])[run.commit].date or 0) * 1000
        params = machine | {"python": env.python} | env.requirements
        results = Results(
            params, env.requirements, run.commit, date, env.python, env.name, env.variables
        )
        name = get_filename(run.machine, run.commit, run.environment)
        if (earlier := session.project.results_dir / name).exists():
            write_atomically(scratch / name, earlier.read_bytes())
            try:
                Results.update(str(scratch / name))
                results.load_data(str(scratch))
            except (util.UserError, ValueError, TypeError, AttributeError, KeyError):
                shutil.copy(earlier, earlier.with_suffix(".damaged"))
        return results

    def _add(
        self, results: Any, entry: dict[str, Any], run: CommitRun, found: dict[str, Measurement]
    ) -> None:
        names = [name for name, _ in cases(entry)]
        if selected := [index for index, name in enumerate(names) if self.selection.matches(name)]:
            measured = [
                found.get(name, Measurement(value=None if index in selected else math.nan))
                for index, name in enumerate(names)
            ]
            columns = zip(*((at.value, at.samples, at.number) for at in measured), strict=True)
            results.add_result(
                entry,
                BenchmarkResult(*columns, errcode=0, stderr="", profile=None),
                started_at=datetime.datetime.fromtimestamp(run.started_at, datetime.UTC),
                duration=sum(each.seconds for each in measured),
                record_samples=True,
                selected_idx=selected,
            )

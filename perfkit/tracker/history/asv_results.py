"""Reads a directory of asv's or pytest-benchmark's results, and the records of its runs."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from perfkit.errors import PerfkitError
from perfkit.tracker.history.group_series import series_of
from perfkit.tracker.history.grouping import CommitResult, ResultGroup, find_groups
from perfkit.tracker.history.machines import add_nights, find_machines
from perfkit.tracker.history.result_file import ResultFile, ResultReader, read_json
from perfkit.tracker.history.saved_runs import SavedRuns, is_saved_run
from perfkit.tracker.history.series import History, Series, Silent
from perfkit.tracker.history.suite import SuiteInfo
from perfkit.tracker.history.timeline import arrange
from perfkit.tracker.project import Project, project_around
from perfkit.tracker.selection import Selection
from perfkit.tracker.settings import first_problem
from perfkit.tracker.storage.records import SeriesKey
from perfkit.tracker.storage.tables import CommitRun, EnvironmentName, Night

_DAMAGE = (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError)


def read_results(
    directory: Path,
    project: Project | None,
    runs: list[CommitRun],
    nights: list[Night],
    names: list[EnvironmentName],
    bench: Selection,
) -> History:
    warnings: list[str] = []
    reader, saved = ResultReader(), SavedRuns()
    files = _read_files(directory, reader, saved, warnings)
    runs_of: dict[tuple[str, str, str], list[CommitRun]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.started_at):
        runs_of[run.commit, run.machine, run.environment].append(run)

    around = project or (project_around(directory) if saved.entries else None)
    timeline = arrange(_dates(files, runs), around, directory, warnings)
    position_of = timeline.position_of
    results = [
        CommitResult(
            position_of[file.commit],
            file,
            runs_of.get((file.commit, file.machine, file.environment), []),
            timeline.branch_of.get(file.commit, ""),
        )
        for file in files
        if file.commit in position_of
    ]
    latest = (each[-1] for each in runs_of.values() if each[-1].commit in position_of)
    groups = find_groups(results, [(position_of[run.commit], run) for run in latest if run.problem])
    groups = _under_first_names(groups, names)
    machines = add_nights(find_machines(groups, list(position_of)), nights)
    groups = [
        replace(each, retired=True)
        if machines[each.machine].retired or not timeline.is_tracked(each.results[0].branch)
        else each
        for each in groups
    ]
    entries = saved.entries | read_entries(directory, warnings)
    suite = SuiteInfo.of(entries, project, timeline, warnings)
    warnings += suite.alias_warnings(reader.cases)
    found = [each for group in groups for each in series_of(group, reader.cases, suite, bench)]
    series = sorted((each for each in found if isinstance(each, Series)), key=lambda at: at.key)
    silent = [each for each in found if isinstance(each, Silent)]
    silent += [
        Silent(SeriesKey(module, group.machine, group.environment), "skipped")
        for group in groups
        for run in (() if group.retired else group.results[-1].runs[-1:])
        for module in run.skipped
    ]
    return History(timeline, series, warnings, machines, silent)


def _under_first_names(
    groups: list[ResultGroup], names: list[EnvironmentName]
) -> list[ResultGroup]:
    """A series keeps its key when the results of its first environment are deleted."""
    first = {(each.machine, each.environment): each.first for each in names}
    taken = {(each.machine, each.environment) for each in groups}
    renamed = []
    for group in groups:
        name = first.get((group.machine, group.environment), group.environment)
        renamed.append(
            group if (group.machine, name) in taken else replace(group, environment=name)
        )
        taken.add((group.machine, name))
    return renamed


def _read_files(
    directory: Path, reader: ResultReader, saved: SavedRuns, warnings: list[str]
) -> list[ResultFile]:
    paths = sorted(directory.glob("*/*.json"))
    _refuse_a_near_miss(directory, paths)
    files = []
    with _collector_paused():
        # Each of pytest-benchmark's files names its machine, so they need no folder for that.
        for path in paths or sorted({*directory.glob("*.json")} - {directory / "benchmarks.json"}):
            if path.name != "machine.json" and not path.name.startswith("."):
                try:
                    if is_saved_run(document := read_json(path)):
                        saved.add(path, document)
                    else:
                        environment = path.stem.partition("-")[2]
                        files.append(reader.read(document, path.parent.name, environment))
                except _DAMAGE as error:
                    warnings.append(_damaged(path, error))
        for document, machine in saved.results():
            try:
                files.append(reader.read(document, machine))
            except ValueError as error:
                warnings.append(_damaged(f"the run of {document['commit_hash']}", error))
    warnings += saved.warnings()
    return files


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsed JSON is millions of lists and no cycles; searching them would double the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _refuse_a_near_miss(directory: Path, paths: list[Path]) -> None:
    """One level too high or too low would otherwise read as a history with nothing wrong."""
    if (directory / "machine.json").exists() and not paths:
        raise PerfkitError(f"{directory} holds one machine's results; give {directory.parent}")
    inner = next((path.parent for path in paths if path.name == "benchmarks.json"), None)
    if inner and not (directory / "benchmarks.json").exists():
        raise PerfkitError(f"{directory} is not a results directory; give {inner}")


def read_entries(directory: Path, warnings: list[str]) -> dict[str, Any]:
    path = directory / "benchmarks.json"
    try:
        return read_json(path) if path.exists() else {}
    except _DAMAGE as error:
        warnings.append(_damaged(path, error))
        return {}


def _damaged(path: Path | str, error: Exception) -> str:
    if isinstance(error, ValidationError):
        cause = first_problem(error)
    else:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return f"{path} is left out: it is damaged, or not a file of results ({cause})"


def _dates(files: list[ResultFile], runs: list[CommitRun]) -> dict[str, tuple[float, float]]:
    """A commit that gave no file has no date of its own; the time of its run stands in."""
    dates = {run.commit: (run.started_at, run.started_at) for run in runs if run.problem}
    for file in sorted(files, key=lambda file: -file.started_at):
        dates[file.commit] = ((file.header.date or 0) / 1000, file.started_at)
    return dates

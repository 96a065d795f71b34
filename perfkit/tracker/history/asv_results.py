"""Reads an asv results directory, and the records of the runs that filled it."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from perfkit.errors import PerfkitError
from perfkit.tracker.formatting import format_commit
from perfkit.tracker.history.group_series import series_of
from perfkit.tracker.history.grouping import CommitResult, ResultGroup, find_groups
from perfkit.tracker.history.result_file import ResultFile, ResultReader, read_json
from perfkit.tracker.history.series import History
from perfkit.tracker.history.suite import SuiteInfo
from perfkit.tracker.history.timeline import arrange
from perfkit.tracker.project import Project
from perfkit.tracker.selection import Selection
from perfkit.tracker.settings import first_problem
from perfkit.tracker.storage.tables import CommitRun

_DAMAGE = (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError)


def read_results(
    directory: Path, project: Project | None, runs: list[CommitRun], bench: Selection
) -> History:
    warnings: list[str] = []
    reader = ResultReader()
    files = _read_files(directory, reader, warnings)
    runs_of: dict[tuple[str, str, str], list[CommitRun]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.started_at):
        runs_of[run.commit, run.machine, run.environment].append(run)

    timeline = arrange(_dates(files, runs), project, warnings)
    position_of = {commit.hash: position for position, commit in enumerate(timeline.commits)}
    results = [
        CommitResult(
            position_of[file.commit],
            file,
            runs_of.get((file.commit, file.machine, file.environment), []),
            timeline.side_branches.get(file.commit, ""),
        )
        for file in files
        if file.commit in position_of
    ]
    groups = find_groups(results)
    problems = {each.file.commit: each.problem for each in results if each.problem}
    problems |= {each[-1].commit: each[-1].problem for each in runs_of.values() if each[-1].problem}
    warnings += _ending_in_failure(groups)
    suite = SuiteInfo.of(read_entries(directory, warnings), project, timeline, warnings)
    cases = {index: case for case, index in reader.cases.items() if bench.matches(str(case))}
    series = [each for group in groups for each in series_of(group, cases, suite)]
    return History(
        timeline,
        sorted(series, key=lambda each: each.key),
        warnings,
        _last_measured(groups),
        {commit: problem for commit, problem in problems.items() if commit in position_of},
    )


def _read_files(directory: Path, reader: ResultReader, warnings: list[str]) -> list[ResultFile]:
    paths = sorted(directory.glob("*/*.json"))
    _refuse_a_near_miss(directory, paths)
    files = []
    with _collector_paused():
        for path in paths:
            if path.name != "machine.json" and not path.name.startswith("."):
                try:
                    files.append(reader.read(path))
                except _DAMAGE as error:
                    warnings.append(_damaged(path, error))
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


def _damaged(path: Path, error: Exception) -> str:
    if isinstance(error, ValidationError):
        cause = first_problem(error)
    else:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return f"{path} is left out: it is damaged, or not asv's ({cause})"


def _dates(files: list[ResultFile], runs: list[CommitRun]) -> dict[str, tuple[float, float]]:
    """A commit that gave no file has no date of its own; the time of its run stands in."""
    dates = {run.commit: (run.started_at, run.started_at) for run in runs if run.problem}
    for file in sorted(files, key=lambda file: -file.started_at):
        dates[file.commit] = ((file.header.date or 0) / 1000, file.started_at)
    return dates


def _ending_in_failure(groups: list[ResultGroup]) -> list[str]:
    """Such commits raise no alert for each benchmark, and must not pass unseen."""
    return [
        f"on {group.machine}, the newest commit {format_commit(last.file.commit)} could not be "
        f"measured: {last.problem}"
        for group in groups
        if (last := group.results[-1]).problem and not group.retired
    ]


def _last_measured(groups: list[ResultGroup]) -> dict[str, float]:
    latest: dict[str, float] = {}
    for group in groups:
        started = max(each.file.started_at for each in group.results)
        if not group.retired and started > latest.get(group.machine, 0):
            latest[group.machine] = started
    return latest

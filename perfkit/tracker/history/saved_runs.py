"""Turns the runs that pytest-benchmark saved into asv's results."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from perfkit.tracker.formatting import format_count
from perfkit.tracker.in_benchmark.perfkit_worker.pytest_names import split_node_id

STORAGE_FOLDER = ".benchmarks"
_COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_DIRTY = "made with uncommitted edits, which no commit can be blamed for"
_UNVERSIONED = "made outside a repository, so that no commit is known"


class _Statistics(BaseModel):
    median: float = Field(ge=0, allow_inf_nan=False)


class _SavedBenchmark(BaseModel):
    fullname: str = Field(min_length=1)
    stats: _Statistics


class _CommitInfo(BaseModel):
    id: str
    time: datetime | None = None
    dirty: bool = False


class _MachineInfo(BaseModel):
    node: str = ""
    system: str = ""
    python_implementation: str = ""
    python_version: str = ""
    cpu: dict[str, Any] = {}

    @property
    def environment(self) -> str:
        series = ".".join(self.python_version.split(".")[:2])
        return "-".join(filter(None, [self.system, self.python_implementation, series]))

    @property
    def cpu_model(self) -> str:
        return str(self.cpu.get("brand_raw") or self.cpu.get("brand") or "")


class _SavedRun(BaseModel):
    machine_info: _MachineInfo
    commit_info: _CommitInfo
    benchmarks: list[_SavedBenchmark]
    datetime: datetime


def is_saved_run(document: dict[str, Any]) -> bool:
    return "machine_info" in document or "commit_info" in document


class SavedRuns:
    """Several runs of a commit on one machine count as their median."""

    def __init__(self) -> None:
        self.entries: dict[str, dict[str, Any]] = {}
        """What benchmarks.json would hold."""
        self._runs: dict[tuple[str, ...], list[_SavedRun]] = defaultdict(list)
        self._left_out: dict[str, list[Path]] = defaultdict(list)

    def add(self, path: Path, document: dict[str, Any]) -> None:
        run = _SavedRun.model_validate(document)
        machine, commit = run.machine_info, run.commit_info
        if not _COMMIT_ID.fullmatch(commit.id.lower()):
            self._left_out[_UNVERSIONED].append(path)
        elif commit.dirty:
            self._left_out[_DIRTY].append(path)
        elif run.benchmarks:
            key = machine.node or "unknown", machine.environment, machine.cpu_model
            self._runs[*key, commit.id.lower()].append(run)

    def warnings(self) -> Iterator[str]:
        for reason, paths in self._left_out.items():
            yield f"left out {format_count(len(paths), 'saved run')} {reason}, such as {paths[0]}"

    def results(self) -> Iterator[tuple[dict[str, Any], str]]:
        """Yield each commit's result in asv's second format, with the name of its machine."""
        for (node, environment, cpu, commit), runs in self._runs.items():
            first = min(runs, key=lambda run: _milliseconds(run.datetime))
            started_at, machine = _milliseconds(first.datetime), first.machine_info
            rows = {
                name: [values, params, started_at] for name, values, params in self._medians(runs)
            }
            document = {
                "version": 2,
                "commit_hash": commit,
                "date": _milliseconds(first.commit_info.time or first.datetime),
                "env_name": environment,
                "python": machine.python_version,
                "params": {"cpu": cpu, "num_cpu": machine.cpu.get("count")},
                "result_columns": ["result", "params", "started_at"],
                "results": rows,
            }
            yield document, node

    def _medians(self, runs: list[_SavedRun]) -> Iterator[tuple[str, list[float], list[list[str]]]]:
        found: dict[str, dict[tuple[str, ...], list[float]]] = defaultdict(dict)
        for benchmark in (each for run in runs for each in run.benchmarks):
            name, case = split_node_id(benchmark.fullname)
            found[name].setdefault(tuple(case), []).append(benchmark.stats.median)
        for name, cases in found.items():
            ids = [case[0] for case in cases if case]
            values = [statistics.median(each) for case, each in cases.items() if case or not ids]
            entry = self.entries.setdefault(name, {"unit": "seconds", "params": []})
            if ids:
                known = dict.fromkeys([*(entry["params"] or [[]])[0], *ids])
                entry |= {"params": [list(known)], "param_names": ["id"]}
            yield name, values, [ids] if ids else []


def _milliseconds(moment: datetime) -> float:
    """Old versions wrote UTC without a zone."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000

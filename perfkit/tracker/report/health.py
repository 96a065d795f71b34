"""Whether the measuring itself is well: when it last ran, and what failed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from perfkit.tracker.formatting import format_count
from perfkit.tracker.history.series import History
from perfkit.tracker.storage.tables import CommitRun, Night

STALE_AFTER_DAYS = 2


@dataclass(frozen=True)
class Notice:
    headline: str
    advice: str
    shown_after: float = 0.0
    """A report is read later than it is built, so a notice may wait for its time."""


@dataclass(frozen=True)
class RunFailure:
    commit: str
    machine: str
    benchmark: str | None
    """None where nothing could be measured."""
    reason: str


@dataclass(frozen=True)
class Machine:
    name: str
    series: int
    last_run: float | None


@dataclass(frozen=True)
class Health:
    last_run: float | None
    notices: list[Notice]
    machines: list[Machine]
    failures: list[RunFailure]
    """Newest first, as are the nights."""
    nights: list[Night]


def assess(history: History, runs: list[CommitRun], nights: list[Night]) -> Health:
    nights = sorted(nights, key=lambda night: -night.started_at)
    times = [
        *history.last_measured.values(),
        *(night.ended_at or night.started_at for night in nights),
    ]
    last_run = max(times, default=None)
    counts = Counter(series.key.machine for series in history.series if not series.retired)
    machines = [Machine(name, n, history.last_measured.get(name)) for name, n in counts.items()]
    notices = list(_notices(history, nights[0] if nights else None, last_run))
    return Health(last_run, notices, machines, list(_failures(runs)), nights)


def _notices(history: History, night: Night | None, last_run: float | None) -> Iterator[Notice]:
    if last_run:
        yield Notice(
            f"Stale: nothing has run for over {STALE_AFTER_DAYS} days.",
            "Check the job that runs the benchmarks.",
            shown_after=last_run + STALE_AFTER_DAYS * 86_400,
        )
    if night and not night.measured and (night.failed or night.postponed):
        failed = f"{format_count(len(night.failed), 'commit')} failed."
        yield Notice(
            "The last run measured nothing.", failed if night.failed else "Raise --budget."
        )
    elif night and night.failed:
        failed = format_count(len(night.failed), "commit")
        yield Notice(f"{failed} could not be measured in the last run.", "")
    elif history.commits and not _has_values_at_newest(history):
        yield Notice("The run on the newest commit measured nothing.", "")
    if history.warnings:
        problems = format_count(len(history.warnings), "problem")
        yield Notice(f"{problems} in reading the results.", "The rest is shown.")


def _has_values_at_newest(history: History) -> bool:
    return any(series.positions[-1] == len(history.commits) - 1 for series in history.series)


def _failures(runs: list[CommitRun]) -> Iterator[RunFailure]:
    """Only a commit's latest run counts, since a rerun may have mended it."""
    ordered = sorted(runs, key=lambda run: run.started_at)
    latest = {(run.commit, run.machine, run.environment): run for run in ordered}
    for run in sorted(latest.values(), key=lambda run: -run.started_at):
        if run.problem:
            yield RunFailure(run.commit, run.machine, None, run.problem)
        for benchmark, reason in run.failures.items():
            yield RunFailure(run.commit, run.machine, benchmark, reason)

"""Whether each machine is measuring as it should. The pages, the summary and `alerts` share it."""

import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

from perfkit.tracker.formatting import format_commit, format_count, format_moment, last_line
from perfkit.tracker.history.machines import DAY, Machine
from perfkit.tracker.history.series import History
from perfkit.tracker.storage.tables import Night

_HOUR = DAY / 24


@dataclass(frozen=True)
class Notice:
    machine: str
    headline: str
    advice: str
    is_stopped: bool = True
    """Whether the machine has stopped giving values, so that regressions would go unseen."""
    shown_after: float = 0.0
    """A report is read later than it is built, so a notice may wait for its time."""

    def __str__(self) -> str:
        return f"{self.headline} {self.advice}".rstrip()


def notices(history: History, now: float | None = None) -> list[Notice]:
    """The notices of all machines that are not retired; with `now`, only those due by then."""
    found = (each for machine in history.machines.values() for each in _notices(machine))
    due = (each for each in found if now is None or each.shown_after <= now)
    return sorted(due, key=lambda notice: not notice.is_stopped)


def outcome(night: Night) -> str:
    """`running`, `killed`, `failed` or `done`."""
    if night.ended_at is None:
        return "running" if time.time() < given_up_at(night) else "killed"
    return "failed" if night.problem or (night.failed and not night.measured) else "done"


def given_up_at(night: Night) -> float:
    """When a night that has not ended is taken to have been killed."""
    if night.host == socket.gethostname() and not _is_alive(night):
        return night.started_at
    # A first build, or waiting for another perfkit, does not count against the budget.
    return night.started_at + (2 * night.budget + _HOUR if night.budget else 12 * _HOUR)


def failed_nights(machine: Machine) -> list[Night]:
    """The machine's newest nights that failed or were killed, oldest first."""
    streak: list[Night] = []
    for night in machine.nights:
        if outcome(night) != "running":
            streak = [] if outcome(night) == "done" else [*streak, night]
    return streak


def _is_alive(night: Night) -> bool:
    try:
        process = psutil.Process(night.pid)
        # A process that started later has only inherited the number.
        return process.create_time() < night.started_at + 2 and process.status() != "zombie"
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return True


def _notices(machine: Machine) -> Iterator[Notice]:
    name, last = machine.name, machine.nights[-1] if machine.nights else None
    if machine.retired:
        return
    broken = (last.failed_environments if last else {}) or machine.failing_environments
    streak = failed_nights(machine)
    if broken and (not streak or streak[-1].failed_environments):
        reasons = "; ".join(f"{at}: {last_line(why)}" for at, why in broken.items())
        headline = f"On {name}, {format_count(len(broken), 'environment')} could not be measured."
        yield Notice(name, headline, reasons, False)
    elif streak:
        since = format_moment(streak[0].started_at)
        what = f"The last {len(streak)} nightlies" if len(streak) > 1 else "The last nightly"
        verb = "failed" if len(streak) > 1 or streak[-1].ended_at else "was killed"
        when = f"since {since}" if len(streak) > 1 else f"started {since}"
        yield Notice(name, f"{what} on {name} {verb} ({when}).", _reason(streak[-1], machine))
    elif machine.failing:
        (first, _), (_, reason) = machine.failing[0], machine.failing[-1]
        commits = len(machine.failing)
        what = f"newest {commits} commits, since" if commits > 1 else "newest commit,"
        headline = f"On {name}, the {what} {format_commit(first)}, could not be measured."
        yield Notice(name, headline, last_line(reason))
    elif last and last.ended_at and last.postponed and not last.measured:
        yield Notice(name, f"The last nightly on {name} measured nothing.", "Raise --budget.")
    elif last and last.failed:
        failed = format_count(len(last.failed), "commit")
        yield Notice(name, f"{failed} could not be measured on {name} last night.", "", False)
    if last and last.unreached:
        count, more = format_count(len(last.unreached), "benchmark"), len(last.unreached) > 3
        advice = f"The next takes these first: {', '.join(last.unreached[:3])}{', …' * more}"
        yield Notice(
            name, f"The last nightly on {name} had no time to pair {count}.", advice, False
        )
    if last and last.unpaired:
        count = format_count(len(last.unpaired), "benchmark")
        headline = f"The last nightly on {name} could not judge {count} by pairs."
        yield Notice(name, headline, format_unpaired(last.unpaired), False)
    if last and outcome(last) == "running":
        yield unfinished(last, name)
    elif machine.last_run:
        took = (last.ended_at or last.started_at) - last.started_at if last else 0
        yield Notice(
            name,
            f"Nothing has run on {name} since {format_moment(machine.last_run)}.",
            f"A run was due within {format_days(machine.interval)}; check the job that starts it.",
            shown_after=machine.last_run + 1.1 * machine.interval + took,
        )


def unfinished(night: Night, name: str) -> Notice:
    return Notice(
        name,
        f"The nightly that started on {name} at {format_moment(night.started_at)} has not ended.",
        "It was killed, or it hangs.",
        shown_after=given_up_at(night),
    )


def failure(night: Night) -> Notice:
    headline = (
        f"The last nightly on {night.machine} failed (started {format_moment(night.started_at)})."
    )
    return Notice(night.machine, headline, last_line(night.problem or ""))


def format_unpaired(reasons: dict[str, str]) -> str:
    """Each of the first few reasons once, with the first benchmark that it holds for."""
    first = {last_line(why): name for name, why in reversed(reasons.items())}
    return "; ".join(f"{name}: {why}" for why, name in [*first.items()][:-4:-1])


def _reason(night: Night, machine: Machine) -> str:
    if night.ended_at is None:
        return "Check the time limit and the memory of the job that runs it."
    if night.problem or not machine.failing:
        return last_line(night.problem or "No commit could be measured.")
    (first, _), (_, reason) = machine.failing[0], machine.failing[-1]
    count = format_count(len(machine.failing), "commit")
    return f"{count} since {format_commit(first)} gave nothing: {last_line(reason)}"


def format_days(seconds: float) -> str:
    return format_count(round(seconds / DAY), "day")

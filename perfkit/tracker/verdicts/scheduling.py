"""Shares a budget among trials, by measuring the unsettled ones in rounds."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

from perfkit.tracker.budget import Deadline
from perfkit.tracker.measuring.executor import Executor, completed
from perfkit.tracker.measuring.tasks import Task
from perfkit.tracker.processes import SECONDS_BETWEEN_REPORTS
from perfkit.tracker.verdicts.trial import Trial

log = logging.getLogger(__name__)

# A gate or a night asks whether anything is worse, and waits no longer to learn if it is better.
PATIENCE = 10
# A change right at the threshold never settles, and must not use up a whole budget.
MOST_PAIRS = 40


def run_trials(
    executor: Executor,
    trials: list[Trial],
    deadline: Deadline,
    enough: Callable[[], bool] = lambda: False,
    most_pairs: float = math.inf,
    is_done: Callable[[Trial], bool] = lambda trial: trial.is_settled,
) -> None:
    """Measure until every trial is done or has its most pairs, time is up, or `enough`."""
    reported_at = time.monotonic()

    def unsettled(among: Iterable[Trial]) -> list[Trial]:
        is_over = deadline.passed or enough()
        return [at for at in among if not (is_over or is_done(at) or len(at.pairs) >= most_pairs)]

    def measure_round(due: list[Trial]) -> None:
        nonlocal reported_at
        waiting, since = due.copy(), time.monotonic()

        def take() -> tuple[Trial, Task[Any]] | None:
            is_over = not waiting or deadline.passed or enough()
            return None if is_over else (waiting[0], waiting.pop(0).task)

        for trial, outcome in completed(executor, take):
            trial.add(outcome)
            now = time.monotonic()
            trial.seconds, since = trial.seconds + now - since, now
            if now - reported_at > SECONDS_BETWEEN_REPORTS:
                reported_at = now
                log.info("%s", _status(trials, deadline))

    while due := unsettled(trials):
        # One run settles a counter, so a short budget is best spent there.
        due.sort(key=lambda each: (not each.benchmark.declaration.exact, each.exposure != "runs"))
        started = time.monotonic()
        measure_round(due)
        # A large suite has time for few rounds, too few to prove anything by even shares.
        # So those likeliest to have regressed share as much time again.
        rank = max([1, *map(_priority, unsettled(due))])
        favoured = unsettled(each for each in due if _priority(each) == rank)
        share = (time.monotonic() - started) / max(len(favoured), 1)
        limits = [(each, each.seconds + share) for each in favoured]
        while due := unsettled(
            each for each, most in limits if each.seconds < most and _priority(each) >= rank
        ):
            measure_round(due)


def is_answered(trial: Trial) -> bool:
    """Whether a trial has had its due. One whose estimate is past the threshold gets twice that."""
    judged = trial.judgement
    looks_moved = abs(judged.change) > judged.band and not (trial.note or trial.has_moved)
    if looks_moved and not trial.rule.exact:
        return len(trial.pairs) >= 2 * MOST_PAIRS
    return trial.is_settled or len(trial.pairs) >= MOST_PAIRS


def _priority(trial: Trial) -> int:
    """Rank edited code that looks worse over other edited code, and that over the rest."""
    return 0 if trial.exposure != "runs" else 1 + trial.looks_worse


def _status(trials: list[Trial], deadline: Deadline) -> str:
    settled = sum(trial.is_settled for trial in trials)
    pairs = sum(len(trial.pairs) for trial in trials)
    left = max(deadline.remaining, 0)
    status = f"  {settled} of {len(trials)} settled after {pairs} pairs"
    return f"{status}; {left:.0f} s left" if math.isfinite(left) else status

"""Shares a budget among trials, by measuring the unsettled ones in rounds."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any

from perfkit.tracker.budget import Deadline
from perfkit.tracker.footprints.exposure import Exposure
from perfkit.tracker.measuring.executor import Executor, completed
from perfkit.tracker.measuring.tasks import Task
from perfkit.tracker.processes import SECONDS_BETWEEN_REPORTS
from perfkit.tracker.verdicts.trial import Trial

log = logging.getLogger(__name__)

# A gate or a night asks whether anything is worse, and waits no longer to learn if it is better.
PATIENCE = 10
# A change right at the threshold never settles, and must not use up a whole budget.
MOST_PAIRS = 40
# A change that slows one process in five then shows in 19 comparisons of 20.
LEAST_PAIRS = 14
# While others are still being traced, the exposed benchmarks are timed for this share as long.
_EARLY_TIMING_SHARE = 1 / 3
_TRACING_SPELL_SECONDS = 5.0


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
    # Only this machine has lanes, and they share the two builds that it keeps.
    is_one_range = len({(trial.before, trial.after) for trial in trials}) == 1
    at_once = getattr(executor, "lanes", 1) if is_one_range else 1

    def unsettled(among: Iterable[Trial]) -> list[Trial]:
        is_over = deadline.passed or enough()
        return [at for at in among if not (is_over or is_done(at) or len(at.pairs) >= most_pairs)]

    def measure_round(
        due: list[Trial], seconds: float = math.inf, until_exposed: bool = False
    ) -> float:
        """Give each trial one task, or as many as start in `seconds`. Return the time taken."""
        nonlocal reported_at
        waiting, started = due.copy(), time.monotonic()
        since = started

        def take() -> tuple[Trial, Task[Any]] | None:
            is_found = until_exposed and any(each.exposure == "runs" for each in due)
            is_over = not waiting or is_found or since - started > seconds
            is_over = is_over or deadline.passed or enough()
            return None if is_over else (waiting[0], waiting.pop(0).task)

        for trial, outcome in completed(executor, take, at_once):
            trial.add(outcome)
            now = time.monotonic()
            trial.seconds, since = trial.seconds + now - since, now
            if now - reported_at > SECONDS_BETWEEN_REPORTS:
                reported_at = now
                log.info("%s", _status(trials, deadline))
        return time.monotonic() - started

    def having(exposure: Exposure | None) -> list[Trial]:
        return unsettled(each for each in trials if each.exposure == exposure)

    credit = 0.0
    while untraced := having(None):
        is_first = not any(trial.exposure == "runs" for trial in trials)
        untraced.sort(key=lambda each: not each.benchmark.declaration.exact)
        credit += _EARLY_TIMING_SHARE * measure_round(untraced, _TRACING_SPELL_SECONDS, is_first)
        if having(None) and credit >= 0:
            exposed = sorted(having("runs"), key=lambda at: (-_priority(at), len(at.pairs)))
            credit -= measure_round(exposed, credit)

    while due := unsettled(trials):
        # One run settles a counter, so a short budget is best spent there.
        due.sort(key=lambda each: (not each.benchmark.declaration.exact, each.exposure != "runs"))
        taken = measure_round(due)
        # A large suite has time for few rounds, too few to prove anything by even shares.
        # So those likeliest to have regressed share as much time again.
        rank = max([1, *map(_priority, unsettled(due))])
        favoured = unsettled(each for each in due if _priority(each) == rank)
        if len(favoured) == len(unsettled(due)):
            continue
        share = taken / max(len(favoured), 1)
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


def seconds_to_settle(trials: list[Trial]) -> float | None:
    """Guess how long the unsettled trials would take, from what each task has cost so far."""
    costs = [(at.seconds / (len(at.pairs) + 1)) for at in trials if at.pairs]
    traces = [at.seconds for at in trials if at.seconds and not at.pairs]
    if not (costs or traces):
        return None
    traced = [at.exposure != "none" for at in trials if at.exposure]
    pair, exposed = fmean(costs or traces), (sum(traced) + 1) / (len(traced) + 1)
    total = 0.0
    for trial in (each for each in trials if not each.is_settled):
        count = len(trial.pairs)
        # One that is still open after its least pairs often takes as many again.
        needed = max(trial.rule.least_pairs - count, count, 1)
        if trial.exposure is None:
            total += fmean(traces or costs) + exposed * needed * pair
        else:
            total += needed * (trial.seconds / (count + 1) if count else pair)
    return total


def _priority(trial: Trial) -> int:
    """Rank edited code that looks worse over other edited code, and that over the rest."""
    return 0 if trial.exposure != "runs" else 1 + trial.looks_worse


def _status(trials: list[Trial], deadline: Deadline) -> str:
    settled = sum(trial.is_settled for trial in trials)
    pairs = sum(len(trial.pairs) for trial in trials)
    left = max(deadline.remaining, 0)
    status = f"  timing: {settled} of {len(trials)} settled after {pairs} pairs"
    if untraced := sum(at.exposure is None and not at.failure for at in trials):
        unchanged = sum(trial.exposure == "none" for trial in trials)
        status = f"  tracing: {len(trials) - untraced} of {len(trials)}, {unchanged} unchanged"
        status += f"; {pairs} pairs of the others" if pairs else ""
    return f"{status}; {left:.0f} s left" if math.isfinite(left) else status

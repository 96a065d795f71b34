"""Shares a budget among trials, by tracing them and then measuring the unsettled ones in rounds."""

import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from statistics import fmean
from typing import Any

from perfkit.tracker.budget import Deadline
from perfkit.tracker.measuring.executor import Executor, completed
from perfkit.tracker.measuring.tasks import Task
from perfkit.tracker.processes import SECONDS_BETWEEN_REPORTS
from perfkit.tracker.verdicts.tracing_order import TracingOrder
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


def run_trials(
    executor: Executor,
    trials: list[Trial],
    deadline: Deadline,
    enough: Callable[[], bool] = lambda: False,
    most_pairs: float = math.inf,
    is_done: Callable[[Trial], bool] = lambda trial: trial.is_settled,
) -> None:
    """Measure until every trial is done or has its most pairs, time is up, or `enough`."""
    # Only this machine has lanes, and they share the two builds that it keeps.
    is_one_range = len({(trial.before, trial.after) for trial in trials}) == 1
    lanes = getattr(executor, "lanes", 1) if is_one_range else 1
    schedule = _Schedule(trials, is_done, most_pairs, lanes)
    turns = itertools.chain(schedule.trace(), schedule.time())

    def take() -> tuple[Trial, Task[Any]] | None:
        if deadline.passed or enough() or (trial := next(turns, None)) is None:
            return None
        schedule.running[id(trial)] += 1
        return trial, trial.task

    reported_at = since = time.monotonic()
    for trial, outcome in completed(executor, take, lanes):
        now = time.monotonic()
        schedule.add(trial, outcome, now - since)
        since = now
        if now - reported_at > SECONDS_BETWEEN_REPORTS:
            reported_at = now
            log.info("%s", _status(trials, deadline))


class _Schedule:
    """Its generators give the trial whose turn it is, or None to wait for a running task."""

    def __init__(
        self, trials: list[Trial], is_done: Callable[[Trial], bool], most_pairs: float, lanes: int
    ) -> None:
        self._trials, self._is_done = trials, is_done
        self._most_pairs, self._lanes = most_pairs, lanes
        self.running = Counter[int]()
        self._spent = 0.0
        self._credit = 0.0
        """How long the exposed benchmarks may be timed before tracing goes on."""
        self._exposed = [each for each in trials if each.exposure == "runs"]
        self._tracing = TracingOrder(self._open(at for at in trials if at.exposure is None))

    def add(self, trial: Trial, outcome: Future[Any], seconds: float) -> None:
        is_trace, is_suspect = trial.exposure is None, _is_suspect(trial)
        self.running -= Counter([id(trial)])
        trial.add(outcome)
        trial.seconds += seconds
        self._spent += seconds
        if is_trace:
            self._credit += _EARLY_TIMING_SHARE * seconds
            self._exposed += [trial] * (trial.exposure == "runs")
            self._tracing.add(trial, seconds)
        else:
            self._credit -= seconds * (_EARLY_TIMING_SHARE if is_suspect else 1)

    def trace(self) -> Iterator[Trial | None]:
        while self._tracing.waiting:
            trial = self._tracing.next_of_setup()
            yield trial or self._early_pair() or self._tracing.next()

    def _early_pair(self) -> Trial | None:
        """One that is about to prove a regression has all the time, since that is the answer."""
        exposed = list(filter(self._can_start, self._open(self._exposed)))
        if nearly := list(filter(_is_nearly_proven, exposed)):
            return max(nearly, key=lambda each: len(each.pairs))
        if self._credit < 0:
            return None
        return min(exposed, key=lambda at: (not _is_suspect(at), len(at.pairs)), default=None)

    def time(self) -> Iterator[Trial | None]:
        while (due := self._open(self._trials)) or self.running:
            # One run settles a counter, so a short budget is best spent there.
            due.sort(key=lambda at: (not at.benchmark.declaration.exact, at.exposure != "runs"))
            started = self._spent
            yield from self._round(due)
            # A large suite has time for few rounds, too few to prove anything by even shares.
            # So those likeliest to have regressed share as much time again.
            due = self._open(due)
            rank = max([1, *map(_priority, due)])
            favoured = [each for each in due if _priority(each) == rank]
            if len(favoured) == len(due):
                continue
            share = (self._spent - started) / max(len(favoured), 1)
            limits = [(each, each.seconds + share) for each in favoured]
            while due := self._open(
                each for each, most in limits if each.seconds < most and _priority(each) >= rank
            ):
                yield from self._round(due)

    def _round(self, due: list[Trial]) -> Iterator[Trial | None]:
        if not any(map(self._can_start, due)):
            yield None
        else:
            yield from (each for each in due if self._is_open(each) and self._can_start(each))

    def _open(self, among: Iterable[Trial]) -> list[Trial]:
        return list(filter(self._is_open, among))

    def _is_open(self, trial: Trial) -> bool:
        return not (self._is_done(trial) or len(trial.pairs) >= self._most_pairs)

    def _can_start(self, trial: Trial) -> bool:
        """Once a trial has a pair, it may have more in several lanes, unless that is wasteful."""
        running, rule = self.running[id(trial)], trial.rule
        if not running:
            return True
        is_due_to_end = len(trial.pairs) + running in (rule.least_pairs, self._most_pairs)
        is_noisy = not (rule.exact or rule.counted)
        return is_noisy and bool(trial.pairs) and running < self._lanes and not is_due_to_end


def _is_suspect(trial: Trial) -> bool:
    return trial.looks_worse and len(trial.pairs) < LEAST_PAIRS


def _is_nearly_proven(trial: Trial) -> bool:
    """Whether it is surely worse by its own interval, and seems far past the threshold."""
    low, high = trial.bounds
    is_far = trial.looks_worse and abs(trial.change) > 2 * trial.judgement.band
    return is_far and low * high > 0 and len(trial.pairs) < MOST_PAIRS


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
    traced = [at.exposure not in ("none", None) for at in trials if at.exposure or at.failure]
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

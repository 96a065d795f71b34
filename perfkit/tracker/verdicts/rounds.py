"""Shares a budget among trials: a pair for each unsettled one in turn."""

import time
from collections.abc import Callable

from perfkit.tracker.budget import Deadline
from perfkit.tracker.measuring.pair_source import PairSource
from perfkit.tracker.verdicts.trial import Trial

_SECONDS_BETWEEN_REPORTS = 5.0


def run_trials(
    source: PairSource,
    trials: list[Trial],
    deadline: Deadline,
    progress: Callable[[str], None],
    enough: Callable[[], bool] = lambda: False,
) -> None:
    """Measure until every trial is settled, the time is up, or `enough` says so after a round."""
    # Counters go first: one run settles them, so a short budget is best spent there.
    ordered = sorted(trials, key=lambda trial: not trial.benchmark.declaration.exact)
    last_report = time.monotonic()
    while (unsettled := [trial for trial in ordered if not trial.is_settled]) and not enough():
        source.foresee([trial.request for trial in unsettled])
        for trial in unsettled:
            if deadline.passed:
                return
            trial.measure(source)
            if time.monotonic() - last_report > _SECONDS_BETWEEN_REPORTS:
                last_report = time.monotonic()
                progress(_status(trials, deadline))


def _status(trials: list[Trial], deadline: Deadline) -> str:
    settled = sum(trial.is_settled for trial in trials)
    pairs = sum(len(trial.pairs) for trial in trials)
    left = max(deadline.remaining, 0)
    return f"  {settled} of {len(trials)} settled after {pairs} pairs; {left:.0f} s left"

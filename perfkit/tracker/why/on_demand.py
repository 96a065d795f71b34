"""`perfkit profile`: the why of one benchmark, between any two revisions."""

import logging
import math
from dataclasses import dataclass

from perfkit.errors import PerfkitError
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision, Unmeasurable
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.suite import Benchmark
from perfkit.tracker.storage.records import Comparison, Why
from perfkit.tracker.verdicts.request import Request, caveats, sides_of
from perfkit.tracker.verdicts.scheduling import run_trials
from perfkit.tracker.verdicts.trial import start_trials
from perfkit.tracker.why.explanation import explain

log = logging.getLogger(__name__)

_MOST_PAIRS = 30
_MEASURING_SHARE = 0.3


@dataclass(frozen=True)
class ProfileResult:
    labels: tuple[str, str]
    """The two sides, as they were asked for."""
    comparison: Comparison
    """The paired runs, without the profiler, that give the profile its scale."""
    why: Why


def run_profile(session: Session, base: str, head: str | None, request: Request) -> ProfileResult:
    (before, after), labels = sides_of(session, base, head, request)
    try:
        session.suite(before)
        benchmark = _the_benchmark(session, after, request)
    except Unmeasurable as error:
        label = labels[error.revision != before]
        raise PerfkitError(error.explain(label, "mend that first")) from None
    caveats(session, request, before, after, [benchmark])
    log.info("comparing %s", benchmark.name)
    (trial,) = start_trials(before, after, [benchmark])
    # The first pair may have to build, and is taken whatever the budget.
    run_trials(session.executor, [trial], Deadline(math.inf), most_pairs=1)
    deadline = Deadline.after(request.seconds)
    run_trials(session.executor, [trial], deadline.share(_MEASURING_SHARE), most_pairs=_MOST_PAIRS)
    if trial.failure:
        raise PerfkitError(
            f"{benchmark.name} gives no value {trial.failure.where_and_why}; "
            "choose commits at which it runs"
        )
    why = explain(session, trial, deadline)
    return ProfileResult(labels, trial.comparison(), why)


def _the_benchmark(session: Session, revision: Revision, request: Request) -> Benchmark:
    """A whole name wins over the longer ones that it also matches."""
    matched = session.suite(revision).select(request.selection)
    pattern = request.selection.pattern
    named = [each for each in matched if f".{each.name}".endswith(f".{pattern}")] or matched
    chosen = [each for each in named if each.is_timed or each.is_peak_memory]
    if session.project.settings.command:
        chosen = [each for each in chosen if each.is_timed]
    if not chosen:
        raise PerfkitError(
            f"{named[0].name} has no profile; choose a benchmark of time or of peak memory"
        )
    if len(chosen) > 1:
        names = ", ".join(each.name for each in chosen[:4]) + ", …" * (len(chosen) > 4)
        raise PerfkitError(f"a profile is of one benchmark; choose with --bench from {names}")
    return chosen[0]

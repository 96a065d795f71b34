"""Compare every benchmark at two revisions, and sum up the verdicts."""

import logging
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Unmeasurable
from perfkit.tracker.formatting import format_count, format_packages
from perfkit.tracker.gate.likeliest import likeliest_first
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.suite import ListedSuite
from perfkit.tracker.measuring.tasks import MAX_WATCH_SECONDS, RunAlone
from perfkit.tracker.storage.records import Comparison, PackageChange, Verdict
from perfkit.tracker.verdicts.request import Request, caveats, sides_of
from perfkit.tracker.verdicts.scheduling import LEAST_PAIRS, PATIENCE, run_trials, seconds_to_settle
from perfkit.tracker.verdicts.trial import Trial, start_trials
from perfkit.tracker.why.explanation import explain_regressions
from perfkit.tracker.why.sources import Sources

log = logging.getLogger(__name__)

_WORST_FIRST: list[Verdict] = ["regression", "inconclusive", "improvement", "same"]
# A large suite's benchmarks share this much of the budget for the later calls of their traces.
_WATCHING_SHARE = 0.15
_MIN_WATCH_SECONDS = 0.1
# A regression's interval is narrowed to this share of its size, for as long as this.
_WANTED_WIDTH = 0.2
_NARROWING_SECONDS = 5.0


@dataclass(frozen=True)
class CompareResult:
    base: str
    head: str | None
    """None for the working tree."""
    verdict: Verdict
    """The worst among the benchmarks that are not muted."""
    benchmarks: list[Comparison]
    """Worst first."""
    skipped: dict[str, str]
    """Why each benchmark that has nothing to be compared with was left out."""
    bound: float | None
    """No benchmark is worse by more than this factor, with 95% confidence; None if unknown."""
    packages: list[PackageChange]
    """What differs between the two sides' packages."""
    labels: tuple[str, str]
    """The two sides, as they were asked for."""
    warnings: list[str]
    seconds_needed: float | None = None
    """About how much more budget the unsettled benchmarks need, if there are any."""


def run_gate(
    session: Session,
    base: str,
    head: str | None,
    request: Request,
    *,
    fail_fast: bool = False,
    muted: Collection[str] = (),
) -> CompareResult:
    (before, after), labels = sides_of(session, base, head, request)
    is_built = request.package or session.matrix.find(after.environment).built
    log.info("%s %s and %s", "building" if is_built else "checking out", *labels)
    try:
        old, new = session.suite(before), session.suite(after)
    except Unmeasurable as error:
        label = labels[error.revision != before]
        raise PerfkitError(error.explain(label, "mend that and compare again")) from None
    both = ListedSuite(old.benchmarks | new.benchmarks, new.import_errors, new.skipped)
    chosen = both.select(request.selection)
    if packages := session.package_changes(before, after):
        log.info("the packages differ: %s", format_packages(packages))
    warnings = caveats(session, request, before, after, chosen)
    may_be_unchanged = not packages and before[1:] == after[1:]
    settings: dict[str, Any] = {
        "metric": request.metric,
        "exposure": None if may_be_unchanged else "loads",
    }
    if may_be_unchanged:
        chosen = likeliest_first(
            chosen, Sources(session.repository, before.commit, after.commit, {})
        )
    watching = max(_WATCHING_SHARE * request.seconds / len(chosen), _MIN_WATCH_SECONDS)
    watching = 0.0 if request.measure_all else min(watching, MAX_WATCH_SECONDS)
    settings |= {"watch_seconds": watching, "least_pairs": LEAST_PAIRS}
    trials = start_trials(before, after, chosen, request.threshold, patience=PATIENCE, **settings)
    log.info("comparing %s", format_count(len(trials), "benchmark"))
    deadline = Deadline.after(request.seconds)
    if request.measure_all:
        run_trials(session.executor, trials, deadline.share(_WATCHING_SHARE), is_done=_is_traced)
        trials = [trial.timed_anyway() for trial in trials]
    heeded = [trial for trial in trials if trial.benchmark.name not in muted]

    def has_failed() -> bool:
        for trial in heeded:
            if trial.failure and trial.failure.stage == "refused":
                raise PerfkitError(f"{trial.benchmark.name} is refused: {trial.failure.reason}")
        return fail_fast and any(trial.verdict == "regression" for trial in heeded)

    run_trials(session.executor, heeded, deadline, has_failed)
    # A muted benchmark is often one that never settles.
    run_trials(session.executor, trials, deadline, has_failed, most_pairs=LEAST_PAIRS)
    has_failed()
    regressed = [trial for trial in heeded if trial.verdict == "regression" and trial.pairs]
    narrowing = Deadline.after(min(_NARROWING_SECONDS, deadline.remaining))
    run_trials(session.executor, regressed, narrowing, most_pairs=LEAST_PAIRS, is_done=_is_narrow)
    run_trials(session.executor, regressed, deadline)  # A further pair may have reopened one.
    if all(_is_uncomparable(trial) for trial in trials):
        first = trials[0].comparison()
        raise PerfkitError(
            f"no benchmark could be compared ({first.benchmark} {first.note}); "
            "mend the suite, or choose others with --bench"
        )

    skipped = {
        trial.benchmark.name: trial.failure.where_and_why
        for trial in trials
        if trial.failure and _has_no_counterpart(session, trial)
    }
    skipped |= {
        module: f"skips itself on both sides: {reason}"
        for module, reason in new.skipped.items()
        if module in old.skipped and request.selection.matches(module)
    }
    whys = explain_regressions(session, heeded, deadline)
    compared = [
        trial.comparison().model_copy(
            update={"packages": packages, "muted": name in muted, "why": whys.get(name)}
        )
        for trial in trials
        if (name := trial.benchmark.name) not in skipped
    ]
    unlisted = _unlisted_modules(both, request)
    compared = sorted([*compared, *unlisted], key=_rank)
    worst = [trial.worst_ratio for trial in heeded if trial.benchmark.name not in skipped]
    return CompareResult(
        base=before.commit,
        head=None if labels[1] == "the working tree" else after.commit,
        verdict=next((each.verdict for each in compared if not each.muted), "same"),
        benchmarks=compared,
        skipped=skipped,
        bound=None if unlisted or None in worst else max(filter(None, worst), default=1.0),
        packages=packages,
        labels=labels,
        warnings=warnings,
        seconds_needed=seconds_to_settle(heeded) or None,
    )


def _is_traced(trial: Trial) -> bool:
    return trial.exposure is not None or trial.failure is not None


def _is_narrow(trial: Trial) -> bool:
    low, high = trial.bounds
    wanted = _WANTED_WIDTH * min(abs(trial.change), 1.0) if trial.is_relative else math.inf
    return trial.failure is not None or high - low <= wanted


def _is_uncomparable(trial: Trial) -> bool:
    """Whether it failed in a way that says nothing about the change."""
    failure = trial.failure
    is_news = (
        failure
        and failure.stage in ("unproven", "skip", "absent")
        and failure.revision != trial.before
    )
    return bool(failure and not trial.broke and not is_news)


def _rank(comparison: Comparison) -> tuple[bool, int, str]:
    return comparison.muted, _WORST_FIRST.index(comparison.verdict), comparison.benchmark


def _unlisted_modules(suite: ListedSuite, request: Request) -> list[Comparison]:
    """Stand in for the benchmarks of modules that neither side imports, lest they pass unseen."""
    return [
        Comparison.without_pairs(module, f"cannot be imported: {error}")
        for module, error in suite.import_errors.items()
        if request.selection.matches(module)
        and not any(name.startswith(f"{module}.") for name in suite.benchmarks)
    ]


def _has_no_counterpart(session: Session, trial: Trial) -> bool:
    """Tell whether a benchmark is new, or skips itself on both sides. No other failure passes."""
    if not trial.may_be_new:
        return False
    task = RunAlone(revision=trial.after, benchmark=trial.benchmark.name)
    try:
        session.executor.submit(task).result()
    except Unmeasurable as error:
        return error.stage == "skip"
    return True

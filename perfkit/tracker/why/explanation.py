"""The why of a trial. `compare`, `profile`, `bisect` and the nightly all get it from here.

It is an extra: whatever goes wrong with a part of it, the verdict and the other parts stand.
"""

import logging
import math
from collections.abc import Iterable
from statistics import median
from typing import Any

from pydantic import ValidationError

from perfkit.errors import PerfkitError
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Unmeasurable
from perfkit.tracker.extension import extension
from perfkit.tracker.formatting import last_line
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.tasks import DescribeBenchmark, Pair
from perfkit.tracker.settings import first_problem
from perfkit.tracker.storage.records import Details, Profile, Why
from perfkit.tracker.verdicts.scheduling import run_trials
from perfkit.tracker.verdicts.trial import Trial, start_trials
from perfkit.tracker.why.profiling import NoProfile, Profiling

log = logging.getLogger(__name__)

# A verdict may have used the whole budget, and still gets this long for its why.
LEAST_SECONDS = 60.0
_MOST_EXPLAINED = 3
_TIMED_PAIRS = 6


def explain_regressions(
    session: Session, trials: Iterable[Trial], budget: Deadline
) -> dict[str, Why]:
    """Explain the worst few, which share the time. Cases of one function mostly agree."""
    regressed = [each for each in trials if each.verdict == "regression" and not each.failure]
    regressed.sort(key=lambda each: -abs(each.change))
    firsts = {each.benchmark.function: each for each in reversed(regressed)}.values()
    regressed.sort(key=lambda each: not any(each is first for first in firsts))
    deadline = Deadline.after(max(budget.remaining, LEAST_SECONDS))
    profiled = [each for each in regressed if _can_profile(each)][:_MOST_EXPLAINED]
    # A counter has no profile, but may have a graph's view.
    counted = [each for each in regressed if not _can_profile(each)][:_MOST_EXPLAINED]
    whys = {
        each.benchmark.name: explain(session, each, deadline)
        for each in profiled + counted
        if not deadline.passed
    }
    return {name: why for name, why in whys.items() if why.profile or why.graph}


def explain_culprit(session: Session, step: Trial, budget: Deadline) -> Why:
    """`step` is the trial of the culprit against its parent, or against the release before it."""
    why = explain(session, step, Deadline.after(max(budget.remaining, LEAST_SECONDS)))
    about = identify(session, step)
    return why.model_copy(update={"author": about.author, "message": about.message})


def identify(session: Session, step: Trial) -> Why:
    """Say what is known of a culprit without running anything."""
    why, commit = _changes(session, step), step.after.commit
    if commit == step.before.commit:
        return why
    about = session.repository.commits([commit])[commit]
    return why.model_copy(update={"author": about.author, "message": about.message})


def explain(session: Session, trial: Trial, deadline: Deadline) -> Why:
    parts: dict[str, Any] = {}
    if _can_profile(trial):
        log.info("profiling %s", trial.benchmark.name)
        parts = _profiled(session, trial, deadline)
    if not trial.failure:
        is_timed = trial.benchmark.is_timed and trial.pairs and not trial.is_counted
        parts["graph"] = _details(session, trial, _typical(trial) if is_timed else None)
    return _changes(session, trial).model_copy(update=parts)


def _changes(session: Session, trial: Trial) -> Why:
    return Why(
        commit=trial.after.commit,
        author="",
        message="",
        files=session.repository.changed_files(trial.after.commit, trial.before.commit),
        packages=session.package_changes(trial.before, trial.after),
    )


def _can_profile(trial: Trial) -> bool:
    benchmark = trial.benchmark
    return not trial.failure and (benchmark.is_timed or benchmark.is_peak_memory)


def _profiled(session: Session, trial: Trial, deadline: Deadline) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    remarks = []
    try:
        if session.project.settings.command and not trial.benchmark.is_timed:
            raise NoProfile("a command's memory is measured only as a whole")
        profiling = Profiling(session, trial, _measured(session, trial, deadline), deadline)
        parts["kernels"], clauses = extension().kernels(
            *profiling.census.probed, profiling.measured
        )
        remarks += [f"Kernels: {'; '.join(clauses)}."] if clauses else []
        parts["functions"], profile, threads = profiling.findings()
        if threads:
            parts["threads"] = threads
            remarks.append("The number of busy threads went from {} to {}.".format(*threads))
    except Exception as error:
        log.debug("the profile failed", exc_info=True)
        reason = error.where_and_why if isinstance(error, Unmeasurable) else str(error)
        summary = f"No profile: {last_line(reason or type(error).__name__).rstrip('.')}."
        profile = Profile(summary=summary, unit=trial.benchmark.unit)
    summary = " ".join([profile.summary, *remarks])
    return parts | {"profile": profile.model_copy(update={"summary": summary})}


def _measured(session: Session, trial: Trial, deadline: Deadline) -> Pair:
    """Give the benchmark's values without the profiler. Counts of instructions are no times."""
    if trial.is_counted:
        [trial] = start_trials(trial.before, trial.after, [trial.benchmark])
        run_trials(session.executor, [trial], deadline.share(0.25), most_pairs=_TIMED_PAIRS)
    if trial.failure:
        raise trial.failure
    if not trial.pairs or not trial.is_relative:
        raise NoProfile("the benchmark gave no value above zero to explain")
    return _typical(trial)


def _typical(trial: Trial) -> Pair:
    before = median(pair.before for pair in trial.pairs)
    return Pair(before, before * math.exp(trial.change) if trial.is_relative else before)


def _details(session: Session, trial: Trial, seconds: Pair | None) -> Details | None:
    descriptions = []
    try:
        for revision in (trial.before, trial.after):
            task = DescribeBenchmark(revision=revision, benchmark=trial.benchmark.name)
            if not (description := session.executor.submit(task).result()):
                return None
            descriptions.append(description)
        return extension().explain(descriptions[0], descriptions[1], seconds)
    except (Unmeasurable, PerfkitError) as error:
        log.warning("describe_benchmark failed at %s: %s", revision, error)
    except ValidationError as error:
        log.warning("describe_benchmark gave bad data: %s", first_problem(error))
    return None

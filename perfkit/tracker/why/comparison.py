"""The why of a comparison, which may span any number of commits."""

from collections.abc import Iterable

from perfkit.tracker.budget import Deadline
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.storage.records import Why
from perfkit.tracker.verdicts.trial import Trial
from perfkit.tracker.why.profiling import MOST_SECONDS, can_profile, profile_trial

_MOST_EXPLAINED = 3


def explain_regressions(session: Session, trials: Iterable[Trial]) -> dict[str, Why]:
    """Profile the worst few, which share the time of one. Cases of one function mostly agree."""
    regressed = [each for each in trials if each.verdict == "regression" and can_profile(each)]
    regressed.sort(key=lambda each: -abs(each.change))
    firsts = {each.benchmark.function: each for each in reversed(regressed)}.values()
    regressed.sort(key=lambda each: not any(each is first for first in firsts))
    deadline = Deadline.after(MOST_SECONDS)
    return {
        each.benchmark.name: explain_trial(session, each, deadline.remaining)
        for each in regressed[:_MOST_EXPLAINED]
        if not deadline.passed
    }


def explain_trial(session: Session, trial: Trial, seconds: float) -> Why:
    functions, profile = profile_trial(session, trial, seconds)
    return Why(
        commit=trial.after.commit,
        author="",
        message="",
        files=session.repository.changed_files(trial.after.commit, trial.before.commit),
        packages=session.package_changes(trial.before, trial.after),
        functions=functions,
        profile=profile,
    )

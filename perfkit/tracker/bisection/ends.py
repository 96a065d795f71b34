"""Checks that the two ends of a bisection are a range, and finds what differs between them."""

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from perfkit.errors import PerfkitError
from perfkit.tracker.bisection.locate import Search
from perfkit.tracker.builds.staging import StagingRepository
from perfkit.tracker.git import DEEPEN, GitError, git
from perfkit.tracker.verdicts.scheduling import run_trials
from perfkit.tracker.verdicts.trial import Trial


class Range(NamedTuple):
    good: str
    bad: str
    aside: str | None = None
    """The good end as it was given, if that lies on another branch and `good` is the merge base."""


def resolve_range(repository: StagingRepository, good_ref: str, bad_ref: str) -> Range:
    good, bad = repository.resolve(good_ref), repository.resolve(bad_ref)
    if good == bad:
        raise PerfkitError(f"{good_ref} and {bad_ref} are one commit; give an older one as GOOD")
    if repository.is_ancestor(good, bad):
        return Range(good, bad)
    if repository.is_ancestor(bad, good):
        raise PerfkitError(
            f"{good_ref} is newer than {bad_ref}; swap them, since the older commit comes first"
        )
    with suppress(GitError):
        return Range(git(repository.path, "merge-base", good, bad).strip(), bad, good)
    if repository.is_shallow():
        raise PerfkitError(f"this shallow clone does not join {good_ref} to {bad_ref}; {DEEPEN}")
    raise PerfkitError(
        f"{good_ref} and {bad_ref} share no history; give two commits of one project"
    )


def most_moved(search: Search, trials: list[Trial]) -> Trial:
    """Choose the trial to bisect: a breakage, else the largest regression, else any change."""

    def has_clear_leader() -> bool:
        rivals = [trial for trial in trials if not _is_known(trial)]
        if not all(trial.pairs for trial in rivals):
            return False
        leader = max(trials, key=_rank)
        return _is_worse(leader) and all(_magnitude(trial) < _magnitude(leader) for trial in rivals)

    # A benchmark that will not settle must leave time to bisect one that has.
    run = partial(run_trials, search.executor, trials, is_done=_is_known)
    run(search.deadline.share(0.4), has_clear_leader)
    run(search.deadline, lambda: any(trial.differs for trial in trials))
    return max(trials, key=_rank)


def _is_known(trial: Trial) -> bool:
    """The ends only have to differ, since the culprit is checked again."""
    return trial.is_settled or trial.differs


def _is_worse(trial: Trial) -> bool:
    return trial.verdict == "regression" or (trial.differs and trial.looks_worse)


def _rank(trial: Trial) -> tuple[bool, bool, bool, bool, bool, float]:
    return (
        _is_worse(trial),
        trial.differs,
        not trial.is_settled,
        trial.note is None or trial.broke,
        trial.exposure != "none",
        _magnitude(trial),
    )


def _magnitude(trial: Trial) -> float:
    if trial.broke:
        return math.inf
    if not trial.pairs:
        return 0.0
    if trial.is_relative:
        return abs(trial.change)
    ratio = trial.comparison().ratio
    return abs(math.log(ratio)) if ratio and ratio > 0 else 1e9

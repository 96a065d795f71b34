"""Profiles the two sides of a trial, until the functions that changed are known."""

import logging
import math
import time
from statistics import median
from typing import NamedTuple

from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Unmeasurable
from perfkit.tracker.formatting import last_line
from perfkit.tracker.measuring.session import Session
from perfkit.tracker.measuring.tasks import Pair, ProfilePair, Stacks
from perfkit.tracker.storage.records import FunctionChange, Profile
from perfkit.tracker.verdicts.scheduling import run_trials
from perfkit.tracker.verdicts.trial import Trial, start_trials
from perfkit.tracker.why.attribution import Attribution
from perfkit.tracker.why.costs import Costs
from perfkit.tracker.why.edits import Edits
from perfkit.tracker.why.flame import flame_graph
from perfkit.tracker.why.summary import summarise

log = logging.getLogger(__name__)

MOST_SECONDS = 60.0
# Beyond this share of its time, a profile goes on only to get its least number of pairs.
_USUAL_SHARE = 0.25
_LEAST_PAIRS = 6
_MOST_PAIRS = 40
_COMPLETE = 0.85
# A pair samples for this many seconds ÷ the size of the change, within the bounds.
_EFFORT = 0.05
_SAMPLING_SECONDS = (0.06, 0.5)
OF_A_COMMAND = "a command runs outside perfkit's Python, so only a suite's benchmarks have one"
_REMEDY = "`perfkit profile` takes a larger --budget"


class ProfileFindings(NamedTuple):
    functions: list[FunctionChange]
    profile: Profile | None


class NoProfile(Exception):
    pass


def can_profile(trial: Trial) -> bool:
    benchmark = trial.benchmark
    return not trial.failure and (benchmark.is_timed or benchmark.is_peak_memory)


def profile_trial(session: Session, trial: Trial, seconds: float = MOST_SECONDS) -> ProfileFindings:
    """A profile is an extra: whatever goes wrong with it, the verdict stands."""
    if not can_profile(trial):
        return ProfileFindings([], None)
    try:
        return _profile(session, trial, Deadline.after(seconds))
    except Unmeasurable as error:
        reason = error.where_and_why
    except Exception as error:
        log.debug("the profile failed", exc_info=True)
        reason = str(error) or type(error).__name__
    summary = f"No profile: {last_line(reason).rstrip('.')}."
    return ProfileFindings([], Profile(summary=summary, unit=trial.benchmark.unit))


def _profile(session: Session, trial: Trial, deadline: Deadline) -> ProfileFindings:
    if session.project.settings.command:
        raise NoProfile(OF_A_COMMAND)
    benchmark, usual = trial.benchmark, deadline.share(_USUAL_SHARE)
    log.info("profiling %s", benchmark.name)
    measured = _measured(session, trial, usual)
    least = _LEAST_PAIRS if benchmark.is_timed else 1
    if benchmark.is_timed and least * sum(measured[:2]) > deadline.remaining:
        raise NoProfile(f"the benchmark is too slow for the time allowed; {_REMEDY}")
    size = abs(math.log(measured.after / measured.before))
    seconds = min(max(_EFFORT / max(size, 1e-9), _SAMPLING_SECONDS[0]), _SAMPLING_SECONDS[1])
    edits = Edits(session.repository, trial.before.commit, trial.after.commit)
    pairs: list[Stacks] = []
    while True:
        task = ProfilePair(
            before=trial.before,
            after=trial.after,
            benchmark=benchmark.name,
            seconds=seconds,
            timeout=math.ceil(max(deadline.remaining, 1)),
        )
        started = time.monotonic()
        pairs.append(session.executor.submit(task).result())
        taken = time.monotonic() - started
        if benchmark.is_timed and not all(pairs[-1].sides):
            raise NoProfile("its timed part ran no Python that could be sampled")
        if len(pairs) < least:
            # The first pair may have had to build.
            if deadline.passed or (
                len(pairs) > 1 and taken * (least - len(pairs)) > deadline.remaining
            ):
                raise NoProfile(f"it ran out of time; {_REMEDY}")
            continue
        found = Attribution(
            Costs.of(pairs, edits, is_exact=not benchmark.is_timed), edits, measured
        )
        is_known = found.costs.is_exact or (trial.has_moved and found.completeness >= _COMPLETE)
        if is_known or len(pairs) >= _MOST_PAIRS or usual.remaining < taken:
            break
    sentence, edit = summarise(found, has_moved=trial.has_moved)
    profile = Profile(
        summary=sentence,
        unit=benchmark.unit,
        pairs=len(pairs),
        explained=found.explained if trial.has_moved else None,
        hunk=edits.hunk(edit) if edit else [],
        flame=flame_graph(found, benchmark.name),
    )
    return ProfileFindings(found.functions(), profile)


def _measured(session: Session, trial: Trial, deadline: Deadline) -> Pair:
    """Give the benchmark's values without the profiler. Counts of instructions are no times."""
    if trial.is_counted:
        [trial] = start_trials(trial.before, trial.after, [trial.benchmark])
        run_trials(session.executor, [trial], deadline, most_pairs=_LEAST_PAIRS)
    if trial.failure:
        raise trial.failure
    if not trial.pairs or not trial.is_relative:
        raise NoProfile("the benchmark gave no value above zero to explain")
    before = median(pair.before for pair in trial.pairs)
    return Pair(before, before * math.exp(trial.change))

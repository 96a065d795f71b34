"""Finds one step in a line of revisions whose ends are known to differ."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from perfkit.tracker.bisection.confidence import confidence
from perfkit.tracker.bisection.lineage import Lineage
from perfkit.tracker.bisection.posterior import Posterior
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.formatting import format_commit
from perfkit.tracker.measuring.executor import Executor
from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.storage.records import Probe
from perfkit.tracker.verdicts.judge import change_of
from perfkit.tracker.verdicts.scheduling import run_trials
from perfkit.tracker.verdicts.trial import Trial

log = logging.getLogger(__name__)

OUT_OF_TIME = "the budget ran out; run the same command again to go on"

_SURE_ENOUGH = 0.95
_CONFIRMATION_ALPHA = 0.02
_MOST_PAIRS_A_PROBE = 4
# A check whose pairs leave its commit less likely than this gives way to further probes.
_DOUBTFUL = 0.3
# Where no single step fits, every check would give way. So after this many, one runs to its end.
_MOST_DOUBTS = 2
# A step is clear if it is this large as a log ratio, and this many times its pairs' spread.
_CLEAR_CHANGE = 0.2
_CLEAR_SPREADS = 5


@dataclass(frozen=True)
class Search:
    """What the parts of one bisection share."""

    executor: Executor
    lineage: Lineage
    deadline: Deadline
    trail: list[Probe] = field(default_factory=list)
    steps: list["Step"] = field(default_factory=list)
    """Every step that has been confirmed."""
    unsearched: list[Trial] = field(default_factory=list)
    """The parts of the range that cannot hold the largest step, but may hold others."""
    suspects: list[Revision] = field(default_factory=list)
    """Where the step that is being looked for most likely is."""

    def settle(self, trial: Trial, enough: Callable[[], bool] = lambda: False) -> Trial:
        run_trials(self.executor, [trial], self.deadline, enough)
        return trial

    def label(self, revision: Revision) -> str:
        return format_commit(self.lineage.name(revision))


@dataclass(frozen=True)
class Step:
    candidates: list[Revision]
    confidence: float
    confirmation: Trial | None = None
    """The last candidate against the revision before the first, if that showed the step."""
    note: str | None = None


@dataclass(frozen=True)
class ClearedRange:
    """No step lies between these revisions, which may be one: look before and after them."""

    first: Revision
    last: Revision


def shows_the_step(trial: Trial, ends: Trial) -> bool:
    if ends.failure or trial.failure:
        return ends.broke and trial.broke
    return trial.differs and trial.change * ends.change > 0


class Locator:
    def __init__(self, search: Search, line: list[Revision], ends: Trial) -> None:
        """`line` runs from the good end to the bad end, both included."""
        self._search = search
        self._line = line
        self._ends = ends
        self._posterior = Posterior(len(line) - 1, is_clear=_is_clear(ends))
        self._probes: dict[int, Trial] = {}
        self._checks: dict[tuple[int, int], Trial] = {}
        self._doubts = 0
        self._too_little = min(ends.judgement.band, abs(ends.change) / 2)
        # One run tells whether a revision has a failure, or a counter's step.
        self._is_certain = ends.failure is not None or ends.benchmark.declaration.exact
        if not self._is_certain:
            for pair in ends.pairs:
                self._posterior.observe(0, len(line) - 1, self._share(pair))

    def locate(self) -> Step | ClearedRange:
        line, posterior = self._line, self._posterior
        if len(line) == 2:
            return Step(line[1:], confidence(line, self._ends, []), self._ends)
        while not self._search.deadline.passed:
            good, bad, chance = posterior.likeliest()
            if posterior.chance_of_creep > _SURE_ENOUGH:
                middle = line[posterior.middle()]
                return ClearedRange(middle, middle)
            if chance < (1 - 1e-9 if self._is_certain else _SURE_ENOUGH):
                self._probe_round()
                continue
            trial = self._confirm(good, bad)
            if self._is_borne_out(trial):
                note = "those between cannot be measured" if bad - good > 1 else None
                sureness = confidence(line, trial, [self._ends, *self._probes.values()])
                return Step(line[good + 1 : bad + 1], sureness, trial, note)
            if trial.failure and trial.failure.revision in line[1:-1]:
                posterior.step_round(line.index(trial.failure.revision))
            elif self._is_doubted(good, bad):
                self._doubts += 1
            elif not self._search.deadline.passed:
                return ClearedRange(line[good], line[bad])
        candidates = [line[index] for index in posterior.credible()]
        return Step(candidates, 0.0, note=OUT_OF_TIME)

    def _probe_round(self) -> None:
        """Probe as many revisions as can be measured at once."""
        line, posterior, search = self._line, self._posterior, self._search
        indices = posterior.best_probes(search.executor.capacity)
        for index in indices:
            self._probes.setdefault(index, self._ends.between(line[0], line[index]))
        started = [search.executor.submit(self._probes[index].task) for index in indices]
        for index, first in zip(indices, started, strict=True):
            if index == indices[0] or (posterior.is_in_doubt(index) and not search.deadline.passed):
                self._probe(index, first)

    def _probe(self, index: int, outcome: Future[Any]) -> None:
        trial, search = self._probes[index], self._search
        earlier = len(trial.pairs)
        while True:
            known = len(trial.pairs)
            trial.add(outcome)
            if trial.failure or len(trial.pairs) > known:
                self._observe(index, trial)
                has_enough = self._is_certain or len(trial.pairs) - earlier >= _MOST_PAIRS_A_PROBE
                if trial.failure or has_enough or search.deadline.passed:
                    break
                # A build may cost far more than a pair, so stay while this is the best to ask.
                if self._posterior.best_probes(1) != [index]:
                    break
            outcome = search.executor.submit(trial.task)
        ratio = trial.comparison().ratio
        problem = trial.failure.reason if trial.failure else None
        name, pairs = search.lineage.name(trial.after), len(trial.pairs) - earlier
        search.trail.append(Probe(commit=name, ratio=ratio, pairs=pairs, problem=problem))
        search.suspects[:] = [self._line[at] for at in self._posterior.credible()]
        _, likeliest, chance = self._posterior.likeliest()
        seen = problem or ("measured" if ratio is None else f"×{ratio:.3f}")
        labels = search.label(trial.after), search.label(self._line[likeliest])
        log.info("%s: %s; likeliest %s (%.0f%%)", labels[0], seen, labels[1], 100 * chance)

    def _observe(self, index: int, trial: Trial) -> None:
        ends, posterior = self._ends, self._posterior
        if trial.failure:
            # A revision that does not build says nothing about a benchmark that crashes.
            if trial.broke and ends.failure and trial.failure.stage == ends.failure.stage:
                posterior.observe_exactly(index, is_bad=True)
            else:
                posterior.step_round(index)
            return
        if ends.failure:
            posterior.observe_exactly(index, is_bad=False)
            return
        share = self._share(trial.pairs[-1])
        if self._is_certain:
            posterior.observe_exactly(index, is_bad=share >= 0.5)
        else:
            posterior.observe(0, index, share)

    def _share(self, pair: Pair) -> float:
        """Scale a pair's change, so that the change between the ends is 1."""
        return change_of(pair, relative=self._ends.is_relative) / self._ends.change

    def _is_doubted(self, good: int, bad: int) -> bool:
        return self._doubts < _MOST_DOUBTS and self._posterior.chance_between(good, bad) < _DOUBTFUL

    def _confirm(self, good: int, bad: int) -> Trial:
        """Take fresh pairs, which the search did not choose by, until they show a step or none."""
        ends, search = self._ends, self._search
        before, after = self._line[good], self._line[bad]
        log.info("checking %s against %s", search.label(after), search.label(before))
        fresh = ends.between(before, after, alpha=_CONFIRMATION_ALPHA)
        trial = self._checks.setdefault((good, bad), fresh)
        if self._is_certain or not ends.is_relative:
            return search.settle(trial)
        direction, seen = math.copysign(1, ends.change), len(trial.pairs)

        def is_decided() -> bool:
            nonlocal seen
            for pair in trial.pairs[seen:]:
                self._posterior.observe(good, bad, self._share(pair))
            seen = len(trial.pairs)
            is_too_small = max(direction * at for at in trial.bounds) < self._too_little
            return is_too_small or self._is_borne_out(trial) or self._is_doubted(good, bad)

        # A step under the threshold may still be the largest of several, so `same` ends nothing.
        run_trials(search.executor, [trial], search.deadline, is_decided, is_done=_has_failed)
        return trial

    def _is_borne_out(self, check: Trial) -> bool:
        """This bound and `_too_little` overlap, so that no step is of a size that never settles."""
        if self._is_certain or check.failure or not self._ends.is_relative:
            return shows_the_step(check, self._ends)
        return check.change * self._ends.change > 0 and check.judgement.least > self._too_little / 2


def _is_clear(ends: Trial) -> bool:
    if not ends.is_relative or len(ends.pairs) < 2:
        return False
    middle = median(ends.changes)
    spread = 1.5 * median(abs(each - middle) for each in ends.changes)
    return abs(ends.change) > max(_CLEAR_CHANGE, _CLEAR_SPREADS * spread)


def _has_failed(trial: Trial) -> bool:
    return trial.failure is not None

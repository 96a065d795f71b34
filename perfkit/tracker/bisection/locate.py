"""Finds one step in a line of revisions whose ends are known to differ."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perfkit.tracker.bisection.confidence import confidence
from perfkit.tracker.bisection.lineage import Lineage
from perfkit.tracker.bisection.posterior import Posterior
from perfkit.tracker.budget import Deadline
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.formatting import format_commit
from perfkit.tracker.measuring.executor import Executor
from perfkit.tracker.storage.records import Probe
from perfkit.tracker.verdicts.scheduling import run_trials
from perfkit.tracker.verdicts.trial import Trial, change_of

log = logging.getLogger(__name__)

OUT_OF_TIME = "the budget ran out; run the same command again to go on"

_SURE_ENOUGH_TO_CONFIRM = 0.95
_CONFIRMATION_ALPHA = 0.02
_MOST_PAIRS_A_PROBE = 4
# This many pairs in a row between the two levels mean that there is more than one step.
_PAIRS_ON_A_PLATEAU = 4


@dataclass(frozen=True)
class Search:
    """What the parts of one bisection share."""

    executor: Executor
    lineage: Lineage
    deadline: Deadline
    trail: list[Probe] = field(default_factory=list)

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
    return trial.has_moved and trial.change * ends.change > 0


class Locator:
    def __init__(self, search: Search, line: list[Revision], ends: Trial) -> None:
        """`line` runs from the good end to the bad end, both included."""
        self._search = search
        self._line = line
        self._ends = ends
        self._posterior = Posterior(len(line) - 1)
        self._probes: dict[int, Trial] = {}
        self._pairs_between_levels = 0
        # One run tells whether a revision has a failure, or a counter's step.
        self._is_certain = ends.failure is not None or ends.benchmark.declaration.exact

    def locate(self) -> Step | ClearedRange:
        line, posterior = self._line, self._posterior
        if len(line) == 2:
            return Step(line[1:], confidence(line, self._ends, []), self._ends)
        while not self._search.deadline.passed:
            good, bad, chance = posterior.likeliest()
            if chance < (1 - 1e-9 if self._is_certain else _SURE_ENOUGH_TO_CONFIRM):
                if plateau := self._probe_round():
                    return ClearedRange(plateau, plateau)
                continue
            trial = self._confirm(line[good], line[bad])
            if shows_the_step(trial, self._ends):
                note = "those between cannot be measured" if bad - good > 1 else None
                sureness = confidence(line, trial, [self._ends, *self._probes.values()])
                return Step(line[good + 1 : bad + 1], sureness, trial, note)
            if trial.failure and trial.failure.revision in line[1:-1]:
                posterior.step_round(line.index(trial.failure.revision))
            elif not self._search.deadline.passed:
                return ClearedRange(line[good], line[bad])
        candidates = [line[index] for index in posterior.credible()]
        return Step(candidates, 0.0, note=OUT_OF_TIME)

    def _probe_round(self) -> Revision | None:
        """Probe as many revisions as can be measured at once. Return one on a plateau."""
        line, posterior, search = self._line, self._posterior, self._search
        indices = posterior.best_probes(search.executor.capacity)
        for index in indices:
            self._probes.setdefault(index, self._ends.between(line[0], line[index]))
        started = [search.executor.submit(self._probes[index].task) for index in indices]
        for index, first in zip(indices, started, strict=True):
            if index == indices[0] or (posterior.is_in_doubt(index) and not search.deadline.passed):
                self._probe(index, first)
                if self._pairs_between_levels >= _PAIRS_ON_A_PLATEAU:
                    return line[index]
        return None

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
        # The share runs from 0 at the good end's level to 1 at the bad end's.
        share = change_of(trial.pairs[-1], relative=ends.is_relative) / ends.change
        if self._is_certain:
            posterior.observe_exactly(index, is_bad=share >= 0.5)
            return
        # A few pairs at the ends may have agreed by luck, hence the floor.
        noise = max(float(np.std(ends.changes, ddof=1)) / abs(ends.change), 0.1)
        posterior.observe(index, _heavy_tailed_cdf((share - 0.5) / noise))
        is_between = abs(share - 0.5) < 0.25
        self._pairs_between_levels = self._pairs_between_levels + 1 if is_between else 0

    def _confirm(self, good: Revision, bad: Revision) -> Trial:
        """Take fresh pairs, which the search did not choose by, until they show a step or none."""
        ends, search = self._ends, self._search
        log.info("checking %s against %s", search.label(bad), search.label(good))
        trial = ends.between(good, bad, alpha=_CONFIRMATION_ALPHA)
        if self._is_certain or not ends.is_relative:
            return search.settle(trial)
        # The two bounds overlap, so that no step is of a size that never settles.
        too_little = min(math.log1p(ends.threshold), abs(ends.change) / 2)
        trial.threshold = math.expm1(too_little / 2)
        direction = math.copysign(1, ends.change)
        return search.settle(trial, lambda: max(direction * at for at in trial.bounds) < too_little)


def _heavy_tailed_cdf(t: float) -> float:
    """Student's t with four degrees of freedom, so that one wild pair cannot settle a search."""
    return 0.5 + t * (t * t + 6) / (2 * math.pow(t * t + 4, 1.5))

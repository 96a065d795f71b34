"""Finds one step in a line of commits whose ends are known to differ."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from perfkit.tracker.bisection.belief import Belief
from perfkit.tracker.budget import Deadline
from perfkit.tracker.measuring.pair_source import PairRequest, PairSource
from perfkit.tracker.storage.records import Probe
from perfkit.tracker.verdicts.trial import Trial, change_of

OUT_OF_TIME = "the budget ran out; run the same command again to go on"

_SURE_ENOUGH_TO_CONFIRM = 0.95
_CONFIRMATION_ALPHA = 0.02
_MOST_PAIRS_A_PROBE = 4
_NOISE_DEGREES_OF_FREEDOM = 4
# This many pairs in a row between the two levels mean that there is more than one step.
_PAIRS_ON_A_PLATEAU = 4


@dataclass(frozen=True)
class Search:
    """What the parts of one bisection share."""

    source: PairSource
    deadline: Deadline
    progress: Callable[[str], None]
    trail: list[Probe] = field(default_factory=list)

    def settle(self, trial: Trial, enough: Callable[[], bool] = lambda: False) -> Trial:
        while not (trial.is_settled or enough() or self.deadline.passed):
            trial.measure(self.source)
        return trial


@dataclass(frozen=True)
class Step:
    candidates: list[str]
    confidence: float
    confirmation: Trial | None = None
    """The last candidate against the commit before the first, if that showed the step."""
    note: str | None = None


@dataclass(frozen=True)
class Cleared:
    """No step lies between these commits, which may be one: look before and after them."""

    first: str
    last: str


def shows_the_step(trial: Trial, ends: Trial) -> bool:
    if ends.failure or trial.failure:
        return ends.broke and trial.broke
    return trial.has_moved and trial.change * ends.change > 0


class Locator:
    def __init__(self, search: Search, line: list[str], ends: Trial) -> None:
        """`line` runs from the good end to the bad end, both included."""
        self._search = search
        self._line = line
        self._ends = ends
        self._belief = Belief(len(line) - 1)
        self._pairs_between_levels = 0
        # One run tells whether a commit has a failure, or an exact counter's step.
        self._is_certain = ends.failure is not None or ends.benchmark.declaration.exact

    def locate(self) -> Step | Cleared:
        line, belief = self._line, self._belief
        if len(line) == 2:
            return Step(line[1:], self._confidence(0.5, self._ends), self._ends)
        while not self._search.deadline.passed:
            good, bad, chance = belief.likeliest()
            if chance < (1 - 1e-9 if self._is_certain else _SURE_ENOUGH_TO_CONFIRM):
                if plateau := self._probe_round():
                    return Cleared(plateau, plateau)
                continue
            trial = self._confirm(line[good], line[bad])
            if shows_the_step(trial, self._ends):
                note = "the commits between cannot be measured" if bad - good > 1 else None
                return Step(line[good + 1 : bad + 1], self._confidence(chance, trial), trial, note)
            if trial.failure and trial.failure.commit in line[1:-1]:
                belief.step_round(line.index(trial.failure.commit))
            elif not self._search.deadline.passed:
                return Cleared(line[good], line[bad])
        candidates = [line[index] for index in belief.credible()]
        return Step(candidates, belief.likeliest()[2], note=OUT_OF_TIME)

    def _confidence(self, chance: float, confirmation: Trial) -> float:
        """The search and the confirmation would both have to be wrong."""
        return 1.0 if self._is_certain else 1 - confirmation.alpha * (1 - chance)

    def _probe_round(self) -> str | None:
        """Probe as many commits as can be measured at once. Gives one that lies on a plateau."""
        line, belief, search = self._line, self._belief, self._search
        indices = belief.best_probes(search.source.room)
        name = self._ends.benchmark.name
        search.source.foresee([PairRequest(line[0], line[index], name) for index in indices])
        for index in indices:
            if index == indices[0] or (belief.is_in_doubt(index) and not search.deadline.passed):
                self._probe(index)
                if self._pairs_between_levels >= _PAIRS_ON_A_PLATEAU:
                    return line[index]
        return None

    def _probe(self, index: int) -> None:
        commit, search = self._line[index], self._search
        trial = Trial(self._line[0], commit, self._ends.benchmark, self._ends.threshold)
        # A build may cost far more than a pair, so stay while this commit is the best to ask.
        for _ in range(_MOST_PAIRS_A_PROBE):
            trial.measure(search.source)
            self._observe(index, trial)
            is_best = self._belief.best_probes(1) == [index]
            is_answered = trial.failure or self._is_certain or not is_best
            if is_answered or search.deadline.passed:
                break
        ratio = trial.comparison().ratio
        problem = trial.failure.reason if trial.failure else None
        search.trail.append(
            Probe(commit=commit, ratio=ratio, pairs=len(trial.pairs), problem=problem)
        )
        _, likeliest, chance = self._belief.likeliest()
        outcome = problem or ("measured" if ratio is None else f"×{ratio:.3f}")
        search.progress(
            f"{commit[:8]}: {outcome}; likeliest {self._line[likeliest][:8]} ({chance:.0%})"
        )

    def _observe(self, index: int, trial: Trial) -> None:
        ends, belief = self._ends, self._belief
        if trial.failure:
            # A commit that does not build says nothing about a benchmark that crashes.
            if trial.broke and ends.failure and trial.failure.stage == ends.failure.stage:
                belief.observe_exactly(index, is_bad=True)
            else:
                belief.step_round(index)
            return
        if ends.failure:
            belief.observe_exactly(index, is_bad=False)
            return
        # From 0 at the good end's level to 1 at the bad end's.
        share = change_of(trial.pairs[-1], relative=ends.is_relative) / ends.change
        if self._is_certain:
            belief.observe_exactly(index, is_bad=share >= 0.5)
            return
        # A few pairs at the ends may have agreed by luck, hence the floor.
        noise = max(float(np.std(ends.changes, ddof=1)) / abs(ends.change), 0.1)
        belief.observe(index, special.stdtr(_NOISE_DEGREES_OF_FREEDOM, (share - 0.5) / noise))
        is_between = abs(share - 0.5) < 0.25
        self._pairs_between_levels = self._pairs_between_levels + 1 if is_between else 0

    def _confirm(self, good: str, bad: str) -> Trial:
        """Fresh pairs, which the search did not choose by, until they show a step or too little."""
        ends, search = self._ends, self._search
        search.progress(f"checking {bad[:8]} against {good[:8]}")
        trial = Trial(good, bad, ends.benchmark, ends.threshold, _CONFIRMATION_ALPHA)
        if self._is_certain or not ends.is_relative:
            return search.settle(trial)
        # The two bounds overlap, so that no step is of a size that never settles.
        too_little = min(math.log1p(ends.threshold), abs(ends.change) / 2)
        trial.threshold = math.expm1(too_little / 2)
        direction = math.copysign(1, ends.change)
        return search.settle(trial, lambda: max(direction * at for at in trial.bounds) < too_little)

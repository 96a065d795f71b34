"""Fits a series' paired runs with as few steps as explain them.

A run observes the sum of the steps between its two commits. Sets of commits are integers here,
with one bit for each rank of the series' line.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np

from perfkit.tracker.history.line import Span

# An exact value has no error, and least squares cannot weigh that.
_LEAST_ERROR = 1e-5


@dataclass(frozen=True, eq=False)
class Observation:
    """What one paired run saw: a change, give or take an error."""

    commits: int
    change: float
    error: float
    has_moved: bool = False
    """Whether its verdict is `regression` or `improvement`."""
    culprit: str | None = None
    """The commit that a search named, if this run sets it against its parent."""


@dataclass(frozen=True, eq=False)
class Step:
    commits: int
    """Where it may lie."""
    size: float
    error: float
    origin: Observation
    """The narrowest run that needs it."""
    is_gradual: bool = False
    proof: Observation | None = None
    """The run that shows it to be past the threshold."""

    @property
    def is_located(self) -> bool:
        return bool(self.origin.culprit) or self.commits.bit_count() == 1


@dataclass(frozen=True)
class Fit:
    steps: list[Step]
    observations: list[Observation]
    """The narrowest first."""
    threshold: float

    def rules_out(self, commits: int, size: float, offsets: int = 0) -> bool:
        """Whether the runs leave no room among some commits for a further step of this size.

        A wider run says nothing if it holds some of `offsets`, which may have cancelled the step.
        """
        unseen = commits & ~union(step.commits for step in self.steps if step.origin.culprit)
        offsets |= union(
            at.commits for at in self.steps if at.size * size < 0 and not at.is_located
        )
        for run in self.observations:
            if run.commits & unseen and not (run.commits & offsets and run.commits & ~commits):
                excess, error = _excess(run, self.steps)
                if math.copysign(1, size) * excess + error <= max(self.threshold, abs(size) / 2):
                    unseen &= ~run.commits
        return not unseen

    def drift(self) -> list[Observation]:
        """The widest runs between the steps. What they saw is small, but it adds up."""
        found, taken = [], union(step.commits for step in self.steps)
        for run in reversed(self.observations):
            if not run.commits & taken and run.error <= 2 * self.threshold:
                found.append(run)
                taken |= run.commits
        return found


def fit(observations: Iterable[Observation], threshold: float) -> Fit:
    """Go from the narrowest run to the widest. What the steps so far do not explain is a step."""
    runs = sorted(observations, key=lambda run: run.commits.bit_count())
    located = union(run.commits for run in runs if run.culprit)
    # A culprit's own run gives its size. A wider one also holds the drift of other commits.
    runs = [
        replace(run, error=math.hypot(run.error, threshold))
        if run.commits & located and not run.culprit
        else run
        for run in runs
    ]
    steps: list[Step] = []
    taken = 0
    for index, run in enumerate(runs):
        size, error = _excess(run, steps) if run.commits & taken else (run.change, run.error)
        free = run.commits & ~taken
        is_new = run.culprit or (run.has_moved and free == run.commits)
        if free and (is_new or abs(size) > max(threshold, error)):
            inner = [
                at for at in runs[:index] if at.commits & free and holds(run.commits, at.commits)
            ]
            step = Step(free, size, error, run)
            if found := step if run.culprit else _narrowed(step, inner, steps, threshold):
                steps.append(found)
                taken |= found.commits
    steps = _solved(steps, runs) if steps else []
    proven = [replace(step, proof=_proof(step, steps, runs, threshold)) for step in steps]
    return Fit(proven, runs, threshold)


def bits(span: Span) -> int:
    return (1 << span.high + 1) - (1 << span.low + 1)


def spans(commits: int) -> Iterator[Span]:
    """The stretches of a set of commits, newest first."""
    while commits:
        high = commits.bit_length() - 1
        low = (commits ^ (1 << high + 1) - 1).bit_length() - 1
        yield Span(low, high)
        commits &= (1 << low + 1) - 1


def hull(commits: int) -> Span:
    return Span((commits & -commits).bit_length() - 2, commits.bit_length() - 1)


def union(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)


def holds(whole: int, part: int) -> bool:
    return whole & part == part


def _excess(run: Observation, steps: list[Step]) -> tuple[float, float]:
    """What a run saw beyond the steps within it. A step that it cuts through may count or not."""
    touched = [step for step in steps if step.commits & run.commits]
    within = [step for step in touched if holds(run.commits, step.commits)]
    doubt = sum(abs(step.size) + step.error for step in touched if step not in within)
    error = math.hypot(run.error, *(step.error for step in within))
    return run.change - sum(step.size for step in within), error + doubt


def _narrowed(
    step: Step, inner: list[Observation], steps: list[Step], threshold: float
) -> Step | None:
    """Take from a new step the commits of the narrower runs that it cannot lie in."""
    sign, size = math.copysign(1, step.size), abs(step.size)
    seen = [_excess(run, steps) for run in inner]
    commits, rest, is_gradual = step.commits, size, False
    for run, (part, error) in zip(inner[::-1], seen[::-1], strict=True):
        if size - sign * part > max(threshold, error):
            rest -= sign * part * holds(commits, run.commits & step.commits)
            commits &= ~run.commits
        else:
            is_gradual |= sign * part > max(error, threshold / 2)
    if commits and (rest > threshold or not inner):
        return replace(step, commits=commits, is_gradual=is_gradual)
    # No part holds it. Either the parts add up to it, or they contradict the wide run.
    runs, seen = [step.origin, *inner], [(step.size, step.error), *seen]
    cuts = {rank for run in runs for rank in hull(run.commits)}
    covers = np.array([[run.commits >> rank & 1 for rank in cuts] for run in runs], float)
    changes, errors = np.array(seen).T
    weights = 1 / errors.clip(_LEAST_ERROR)
    parts = np.linalg.lstsq(covers * weights[:, None], changes * weights, rcond=None)[0]
    return replace(step, is_gradual=True) if sign * covers[0] @ parts > threshold else None


def _solved(steps: list[Step], runs: list[Observation]) -> list[Step]:
    """Size the steps by weighted least squares, over the runs that cut through none of them."""
    taken, origins = union(step.commits for step in steps), {step.origin for step in steps}
    rows = []
    for run in (each for each in runs if each.commits & taken):
        covers = [holds(run.commits, step.commits) for step in steps]
        whole = union(step.commits for step, inside in zip(steps, covers, strict=True) if inside)
        if run in origins or whole == run.commits & taken:
            rows.append([*covers, run.change, max(run.error, _LEAST_ERROR)])
    table = np.array(rows, float)
    weighted = table[:, :-1] / table[:, -1:]
    inverse = np.linalg.pinv(weighted[:, :-1])
    sizes, errors = inverse @ weighted[:, -1], np.linalg.norm(inverse, axis=1)
    return [
        replace(step, size=size, error=error)
        for step, size, error in zip(steps, sizes.tolist(), errors.tolist(), strict=True)
    ]


def _proof(
    step: Step, steps: list[Step], runs: list[Observation], threshold: float
) -> Observation | None:
    """A run that moved proves a step that is surely past the threshold, or alone explains it."""
    rivals = union(at.commits for at in steps if at is not step and at.size * step.size > 0)
    is_sure = abs(step.size) - step.error > threshold
    proofs = (
        run
        for run in runs
        if run.has_moved and run.change * step.size > 0 and holds(run.commits, step.commits)
        if is_sure or not run.commits & rivals
    )
    return next(proofs, None) if abs(step.size) > threshold else None

"""Finds the largest of the steps between two revisions, inside merges too, and then the others."""

import logging
from collections.abc import Iterable, Iterator

from perfkit.tracker.bisection.lineage import merged_lines
from perfkit.tracker.bisection.locate import (
    OUT_OF_TIME,
    ClearedRange,
    Locator,
    Search,
    Step,
    shows_the_step,
)
from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.storage.records import GRADUAL
from perfkit.tracker.verdicts.trial import Trial

log = logging.getLogger(__name__)

# What is left of a change is searched if it is this large beside the step found, since noise
# may have shrunk it.
_RIVAL_SHARE = 0.7
# Smaller steps are listed while more than this share of the change is left.
_LEAST_SHARE = 0.1
# A part whose change lies right at the threshold would never settle.
_MOST_PAIRS_A_PART = 60
_GOOD_END_ASIDE = (
    "the change lies between the good end and the main line; bisect from their merge base"
)


def largest_step(search: Search, ends: Trial) -> Step:
    line = [ends.before, *search.lineage.first_parents(ends.after, ends.before)]
    found = Locator(search, line, ends).locate()
    if isinstance(found, ClearedRange):
        best = Step(line[1:], 0.0, note=GRADUAL)
        searched, left_over = found, abs(ends.change) if ends.pairs else 0.0
    elif found.confirmation is None:
        return found
    else:
        best = _inside_merge(search, _against_own_parent(search, found, ends), ends.before)
        if best.confirmation and not any(best is each for each in search.steps):
            search.steps.append(best)
        if ends.failure or best.confirmation is None:
            return best
        searched = ClearedRange(found.confirmation.before, found.confirmation.after)
        left_over = abs(ends.change) - _size(found.confirmation, ends)

    for before, after in [(ends.before, searched.first), (searched.last, ends.after)]:
        to_beat = _size(best.confirmation, ends)
        if before == after or (before, after) == (ends.before, ends.after):
            continue
        part = ends.between(before, after)
        if left_over >= _RIVAL_SHARE * to_beat:
            _look_into(search, part, ends, least=to_beat)
        if not shows_the_step(part, ends):
            search.unsearched.append(part)
        else:
            rival = largest_step(search, part)
            best = max(best, rival, key=lambda step: _size(step.confirmation, ends))
            left_over -= _size(part, ends)
    if best.confirmation is None and search.deadline.passed:
        return Step(best.candidates, 0.0, note=OUT_OF_TIME)
    return best


def further_steps(search: Search, ends: Trial) -> Iterator[Step]:
    """Search what is left of the range, the largest part first. Give each step as it is found."""
    whole, parts = _size(ends, ends), search.unsearched
    least = max(_LEAST_SHARE * whole, 0 if ends.rule.exact else ends.judgement.band)

    def is_worth_it() -> bool:
        left_over = whole - sum(_size(each.confirmation, ends) for each in search.steps)
        return bool(parts) and left_over > least and not search.deadline.passed

    while is_worth_it():
        parts[:] = [at for at in parts if shows_the_step(_look_into(search, at, ends, least), ends)]
        parts.sort(key=lambda each: _size(each, ends))
        if parts and _size(parts[-1], ends) <= least:
            return
        if parts:
            known = len(search.steps)
            largest_step(search, parts.pop())
            yield from search.steps[known:]


def by_size(steps: Iterable[Step], ends: Trial) -> list[Step]:
    return sorted(steps, key=lambda each: -_size(each.confirmation, ends))


def _size(trial: Trial | None, ends: Trial) -> float:
    """Give a step's size on the scale of the ends' change: a log ratio, or a difference."""
    if trial is None or not trial.pairs:
        return 0.0
    if ends.is_relative:
        return abs(trial.change)
    return abs(sum(pair.after - pair.before for pair in trial.pairs)) / len(trial.pairs)


def _against_own_parent(search: Search, step: Step, ends: Trial) -> Step:
    """A good end on a merged branch is not the parent of the first commit in the line."""
    assert step.confirmation
    parents = search.lineage.parents(step.candidates[0])
    if step.confirmation.before in parents[:1]:
        return step
    trial = _retrial(search, parents[0], step.candidates[-1], ends) if parents else None
    if trial and shows_the_step(trial, ends):
        return Step(step.candidates, step.confidence, trial, step.note)
    return Step(step.candidates, 0.0, note=_GOOD_END_ASIDE)


def _inside_merge(search: Search, step: Step, good: Revision) -> Step:
    merge = step.confirmation
    if merge is None or len(step.candidates) > 1:
        return step
    if not (lines := list(merged_lines(search.lineage, merge.after))):
        return step
    log.info("descending into the branch that %s merged", search.label(merge.after))
    # What the good end already holds cannot be the cause.
    parts = [_after(search, line, good) for line in lines]
    trials = [_retrial(search, part[0], part[-1], merge) for part in parts if len(part) > 1]
    if showing := [trial for trial in trials if shows_the_step(trial, merge)]:
        return largest_step(search, max(showing, key=lambda trial: _size(trial, merge)))
    if parts != lines:
        return Step(step.candidates, 0.0, note=_GOOD_END_ASIDE)
    if any(trial.note or not (trial.is_settled or trial.differs) for trial in trials):
        note = "the merged branch could not be judged, in the time or at all"
        branch = [each for line in lines for each in line[1:]]
        return Step([*branch, merge.after], step.confidence, merge, note)
    note = "the merged branch alone does not show it; the change comes with the merge"
    return Step(step.candidates, step.confidence, merge, note)


def _after(search: Search, line: list[Revision], good: Revision) -> list[Revision]:
    """Cut a line so that it starts with the last of its commits that `good` holds."""
    return line[-len(search.lineage.first_parents(line[-1], good)) - 1 :]


def _retrial(search: Search, before: Revision, after: Revision, like: Trial) -> Trial:
    """Compare other revisions as `like` did."""
    trial = like.between(before, after)
    return search.settle(trial, lambda: trial.differs or len(trial.pairs) >= _MOST_PAIRS_A_PART)


def _look_into(search: Search, part: Trial, ends: Trial, least: float) -> Trial:
    """Compare the ends of a part until they differ, or surely by less than `least`."""

    def is_enough() -> bool:
        is_too_small = ends.is_relative and max(map(abs, part.bounds)) < least
        return part.differs or is_too_small or len(part.pairs) >= _MOST_PAIRS_A_PART

    if not (part.pairs or search.deadline.passed):
        labels = search.label(part.before), search.label(part.after)
        log.info("looking for a further step in %s..%s", *labels)
    return search.settle(part, is_enough)

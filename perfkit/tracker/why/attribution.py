"""Charges a measured change to the functions of two profiles."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.native_outline import names_match
from perfkit.tracker.outline import MODULE
from perfkit.tracker.storage.records import Frame, FunctionChange
from perfkit.tracker.why.costs import Costs, Stack, Values, change
from perfkit.tracker.why.edits import Edits

Calls = Mapping[tuple[str, str], tuple[float, float]]
"""By function and file, the calls before and after."""

# A part is named as the cause if it holds more than this share of a change.
MOST = 0.5
HAS_NO_COST = 0.02
_PASSES = 2 / 3
_MORE_CALLS = 1.25
_MOST_FUNCTIONS = 20
# A profiler slows calls, and never speeds them up; the rest is room for the machine's drift.
_STRETCH_LIMITS = (0.02, 1.25)


@dataclass(frozen=True)
class Attribution:
    costs: Costs
    """As the profiler saw them."""
    edits: Edits
    measured: Pair
    """The benchmark's values without the profiler."""
    calls: Calls = field(default_factory=dict)

    def owner(self, stack: Stack) -> Frame | None:
        """Native code, and libraries that are the same on both sides, count for their caller.

        The suite is the same too, so where it calls only such code, that code has to answer.
        """
        beneath = stack[max((n for n, at in enumerate(stack) if at.origin == "suite"), default=0) :]
        alike = ("library",) if self.costs.is_exact else ("library", "suite")
        own = (each for each in reversed(stack) if each.origin not in alike or each.package)
        others = [each for each in beneath if each.origin != "suite"]
        in_python = (each for each in reversed(others) if each.file and not each.library)
        return next(chain(own, in_python, others), None)

    def editor(self, stack: Stack) -> Frame | None:
        """The edited function that answers for a stack's cost."""
        if stack not in self._editors:
            passage = self._passage
            self._editors[stack] = passage if passage in stack else self._nearest_edit(stack)
        return self._editors[stack]

    def count(self, frame: Frame) -> tuple[float, float] | None:
        """How often one call of the benchmark calls a function, before and after."""
        return None if frame.function == MODULE else self.calls.get(frame[:2])

    def is_called_more(self, frame: Frame) -> bool:
        """Tell whether the slower side calls a function more often."""
        slow = int(self.measured.after > self.measured.before)
        if counts := self.count(frame):
            return counts[slow] > _MORE_CALLS * counts[1 - slow]
        # Native calls are not counted, but a function that cost nothing was hardly called.
        costs = self._inclusive[frame].mean(axis=0) if frame.library else None
        return costs is not None and bool(costs[1 - slow] <= HAS_NO_COST * costs[slow])

    def _nearest_edit(self, stack: Stack) -> Frame | None:
        """Take the innermost edited function, unless an edited caller calls it more often."""
        found = None
        for frame in filter(self._is_touched, reversed(stack)):
            if found and found != frame:
                was_named, is_named = self.edits.mentions(frame, found)
                # A function that lost its cache runs more often, through no fault of its caller.
                is_own = self.edits.is_redecorated(found) and was_named == is_named
                if is_own or not self.is_called_more(found):
                    break
            found = frame
        return found

    def _is_touched(self, frame: Frame) -> bool:
        """Tell whether both sides have a function, and an edit bears on it."""
        if frame not in self._touched:
            edits = self.edits
            is_touched = edits.is_edited(frame) or edits.edited_value(frame) or self.inlined(frame)
            is_in_both = not (edits.is_new(frame) or edits.is_removed(frame))
            self._touched[frame] = bool(is_touched and is_in_both)
        return self._touched[frame]

    def inlined(self, frame: Frame) -> list[str]:
        """Name the edited functions that a native one calls, and that no stack shows."""
        names = dict.fromkeys(each.name for each in self.edits.native_callees(frame))
        seen = [each.function for each in self._inclusive if each.library]
        return [name for name in names if not any(names_match(each, name) for each in seen)]

    @cached_property
    def _editors(self) -> dict[Stack, Frame | None]:
        return {}

    @cached_property
    def _touched(self) -> dict[Frame, bool]:
        return {}

    @cached_property
    def _inclusive(self) -> dict[Frame, Values]:
        return self.costs.grouped(lambda stack: stack)

    @cached_property
    def _passage(self) -> Frame | None:
        """Where many edits share the change, the innermost that most of it passes through."""
        whole = float(np.diff(self.costs.totals)[0])
        if self.costs.is_exact or not whole:
            return None
        nearest = self.costs.grouped(lambda stack: filter(None, [self._nearest_edit(stack)]))
        if any(change(values) / whole > MOST for values in nearest.values()):
            return None
        wide = {at: each for at, each in self._inclusive.items() if change(each) / whole > _PASSES}
        edited = [each for each in self.costs.changed(wide) if self._is_touched(each)]
        # A function that is only called more often leaves the blame with its caller.
        edited = [each for each in edited if not self.is_called_more(each)] or edited

        def depth(frame: Frame) -> int:
            return min(stack.index(frame) for stack in self.costs.stacks if frame in stack)

        return max(edited, key=depth, default=None)

    def charged(self, stack: Stack) -> list[Frame]:
        """A line of memory answers only for itself, since its callers' lines allocate nothing."""
        frames = [self.owner(stack), None if self.costs.is_exact else self.editor(stack)]
        return [frame for frame in frames if frame]

    @cached_property
    def changed(self) -> set[Frame]:
        return set(self.costs.changed(self.costs.grouped(self.charged)))

    @cached_property
    def completeness(self) -> float:
        """The share of the two profiles' difference that lies in the changed functions."""
        whole = float(np.diff(self.costs.totals)[0])
        return change(self.costs.values[self._is_changed].sum(axis=0)) / whole if whole else 0.0

    @cached_property
    def calibrated(self) -> Costs:
        """The costs without the profiler's overhead.

        The faster side is scaled to its measured time, and so is all that did not change. The
        overhead depends on the kind of code, so what did change is scaled to fill the gap.
        """
        costs, measured = self.costs, self.measured
        if costs.is_exact:
            return costs
        slow = int(measured.after > measured.before)
        means = costs.values.mean(axis=1)
        scale = min(measured[:2]) / max(costs.totals[1 - slow], math.ulp(1.0))
        factors = np.full(means.shape, scale)
        owners = [self.owner(stack) for stack in costs.stacks]
        rows: dict[Frame | None, list[int]] = {owner: [] for owner in owners}
        for row in np.flatnonzero(self._is_changed).tolist():
            rows[owners[row]].append(row)
        sums = [(each, means[each].sum(axis=0)) for each in rows.values()]
        grown = [(each, both) for each, both in sums if both[slow] > both[1 - slow]]
        if excess := sum(both[slow] - both[1 - slow] for _, both in grown):
            gap = max(measured[:2]) - scale * (costs.totals[slow] - excess)
            stretch = np.clip(gap / excess, _STRETCH_LIMITS[0], max(_STRETCH_LIMITS[1], scale))
            for each, both in grown:
                common = both[1 - slow] / both[slow]
                factors[each, slow] = scale * common + stretch * (1 - common)
        return costs.scaled(factors)

    @cached_property
    def ranked(self) -> list[tuple[Frame, Values]]:
        """The changed functions with their calibrated costs, the largest change first."""
        groups = self.calibrated.grouped(self.charged)
        # A change may lie in the profiler's overhead alone, and then calibration removes it.
        least = self.calibrated.least_change
        found = [(at, groups[at]) for at in sorted(self.changed) if abs(change(groups[at])) > least]
        return sorted(found, key=lambda item: -abs(change(item[1])))

    @property
    def explained(self) -> float | None:
        """The share of the measured change that lies in the changed functions."""
        whole = self.measured.after - self.measured.before
        found = change(self.calibrated.values[self._is_changed].sum(axis=0))
        return found / whole if whole else None

    def functions(self) -> list[FunctionChange]:
        return [
            FunctionChange(
                function=frame.function,
                file=frame.file,
                line=frame.line,
                before=values[:, 0].mean(),
                after=values[:, 1].mean(),
                edited=self.edits.is_edited(frame),
                calls=self.count(frame),
            )
            for frame, values in self.ranked[:_MOST_FUNCTIONS]
        ]

    @cached_property
    def _is_changed(self) -> list[bool]:
        return [not self.changed.isdisjoint(self.charged(stack)) for stack in self.costs.stacks]

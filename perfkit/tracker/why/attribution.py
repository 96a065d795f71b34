"""Charges a measured change to the functions of two profiles."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from perfkit.tracker.measuring.tasks import Pair
from perfkit.tracker.storage.records import Frame, FunctionChange
from perfkit.tracker.why.costs import Costs, Stack, Values, change
from perfkit.tracker.why.edits import Edits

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

    def owner(self, stack: Stack) -> Frame | None:
        """Native code, and libraries that are the same on both sides, count for their caller.

        Where a library supplies the benchmark too, its innermost Python function has to answer.
        """
        own = (each for each in reversed(stack) if each.origin != "library" or each.package)
        in_python = (each for each in reversed(stack) if each.file)
        return next(chain(own, in_python, stack), None)

    def editor(self, stack: Stack) -> Frame | None:
        """The innermost function that both commits have, and that an edit bears on."""
        edits = self.edits
        for frame in reversed(stack):
            is_touched = edits.is_edited(frame) or edits.edited_value(frame)
            if is_touched and not (edits.is_new(frame) or edits.is_removed(frame)):
                return frame
        return None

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
            )
            for frame, values in self.ranked[:_MOST_FUNCTIONS]
        ]

    @cached_property
    def _is_changed(self) -> list[bool]:
        return [not self.changed.isdisjoint(self.charged(stack)) for stack in self.costs.stacks]

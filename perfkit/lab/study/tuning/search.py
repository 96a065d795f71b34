"""Finds the choices predicted to be fastest within an error, and checks their error for real."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from perfkit.lab.ir.graph import Array
from perfkit.lab.study.tuning.lab import Choice, Lab
from perfkit.lab.study.tuning.planner import Planner
from perfkit.lab.study.tuning.sensitivity import squared_errors

_MOST_CORRECTION = 16.0
# After each miss it aims this much lower, so that it cannot creep up on the limit from above.
_CAUTION = 0.99
_CLOSE_ENOUGH = 0.98


class Search:
    """It sees only `samples`."""

    def __init__(self, lab: Lab, samples: Sequence[int], progress: Callable[[str], None]) -> None:
        self._lab, self._samples, self._progress = lab, samples, progress
        self._errors: dict[Choice, Array] = {}
        progress("Timing each node in fp32 and in bf16, and each conversion")
        self._planner = Planner(lab.costs())
        self.fastest = self._planner.fastest()

    def error(self, choice: Choice) -> float:
        return float(self._measured(choice).max(initial=0))

    def within(self, limit: float, attempts: int) -> list[Choice]:
        """Choices whose measured error is within `limit`, the most promising first."""
        if self.error(self.fastest) <= limit:
            return [self.fastest]
        squares, aim = self._squares, limit
        correction = self._correction(self.fastest, np.ones(len(squares)))
        found = []
        for _ in range(attempts):
            choice = self._planner.fastest_within(squares * correction[:, None] / aim**2)
            if choice in found:
                break
            if self.error(choice) > limit:
                aim *= _CAUTION
            else:
                found.append(choice)
                if self.error(choice) > limit * _CLOSE_ENOUGH:
                    break
            correction = self._correction(choice, correction)
        return sorted(found, key=self._planner.predicted_ratio)

    @cached_property
    def _squares(self) -> Array:
        """By output and node. No limit on error can make a node outside `fastest` worth having."""
        nodes = [node for node in self._planner.nodes if node in self.fastest]
        self._progress(f"Measuring the error that each of {len(nodes)} nodes adds in bf16")
        errors = self._measured(self.fastest)
        hardest = self._samples[int(errors.max(axis=1).argmax())]
        squares = squared_errors(self._lab, nodes, hardest, self._progress)
        barred = np.full(errors.shape[1], np.inf)
        return np.column_stack([squares.get(node, barred) for node in self._planner.nodes])

    def _correction(self, choice: Choice, before: Array) -> Array:
        """Measured ÷ predicted, for each output: neighbours in bf16 share their roundings."""
        predicted = self._squares[:, [node in choice for node in self._planner.nodes]].sum(axis=1)
        measured = self._measured(choice).max(axis=0) ** 2
        telling = np.isfinite(predicted) & (predicted > 0)
        ratio = np.divide(measured, predicted, out=before.copy(), where=telling)
        return np.asarray(np.clip(ratio, before / _MOST_CORRECTION, before * _MOST_CORRECTION))

    def _measured(self, choice: Choice) -> Array:
        if choice not in self._errors:
            self._errors[choice] = self._lab.errors(choice, self._samples)
        return self._errors[choice]

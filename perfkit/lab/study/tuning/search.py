"""Finds the choices predicted to be fastest within an error, and checks their error for real."""

import logging
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from perfkit.lab.ir.graph import Array
from perfkit.lab.study.tuning.costs import ALL_FP32, Choice, Measurer
from perfkit.lab.study.tuning.planner import Planner

_MOST_CORRECTION = 16.0
# After each miss it aims this much lower, so that it cannot creep up on the limit from above.
_CAUTION = 0.99
_CLOSE_ENOUGH = 0.98
SENSITIVITY_SECONDS = 75.0
_SECONDS_BETWEEN_REPORTS = 10.0

logger = logging.getLogger(__name__)


class PlacementSearch:
    """The search measures errors only on `samples`, so other inputs can check its proposals."""

    def __init__(self, measurer: Measurer, samples: Sequence[int]) -> None:
        self._measurer, self._samples = measurer, samples
        self._errors: dict[Choice, Array] = {}
        logger.info("Timing each node in fp32 and in bf16, and each conversion")
        self._planner = Planner(measurer.costs())
        self.fastest = self._planner.fastest()

    def error(self, choice: Choice) -> float:
        return float(self._measured(choice).max(initial=0))

    def within(self, limit: float, attempts: int) -> list[Choice]:
        """List choices whose measured error is within `limit`, the most promising first."""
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
        """Give squared errors by output and node. Only the nodes in `fastest` can save time."""
        nodes = [node for node in self._planner.nodes if node in self.fastest]
        logger.info(f"Measuring the error that each of {len(nodes)} nodes adds in bf16")
        errors = self._measured(self.fastest)
        hardest = self._samples[int(errors.max(axis=1).argmax())]
        squares = squared_errors(self._measurer, nodes, hardest)
        barred = np.full(errors.shape[1], np.inf)
        return np.column_stack([squares.get(node, barred) for node in self._planner.nodes])

    def _correction(self, choice: Choice, before: Array) -> Array:
        """Give each output's measured ÷ predicted error. Neighbours in bf16 share roundings."""
        predicted = self._squares[:, [node in choice for node in self._planner.nodes]].sum(axis=1)
        measured = self._measured(choice).max(axis=0) ** 2
        telling = np.isfinite(predicted) & (predicted > 0)
        ratio = np.divide(measured, predicted, out=before.copy(), where=telling)
        return np.asarray(np.clip(ratio, before / _MOST_CORRECTION, before * _MOST_CORRECTION))

    def _measured(self, choice: Choice) -> Array:
        if choice not in self._errors:
            self._errors[choice] = self._measurer.errors(choice, self._samples)
        return self._errors[choice]


def squared_errors(measurer: Measurer, nodes: Sequence[str], sample: int) -> dict[str, Array]:
    """Give squared errors, since independent roundings add so. A broken output's is infinite.

    Where there is no time to try each node, neighbours are tried together and share the blame.
    """
    floor = measurer.errors(ALL_FP32, [sample])[0] ** 2
    found: dict[str, Array] = {}
    start = reported = measurer.clock()
    trials, size = 0, 1
    while waiting := nodes[len(found) :]:
        group = waiting[:size]
        added = np.maximum(measurer.errors(frozenset(group), [sample])[0] ** 2 - floor, 0)
        found.update(dict.fromkeys(group, added / len(group)))
        trials += 1
        spent = measurer.clock() - start
        trials_left = max((SENSITIVITY_SECONDS - spent) * trials / max(spent, 1e-9), 1)
        size = math.ceil((len(nodes) - len(found)) / trials_left)
        if measurer.clock() - reported > _SECONDS_BETWEEN_REPORTS:
            reported = measurer.clock()
            logger.info(f"  {len(found)} of {len(nodes)}")
    return found

"""Predicts a choice's time from the measured costs, and finds a fast one within an allowance."""

import math

import numpy as np
from scipy import optimize, sparse

from perfkit.lab.ir.graph import Array
from perfkit.lab.study.tuning.costs import Choice, PlacementCosts

# As a share of fp32's time. It keeps a node in fp32 where bf16 would gain nothing.
_RELUCTANCE = 1e-6
_DROPPED_AT_ONCE = 0.1
_ROUNDING = 1e-6


class Planner:
    """Time is linear in each node's precision and in whether each value is converted.

    That linear program has a whole-numbered optimum, since it is a minimum cut. An allowance of
    error can leave some nodes half in bf16: the least useful of those go, until none is left.
    """

    def __init__(self, costs: PlacementCosts) -> None:
        self.nodes = list(costs.savings)
        column: dict[str | None, int] = {name: index for index, name in enumerate(self.nodes)}
        column[None] = len(self.nodes)
        seconds: list[float] = []
        edges = []
        for conversion in costs.conversions:
            producer = column[conversion.producer]
            for reader in sorted(column[name] for name in conversion.readers):
                edges += [(reader, producer, len(seconds)), (producer, reader, len(seconds) + 1)]
            seconds += [conversion.quantize, conversion.dequantize]
        # An edge's conversion is needed where its first end is in bf16 and its second is not.
        self._low, self._high, self._conversion = np.array(edges, int).reshape(-1, 3).T
        savings = np.array([*costs.savings.values(), 0.0])
        self._node_cost = _RELUCTANCE - savings / costs.fp32_seconds
        self._conversion_cost = np.array(seconds) / costs.fp32_seconds

    def predicted_ratio(self, choice: Choice) -> float:
        return 1 + self._cost(np.array([*(node in choice for node in self.nodes), False]))

    def fastest(self) -> Choice:
        return self.fastest_within(np.zeros((0, len(self.nodes))))

    def fastest_within(self, shares: Array) -> Choice:
        """`shares[output, node]` is how much of that output's allowance the node uses in bf16."""
        shares = np.pad(shares, ((0, 0), (0, 1)))
        allowed = np.asarray((shares <= 1).all(axis=0))
        allowed[-1] = False
        shares = np.where(allowed, shares, 0)
        best = np.zeros_like(allowed)
        while True:
            levels = self._relaxed(shares, allowed)
            whole, touched = levels > 1 - _ROUNDING, levels > _ROUNDING
            best = min(best, whole, key=self._cost)
            undecided = np.flatnonzero(touched & ~whole)
            if not len(undecided):
                return frozenset(self.nodes[index] for index in np.flatnonzero(best))
            allowed[self._least_useful(undecided, touched, shares)] = False

    def _cost(self, in_bf16: Array) -> float:
        converted = np.zeros(len(self._conversion_cost), bool)
        converted[self._conversion[in_bf16[self._low] & ~in_bf16[self._high]]] = True
        return float(self._node_cost[in_bf16].sum() + self._conversion_cost[converted].sum())

    def _least_useful(self, undecided: Array, touched: Array, shares: Array) -> Array:
        """Find the nodes that save the least time, with conversions, for the error they add."""
        overdrawn = shares[shares[:, touched].sum(axis=1).argmax()]
        positions, cost = np.arange(len(touched)), self._cost(touched)
        losses = [self._cost(touched & (positions != node)) - cost for node in undecided]
        order = np.argsort(losses / (overdrawn[undecided] + _ROUNDING), kind="stable")
        return undecided[order[: math.ceil(len(order) * _DROPPED_AT_ONCE)]]

    def _relaxed(self, shares: Array, allowed: Array) -> Array:
        nodes, conversions, edges = len(allowed), len(self._conversion_cost), len(self._low)
        columns = np.concatenate([self._low, self._high, nodes + self._conversion])
        needs = sparse.coo_array(
            (np.repeat([1.0, -1.0, -1.0], edges), (np.tile(np.arange(edges), 3), columns)),
            shape=(edges, nodes + conversions),
        )
        highest = np.concatenate([allowed, np.ones(conversions)])
        # Not `milp`: it has no bound on its time, and can print on stdout, where the JSON goes.
        solution = optimize.linprog(
            np.concatenate([self._node_cost, self._conversion_cost]),
            sparse.vstack([needs, sparse.coo_array(np.pad(shares, ((0, 0), (0, conversions))))]),
            np.concatenate([np.zeros(edges), np.ones(len(shares))]),
            bounds=np.column_stack([np.zeros_like(highest), highest]),
        )
        return np.asarray(solution.x[:nodes])

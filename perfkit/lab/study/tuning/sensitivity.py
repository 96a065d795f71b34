"""How much error each node brings to each output, when it alone runs in bf16."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from perfkit.lab.ir.graph import Array
from perfkit.lab.study.tuning.lab import ALL_FP32, Lab

SECONDS = 75.0
_SECONDS_BETWEEN_REPORTS = 10.0


def squared_errors(
    lab: Lab, nodes: Sequence[str], sample: int, progress: Callable[[str], None]
) -> dict[str, Array]:
    """Squares, because independent roundings add that way. Infinite where a node breaks an output.

    Where there is no time to try each node, neighbours are tried together and share the blame.
    """
    floor = lab.errors(ALL_FP32, [sample])[0] ** 2
    found: dict[str, Array] = {}
    start = reported = lab.clock()
    trials, size = 0, 1
    while waiting := nodes[len(found) :]:
        group = waiting[:size]
        added = np.maximum(lab.errors(frozenset(group), [sample])[0] ** 2 - floor, 0)
        found.update(dict.fromkeys(group, added / len(group)))
        trials += 1
        spent = lab.clock() - start
        trials_left = max((SECONDS - spent) * trials / max(spent, 1e-9), 1)
        size = math.ceil((len(nodes) - len(found)) / trials_left)
        if lab.clock() - reported > _SECONDS_BETWEEN_REPORTS:
            reported = lab.clock()
            progress(f"  {len(found)} of {len(nodes)}")
    return found

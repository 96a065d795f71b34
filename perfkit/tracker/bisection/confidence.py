"""How likely it is that a confirmed step is the culprit's own, and not the luck of a build."""

import math
from collections.abc import Sequence

import numpy as np

from perfkit.tracker.verdicts.trial import Trial

# Every pair of two builds shares their luck, so no number of pairs averages it away.
_LEAST_LUCK = 0.005
_TYPICAL_STEP = 0.1
_PRIOR_ODDS = 4.0
_MOST = 0.999


def confidence(check: Trial, residuals: Sequence[float]) -> float:
    """Weigh a real step against a chance one, given the fresh check of culprit and parent.

    The `residuals` say how far other revisions lay from the level that the step leaves them on,
    beyond what their pairs' noise explains. They are variances of a relative change.
    """
    if check.failure or check.benchmark.declaration.exact:
        return 1.0
    base = 1.0 if check.is_relative else max(abs(value) for pair in check.pairs for value in pair)
    changes = np.array(check.changes) / base
    step, noise = abs(changes.mean()), changes.var() / max(len(changes) - 1, 1)
    luck = max(float(np.mean(residuals)) if residuals else 0.0, _LEAST_LUCK**2)
    # The less is known of the luck, the heavier are its tails.
    freedom = 2 + min(len(residuals), 4)
    by_chance = _t_density(step, math.sqrt(noise + luck), freedom)
    odds = _PRIOR_ODDS * _t_density(step, _TYPICAL_STEP, 1) / by_chance
    return min(odds / (1 + odds), _MOST)


def _t_density(value: float, scale: float, freedom: int) -> float:
    norm = math.gamma((freedom + 1) / 2) / math.gamma(freedom / 2) / math.sqrt(freedom * math.pi)
    return float(norm / scale * (1 + (value / scale) ** 2 / freedom) ** (-(freedom + 1) / 2))

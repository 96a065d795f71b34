"""The probability that a confirmed step is the culprit's own, and not the luck of its build.

Each build has a lasting bias, which all its pairs share and no number of them averages away. The
size of that bias is unknown, so every size is weighed by how well it explains all the trials.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from perfkit.tracker.builds.revision import Revision
from perfkit.tracker.verdicts.trial import Trial

# The standard deviations of a build's bias, and their prior probabilities.
_BIASES = {0.002: 0.45, 0.005: 0.2, 0.01: 0.15, 0.02: 0.12, 0.04: 0.08}
# A real step is typically this many times the threshold that was asked for.
_TYPICAL_STEP = 3
# Noise that persists from pair to pair makes a mean less certain than its pairs suggest.
_VARIANCE_INFLATION = 2.0
# Every pattern of steps between the measured revisions is tried, which doubles with each.
_MOST_TRIALS = 9
_MOST_CONFIDENCE = 0.999


def confidence(line: Sequence[Revision], check: Trial, others: Sequence[Trial]) -> float:
    """Weigh the `check` of a culprit against its parent beside the line's `others` trials."""
    if check.failure or check.benchmark.declaration.exact:
        return 1.0
    usable = [each for each in others if check.is_relative and each.pairs and each.is_relative]
    trials = [check, *sorted(usable, key=lambda each: -len(each.pairs))][:_MOST_TRIALS]
    scale = 1.0 if check.is_relative else float(np.abs([at[:2] for at in check.pairs]).max())
    changes = [np.array(each.changes) / scale for each in trials]
    means, counts = np.array([(each.mean(), len(each)) for each in changes]).T
    noise = sum(each.var() * len(each) for each in changes) / max((counts - 1).sum(), 1)

    spans = np.array([[line.index(each.before), line.index(each.after)] for each in trials])
    measured = np.unique(spans)
    sides = (measured == spans[:, 1:]).astype(float) - (measured == spans[:, :1])
    covers = (spans[:, :1] <= measured[:-1]) & (measured[1:] <= spans[:, 1:])
    patterns = np.array(list(itertools.product((0, 1), repeat=len(measured) - 1)))
    typical_step = _TYPICAL_STEP * max(each.rule.threshold for each in (check, *others))
    covariances = (
        np.diag(_VARIANCE_INFLATION * noise / counts + 1e-10)
        + max(typical_step, *np.abs(means)) ** 2
        * np.einsum("ig,pg,jg->pij", covers, patterns, covers)
        + np.multiply.outer(np.square(list(_BIASES)), sides @ sides.T)[:, None]
    )
    misfits = np.linalg.solve(covariances, means) @ means + np.linalg.slogdet(covariances)[1]
    # The prior odds of a step in a gap are the gap's share of the line.
    log_odds = np.log(np.diff(measured) / (len(line) - 1))
    log_weights = np.log(list(_BIASES.values()))[:, None] + patterns @ log_odds - misfits / 2
    weights = np.exp(log_weights - log_weights.max()).sum(axis=0)
    has_step = patterns @ covers[0] > 0
    return min(float(weights[has_step].sum() / weights.sum()), _MOST_CONFIDENCE)

"""Boils the alternating samples of two processes down to one value each."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A benchmark whose other threads ran for more of the time than this may be its own competitor.
_MOST_OTHER_THREADS = 0.02
_SHORTEST_TIME = 1e-12


class Sample(NamedTuple):
    seconds: float
    waited: float
    """Of those seconds, how long the thread was ready to run while its core was taken."""
    other_threads: float
    """The CPU time of the process's other threads."""


@dataclass
class Samples:
    rounds: list[tuple[Sample, Sample]] = field(default_factory=list)

    def typical(self) -> tuple[float, float]:
        """The median time before, and that times the median ratio within a round."""
        logs = self._log_times()
        before = np.median(logs[:, 0])
        return float(np.exp(before)), float(np.exp(before + np.median(np.diff(logs))))

    def standard_error(self) -> float:
        # For normal noise, a median's standard error is 1.86 median deviations over √n.
        return 1.86 * _spread(self._log_times()) / float(np.sqrt(len(self.rounds)))

    def _log_times(self) -> NDArray[np.float64]:
        """By round and side; less the time lost to other processes, if that steadies them.

        It does not for a benchmark that runs until a deadline, which waiting does not delay.
        """
        seconds, waited, other_threads = np.moveaxis(np.array(self.rounds), 2, 0)
        readings = [seconds]
        if other_threads.sum() <= _MOST_OTHER_THREADS * seconds.sum():
            readings.insert(0, seconds - waited)
        logs: list[NDArray[np.float64]] = [np.log(each.clip(_SHORTEST_TIME)) for each in readings]
        return min(logs, key=_spread)


def _spread(logs: NDArray[np.float64]) -> float:
    changes = np.diff(logs)
    return float(np.median(np.abs(changes - np.median(changes))))

"""What the process's exit status means."""

from enum import IntEnum


class ExitStatus(IntEnum):
    FINE = 0
    REGRESSION = 1
    FAILURE = 2
    INCONCLUSIVE = 3

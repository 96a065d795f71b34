"""What the worker needs from a benchmark framework. A module `NAME_adapter` provides it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from .clocks import Clock


class Skipped(Exception):
    """The benchmark skips itself."""


class Failed(Exception):
    """The benchmark fails, for a reason that the message gives in one line."""


class TimedBenchmark(NamedTuple):
    """A timed benchmark that is set up, and ready to be sampled."""

    timeit: Callable[[int], float]
    """Calls it so many times, with any setup outside the timed span, and returns the total."""
    number: int
    """The calls in a sample, or 0 to have them chosen."""
    sample_seconds: float
    """Where the number is chosen, how long the calls of a sample should last."""
    warm_up_seconds: float | None
    """None leaves it to the worker."""
    once: bool
    """Whether a process may give only one sample."""
    most_samples: int | None = None
    """A larger limit of that kind, for a benchmark whose `number` is fixed."""
    setup_seconds: float = 0.0
    """How long the set-up takes, if it is done again for each sample."""
    spare_next_setup: Callable[[], None] = lambda: None


class Adapter(Protocol):
    def discover(self) -> list[dict[str, Any]]:
        """List entries as in benchmarks.json, and a `name` and `import_error` for a bad module."""

    def load_base(self, modules: list[str]) -> None:
        """Import the framework and the project's `modules`, as any module of the suite would."""

    def load(self, benchmark: str | None) -> None:
        """Import what one benchmark needs, or the whole suite, and run nothing."""

    def setup_cache(self, benchmark: str) -> None:
        """Do the setup that benchmarks share, and leave its result in the working directory."""

    def set_up(self, benchmark: str) -> bool:
        """Set up for the next `run`, of any benchmark that was listed with the same `setup_key`.

        Return False if it skips itself. An adapter that lists no such key is never asked.
        """

    def run(
        self, benchmark: str, clock: Clock | None, use: Callable[[TimedBenchmark], None]
    ) -> Any:
        """Return a benchmark's value; or pass a timed one to `use`, on `clock` where it fits.

        A value that means something only on a scale is a pair of the number and that scale.
        """

    def record(self, benchmark: str, number: int | None) -> Any:
        """Run a benchmark for the history. Return a value, or its `samples` and `number`."""

    def describe(self, benchmark: str) -> Any:
        """Return what the suite's `describe_benchmark` hook says, or None."""

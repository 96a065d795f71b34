"""Learns which libraries a suite's benchmarks import as they run, which can outweigh all else."""

import threading

# Fewer modules than this are imported in no time.
_LEAST_REPEATS = 100


class LateImports:
    def __init__(self) -> None:
        self.libraries: tuple[str, ...] = ()
        """The modules to import before the next trace, in the order in which they were seen."""
        self._is_repeated: dict[str, bool] = {}
        self._repeats = 0
        self._is_given_up = False
        self._lock = threading.Lock()

    def add(self, modules: list[str]) -> None:
        """A longer list is imported anew, so it grows only once the repeats have cost as much."""
        with self._lock:
            for name in modules:
                self._is_repeated[name] = name in self._is_repeated
                self._repeats += self._is_repeated[name]
            if not self._is_given_up and self._repeats > max(len(self.libraries), _LEAST_REPEATS):
                self.libraries = tuple(name for name, twice in self._is_repeated.items() if twice)
                self._repeats = 0

    def give_up(self) -> None:
        with self._lock:
            self._is_given_up, self.libraries = True, ()
